/* A stand-in for libnvidia-ml.so.1. It writes at nvml.h's byte offsets, so it shares no struct with Weft.
 *
 *   DOUBLE_GPUS    their addresses, between spaces; without it, NVML does not start
 *   DOUBLE_SM      their compute capability
 *   DOUBLE_LINKS   how many each has; the link after those is there, but down
 *   DOUBLE_REMOTE  "mesh", "hidden", "mute" (it tells nothing of the other end), or one switch's address
 *   DOUBLE_FABRIC  the state, the first byte of the cluster's id, and the clique, between spaces
 *   DOUBLE_STATE   a file that is read afresh at each call, and need not exist yet
 *
 * A test changes the state by adding whole lines to that file, each with one write. A line starts with a
 * GPU's address as in DOUBLE_GPUS, or with "all". The last line on a subject holds; without one, all is well.
 *
 *   ADDRESS xid 79             an event, for each set that the GPU is registered with by then
 *   ADDRESS ecc 5 0 120 1      volatile single- and double-bit errors, and then the aggregate ones
 *   ADDRESS ecc_mode 1 1       now, and after the next reset
 *   ADDRESS rows 0 0 0 0       remapped for correctable and uncorrectable errors; pending; failed
 *   ADDRESS pages 0 0 0        retired for single- and double-bit errors; pending. These replace rows
 *   ADDRESS pcie 5 5           the generation, now and at best
 *   ADDRESS pstate 0           0 is the fastest, and 8 idle
 *   ADDRESS clocks 0           why they are low, as NVML's mask
 *   ADDRESS links 18 18        those that are up, of how many; in place of DOUBLE_LINKS
 *   ADDRESS peers 0            its nvmlGpuP2PStatus_t with any other
 *   ADDRESS mig 0
 *   ADDRESS device 0x2330      its PCI id
 *   ADDRESS error 15           the result of every question about it; 15 is NVML_ERROR_GPU_IS_LOST
 *   ADDRESS hang 1             no such question ever returns
 *   all init 18                the result of nvmlInit
 *   all driver 580 65 6 13000  its version, and CUDA's
 *
 * To go with the double of CUDA, give the addresses 0000:10:00.0, 0000:11:00.0 and so on. The UUIDs then
 * match too.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
enum { TIMEOUT = 10, NO_MEMORY = 20, VERSION_MISMATCH = 25 };
enum { XID_EVENT = 8, EVENT_TYPE = 8, EVENT_DATA = 16, EVENT_BYTES = 32, MOST_GPUS = 128 };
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

/* A handle is the GPU's place in DOUBLE_GPUS. */
static const char *handle_of(unsigned index) {
    return setting("DOUBLE_GPUS") + (size_t)index * (ADDRESS_LENGTH + 1);
}

static unsigned index_of(const char *gpu) {
    return (unsigned)(gpu - setting("DOUBLE_GPUS")) / (ADDRESS_LENGTH + 1);
}

struct line {
    char gpu[16], subject[16];
    unsigned long long values[4];
};

/* Returns false at the end, and for a line that is not whole yet. */
static bool read_line(FILE *file, struct line *line) {
    char text[256];
    int used = 0;
    if (!fgets(text, sizeof text, file) || !strchr(text, '\n')) return false;
    *line = (struct line){0};
    if (sscanf(text, "%15s %15s%n", line->gpu, line->subject, &used) != 2) return true;
    char *next = text + used;
    for (int i = 0; i < 4; i++) line->values[i] = strtoull(next, &next, 0);
    return true;
}

static bool is_about(const struct line *line, const char *gpu, const char *subject) {
    return strcmp(line->subject, subject) == 0 &&
           (strcmp(line->gpu, "all") == 0 || (gpu && strncmp(line->gpu, gpu, ADDRESS_LENGTH) == 0));
}

/* The value at `place` in the last line on a subject. */
static unsigned long long state(const char *gpu, const char *subject, int place, unsigned long long usual) {
    FILE *file = fopen(setting("DOUBLE_STATE"), "re");
    if (!file) return usual;
    for (struct line line; read_line(file, &line);)
        if (is_about(&line, gpu, subject)) usual = line.values[place];
    fclose(file);
    return usual;
}

static int reach(const char *gpu) {
    while (state(gpu, "hang", 0, 0)) pause();
    return (int)state(gpu, "error", 0, SUCCESS);
}

