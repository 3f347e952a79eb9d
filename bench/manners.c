/* What Weft costs while it moves no data: the time to start, and the CPU that a waiting rank uses.
 * Start it with: weft run -n 2 [--nodes 2] weft-manners */
#include "base/clock.h"

#include <stdio.h>
#include <unistd.h>
#include <weft/weft.h>

static int64_t cpu_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * WEFT_SECOND + used.tv_nsec;
}

static weft_status_t measure_start(weft_comm_t *comm, int *rank) {
    int64_t start = weft_now(), used = cpu_time();
    weft_status_t status = weft_comm_init_from_env(comm);
    used = cpu_time() - used;
    if (status == WEFT_OK) status = weft_all_reduce(&used, &used, 1, WEFT_INT64, WEFT_AVG, *comm, NULL);
    if (status == WEFT_OK) status = weft_comm_rank(*comm, rank);
    if (status == WEFT_OK && *rank == 0)
        printf("start and first all-reduce: %.1f ms\nCPU for the start: %.1f ms a rank\n",
               1e3 * weft_seconds(weft_now() - start), 1e3 * weft_seconds(used));
    return status;
}

static weft_status_t measure_wait(weft_comm_t comm, int rank) {
    int64_t start = weft_now(), used = cpu_time();
    if (rank != 0) sleep(1);
    weft_status_t status = weft_barrier(comm, NULL);
    if (status == WEFT_OK && rank == 0)
        printf("CPU during a wait of 1 s: %.2f%% of a core\n",
               100.0 * (double)(cpu_time() - used) / (double)(weft_now() - start));
    return status;
}

int main(void) {
    weft_comm_t comm = NULL;
    int rank = 0;
    weft_status_t status = measure_start(&comm, &rank);
    if (status == WEFT_OK) status = measure_wait(comm, rank);
    if (status != WEFT_OK) fprintf(stderr, "weft-manners: %s\n", weft_last_error());
    if (comm) weft_comm_destroy(comm);
    return status != WEFT_OK;
}
