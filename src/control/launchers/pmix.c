/* PMIx's name service. The library is opened at run time, and the PMIx Standard fixes these layouts. */
#include "base/hash.h"
#include "base/log.h"
#include "control/launchers/store.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_FOUND = -46, TYPE_STRING = 3, NAMESPACE_BYTES = 256, KEY_BYTES = 512 };

struct process {
    char namespace[NAMESPACE_BYTES];
    uint32_t rank;
};

struct value {
    uint16_t type;
    union {
        char *string;
        char room[64]; /* more than any version needs, which does no harm in an array of one */
    };
};

struct info {
    char key[KEY_BYTES];
    uint32_t flags;
    struct value value;
};

struct published {
    struct process publisher;
    char key[KEY_BYTES];
    struct value value;
};

static struct {
    int (*init)(struct process *self, struct info *options, size_t count);
    int (*is_initialized)(void);
    int (*finalize)(const struct info *options, size_t count);
    int (*publish)(const struct info *entries, size_t count);
    int (*look_up)(struct published *entries, size_t count, const struct info *options, size_t option_count);
    const char *(*error_string)(int status);
} pmix;

static bool is_loaded;

static void load(void) {
    void *library = dlopen("libpmix.so.2", RTLD_NOW);
    is_loaded = library && (*(void **)&pmix.init = dlsym(library, "PMIx_Init")) &&
                (*(void **)&pmix.is_initialized = dlsym(library, "PMIx_Initialized")) &&
                (*(void **)&pmix.finalize = dlsym(library, "PMIx_Finalize")) &&
                (*(void **)&pmix.publish = dlsym(library, "PMIx_Publish")) &&
                (*(void **)&pmix.look_up = dlsym(library, "PMIx_Lookup")) &&
                (*(void **)&pmix.error_string = dlsym(library, "PMIx_Error_string"));
}

static weft_status_t check(const char *call, int result) {
    if (result == SUCCESS) return WEFT_OK;
    return weft_fail(
        WEFT_SYSTEM_ERROR,
        "%s failed (%s); put the launcher's own libpmix.so.2 on the library path, or set WEFT_ROOT", call,
        pmix.error_string(result));
}

static struct process self;
static _Atomic pid_t client; /* which a forked child is not */

/* Or mpirun would take the exit for a crash. */
static void leave(void) {
    if (client == getpid()) pmix.finalize(NULL, 0);
}

/* Open MPI 5 never asks who it is if PMIx is running already. Its own message does not lead here. */
static void warn_if_mpi_comes_later(void) {
    bool has_open_mpi_5 = dlsym(RTLD_DEFAULT, "ompi_rte_init") != NULL;
    if (has_open_mpi_5 && !pmix.is_initialized())
        weft_warn_once(
            "Open MPI 5's MPI_Init fails after a start through PMIx; call it first, or set WEFT_ROOT");
}

/* PMIx counts its users, so MPI may be another. But once the last has left, a later MPI_Init fails under
 * PMIx 4, and may hang under PMIx 5. So Weft stays until the process exits. */
static weft_status_t open_store(uint64_t *job) {
    if (!client) {
        warn_if_mpi_comes_later();
        weft_status_t status = check("PMIx_Init", pmix.init(&self, NULL, 0));
        if (status != WEFT_OK) return status;
        client = getpid();
        /* After PMIx's own handlers, so as to run before them. */
        if (atexit(leave) != 0) return weft_fail_memory("an exit handler");
    }
    *job = weft_hash_text(0, self.namespace);
    if (client == getpid()) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "a forked child cannot use its parent's link to mpirun; set WEFT_ROOT");
}

static weft_status_t publish(const char *key, const char *value) {
    struct info entry = {.value = {TYPE_STRING, {.string = (char *)value}}};
    snprintf(entry.key, sizeof entry.key, "%s", key);
    return check("PMIx_Publish", pmix.publish(&entry, 1));
}

static weft_status_t look_up(const char *key, char value[WEFT_STORE_BYTES]) {
    struct published entry = {0};
    snprintf(entry.key, sizeof entry.key, "%s", key);
    int result = pmix.look_up(&entry, 1, NULL, 0);
    char *found = entry.value.type == TYPE_STRING ? entry.value.string : NULL;
    snprintf(value, WEFT_STORE_BYTES, "%s", found ? found : "");
    free(found);
    return result == NOT_FOUND ? WEFT_OK : check("PMIx_Lookup", result);
}

const struct weft_store *weft_pmix_store(void) {
    static const struct weft_store store = {"PMIx", open_store, publish, look_up};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? &store : NULL;
}
