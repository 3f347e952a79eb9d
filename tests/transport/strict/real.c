#include "real.h"

#include "support.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name, version) ((__typeof__(&(name)))look_up(#name, version))

static void *library;

static void *look_up(const char *name, const char *version) {
    void *function = dlvsym(library, name, version);
    DEMAND(function, "%s has no %s", REAL_LIBFABRIC, name);
    return function;
}

/* Debian's build brings a library that installs handlers as it loads. */
static void load(void) {
    struct sigaction handlers[SIGSYS];
    for (int number = 1; number < SIGSYS; number++) sigaction(number, NULL, &handlers[number]);
    library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
    DEMAND(library, "%s", dlerror());
    for (int number = 1; number < SIGSYS; number++) sigaction(number, &handlers[number], NULL);
}

/* FI_PROVIDER is meant for the wrapper, but the real library reads it too, once. Other threads may be reading
 * the environment, so a copy takes its place and is never freed. */
static void hide_provider_filter(void) {
    static char **volatile copy;
    size_t count = 0, kept = 0;
    while (environ[count]) count++;
    copy = (char **)zeroed((count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], "FI_PROVIDER=", strlen("FI_PROVIDER=")) != 0) copy[kept++] = environ[i];
    __atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
}

static struct fi_info *find_tcp(void) {
    struct fi_info *hints = REAL(fi_dupinfo, "FABRIC_1.3")(NULL), *found = NULL;
    DEMAND(hints, "out of memory");
    hints->caps = FI_MSG;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_MSG;
    hints->fabric_attr->prov_name = strdup("tcp");
    int code = REAL(fi_getinfo, "FABRIC_1.3")(FI_VERSION(1, 11), "127.0.0.1", NULL, FI_SOURCE, hints, &found);
    DEMAND(code == 0, "the real libfabric has no tcp provider on loopback: error %d", -code);
    real_free_info(hints);
    return found;
}

struct fid_fabric *real_open_fabric(struct fi_info **info) {
    load();
    char **environment = environ;
    bool is_filtered = getenv("FI_PROVIDER");
    if (is_filtered) hide_provider_filter();
    *info = find_tcp();
    if (is_filtered) __atomic_store_n(&environ, environment, __ATOMIC_RELEASE);
    struct fid_fabric *fabric;
    DEMAND(REAL(fi_fabric, "FABRIC_1.1")((*info)->fabric_attr, &fabric, NULL) == 0,
           "cannot open the real fabric");
    return fabric;
}

void real_free_info(struct fi_info *info) {
    REAL(fi_freeinfo, "FABRIC_1.3")(info);
}
