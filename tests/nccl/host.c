/* NCCL's transfers, memory and questions, on host communicators. */
#include "checks.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nccl/comm.h"
#include "nccl/unsupported.h"

#define FLOAT WEFT_FLOAT32
#define LEAVES(call, first, second) \
    (out[0] = out[1] = 0, SUCCEEDS(call), EXPECT(out[0] == (first) && out[1] == (second)))

static void collectives(struct rank *self) {
    ncclComm_t comm = join(self);
    float rank = (float)self->rank, in[2] = {1 + 10 * rank, 2 + 10 * rank}, *out, scalar = 2;
    void *handle;
    ncclRedOp_t op;
    SUCCEEDS(ncclMemAlloc((void **)&out, sizeof in));
    SUCCEEDS(ncclCommRegister(comm, out, sizeof in, &handle));
    LEAVES(ncclAllReduce(in, out, 2, FLOAT, WEFT_SUM, comm, NULL), 12, 14);
    LEAVES(ncclReduce(in, out, 2, FLOAT, WEFT_AVG, 1, comm, NULL), 6 * rank, 7 * rank);
    LEAVES(ncclReduceScatter(in, out, 1, FLOAT, WEFT_MAX, comm, NULL), 11 + rank, 0);
    LEAVES(ncclBroadcast(self->rank ? in : NULL, out, 2, FLOAT, 1, comm, NULL), 11, 12);
    LEAVES(ncclAllGather(in, out, 1, FLOAT, comm, NULL), 1, 11);
    LEAVES(ncclAlltoAll(in, out, 1, FLOAT, comm, NULL), 1 + rank, 11 + rank);
    LEAVES(ncclGather(in, out, 1, FLOAT, 1, comm, NULL), rank, 11 * rank);
    LEAVES(ncclScatter(in, out, 1, FLOAT, 1, comm, NULL), 11 + rank, 0);

    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclRedOpCreatePreMulSum(&op, &scalar, FLOAT, WEFT_SCALAR_IMMEDIATE, comm));
    SUCCEEDS(ncclAllReduce(in, out, 2, FLOAT, op, comm, NULL));
    SUCCEEDS(ncclRedOpDestroy(op, comm));
    LEAVES(ncclGroupEnd(), 24, 28);
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclRecv(out, 2, FLOAT, !self->rank, comm, NULL));
    SUCCEEDS(ncclSend(in, 2, FLOAT, !self->rank, comm, NULL));
    LEAVES(ncclGroupEnd(), 11 - 10 * rank, 12 - 10 * rank);
    SUCCEEDS(ncclBcast(in, 2, FLOAT, 0, comm, NULL));
    EXPECT(in[1] == 2);
    SUCCEEDS(ncclCommDeregister(comm, handle));
    SUCCEEDS(ncclMemFree(out));
    SUCCEEDS(ncclCommFinalize(comm));
    SUCCEEDS(ncclCommDestroy(comm));
}

static void collectives_with_a_config(struct rank *self) {
    ncclComm_t comm = join(self);
    float rank = (float)self->rank, in[2] = {1 + 10 * rank, 2 + 10 * rank}, out[2];
    ncclCollConfig_t hints = {HEAD(hints), .maxCTAs = 4, .algSelection = "ring"}, *config = &hints;
    LEAVES(ncclAllReduceConfig(in, out, 2, FLOAT, WEFT_SUM, comm, NULL, NULL), 12, 14);
    LEAVES(ncclReduceConfig(in, out, 2, FLOAT, WEFT_AVG, 1, comm, NULL, config), 6 * rank, 7 * rank);
    LEAVES(ncclReduceScatterConfig(in, out, 1, FLOAT, WEFT_MAX, comm, NULL, config), 11 + rank, 0);
    LEAVES(ncclBroadcastConfig(in, out, 2, FLOAT, 1, comm, NULL, config), 11, 12);
    LEAVES(ncclAllGatherConfig(in, out, 1, FLOAT, comm, NULL, config), 1, 11);
    LEAVES(ncclAlltoAllConfig(in, out, 1, FLOAT, comm, NULL, config), 1 + rank, 11 + rank);
    LEAVES(ncclGatherConfig(in, out, 1, FLOAT, 1, comm, NULL, config), rank, 11 * rank);
    LEAVES(ncclScatterConfig(in, out, 1, FLOAT, 1, comm, NULL, config), 11 + rank, 0);

    hints.forceAlgSelection = 1;
    FAILS(ncclAllGatherConfig(in, out, 1, FLOAT, comm, NULL, config), ncclInvalidUsage, "\"ring\"");
    hints = (ncclCollConfig_t){HEAD(hints), .launchCompletionEvent = out};
    FAILS(ncclAllGatherConfig(in, out, 1, FLOAT, comm, NULL, config), ncclInvalidUsage,
          "launchCompletionEvent");
    hints.size = offsetof(ncclCollConfig_t, launchCompletionEvent); /* an older client's */
    LEAVES(ncclAllGatherConfig(in, out, 1, FLOAT, comm, NULL, config), 1, 11);
    hints.magic = 0;
    FAILS(ncclAllGatherConfig(in, out, 1, FLOAT, comm, NULL, config), ncclInvalidArgument, "INITIALIZER");
    SUCCEEDS(ncclCommDestroy(comm));
}