static int answer(const char *gpu, const char *subject, int place, unsigned usual, unsigned *value) {
    *value = (unsigned)state(gpu, subject, place, usual);
    return reach(gpu);
}

static int fitted(int length, unsigned bytes) {
    return (unsigned)length < bytes ? SUCCESS : INSUFFICIENT_SIZE;
}

static int describe(char *info, const char *domain_prefix, const char *address, uint32_t ids) {
    memset(info, 0, PCI_BYTES);
    memcpy(info + PCI_IDS, &ids, sizeof ids);
    snprintf(info + PCI_ADDRESS, PCI_BYTES - PCI_ADDRESS, "%s%.12s", domain_prefix, address);
    for (char *c = info + PCI_ADDRESS; *c; c++) *c = (char)(*c >= 'a' ? *c - 'a' + 'A' : *c);
    return SUCCESS;
}

int nvmlInit_v2(void) {
    return count_gpus() > 0 ? (int)state(NULL, "init", 0, SUCCESS) : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void) {
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = count_gpus();
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **gpu) {
    if (index >= count_gpus()) return INVALID_ARGUMENT;
    *gpu = handle_of(index);
    return reach(*gpu);
}

int nvmlDeviceGetPciInfo_v3(const char *gpu, char *info) {
    return describe(info, "0000", gpu, (uint32_t)state(gpu, "device", 0, 0x2330) << 16 | 0x10de);
}

int nvmlDeviceGetCudaComputeCapability(const char *gpu, int *major, int *minor) {
    (void)gpu;
    *major = (int)number("DOUBLE_SM", 0) / 10;
    *minor = (int)number("DOUBLE_SM", 0) % 10;
    return SUCCESS;
}

