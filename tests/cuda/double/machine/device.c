#include "machine/device.h"

#include "machine/support.h"

#include <string.h>

struct device devices[MOST_DEVICES];
struct settings settings;

static int read_number(const char *name, int usual, int least, int most) {
    const char *text = getenv(name);
    if (!text || !*text) return usual;
    char *end;
    long number = strtol(text, &end, 10);
    if (!*end && number >= least && number <= most) return (int)number;
    complain("%s must be a number from %d to %d", name, least, most);
    abort();
}

static bool read_switch(const char *name) {
    const char *text = getenv(name);
    if (!text || !*text || strcmp(text, "on") == 0) return true;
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

void settings_read(void) {
    settings = (struct settings){
        .devices = read_number("CUDA_DOUBLE_DEVICES", 4, 0, MOST_DEVICES),
        .resident_blocks = read_number("CUDA_DOUBLE_RESIDENT_BLOCKS", 64, 1, 1024),
        .peer_access = read_switch("CUDA_DOUBLE_PEER_ACCESS"),
        .vmm = read_switch("CUDA_DOUBLE_VMM"),
        .legacy_ipc = read_switch("CUDA_DOUBLE_LEGACY_IPC"),
        .fabric = read_fabric(),
    };
}
