/* A rank of a large job, which checks what starting has cost it. */
#include "support/stock.h"

#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

/* A listener, four lifelines, the desk and the bell; and libfabric's listener and signals. */
enum { OWN_SOCKETS = 7, NETWORK_SOCKETS = 8 };

static void require(int condition, const char *what, int count) {
    if (condition) return;
    fprintf(stderr, "%s: %d (last error: %s)\n", what, count, weft_last_error());
    exit(EXIT_FAILURE);
}

/* Once a peer has made a call, its channels may be connecting to this rank. A split waits for all and opens
 * none. */
static void wait_for_all(weft_comm_t comm) {
    weft_comm_t none = NULL;
    require(weft_comm_split(comm, WEFT_SPLIT_NO_COLOR, 0, &none) == WEFT_OK, "the split failed", 0);
}

int main(void) {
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
    require(sockets <= 2 * steps + OWN_SOCKETS + (nnodes > 1 ? NETWORK_SOCKETS : 0), "too many sockets",
            sockets);
    require(started.mappings == 1, "mappings, where only the node's own is due", started.mappings);
    wait_for_all(comm);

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
