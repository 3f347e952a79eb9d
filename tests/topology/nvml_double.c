/* A stand-in for libnvidia-ml.so.1. It writes at nvml.h's byte offsets, so it shares no struct with Weft.
 *
 *   DOUBLE_GPUS    their addresses, between spaces; without it, NVML does not start
 *   DOUBLE_SM      their compute capability
 *   DOUBLE_LINKS   how many each has; the link after those is there, but down
 *   DOUBLE_REMOTE  "mesh", "hidden", "mute" (it tells nothing of the other end), or one switch's address
 *   DOUBLE_FABRIC  the state, the first byte of the cluster's id, and the clique, between spaces
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, VERSION_MISMATCH = 25 };
enum { PCI_IDS = 28, PCI_ADDRESS = 36, PCI_BYTES = 68, ADDRESS_LENGTH = 12 };
enum { FABRIC_V2 = 0x02000024, FABRIC_CLUSTER = 4, FABRIC_CLIQUE = 24, FABRIC_STATE = 28, FABRIC_BYTES = 36 };

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static unsigned number(const char *name, int place) {
    char *next;
    unsigned long value = strtoul(setting(name), &next, 10);
    while (place-- > 0) value = strtoul(next, &next, 10);
    return (unsigned)value;
}

static int remote_is(const char *what) {
    return strcmp(setting("DOUBLE_REMOTE"), what) == 0;
}

static unsigned count_gpus(void) {
    return (unsigned)(strlen(setting("DOUBLE_GPUS")) + 1) / (ADDRESS_LENGTH + 1);
}

static int describe(char *info, const char *domain_prefix, const char *address, uint32_t ids) {
    memset(info, 0, PCI_BYTES);
    memcpy(info + PCI_IDS, &ids, sizeof ids);
    snprintf(info + PCI_ADDRESS, PCI_BYTES - PCI_ADDRESS, "%s%.12s", domain_prefix, address);
    for (char *c = info + PCI_ADDRESS; *c; c++) *c = (char)(*c >= 'a' ? *c - 'a' + 'A' : *c);
    return SUCCESS;
}

int nvmlInit_v2(void) {
    return count_gpus() > 0 ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void) {
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = count_gpus();
    return SUCCESS;
}

/* A handle is the GPU's place in DOUBLE_GPUS. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **gpu) {
    *gpu = setting("DOUBLE_GPUS") + index * (ADDRESS_LENGTH + 1);
    return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(const char *gpu, char *info) {
    return describe(info, "0000", gpu, 0x233010de);
}

int nvmlDeviceGetCudaComputeCapability(const char *gpu, int *major, int *minor) {
    (void)gpu;
    *major = (int)number("DOUBLE_SM", 0) / 10;
    *minor = (int)number("DOUBLE_SM", 0) % 10;
    return SUCCESS;
}

int nvmlDeviceGetNvLinkState(const char *gpu, unsigned link, int *state) {
    (void)gpu;
    *state = link < number("DOUBLE_LINKS", 0);
    return link <= number("DOUBLE_LINKS", 0) ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const char *gpu, unsigned link, char *info) {
    if (remote_is("mute")) return NOT_SUPPORTED;
    if (remote_is("hidden")) return describe(info, "ffff", "ffff:ff:ff.0", UINT32_MAX);
    if (!remote_is("mesh")) return describe(info, "0000", setting("DOUBLE_REMOTE"), 0x22a310de);
    unsigned self = (unsigned)(gpu - setting("DOUBLE_GPUS")) / (ADDRESS_LENGTH + 1), count = count_gpus();
    if (count < 2) return INVALID_ARGUMENT;
    nvmlDeviceGetHandleByIndex_v2((self + 1 + link % (count - 1)) % count, &gpu);
    return nvmlDeviceGetPciInfo_v3(gpu, info);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(const char *gpu, unsigned link, int *type) {
    (void)gpu, (void)link;
    *type = remote_is("mesh") || remote_is("mute") ? 0 : 2;
    return remote_is("mute") ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetGpuFabricInfoV(const char *gpu, unsigned char *info) {
    (void)gpu;
    uint32_t version, clique = number("DOUBLE_FABRIC", 2);
    memcpy(&version, info, sizeof version);
    if (version != FABRIC_V2) return VERSION_MISMATCH;
    memset(info + sizeof version, 0, FABRIC_BYTES - sizeof version);
    info[FABRIC_STATE] = (unsigned char)number("DOUBLE_FABRIC", 0);
    info[FABRIC_CLUSTER] = (unsigned char)number("DOUBLE_FABRIC", 1);
    memcpy(info + FABRIC_CLIQUE, &clique, sizeof clique);
    return SUCCESS;
}