int nvmlDeviceGetNvLinkState(const char *gpu, unsigned link, int *is_up) {
    *is_up = link < state(gpu, "links", 0, number("DOUBLE_LINKS", 0));
    return link < state(gpu, "links", 1, number("DOUBLE_LINKS", 0) + 1) ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const char *gpu, unsigned link, char *info) {
    if (remote_is("mute")) return NOT_SUPPORTED;
    if (remote_is("hidden")) return describe(info, "ffff", "ffff:ff:ff.0", UINT32_MAX);
    if (!remote_is("mesh")) return describe(info, "0000", setting("DOUBLE_REMOTE"), 0x22a310de);
    unsigned self = index_of(gpu), count = count_gpus();
    if (count < 2) return INVALID_ARGUMENT;
    return nvmlDeviceGetPciInfo_v3(handle_of((self + 1 + link % (count - 1)) % count), info);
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

int nvmlSystemGetDriverVersion(char *text, unsigned bytes) {
    return fitted(snprintf(text, bytes, "%llu.%llu.%02llu", state(NULL, "driver", 0, 580),
                           state(NULL, "driver", 1, 65), state(NULL, "driver", 2, 6)),
                  bytes);
}

int nvmlSystemGetCudaDriverVersion(int *version) {
    *version = (int)state(NULL, "driver", 3, 13000);
    return SUCCESS;
}

int nvmlDeviceGetUUID(const char *gpu, char *text, unsigned bytes) {
    return fitted(snprintf(text, bytes, "GPU-43554441-2064-6f75-626c-6500000000%02x", index_of(gpu) + 1),
                  bytes);
}

int nvmlDeviceGetName(const char *gpu, char *text, unsigned bytes) {
    (void)gpu;
    return fitted(snprintf(text, bytes, "NVIDIA H100 80GB HBM3"), bytes);
}

/* In reverse, because a GPU's minor number need not be its index. */
int nvmlDeviceGetMinorNumber(const char *gpu, unsigned *minor) {
    *minor = count_gpus() - 1 - index_of(gpu);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(const char *gpu, unsigned *current, unsigned *pending) {
    answer(gpu, "mig", 0, 0, pending);
    return answer(gpu, "mig", 0, 0, current);
}

int nvmlDeviceGetPerformanceState(const char *gpu, unsigned *pstate) {
    return answer(gpu, "pstate", 0, 0, pstate);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(const char *gpu, unsigned long long *reasons) {
    *reasons = state(gpu, "clocks", 0, 0);
    return reach(gpu);
}

int nvmlDeviceGetP2PStatus(const char *gpu, const char *peer, int capability, unsigned *status) {
    (void)capability;
    return answer(gpu, "peers", 0, (unsigned)state(peer, "peers", 0, 0), status);
}

int nvmlDeviceGetCurrPcieLinkGeneration(const char *gpu, unsigned *generation) {
    return answer(gpu, "pcie", 0, 5, generation);
}

int nvmlDeviceGetMaxPcieLinkGeneration(const char *gpu, unsigned *generation) {
    return answer(gpu, "pcie", 1, 5, generation);
}

int nvmlDeviceGetEccMode(const char *gpu, unsigned *current, unsigned *pending) {
    answer(gpu, "ecc_mode", 1, 1, pending);
    return answer(gpu, "ecc_mode", 0, 1, current);
}

int nvmlDeviceGetTotalEccErrors(const char *gpu, int type, int counter, unsigned long long *count) {
    if (type < 0 || type > 1 || counter < 0 || counter > 1) return INVALID_ARGUMENT;
    *count = state(gpu, "ecc", 2 * counter + type, 0);
    return state(gpu, "ecc_mode", 0, 1) ? reach(gpu) : NOT_SUPPORTED;
}

static bool retires_pages(const char *gpu) {
    return state(gpu, "pages", 0, UINT64_MAX) != UINT64_MAX;
}

int nvmlDeviceGetRemappedRows(const char *gpu, unsigned *corrected, unsigned *uncorrected,
                              unsigned *is_pending, unsigned *has_failed) {
    if (retires_pages(gpu)) return NOT_SUPPORTED;
    answer(gpu, "rows", 0, 0, corrected);
    answer(gpu, "rows", 1, 0, uncorrected);
    answer(gpu, "rows", 2, 0, is_pending);
    return answer(gpu, "rows", 3, 0, has_failed);
}

int nvmlDeviceGetRetiredPages(const char *gpu, int cause, unsigned *count, unsigned long long *addresses) {
    if (cause < 0 || cause > 1 || !addresses) return INVALID_ARGUMENT;
    if (!retires_pages(gpu)) return NOT_SUPPORTED;
    unsigned room = *count;
    answer(gpu, "pages", cause, 0, count);
    if (*count > room) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) addresses[i] = i;
    return reach(gpu);
}

int nvmlDeviceGetRetiredPagesPendingStatus(const char *gpu, unsigned *is_pending) {
    return retires_pages(gpu) ? answer(gpu, "pages", 2, 0, is_pending) : NOT_SUPPORTED;
}

/* For each GPU, the offset in the file from which its events are still to be delivered. */
struct event_set {
    bool is_registered[MOST_GPUS];
    long next[MOST_GPUS];
};

int nvmlEventSetCreate(struct event_set **set) {
    *set = calloc(1, sizeof **set);
    return *set ? SUCCESS : NO_MEMORY;
}

int nvmlEventSetFree(struct event_set *set) {
    free(set);
    return SUCCESS;
}

int nvmlDeviceRegisterEvents(const char *gpu, unsigned long long types, struct event_set *set) {
    if (types != XID_EVENT) return NOT_SUPPORTED;
    struct stat file;
    set->is_registered[index_of(gpu)] = true;
    set->next[index_of(gpu)] = stat(setting("DOUBLE_STATE"), &file) == 0 ? file.st_size : 0;
    return reach(gpu);
}

static bool take_event(FILE *file, struct event_set *set, unsigned index, char *event) {
    const char *gpu = handle_of(index);
    if (!set->is_registered[index] || fseek(file, set->next[index], SEEK_SET) != 0) return false;
    for (struct line line; read_line(file, &line);) {
        set->next[index] = ftell(file);
        if (!is_about(&line, gpu, "xid")) continue;
        memset(event, 0xff, EVENT_BYTES);
        memcpy(event, (const void *)&gpu, sizeof gpu);
        memcpy(event + EVENT_TYPE, &(unsigned long long){XID_EVENT}, sizeof(unsigned long long));
        memcpy(event + EVENT_DATA, &line.values[0], sizeof line.values[0]);
        return true;
    }
    return false;
}

/* It never waits, which NVML allows itself too. */
int nvmlEventSetWait_v2(struct event_set *set, char *event, unsigned milliseconds) {
    (void)milliseconds;
    FILE *file = fopen(setting("DOUBLE_STATE"), "re");
    if (!file) return TIMEOUT;
    bool found = false;
    for (unsigned i = 0; !found && i < count_gpus(); i++) found = take_event(file, set, i, event);
    fclose(file);
    return found ? SUCCESS : TIMEOUT;
}
