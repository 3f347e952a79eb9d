/* Looking up a host. A resolver may take many seconds and cannot be interrupted, so it gets a thread of its
 * own. */
#include "base/process.h"
#include "base/wait.h"
#include "control/socket.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

struct lookup {
    atomic_bool is_left; /* by one of the two threads; the second to leave frees it */
    int error, system_error;
    struct weft_ips ips;
    char host[];
};

static void add_family(const struct addrinfo *found, int family, struct weft_ips *ips) {
    for (; found; found = found->ai_next) {
        union weft_address address = weft_address_copy(found->ai_addr);
        if (address.any.sa_family == family && !weft_address_is_link_local(&address))
            weft_ips_add(ips, &address);
    }
}

static void resolve(struct lookup *lookup, int flags) {
    struct addrinfo *found, hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    errno = 0;
    lookup->error = getaddrinfo(lookup->host, NULL, &hints, &found);
    lookup->system_error = errno;
    if (lookup->error != 0) return;
    add_family(found, AF_INET, &lookup->ips);
    add_family(found, AF_INET6, &lookup->ips);
    freeaddrinfo(found);
}

static void leave(struct lookup *lookup) {
    /* Orders the other thread's last use before the free. */
    if (atomic_exchange_explicit(&lookup->is_left, true, memory_order_acq_rel)) free(lookup);
}

static void *run(void *lookup) {
    resolve(lookup, 0);
    leave(lookup);
    return NULL;
}

static weft_status_t await_thread(pthread_t thread, const struct weft_fault *cancel) {
    do {
        struct timespec until = weft_timespec(weft_wall_time() + WEFT_BETWEEN_LOOKS);
        if (pthread_timedjoin_np(thread, NULL, &until) == 0) return WEFT_OK;
    } while (!weft_is_cancelled(cancel));
    pthread_detach(thread);
    return weft_fault_report(cancel);
}

static weft_status_t report(const struct lookup *lookup, struct weft_ips *ips) {
    if (lookup->error == EAI_MEMORY) return weft_fail_memory("looking up a host");
    errno = lookup->system_error;
    if (lookup->error != 0 && weft_is_shortage(errno))
        return weft_fail_errno("cannot look up that host (see ulimit -n)");
    if (lookup->error != 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "cannot find that host: %s", gai_strerror(lookup->error));
    *ips = lookup->ips;
    if (ips->count > 0) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "that host has only link-local addresses, which other hosts cannot use as they are; "
                     "give it an IPv4 or a routable IPv6 address");
}

weft_status_t weft_ips_of_host(const char *host, const struct weft_fault *cancel, struct weft_ips *ips) {
    struct lookup *lookup = calloc(1, sizeof *lookup + strlen(host) + 1);
    if (!lookup) return weft_fail_memory("looking up a host");
    memcpy(lookup->host, host, strlen(host) + 1);
    resolve(lookup, AI_NUMERICHOST);

    pthread_t thread;
    bool is_name = lookup->error == EAI_NONAME;
    weft_status_t status = is_name ? weft_thread_start(&thread, "weft-lookup", run, lookup) : WEFT_OK;
    if (is_name && status == WEFT_OK)
        status = await_thread(thread, cancel);
    else
        lookup->is_left = true;
    if (status == WEFT_OK) status = report(lookup, ips);
    leave(lookup);
    return status;
}
