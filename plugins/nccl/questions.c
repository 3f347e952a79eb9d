/* Questions about the library and a communicator. */
#include "comm.h"
#include "config.h"

#include <string.h>

ncclResult_t ncclGetVersion(int *version) {
    if (!version) return nccl_refuse_null(__func__, "the pointer for the version");
    *version = NCCL_REPORTED_VERSION;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
    if (!comm || !error)
        return nccl_refuse_null(__func__, comm ? "the pointer for the error" : "the communicator");
    *error = nccl_comm_state(comm);
    return ncclSuccess;
}

static ncclResult_t ask(const char *function, ncclComm_t comm, weft_status_t (*question)(weft_comm_t, int *),
                        int *answer) {
    if (!answer) return nccl_refuse_null(function, "the pointer for the answer");
    weft_comm_t weft;
    ncclResult_t result = nccl_comm_started(function, comm, &weft);
    return result == ncclSuccess ? nccl_result(question(weft, answer)) : result;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *nranks) {
    return ask(__func__, comm, weft_comm_count, nranks);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    return ask(__func__, comm, weft_comm_rank, rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
    ncclResult_t result = ask(__func__, comm, weft_comm_device, device);
    if (result == ncclSuccess && *device == WEFT_ON_HOST) *device = 0;
    return result;
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t which, uint64_t *value) {
    if (!value) return nccl_refuse_null(__func__, "the pointer for the answer");
    if ((unsigned)which > ncclStatGpuMemTotal)
        return nccl_fail(ncclInvalidArgument, "%s: statistic %d is unknown", __func__, (int)which);
    weft_comm_t weft;
    size_t on_gpu = 0, pinned = 0;
    ncclResult_t result = nccl_comm_started(__func__, comm, &weft);
    if (result == ncclSuccess) result = nccl_result(weft_comm_gpu_memory(weft, &on_gpu, &pinned));
    *value = which == ncclStatGpuMemPersist || which == ncclStatGpuMemTotal ? on_gpu : 0;
    return result;
}

/* ---- The device API's. A client's kernel reaches no peer's memory, so each rank is alone in its team. ----
 */

/* Zero says "not supported" in all the fields that it does not name. */
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties) {
    weft_comm_t weft;
    ncclResult_t result =
        NCCL_CHECK_STRUCT(__func__, properties, nvmlDev, "NCCL_COMM_PROPERTIES_INITIALIZER");
    if (result == ncclSuccess) result = nccl_comm_started(__func__, comm, &weft);
    if (result != ncclSuccess) return result;
    size_t head = offsetof(ncclCommProperties_t, rank);
    memset((char *)properties + head, 0, properties->size - head);
    weft_comm_rank(weft, &properties->rank);
    weft_comm_count(weft, &properties->nRanks);
    properties->nvmlDev = -1;
    if (NCCL_HAS_FIELD(properties, nLsaTeams)) properties->nLsaTeams = properties->nRanks;
    return ncclCommCuDevice(comm, &properties->cudaDev);
}

/* It is empty if the communicator has not started. */
ncclTeam_t ncclTeamWorld(ncclComm_t comm) {
    ncclTeam_t team = {.stride = 1};
    if (ask(__func__, comm, weft_comm_count, &team.nRanks) == ncclSuccess) ncclCommUserRank(comm, &team.rank);
    return team;
}

ncclTeam_t ncclTeamRail(ncclComm_t comm) {
    return ncclTeamWorld(comm);
}

ncclTeam_t ncclTeamLsa(ncclComm_t comm) {
    (void)comm;
    return (ncclTeam_t){.nRanks = 1, .stride = 1};
}

ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode) {
    (void)mode;
    return ncclTeamLsa(comm);
}

ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm) {
    return ncclTeamLsa(comm);
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank) {
    (void)comm;
    return (rank - team.rank) * team.stride;
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank) {
    return ncclTeamWorld(comm).rank + ncclTeamRankToLsa(comm, team, rank);
}
