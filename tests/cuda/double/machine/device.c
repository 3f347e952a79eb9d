#include "machine/device.h"

#include "machine/support.h"

#include <string.h>

struct device devices[MOST_DEVICES];
struct settings settings;

static int parse_number(const char *name, const char *text, int least, int most) {
    char *end;
    long number = strtol(text, &end, 10);
    if (end != text && !*end && number >= least && number <= most) return (int)number;
    complain("%s needs a number from %d to %d", name, least, most);
    abort();
}

static int read_number(const char *name, int usual, int least, int most) {
    const char *text = getenv(name);
    return text && *text ? parse_number(name, text, least, most) : usual;
}

static bool read_switch(const char *name, bool usual) {
    const char *text = getenv(name);
    if (!text || !*text) return usual;
    if (strcmp(text, "on") == 0) return true;
    if (strcmp(text, "off") == 0) return false;
    complain("%s must be on or off", name);
    abort();
}

static enum fabric read_fabric(void) {
    const char *text = getenv("CUDA_DOUBLE_FABRIC");
    if (!text || !*text || strcmp(text, "off") == 0) return FABRIC_OFF;
    if (strcmp(text, "on") == 0) return FABRIC_ON;
    if (strcmp(text, "denied") == 0) return FABRIC_DENIED;
    give_up("CUDA_DOUBLE_FABRIC must be off, on or denied");
}

static void read_switch_fault(void) {
    static const char *const prefixes[] = {[SWITCH_BIND] = "bind:", "sum:", "store:"};
    const char *name = "CUDA_DOUBLE_SWITCH_FAULT", *text = getenv(name);
    if (!text || !*text) return;
    for (enum switch_fault fault = SWITCH_BIND; fault <= SWITCH_STORE; fault++) {
        size_t length = strlen(prefixes[fault]);
        if (strncmp(text, prefixes[fault], length) != 0) continue;
        settings.switch_fault = fault;
        settings.faulty_device = parse_number(name, text + length, 0, settings.devices - 1);
        return;
    }
    complain("%s must be bind:N, sum:N or store:N", name);
    abort();
}

void settings_read(void) {
    settings = (struct settings){
        .devices = read_number("CUDA_DOUBLE_DEVICES", 4, 0, MOST_DEVICES),
        .resident_blocks = read_number("CUDA_DOUBLE_RESIDENT_BLOCKS", 64, 1, 1024),
        .peer_access = read_switch("CUDA_DOUBLE_PEER_ACCESS", true),
        .vmm = read_switch("CUDA_DOUBLE_VMM", true),
        .legacy_ipc = read_switch("CUDA_DOUBLE_LEGACY_IPC", true),
        .queue_depth = read_number("CUDA_DOUBLE_QUEUE_DEPTH", 1024, 1, INT32_MAX),
        .launch_blocking = read_number("CUDA_LAUNCH_BLOCKING", 0, 0, 1),
        .strict = read_switch("CUDA_DOUBLE_STRICT", false),
        .rdma = read_switch("CUDA_DOUBLE_RDMA", true),
        .c2c = read_switch("CUDA_DOUBLE_C2C", false),
        .fabric = read_fabric(),
    };
    settings.multicast = read_switch("CUDA_DOUBLE_MULTICAST", true) && settings.vmm && settings.peer_access;
    settings.dmabuf = read_switch("CUDA_DOUBLE_DMABUF", true) && settings.rdma;
    read_switch_fault();
}
