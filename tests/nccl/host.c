/* NCCL's calls on host communicators. Types and operators are given as NCCL's numbers. */
#include "nccl/abi.h"
#include "support/job.h"

#include <pthread.h>
#include <string.h>

#define FLOAT ((weft_type_t)7)
#define SUM ((weft_op_t)0)
#define SUCCEEDS(call) ((call) == ncclSuccess ? (void)0 : FAIL("%s: %s", #call, ncclGetLastError(NULL)))
#define FAILS(call, result, words) EXPECT((call) == (result) && strstr(ncclGetLastError(NULL), words))

static weft_comm_t join(const struct rank *self) {
    weft_unique_id_t id = {{0}};
    weft_comm_t comm;
    if (self->rank == 0) SUCCEEDS(ncclGetUniqueId(&id));
    share(self, 0, &id, sizeof id);
    SUCCEEDS(ncclCommInitRank(&comm, self->nranks, id, self->rank));
    return comm;
}

static void collectives(struct rank *self) {
    weft_comm_t comm = join(self);
    float rank = (float)self->rank, in[2] = {1 + 10 * rank, 2 + 10 * rank}, *out, scalar = 2;
    void *handle;
    weft_op_t op;
    SUCCEEDS(ncclMemAlloc((void **)&out, sizeof in));
    SUCCEEDS(ncclCommRegister(comm, out, sizeof in, &handle));
#define GIVES(call, first, second) \
    (out[0] = out[1] = 0, SUCCEEDS(call), EXPECT(out[0] == (first) && out[1] == (second)))
    GIVES(ncclAllReduce(in, out, 2, FLOAT, SUM, comm, NULL), 12, 14);
    GIVES(ncclReduce(in, out, 2, FLOAT, (weft_op_t)4, 1, comm, NULL), 6 * rank, 7 * rank);
    GIVES(ncclReduceScatter(in, out, 1, FLOAT, (weft_op_t)2, comm, NULL), 11 + rank, 0);
    GIVES(ncclBroadcast(in, out, 2, FLOAT, 1, comm, NULL), 11, 12);
    GIVES(ncclAllGather(in, out, 1, FLOAT, comm, NULL), 1, 11);
    GIVES(ncclAlltoAll(in, out, 1, FLOAT, comm, NULL), 1 + rank, 11 + rank);
    GIVES(ncclGather(in, out, 1, FLOAT, 1, comm, NULL), rank, 11 * rank);
    GIVES(ncclScatter(in, out, 1, FLOAT, 1, comm, NULL), 11 + rank, 0);
    SUCCEEDS(ncclRedOpCreatePreMulSum(&op, &scalar, FLOAT, (weft_scalar_residence_t)1, comm));
    GIVES(ncclAllReduce(in, out, 2, FLOAT, op, comm, NULL), 24, 28);
    SUCCEEDS(ncclRedOpDestroy(op, comm));
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclRecv(out, 2, FLOAT, !self->rank, comm, NULL));
    SUCCEEDS(ncclSend(in, 2, FLOAT, !self->rank, comm, NULL));
    GIVES(ncclGroupEnd(), 11 - 10 * rank, 12 - 10 * rank);
    SUCCEEDS(ncclBcast(in, 2, FLOAT, 0, comm, NULL));
    EXPECT(in[1] == 2);
    SUCCEEDS(ncclCommDeregister(comm, handle));
    SUCCEEDS(ncclMemFree(out));
    SUCCEEDS(ncclCommFinalize(comm));
    SUCCEEDS(ncclCommDestroy(comm));
}

static void one_thread_drives_all_ranks(struct rank *self) {
    (void)self;
    weft_comm_t comms[3], children[3];
    float values[3] = {1, 2, 4};
    int count, rank;
    SUCCEEDS(ncclCommInitAll(comms, 3, NULL));
    SUCCEEDS(ncclGroupStart());
    for (int i = 0; i < 3; i++) SUCCEEDS(ncclCommSplit(comms[i], i % 2, -i, &children[i], NULL));
    SUCCEEDS(ncclGroupEnd());
    SUCCEEDS(ncclCommCount(children[0], &count));
    SUCCEEDS(ncclCommUserRank(children[0], &rank));
    SUCCEEDS(ncclGroupStart());
    for (int i = 0; i < 3; i++)
        SUCCEEDS(ncclAllReduce(&values[i], &values[i], 1, FLOAT, SUM, children[i], NULL));
    SUCCEEDS(ncclGroupEnd());
    EXPECT(count == 2 && rank == 1 && values[0] == 5 && values[1] == 2 && values[2] == 5);
    for (int i = 0; i < 6; i++) SUCCEEDS(ncclCommDestroy(i < 3 ? comms[i] : children[i - 3]));
}

static void *block(void *comm) {
    float value = 1;
    FAILS(ncclAllReduce(&value, &value, 1, FLOAT, SUM, comm, NULL), ncclRemoteError, "aborted");
    return NULL;
}

static void abort_frees_a_communicator_that_is_in_use(struct rank *self) {
    weft_comm_t comm = join(self);
    ncclResult_t error = ncclSuccess;
    if (self->rank == 1) {
        for (; error == ncclSuccess; sleep_us(1000)) SUCCEEDS(ncclCommGetAsyncError(comm, &error));
        FAILS(error, ncclRemoteError, "rank 0");
        SUCCEEDS(ncclCommDestroy(comm));
        return;
    }
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, block, comm) == 0);
    for (const char *begun = ""; !*begun; sleep_us(1000)) EXPECT_OK(weft_comm_last_algorithm(comm, &begun));
    SUCCEEDS(ncclCommAbort(comm));
    pthread_join(thread, NULL);
}

static void errors(struct rank *self) {
    weft_comm_t comm = join(self), other;
    int value = 3, result = 0;
    FAILS(ncclAllReduce(&value, &result, 1, FLOAT, SUM, NULL, NULL), ncclInvalidArgument, "NULL");
    FAILS(ncclCommInitRank(&other, 2, (weft_unique_id_t){{0}}, 5), ncclInvalidArgument, "rank is 5");
    FAILS(ncclCommInitRankConfig(&other, 1, (weft_unique_id_t){{0}}, 0, &(struct nccl_config){0}),
          ncclInvalidArgument, "NCCL_CONFIG_INITIALIZER");
    FAILS(ncclGroupEnd(), ncclInvalidUsage, "no group");
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclAllReduce(&value, &result, 1, WEFT_INT32, SUM, comm, NULL));
    FAILS(ncclAllReduce(&value, &result, 1, WEFT_INT32, (weft_op_t)5, comm, NULL), ncclInvalidArgument,
          "operator 5");
    FAILS(ncclGroupEnd(), ncclInvalidArgument, "operator 5");
    EXPECT(result == 0);
    SUCCEEDS(ncclCommDestroy(comm));
}

#define HOST_JOB(body, layout) JOB(body, layout, .unjoined = true, .settings = "WEFT_DEVICE=host")

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        HOST_JOB(collectives, "aa"), HOST_JOB(collectives, "ab"), HOST_JOB(one_thread_drives_all_ranks, "a"),
        HOST_JOB(abort_frees_a_communicator_that_is_in_use, "aa"), HOST_JOB(errors, "a")};
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
