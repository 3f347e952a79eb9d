/* The settings of libfabric that nothing but the environment reaches. */
#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_DEFAULTS = 8, LEAST_UNIVERSE = 64 };

struct defaults {
    size_t count;
    char *entries[MOST_DEFAULTS];
};

/* `entry` is NAME=VALUE, and lasts for good. */
static void propose(struct defaults *defaults, char *entry) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    if (!getenv(name)) defaults->entries[defaults->count++] = entry;
}

/* Not setenv(), which frees the old array under threads that may be reading it. */
static void extend_environment(const struct defaults *defaults) {
    static char **volatile extended; /* kept for good: a reader may hold it after a setenv() replaces it */
    if (defaults->count == 0) return;
    size_t count = 0;
    while (environ && environ[count]) count++;
    extended = calloc(count + defaults->count + 1, sizeof *extended);
    if (!extended) return;
    for (size_t i = 0; i < count; i++) extended[i] = environ[i];
    memcpy(extended + count, defaults->entries, defaults->count * sizeof *extended);
    /* Release: the array is complete before it can be seen. */
    __atomic_store_n(&environ, extended, __ATOMIC_RELEASE);
}

static bool is_true(const char *name) {
    const char *value = getenv(name);
    return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "on"));
}

static bool is_zero(const char *name) {
    const char *value = getenv(name);
    return value && strcmp(value, "0") == 0;
}

/* rxm sizes the NIC's completion queue by this. Its default is more than some devices have. */
static char *universe_entry(int nranks) {
    static char entry[32];
    if (!*entry)
        snprintf(entry, sizeof entry, "FI_UNIVERSE_SIZE=%d",
                 nranks > LEAST_UNIVERSE ? nranks : LEAST_UNIVERSE);
    return entry;
}

static bool names_shm(const char *provider) {
    return provider && strcasestr(provider, "shm");
}

void ofi_set_defaults(const weft_endpoint_options_t *options, bool libfabric_may_have_started) {
    struct defaults defaults = {0};
    /* On old kernels EFA aborts at a fork without this, and at once if huge pages are demanded with it. */
    if (!is_true("FI_EFA_USE_HUGE_PAGE")) propose(&defaults, "FI_EFA_FORK_SAFE=1");
    propose(&defaults, "FI_EFA_USE_HUGE_PAGE=0");  /* or fork may run out of them */
    propose(&defaults, "FI_MR_CACHE_MAX_COUNT=0"); /* the cache rewrites the code of munmap */
    propose(&defaults, "IPATH_NO_BACKTRACE=1");
    propose(&defaults, universe_entry(options->nranks));
    /* Or peers would read a closed endpoint's sources, and one that is gone would hold up all completions. */
    if (names_shm(options->provider) || names_shm(getenv("FI_PROVIDER")))
        propose(&defaults, "FI_SHM_DISABLE_CMA=1");
    /* When a socket is full, the TCP providers keep small transmits in a buffer of their own and call them
     * complete, though only a later poll sends them. Set too late, these would be false evidence. */
    if (!libfabric_may_have_started) {
        propose(&defaults, "FI_NET_STAGING_SBUF_SIZE=0");
        propose(&defaults, "FI_TCP_STAGING_SBUF_SIZE=0");
    }
    extend_environment(&defaults);
}

bool ofi_tcp_staging_is_off(void) {
    return is_zero("FI_NET_STAGING_SBUF_SIZE") && is_zero("FI_TCP_STAGING_SBUF_SIZE");
}
