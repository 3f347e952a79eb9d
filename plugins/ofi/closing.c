/* Closing an endpoint while peers may still transmit to it, which not all providers survive unaided. */
#include "endpoint.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { QUIET_POLLS = 2000, MOST_POLLS = 100000 };

/* Operations use their regions until the endpoint is closed, unless the regions are bound to it and keep it
 * open. */
static void stop_traffic(weft_endpoint_t *endpoint) {
    bool is_held_open = endpoint->ep && fi_close(&endpoint->ep->fid) == -FI_EBUSY;
    ofi_deregister_all(endpoint, NULL);
    if (is_held_open) fi_close(&endpoint->ep->fid);
}

void ofi_destroy(weft_endpoint_t *endpoint) {
    struct ofi_accepted accepted = ofi_list_accepted(&endpoint->listener);
    stop_traffic(endpoint);
    if (endpoint->addresses) fi_close(&endpoint->addresses->fid);
    if (endpoint->completions) fi_close(&endpoint->completions->fid);
    if (endpoint->events) fi_close(&endpoint->events->fid);
    if (endpoint->domain) fi_close(&endpoint->domain->fid);
    if (endpoint->fabric) fi_close(&endpoint->fabric->fid);
    ofi_close_strays(accepted);
    if (endpoint->requests) munmap(endpoint->requests, OFI_REQUESTS_BYTES);
    endpoint->library->freeinfo(endpoint->offers);
    free(endpoint);
}

/* ---- verbs ---- */

/* If rxm finds an unread arrival as it closes, it posts the buffer again on a connection that it has freed.
 * Without their regions no more writes arrive, and messages stop once Weft no longer answers. */
static void drain(weft_endpoint_t *endpoint) {
    char ignored[WEFT_TRANSPORT_TEXT_BYTES], *error = endpoint->error;
    weft_event_t event;
    endpoint->error = ignored;
    ofi_deregister_all(endpoint, endpoint->requests_registration);
    for (int polls = 0, quiet = 0; quiet < QUIET_POLLS && polls < MOST_POLLS; polls++)
        quiet = ofi_poll(endpoint, &event, 1) > 0 ? 0 : quiet + 1;
    endpoint->error = error;
}

/* ---- shm ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int in_use;
static weft_endpoint_t *parked;

void ofi_note_opened(const weft_endpoint_t *endpoint) {
    if (!endpoint->family->shares_mappings) return;
    pthread_mutex_lock(&lock);
    in_use++;
    pthread_mutex_unlock(&lock);
}

/* The endpoints of one process use each other's mappings, so closing one would crash the others. One that is
 * never polled again is as good as closed, and is destroyed with the last. */
static void park(weft_endpoint_t *endpoint) {
    pthread_mutex_lock(&lock);
    endpoint->next_parked = parked;
    parked = endpoint;
    for (in_use--; in_use == 0 && parked;) {
        endpoint = parked;
        parked = endpoint->next_parked;
        ofi_destroy(endpoint);
    }
    pthread_mutex_unlock(&lock);
}

void ofi_close(weft_endpoint_t *endpoint) {
    if (endpoint->family->needs_draining) drain(endpoint);
    if (endpoint->family->shares_mappings)
        park(endpoint);
    else
        ofi_destroy(endpoint);
}