/* Large enough for the network to use the buffers in place. Only rank 0 has the first registration. */
static void registered_buffers(struct rank *self) {
    enum { COUNT = 300000 };
    ncclComm_t comm = join(self);
    int *in = allocate(sizeof(int[COUNT])), *out = allocate(sizeof(int[COUNT]));
    void *handle = NULL, *found = NULL;
    ncclWindow_t window;
    for (int i = 0; i < COUNT; i++) in[i] = i + self->rank;
    if (self->rank == 0) SUCCEEDS(ncclCommRegister(comm, in, sizeof(int[COUNT]), &handle));
    SUCCEEDS(ncclCommWindowRegister(comm, out, sizeof(int[COUNT]), &window, 1));
    SUCCEEDS(ncclWinGetUserPtr(comm, window, &found));
    SUCCEEDS(ncclAllReduce(in, out, COUNT, WEFT_INT32, WEFT_SUM, comm, NULL));
    for (int i = 0; i < COUNT; i++) EXPECT(out[i] == 2 * i + 1 && found == out);

    meet(self);
    if (self->rank == 0) FAILS(state_after(comm, ncclSuccess), ncclRemoteError, "rank 1");
    SUCCEEDS(ncclCommDeregister(comm, handle));
    SUCCEEDS(ncclCommWindowDeregister(comm, window));
    FAILS(ncclCommWindowDeregister(comm, window), ncclInvalidArgument, "deregistered already");
    FAILS(ncclWinGetUserPtr(comm, window, &found), ncclInvalidArgument, "deregistered already");
    FAILS(ncclCommRegister(comm, NULL, 8, &handle), ncclInvalidArgument, "the buffer is NULL");
    SUCCEEDS(ncclCommAbort(comm));
    free(in), free(out);
}

static void questions(struct rank *self) {
    ncclComm_t comm = join(self);
    struct {
        ncclCommProperties_t known;
        int newer, beyond;
    } given;
    memset(&given, 1, sizeof given);
    given.known = (ncclCommProperties_t){HEAD(given.known), .deviceApiSupport = true};
    given.known.size += sizeof given.newer;
    SUCCEEDS(ncclCommQueryProperties(comm, &given.known));
    EXPECT(given.known.rank == self->rank && given.known.nRanks == 2 && given.known.cudaDev == 0);
    EXPECT(!given.known.deviceApiSupport && given.known.nLsaTeams == 2 && given.newer == 0 &&
           given.beyond != 0);

    ncclTeam_t world = ncclTeamWorld(comm), near = ncclTeamLsa(comm);
    EXPECT(world.nRanks == 2 && world.rank == self->rank && near.nRanks == 1 && near.rank == 0);
    EXPECT(ncclTeamRankToWorld(comm, near, 0) == self->rank && ncclTeamRankToWorld(comm, world, 1) == 1);
    uint64_t bytes = 1;
    SUCCEEDS(ncclCommMemStats(comm, ncclStatGpuMemTotal, &bytes));
    EXPECT(bytes == 0);
    SUCCEEDS(ncclCommDestroy(comm));
}

static void errors(struct rank *self) {
    ncclComm_t comm = join(self), other;
    ncclUniqueId none = {{0}};
    int value = 3, result = 0;
    FAILS(ncclAllReduce(&value, &result, 1, FLOAT, WEFT_SUM, NULL, NULL), ncclInvalidArgument, "NULL");
    FAILS(ncclCommInitRank(&other, 2, none, 5), ncclInvalidArgument, "rank is 5");
    FAILS(ncclCommInitRank(&other, 2, none, 1), ncclInvalidArgument, "unique id");
    FAILS(ncclCommInitRankConfig(&other, 1, none, 0, &(ncclConfig_t){0}), ncclInvalidArgument,
          "NCCL_CONFIG_INITIALIZER");
    FAILS(ncclCommInitRankScalable(&other, 1, 0, 0, &none, NULL), ncclInvalidArgument, "id count is 0");
    FAILS(ncclCommSplit(comm, -2, 0, &other, NULL), ncclInvalidArgument, "color is -2");
    FAILS(ncclCommShrink(comm, (int[]){0}, 1, &other, NULL, NCCL_SHRINK_ABORT), ncclInvalidArgument,
          "itself");
    FAILS(ncclCommShrink(comm, (int[]){1}, 1, &other, NULL, NCCL_SHRINK_ABORT), ncclInvalidArgument,
          "is 1, not 0");
    FAILS(ncclCommShrink(comm, NULL, 0, &other, NULL, 2), ncclInvalidArgument, "flags are 2");
    FAILS(ncclCommGrow(comm, 1, NULL, -1, &other, NULL), ncclInvalidArgument, "rank count is 1");
    FAILS(ncclCommGrow(comm, 2, NULL, 1, &other, NULL), ncclInvalidArgument, "gives -1");
    FAILS(ncclCommGrow(comm, 2, NULL, -1, &other, NULL), ncclInvalidArgument, "no member has given the id");
    FAILS(ncclCommGrow(NULL, 2, NULL, 1, &other, NULL), ncclInvalidArgument, "the id is NULL");
    FAILS(ncclCommRevoke(comm, 1), ncclInvalidArgument, "flags are 1");
    FAILS(ncclGroupEnd(), ncclInvalidUsage, "no group");

    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclAllReduce(&value, &result, 1, WEFT_INT32, WEFT_SUM, comm, NULL));
    SUCCEEDS(ncclCommSplit(comm, 0, 0, &other, NULL));
    FAILS(ncclAllReduce(&value, &result, 1, WEFT_INT32, WEFT_BAND, comm, NULL), ncclInvalidArgument,
          "operator 5");
    FAILS(ncclGroupEnd(), ncclInvalidArgument, "operator 5");
    EXPECT(result == 0 && !other);
    SUCCEEDS(ncclAllReduce(&value, &result, 1, WEFT_INT32, WEFT_SUM, comm, NULL));
    EXPECT(result == 3);
    SUCCEEDS(ncclCommDestroy(comm));
}

