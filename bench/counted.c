/* For bench/counters: so many small calls of a lone rank, which never waits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

static weft_status_t send_and_receive(const float *input, float *output, weft_comm_t comm) {
    weft_group_start();
    weft_send(input, 2, WEFT_FLOAT32, 0, comm, NULL);
    weft_recv(output, 2, WEFT_FLOAT32, 0, comm, NULL);
    return weft_group_end();
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("Usage: weft-counted all_reduce|send_recv TIMES\n", stderr), 2;
    float input[2] = {0}, output[2];
    weft_unique_id_t id;
    weft_comm_t comm = NULL;
    int reduces = strcmp(argv[1], "all_reduce") == 0;
    weft_status_t status = weft_get_unique_id(&id);
    if (status == WEFT_OK) status = weft_comm_init_rank(&comm, 1, id, 0);
    for (long left = strtol(argv[2], NULL, 10); left > 0 && status == WEFT_OK; left--)
        status = reduces ? weft_all_reduce(input, output, 2, WEFT_FLOAT32, WEFT_SUM, comm, NULL)
                         : send_and_receive(input, output, comm);
    if (status != WEFT_OK) fprintf(stderr, "weft-counted: %s\n", weft_last_error());
    if (comm) weft_comm_destroy(comm);
    return status != WEFT_OK;
}
