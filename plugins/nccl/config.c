#include "config.h"

#include <stdlib.h>
#include <string.h>

/* No version comes near it, so a larger size is garbage. */
enum { MOST_STRUCT_BYTES = 4096 };

ncclResult_t nccl_check_struct(const char *function, const void *given, size_t least_bytes,
                               const char *initializer) {
    struct {
        NCCL_STRUCT_HEAD;
    } head;
    if (!given)
        return nccl_fail(ncclInvalidArgument, "%s: NULL is not a struct from %s", function, initializer);
    memcpy(&head, given, sizeof head);
    if (head.magic == NCCL_API_MAGIC && head.size >= least_bytes && head.size <= MOST_STRUCT_BYTES)
        return ncclSuccess;
    return nccl_fail(ncclInvalidArgument, "%s: the struct was not set up with %s", function, initializer);
}

ncclResult_t nccl_read_blocking(const char *function, const ncclConfig_t *config, bool *blocks) {
    if (config) {
        ncclResult_t result = NCCL_CHECK_STRUCT(function, config, blocking, "NCCL_CONFIG_INITIALIZER");
        if (result != ncclSuccess) return result;
        if (config->blocking != NCCL_CONFIG_UNDEF_INT && config->blocking != 0 && config->blocking != 1)
            return nccl_fail(ncclInvalidArgument, "%s: the config's blocking is %d, not 0 or 1", function,
                             config->blocking);
        *blocks = config->blocking != 0;
    }
    const char *forced = getenv("NCCL_COMM_BLOCKING");
    if (forced && (strcmp(forced, "0") == 0 || strcmp(forced, "1") == 0)) *blocks = *forced == '1';
    return ncclSuccess;
}

static bool continues_utf8(char byte) {
    return (byte & 0xc0) == 0x80;
}

struct nccl_name nccl_read_name(const ncclConfig_t *config) {
    struct nccl_name name = {""};
    if (!config || !NCCL_HAS_FIELD(config, commName) || !config->commName) return name;
    size_t length = strnlen(config->commName, WEFT_MAX_NAME_BYTES);
    while (length > 0 && continues_utf8(config->commName[length])) length--;
    memcpy(name.text, config->commName, length);
    return name;
}

ncclResult_t nccl_check_call_config(const char *function, const ncclCollConfig_t *config) {
    if (!config) return ncclSuccess;
    ncclResult_t result = NCCL_CHECK_STRUCT(function, config, version, "NCCL_COLLCONFIG_INITIALIZER");
    if (result != ncclSuccess) return result;
    if (NCCL_HAS_FIELD(config, forceAlgSelection) && config->forceAlgSelection && config->algSelection &&
        *config->algSelection)
        return nccl_fail(
            ncclInvalidUsage,
            "%s: Weft cannot force the algorithm \"%.100s\" on one call; clear forceAlgSelection, "
            "or set WEFT_ALGO",
            function, config->algSelection);
    if (NCCL_HAS_FIELD(config, launchCompletionEvent) && config->launchCompletionEvent)
        return nccl_fail(ncclInvalidUsage, "%s: Weft does not record a launchCompletionEvent; leave it NULL",
                         function);
    return ncclSuccess;
}
