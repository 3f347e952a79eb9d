/* by_id 0 | by_id 1: two ranks that meet by a unique id, which the first sends down the pipe. */
#include <stdio.h>
#include <unistd.h>
#include <weft/weft.h>

int main(int argc, char **argv) {
    int rank = argc > 1 && *argv[1] == '1', sum = 0;
    weft_unique_id_t id;
    weft_comm_t comm = NULL;
    weft_status_t status = rank == 0 ? weft_get_unique_id(&id) : WEFT_OK;
    if (status == WEFT_OK &&
        (rank == 0 ? write(STDOUT_FILENO, &id, sizeof id) : read(STDIN_FILENO, &id, sizeof id)) != sizeof id)
        return perror("the id"), 1;
    if (status == WEFT_OK) status = weft_comm_init_rank(&comm, 2, id, rank);
    if (status == WEFT_OK) status = weft_all_reduce(&rank, &sum, 1, WEFT_INT32, WEFT_SUM, comm, NULL);
    if (status == WEFT_OK)
        fprintf(stderr, "the sum is %d\n", sum);
    else
        fprintf(stderr, "%s\n", weft_last_error());
    if (comm) weft_comm_destroy(comm);
    return status != WEFT_OK;
}
