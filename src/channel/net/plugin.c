#include "channel/net/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char own_directory[PATH_MAX];

/* At load time, since the loader's name for this library may be relative to a directory that is later left.
 */
__attribute__((constructor)) static void find_own_directory(void) {
    Dl_info self;
    if (!dladdr(own_directory, &self) || !realpath(self.dli_fname, own_directory)) *own_directory = '\0';
    char *slash = strrchr(own_directory, '/');
    if (slash) *slash = '\0';
}

static weft_status_t find(const struct weft_settings *settings, const char *name, char path[PATH_MAX]) {
    char directories[WEFT_SETTING_BYTES + PATH_MAX + sizeof ":/weft"];
    snprintf(directories, sizeof directories, "%s:%s/weft", settings->plugin_path, own_directory);
    for (const char *next = directories; *(next += strspn(next, ":")); next += strcspn(next, ":")) {
        snprintf(path, PATH_MAX, "%.*s/libweft-%s.so", (int)strcspn(next, ":"), next, name);
        if (access(path, F_OK) == 0) return WEFT_OK;
    }
    return weft_fail(WEFT_SYSTEM_ERROR,
                     "ranks on different nodes need the plugin libweft-%.100s.so, which is not in %.400s "
                     "(see WEFT_TRANSPORT and WEFT_PLUGIN_PATH; ofi is built only if libfabric is installed)",
                     name, directories + strspn(directories, ":"));
}

weft_status_t weft_plugin_load(const struct weft_settings *settings, weft_transport_t *transport) {
    char path[PATH_MAX];
    weft_status_t status = find(settings, *settings->transport ? settings->transport : "ofi", path);
    if (status != WEFT_OK) return status;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    const weft_transport_t *table = library ? dlsym(library, "weft_transport_plugin") : NULL;
    if (!table) return weft_fail(WEFT_SYSTEM_ERROR, "cannot load the network plugin: %s", dlerror());
    if (table->abi != WEFT_TRANSPORT_ABI || table->size < sizeof *table)
        return weft_fail(WEFT_SYSTEM_ERROR,
                         "the plugin %.400s has ABI %u and %u bytes of table, but Weft needs ABI %d and %zu",
                         path, table->abi, table->size, WEFT_TRANSPORT_ABI, sizeof *table);
    *transport = *table;
    return WEFT_OK;
}
