#include "executor/cuda/spares.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weft_spare *spares;
static int communicators;

void weft_spares_enter(void) {
    pthread_mutex_lock(&lock);
    communicators++;
    pthread_mutex_unlock(&lock);
}

/* The lock keeps a new communicator from launching meanwhile. */
void weft_spares_leave(void) {
    pthread_mutex_lock(&lock);
    for (communicators--; communicators == 0 && spares;) {
        struct weft_spare *spare = spares;
        spares = spare->next;
        spare->device == WEFT_PINNED ? cudaFreeHost(spare->start) : cudaFree(spare->start);
        free(spare);
    }
    pthread_mutex_unlock(&lock);
}

static struct weft_spare *find(int device, size_t bytes) {
    pthread_mutex_lock(&lock);
    struct weft_spare **place = &spares;
    while (*place && ((*place)->device != device || (*place)->bytes != bytes)) place = &(*place)->next;
    struct weft_spare *spare = *place;
    if (spare) *place = spare->next;
    pthread_mutex_unlock(&lock);
    return spare;
}

weft_status_t weft_spare_take(int device, size_t bytes, struct weft_spare **spare) {
    if ((*spare = find(device, bytes))) return WEFT_OK;
    struct weft_spare *made = malloc(sizeof *made);
    if (!made) return weft_fail_memory("a communicator");
    *made = (struct weft_spare){.bytes = bytes, .device = device};
    cudaError_t error = device == WEFT_PINNED
                            ? cudaHostAlloc(&made->start, bytes, cudaHostAllocMapped | cudaHostAllocPortable)
                            : cudaMalloc(&made->start, bytes);
    if (error == cudaSuccess) return *spare = made, WEFT_OK;
    free(made);
    return weft_cuda_status(error,
                            device == WEFT_PINNED ? "pin host memory" : "allocate the communicator's memory");
}

void weft_spare_return(struct weft_spare *spare) {
    if (!spare) return;
    pthread_mutex_lock(&lock);
    spare->next = spares;
    spares = spare;
    pthread_mutex_unlock(&lock);
}
