#include "library.h"

#include "process.h"

#include <dlfcn.h>
#include <stdio.h>

#define SONAME "libfabric.so.1"

static bool find_functions(struct ofi_library *library, void *handle) {
    return (library->version = dlsym(handle, "fi_version")) &&
           (library->strerror = dlsym(handle, "fi_strerror")) &&
           (library->fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1")) &&
           (library->getinfo = dlvsym(handle, "fi_getinfo", OFI_INFO_SYMBOLS)) &&
           (library->dupinfo = dlvsym(handle, "fi_dupinfo", OFI_INFO_SYMBOLS)) &&
           (library->freeinfo = dlvsym(handle, "fi_freeinfo", OFI_INFO_SYMBOLS));
}

const struct ofi_library *ofi_library_load(const weft_endpoint_options_t *options) {
    static struct ofi_library library;
    if (library.api) return &library;
    bool may_have_started = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD) != NULL;
    ofi_set_defaults(options, may_have_started);
    library.tcp_is_unbuffered = ofi_tcp_staging_is_off();
    void *handle = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle || !find_functions(&library, handle)) {
        snprintf(options->error, WEFT_TRANSPORT_TEXT_BYTES, "cannot load libfabric: %s", dlerror());
        return NULL;
    }
    library.api = library.version() < OFI_NEWEST_API ? library.version() : OFI_NEWEST_API;
    return &library;
}
