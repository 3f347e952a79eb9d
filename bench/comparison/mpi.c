/* Any MPI under the timing loop. MPI's default is to end the job at an error. */
#include "loop.h"

#include <mpi.h>

static void call(enum collective collective, float *input, float *output, size_t count) {
    MPI_Comm all = MPI_COMM_WORLD;
    int n = (int)count;
    switch (collective) {
    case ALL_REDUCE: MPI_Allreduce(input, output, n, MPI_FLOAT, MPI_SUM, all); break;
    case ALL_REDUCE_IN_PLACE: MPI_Allreduce(MPI_IN_PLACE, output, n, MPI_FLOAT, MPI_SUM, all); break;
    case ALL_TO_ALL: MPI_Alltoall(input, n, MPI_FLOAT, output, n, MPI_FLOAT, all); break;
    case ALL_GATHER: MPI_Allgather(input, n, MPI_FLOAT, output, n, MPI_FLOAT, all); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter_block(input, output, n, MPI_FLOAT, MPI_SUM, all); break;
    }
}

static void nudge(void) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void *allocate(size_t bytes) {
    void *memory = NULL;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static void release(void *memory) {
    MPI_Free_mem(memory);
}

int main(int argc, char **argv) {
    struct library mpi = {.call = call, .nudge = nudge, .allocate = allocate, .release = release};
    loop_join(argc > 1 ? argv[1] : NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi.rank);
    loop_run(&mpi);
    return MPI_Finalize();
}
