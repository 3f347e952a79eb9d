#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <weft/transport.h>

/* The structs only grow, and the plugin uses no field that is newer than this version of them. */
#define INFO_VERSION "FABRIC_1.3"

static struct ofi_library library;
static char failure[WEFT_TRANSPORT_TEXT_BYTES];

/* Debian's build pulls in a library whose constructor takes these over, and turns a crash into an exit. */
static void *open_keeping_signals(void) {
    static const int taken[] = {SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
    enum { TAKEN = sizeof taken / sizeof *taken };
    struct sigaction before[TAKEN];
    for (int i = 0; i < TAKEN; i++) sigaction(taken[i], NULL, &before[i]);
    void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    for (int i = 0; i < TAKEN; i++) sigaction(taken[i], &before[i], NULL);
    return handle;
}

static void load(void) {
    void *handle = open_keeping_signals();
    if (handle && (library.version = dlsym(handle, "fi_version")) &&
        (library.strerror = dlsym(handle, "fi_strerror")) &&
        (library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1")) &&
        (library.getinfo = dlvsym(handle, "fi_getinfo", INFO_VERSION)) &&
        (library.dupinfo = dlvsym(handle, "fi_dupinfo", INFO_VERSION)) &&
        (library.freeinfo = dlvsym(handle, "fi_freeinfo", INFO_VERSION)))
        return;
    snprintf(failure, sizeof failure, "cannot load libfabric: %s", dlerror());
}

const struct ofi_library *ofi_library_load(char *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!*failure) return &library;
    snprintf(error, WEFT_TRANSPORT_TEXT_BYTES, "%s", failure);
    return NULL;
}
