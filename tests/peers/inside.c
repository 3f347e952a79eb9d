#include "peers/inside.h"

void expect_rejection(weft_status_t status, const char *words) {
    EXPECT_ERROR(status, WEFT_PEER_FAILED, "rank 1 (host");
    EXPECT_ERROR(status, WEFT_PEER_FAILED, words);
}

void expect_inner_error(weft_status_t status, weft_status_t wanted, const char *words) {
    if (status != wanted || !strstr(weft_error_text(), words))
        FAIL("\"%s\" (%s) lacks \"%s\"", weft_error_text(), weft_status_string(status), words);
}

weft_status_t await_fault(const struct rank *self) {
    while (weft_comm_check(self->comm) == WEFT_OK) sleep_us(500);
    return weft_comm_check(self->comm);
}
