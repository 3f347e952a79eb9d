/* A rank of a job to be watched, which runs until it is killed.
 *
 *   metrics_job count NAME   2 ranks make known calls, break a second communicator, and stall in a third
 *   metrics_job late NAME    rank 2 comes 20 ms late to each step */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

static float data[256 << 10];

static void must(weft_status_t status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "%s\n", weft_last_error());
    exit(EXIT_FAILURE);
}

static weft_status_t sum(size_t count, weft_comm_t comm) {
    return weft_all_reduce(data, data, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL);
}

static weft_comm_t twin_of(weft_comm_t comm, const char *name) {
    weft_comm_t twin = NULL;
    must(weft_comm_split(comm, 0, 0, &twin));
    must(weft_comm_set_name(twin, name));
    return twin;
}

static void count(weft_comm_t comm, int rank) {
    weft_comm_t broken = twin_of(comm, "broken"), stalled = twin_of(comm, "stalled");
    for (int i = 0; i < 1000; i++) must(sum(8, comm));
    for (int i = 0; i < 3; i++) must(weft_broadcast(data, data, sizeof data, WEFT_UINT8, 0, comm, NULL));
    for (int i = 0; i < 5; i++)
        must(rank == 0 ? weft_send(data, 100, WEFT_UINT8, 1, comm, NULL)
                       : weft_recv(data, 100, WEFT_UINT8, 0, comm, NULL));
    if (sum(1 + (size_t)rank, broken) == WEFT_OK) exit(EXIT_FAILURE);
    must(weft_barrier(stalled, NULL));
    if (rank == 1) raise(SIGSTOP);
    must(sum(1, stalled));
}

static void be_late(weft_comm_t comm, int rank) {
    for (;;) {
        if (rank == 2) usleep(20000);
        must(sum(1024, comm));
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    weft_comm_t comm = NULL;
    int rank = 0;
    must(weft_comm_init_from_env(&comm));
    must(weft_comm_rank(comm, &rank));
    must(weft_comm_set_name(comm, argv[2]));
    (strcmp(argv[1], "count") == 0 ? count : be_late)(comm, rank);
    return EXIT_FAILURE;
}
