#include "support/fabric.h"

#include "support/rank.h"

#include <dlfcn.h>

static strict_control_fn *control;

void load_strict_fabric(void) {
    void *library = dlopen(BUILD_DIRECTORY "/tests/strict/libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    control = library ? dlsym(library, "strict_control") : NULL;
    if (!control) FAIL("%s", dlerror());
}

struct strict_counters command_nic(struct strict_command command) {
    struct strict_counters counters;
    EXPECT(control && control(command, &counters) == 0);
    return counters;
}
