#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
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

/* When a socket is full, the TCP providers keep small transmits in a buffer of their own and call them
 * complete, though only a later poll sends them. Nothing but the environment turns that off, and only before
 * libfabric starts. Returns whether it is off. */
static bool turn_off_staging(void) {
    static char *const wanted[] = {"FI_NET_STAGING_SBUF_SIZE=0", "FI_TCP_STAGING_SBUF_SIZE=0", NULL};
    static char **volatile extended; /* kept for good: a reader may hold it after a setenv() replaces it */
    const char *net = getenv("FI_NET_STAGING_SBUF_SIZE"), *tcp = getenv("FI_TCP_STAGING_SBUF_SIZE");
    if (net || tcp) return net && tcp && strcmp(net, "0") == 0 && strcmp(tcp, "0") == 0;
    if (dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD)) return false;

    /* Not setenv(), which frees the old array under threads that may be reading it. */
    size_t count = 0;
    while (environ && environ[count]) count++;
    extended = malloc(count * sizeof *extended + sizeof wanted);
    if (!extended) return false;
    for (size_t i = 0; i < count; i++) extended[i] = environ[i];
    memcpy(extended + count, wanted, sizeof wanted);
    /* Release: the array is complete before it can be seen. */
    __atomic_store_n(&environ, extended, __ATOMIC_RELEASE);
    return true;
}

static void load(void) {
    library.tcp_is_unbuffered = turn_off_staging();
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
