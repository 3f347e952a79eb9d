/* Weft under the timing loop. */
#include "loop.h"

#include <err.h>
#include <stdlib.h>
#include <weft/weft.h>

static weft_comm_t comm;

static void must(weft_status_t status) {
    if (status != WEFT_OK) errx(EXIT_FAILURE, "%s", weft_last_error());
}

static void call(enum collective collective, float *input, float *output, size_t count) {
    switch (collective) {
    case ALL_REDUCE:
    case ALL_REDUCE_IN_PLACE:
        must(weft_all_reduce(input, output, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL));
        break;
    case ALL_TO_ALL: must(weft_all_to_all(input, output, count, WEFT_FLOAT32, comm, NULL)); break;
    case ALL_GATHER: must(weft_all_gather(input, output, count, WEFT_FLOAT32, comm, NULL)); break;
    case REDUCE_SCATTER:
        must(weft_reduce_scatter(input, output, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL));
        break;
    }
}

static void *allocate(size_t bytes) {
    void *memory = NULL;
    must(weft_mem_alloc(&memory, bytes));
    return memory;
}

static void release(void *memory) {
    must(weft_mem_free(memory));
}

int main(int argc, char **argv) {
    struct library weft = {.call = call, .allocate = allocate, .release = release};
    loop_join(argc > 1 ? argv[1] : NULL);
    must(weft_comm_init_from_env(&comm));
    must(weft_comm_rank(comm, &weft.rank));
    loop_run(&weft);
    must(weft_comm_destroy(comm));
    return EXIT_SUCCESS;
}
