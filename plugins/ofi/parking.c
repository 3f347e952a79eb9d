/* Endpoints of shm in one process use each other's mappings, so closing one would crash the others. One that
 * is never polled again is as good as closed, and is destroyed when the last of them is. */
#include "endpoint.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int in_use;
static weft_endpoint_t *parked;

void ofi_note_opened(const weft_endpoint_t *endpoint) {
    if (!endpoint->family->shares_mappings) return;
    pthread_mutex_lock(&lock);
    in_use++;
    pthread_mutex_unlock(&lock);
}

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
    if (endpoint->family->shares_mappings)
        park(endpoint);
    else
        ofi_destroy(endpoint);
}