static void unsupported_calls_say_so(struct rank *self) {
#define CHECK_REFUSED(name, reason) FAILS(name(), ncclInvalidUsage, #name " is not supported");
    NCCL_REFUSED_CALLS(CHECK_REFUSED)
    ncclEncryptionConfig_t encryption = {HEAD(encryption), NCCL_ENCRYPTION_MODE_NONE};
    SUCCEEDS(ncclSetEncryption(&encryption));
    encryption.mode = 1;
    FAILS(ncclSetEncryption(&encryption), ncclInvalidUsage, "does not encrypt");

    ncclComm_t comm = join(self);
    int value = 3, result = 0;
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclAllReduce(&value, &result, 1, WEFT_INT32, WEFT_SUM, comm, NULL));
    FAILS(ncclGroupSimulateEnd(), ncclInvalidUsage, "ncclGroupSimulateEnd is not supported");
    FAILS(ncclGroupEnd(), ncclInvalidUsage, "no group");
    EXPECT(result == 0);
    SUCCEEDS(ncclCommDestroy(comm));
}

/* Reads the name back from a trace, and destroys the communicator. */
static void expect_name(ncclComm_t comm, const char *name) {
    char directory[] = "/tmp/weft-test-XXXXXX", pattern[64], text[1024] = "", wanted[256];
    glob_t found;
    EXPECT(mkdtemp(directory));
    EXPECT_OK(weft_comm_write_trace(comm->weft, directory));
    snprintf(pattern, sizeof pattern, "%s/*", directory);
    EXPECT(glob(pattern, 0, NULL, &found) == 0);
    FILE *trace = fopen(*found.gl_pathv, "re");
    EXPECT(trace && fread(text, 1, sizeof text - 1, trace) > 0 && fclose(trace) == 0);
    EXPECT(unlink(*found.gl_pathv) == 0 && rmdir(directory) == 0);
    globfree(&found);
    snprintf(wanted, sizeof wanted, "\nname\t%s\n", name);
    if (!strstr(text, wanted)) FAIL("the name is not \"%s\" in:\n%s", name, text);
    SUCCEEDS(ncclCommDestroy(comm));
}

static void a_config_names_the_communicator(struct rank *self) {
    char name[200] = "tensor parallel";
    ncclConfig_t config = {HEAD(config), .blocking = 0, .commName = name};
    ncclComm_t comm, child;
    GIVES(ncclCommInitRankConfig(&comm, self->nranks, id_from(self, 0), self->rank, &config), ncclInProgress);
    *name = '\0'; /* it has been copied */
    SUCCEEDS(outcome_of(comm));
    expect_name(comm, "tensor parallel");

    config = (ncclConfig_t){HEAD(config), .blocking = 1, .commName = "world"};
    SUCCEEDS(ncclCommInitRankConfig(&comm, self->nranks, id_from(self, 0), self->rank, &config));
    SUCCEEDS(ncclCommSplit(comm, 0, 0, &child, NULL));
    expect_name(child, "world");

    for (size_t at = 0; at + 3 < sizeof name; at += 3) memcpy(name + at, "€", sizeof "€");
    config.commName = name;
    SUCCEEDS(ncclCommSplit(comm, 0, 0, &child, &config));
    name[WEFT_MAX_NAME_BYTES / 3 * 3] = '\0';
    expect_name(child, name);

    config.size = offsetof(ncclConfig_t, commName); /* an older client's */
    SUCCEEDS(ncclCommSplit(comm, 0, 0, &child, &config));
    expect_name(child, "");
    SUCCEEDS(ncclCommDestroy(comm));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        HOST_JOB(collectives, "aa"),
        HOST_JOB(collectives_with_a_config, "aa"),
        HOST_JOB(a_config_names_the_communicator, "aa"),
        HOST_JOB(registered_buffers, "ab"),
        HOST_JOB(questions, "aa"),
        HOST_JOB(errors, "a"),
        HOST_JOB(unsupported_calls_say_so, "a"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
