/* Sums the ranks' numbers. Start it with: weft run -n 4 ./hello */
#include <stdio.h>
#include <weft/weft.h>

int main(void) {
    weft_comm_t comm = NULL;
    int rank = 0, sum = 0;
    weft_status_t status = weft_comm_init_from_env(&comm);
    if (status == WEFT_OK) status = weft_comm_rank(comm, &rank);
    if (status == WEFT_OK) status = weft_all_reduce(&rank, &sum, 1, WEFT_INT32, WEFT_SUM, comm, NULL);

    if (status == WEFT_OK)
        printf("rank %d: the sum is %d\n", rank, sum);
    else
        fprintf(stderr, "%s\n", weft_last_error());
    if (comm) weft_comm_destroy(comm);
    return status != WEFT_OK;
}
