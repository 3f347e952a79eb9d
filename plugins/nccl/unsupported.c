#include "unsupported.h"

#include "config.h"
#include "group.h"

static const char device_api[] =
    "it belongs to NCCL's device API, whose kernels depend on NCCL's own layout of memory; turn symmetric "
    "memory off, and use the collectives";
static const char one_sided[] = "use ncclSend and ncclRecv, or the one-sided transfers of weft/one_sided.h";
static const char suspension[] =
    "a communicator of Weft's keeps its memory until it ends; destroy it, and make another later";
static const char parameters[] = "Weft does not have NCCL's parameters; `weft env` lists its settings";

/* The rest of a group may depend on the call, and so does not run. */
static ncclResult_t refuse(const char *function, const char *reason) {
    return nccl_group_spoil(
        nccl_fail(ncclInvalidUsage, "%s is not supported by Weft's libnccl.so.2: %s", function, reason));
}

#define DEFINE_REFUSED(name, reason)     \
    ncclResult_t name(void) {            \
        return refuse(__func__, reason); \
    }
NCCL_REFUSED_CALLS(DEFINE_REFUSED)

ncclResult_t ncclGroupSimulateEnd(void) {
    refuse(__func__, "the group has ended and nothing of it runs; `weft plan` predicts times");
    ncclGroupEnd();
    return ncclInvalidUsage;
}

int ncclLLA2ACalcSlots(void) {
    refuse(__func__, device_api);
    return 0;
}

void ncclParamDumpAll(void) {
    refuse(__func__, parameters);
}

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t *config) {
    ncclResult_t result = NCCL_CHECK_STRUCT(__func__, config, mode, "NCCL_ENCRYPTION_CONFIG_INITIALIZER");
    if (result != ncclSuccess || config->mode == NCCL_ENCRYPTION_MODE_NONE) return result;
    return refuse("ncclSetEncryption with a key", "Weft does not encrypt its connections");
}

/* Each new communicator reads the settings anyway. */
void ncclResetDebugInit(void) {
}

void ncclResetDebugInitInternal(void) {
}
