/* A rank of a large job, which checks what starting has cost it. */
#include "support/stock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/weft.h>

/* A listener, four lifelines, the desk and the bell; and libfabric's listener and signals. */
enum { OWN_SOCKETS = 7, NETWORK_SOCKETS = 8 };

/* On a busy machine, one may still be closing, or a rank that waits may dial another to ask why. */
enum { OCCASIONAL_SOCKETS = 3 };

static void require(int condition, const char *what, int count) {
    if (condition) return;
    fprintf(stderr, "%s: %d (last error: %s)\n", what, count, weft_last_error());
    exit(EXIT_FAILURE);
}

/* Not through Weft, since a peer's first call may connect to a rank that is still counting. */
static void wait_for_all(const char *path, int nranks) {
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    require(write(fd, ".", 1) == 1, "cannot write to the file", fd);
    while (lseek(fd, 0, SEEK_END) < nranks) usleep(20000);
    close(fd);
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: crowd FILE", argc);
    weft_comm_t comm = NULL;
    int rank = 0, nranks = 0, nnodes = 0, steps = 0;
    struct stock before = take_stock();
    require(weft_comm_init_from_env(&comm) == WEFT_OK, "the start failed", 0);
    weft_comm_rank(comm, &rank);
    weft_comm_count(comm, &nranks);
    weft_comm_node_count(comm, &nnodes);
    while (1 << steps < nranks) steps++;

    struct stock started = take_stock();
    int sockets = started.sockets - before.sockets, sum = 0;
    require(sockets <= 2 * steps + OWN_SOCKETS + OCCASIONAL_SOCKETS + (nnodes > 1 ? NETWORK_SOCKETS : 0),
            "too many sockets", sockets);
    require(started.mappings == 2, "mappings, where only the node's and the ledger are due",
            started.mappings);
    wait_for_all(argv[1], nranks);

    require(weft_all_reduce(&rank, &sum, 1, WEFT_INT32, WEFT_SUM, comm, NULL) == WEFT_OK, "the sum failed",
            0);
    require(sum == nranks * (nranks - 1) / 2, "a wrong sum", sum);
    int channels = take_stock().mappings - started.mappings;
    require(channels > 0, "no channel shows after use", channels);
    require(weft_all_reduce(&sockets, &sockets, 1, WEFT_INT32, WEFT_MAX, comm, NULL) == WEFT_OK,
            "the maximum failed", 0);
    if (rank == 0) printf("%d ranks started with at most %d sockets each\n", nranks, sockets);
    weft_comm_destroy(comm);
    return 0;
}
