/* A rank that shrinks its communicator for each line of input, and prints who is left. It destroys none. */
#include <stdio.h>
#include <weft/weft.h>

static void report(weft_status_t status, weft_comm_t comm, unsigned own) {
    unsigned members = 0;
    if (status == WEFT_OK) status = weft_all_reduce(&own, &members, 1, WEFT_UINT32, WEFT_BOR, comm, NULL);
    for (int rank = 0; members >> rank; rank++)
        if (members >> rank & 1) printf("%d", rank);
    puts(status == WEFT_OK ? "" : weft_last_error());
    fflush(stdout);
}

int main(void) {
    weft_comm_t comm = NULL, shrunk = NULL;
    int rank = 0;
    weft_status_t status = weft_comm_init_from_env(&comm);
    if (comm) weft_comm_rank(comm, &rank);
    report(status, comm, 1U << rank);
    for (char line[16]; comm && fgets(line, sizeof line, stdin);) {
        status = weft_comm_shrink(comm, NULL, 0, &shrunk);
        if (shrunk) comm = shrunk;
        report(status, comm, 1U << rank);
    }
    return 0;
}
