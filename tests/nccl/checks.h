/* What the tests of NCCL's ABI share. */
#ifndef TESTS_NCCL_CHECKS_H
#define TESTS_NCCL_CHECKS_H

#include "../../plugins/nccl/abi.h"
#include "support/job.h"

#include <string.h>

#define GIVES(call, result) expect_result(__FILE__, __LINE__, #call, call, result, "")
#define SUCCEEDS(call) GIVES(call, ncclSuccess)
#define FAILS(call, result, words) expect_result(__FILE__, __LINE__, #call, call, result, words)

#define HEAD(type) sizeof(type), NCCL_API_MAGIC, NCCL_REPORTED_VERSION
#define NONBLOCKING (&(ncclConfig_t){HEAD(ncclConfig_t), .blocking = 0})
#define HOST_JOB(body, layout) JOB(body, layout, .unjoined = true, .settings = "WEFT_DEVICE=host")

/* `call` may use i. */
#define FOR_EACH_IN_A_GROUP(count, call, result)          \
    do {                                                  \
        SUCCEEDS(ncclGroupStart());                       \
        for (int i = 0; i < (count); i++) SUCCEEDS(call); \
        GIVES(ncclGroupEnd(), result);                    \
    } while (0)

static inline void expect_result(const char *file, int line, const char *call, ncclResult_t got,
                                 ncclResult_t wanted, const char *words) {
    if (got != wanted || !strstr(ncclGetLastError(NULL), words))
        fail_rank(file, line, "%s gave %d, not %d with \"%s\": %s", call, got, wanted, words,
                  ncclGetLastError(NULL));
}

static inline ncclUniqueId id_from(const struct rank *self, int maker) {
    ncclUniqueId id = {{0}};
    if (self->rank == maker) SUCCEEDS(ncclGetUniqueId(&id));
    share(self, maker, &id, sizeof id);
    return id;
}

static inline ncclComm_t join(const struct rank *self) {
    ncclComm_t comm;
    SUCCEEDS(ncclCommInitRank(&comm, self->nranks, id_from(self, 0), self->rank));
    return comm;
}

static inline ncclResult_t state_of(ncclComm_t comm) {
    ncclResult_t state = ncclInternalError;
    SUCCEEDS(ncclCommGetAsyncError(comm, &state));
    return state;
}

/* Polls until its state is no longer this one, and returns the next. */
static inline ncclResult_t state_after(ncclComm_t comm, ncclResult_t state) {
    while (state_of(comm) == state) sleep_us(500);
    return state_of(comm);
}

static inline ncclResult_t outcome_of(ncclComm_t comm) {
    return state_after(comm, ncclInProgress);
}

#endif
