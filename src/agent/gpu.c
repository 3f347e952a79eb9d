#include "agent/gpu.h"

#include "base/log.h"
#include "base/process.h"
#include "executor/cuda/spares.h"
#include "executor/cuda/state.h"
#include "kernels/cuda/tiles.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- Agents ---- */

/* Its first launch would otherwise load the kernel, and wait for those of collectives that are spinning. */
static weft_status_t load_kernel(int device) {
    struct weft_cuda_visit visit;
    struct cudaFuncAttributes attributes;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaFuncGetAttributes(&attributes, weft_gpu_tiles_kernel()),
                                  "load Weft's kernels");
    weft_cuda_end_visit(&visit);
    return status;
}

weft_status_t weft_gpu_agent_open(int device, const struct weft_settings *settings,
                                  struct weft_attachment *attachment) {
    struct weft_place place = {0};
    weft_status_t status = weft_gpu_place(device, settings, &place);
    if (status == WEFT_OK) status = load_kernel(device);
    if (status == WEFT_OK) weft_spares_enter();
    *attachment = place.attachment;
    return status;
}

void weft_gpu_agent_close(int device) {
    struct weft_cuda_visit visit;
    weft_cuda_visit(device, &visit);
    weft_spares_leave();
    weft_cuda_end_visit(&visit);
}

/* ---- Windows ---- */

struct weft_gpu_window {
    int device;
    char *start;
    size_t bytes;

    pthread_mutex_t lock;
    bool has_loan, has_buffer;
    struct weft_ticket ticket;
    struct weft_loan loan;
    struct weft_buffer buffer;
};

static bool is_on(int device, const char *byte) {
    struct cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, byte) != cudaSuccess) return cudaGetLastError(), false;
    return attributes.type == cudaMemoryTypeDevice && attributes.device == device;
}

weft_status_t weft_gpu_window_open(int device, void *start, size_t bytes, struct weft_gpu_window **opened) {
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK && !(is_on(device, start) && is_on(device, (char *)start + bytes - 1)))
        status = weft_fail(WEFT_INVALID_ARGUMENT,
                           "the buffer (%p, %zu bytes) is not all on the host, nor on the agent's GPU %d",
                           start, bytes, device);
    weft_cuda_end_visit(&visit);
    if (status != WEFT_OK) return status;
    if (!(*opened = malloc(sizeof **opened))) return weft_fail_memory("a window");
    **opened = (struct weft_gpu_window){device, start, bytes, PTHREAD_MUTEX_INITIALIZER, .buffer.dmabuf = -1};
    weft_gpu_count_user(start, 1);
    return WEFT_OK;
}

void weft_gpu_window_close(struct weft_gpu_window *window) {
    weft_ticket_withdraw(&window->ticket);
    weft_fd_close(window->buffer.dmabuf);
    weft_gpu_count_user(window->start, -1);
    pthread_mutex_destroy(&window->lock);
    free(window);
}

/* Only virtual memory is lent, since only its mappings outlast a free by the owner. */
static void make_loan(struct weft_gpu_window *window) {
    char *base = NULL;
    weft_status_t status = weft_ticket_for_address(window->start, false, &window->ticket, &base);
    size_t offset = (uintptr_t)window->start - (uintptr_t)base;
    if (status == WEFT_OK && offset + window->bytes > window->ticket.bytes)
        status = weft_fail(WEFT_INVALID_USAGE, "the memory spans several allocations");
    if (status == WEFT_OK)
        window->loan = (struct weft_loan){window->ticket.key, offset, window->ticket.bytes};
    else
        weft_warn_once("a window will be copied through the host to GPUs on this node: %s",
                       weft_error_text());
}

struct weft_loan weft_gpu_window_loan(struct weft_gpu_window *window) {
    pthread_mutex_lock(&window->lock);
    if (!window->has_loan) make_loan(window);
    window->has_loan = true;
    pthread_mutex_unlock(&window->lock);
    return window->loan;
}

/* A dmabuf is of whole pages. */
static void make_buffer(struct weft_gpu_window *window) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (uintptr_t)window->start % page;
    window->buffer = weft_gpu_buffer(window->device, window->start - before,
                                     (before + window->bytes + page - 1) / page * page);
    if (window->buffer.dmabuf < 0) window->buffer.start = window->start, window->buffer.bytes = window->bytes;
}

struct weft_buffer weft_gpu_window_buffer(struct weft_gpu_window *window) {
    pthread_mutex_lock(&window->lock);
    if (!window->has_buffer) make_buffer(window);
    window->has_buffer = true;
    pthread_mutex_unlock(&window->lock);
    return window->buffer;
}

/* ---- Marks ---- */

static weft_status_t record(cudaStream_t stream, cudaEvent_t *event) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cudaError_t error = cudaStreamIsCapturing(stream, &capture);
    if (capture != cudaStreamCaptureStatusNone)
        return weft_fail(WEFT_INVALID_USAGE, "a transfer cannot be captured in a graph");
    if (error == cudaSuccess) error = cudaEventCreateWithFlags(event, cudaEventDisableTiming);
    if (error == cudaSuccess) error = cudaEventRecord(*event, stream);
    return weft_cuda_status(error, "follow the stream");
}

weft_status_t weft_mark_set(int device, void *stream, void **mark) {
    struct weft_cuda_visit visit;
    cudaEvent_t event = NULL;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK) status = record(stream, &event);
    if (status != WEFT_OK && event) cudaEventDestroy(event);
    weft_cuda_end_visit(&visit);
    *mark = status == WEFT_OK ? event : NULL;
    return status;
}

weft_status_t weft_mark_test(void *mark, bool *is_passed) {
    cudaError_t error = cudaEventQuery(mark);
    *is_passed = error == cudaSuccess;
    return error == cudaErrorNotReady ? WEFT_OK : weft_cuda_status(error, "finish the stream's earlier work");
}

void weft_mark_free(int device, void *mark) {
    struct weft_cuda_visit visit;
    if (weft_cuda_visit(device, &visit) == WEFT_OK) cudaEventDestroy(mark);
    weft_cuda_end_visit(&visit);
}

/* ---- Movers ---- */

enum { MOST_TILES = 4096 };

struct pinned {
    char staging[WEFT_SLOT_BYTES];
    struct weft_gpu_tile tiles[MOST_TILES];
};

struct view {
    struct view *next;
    uint64_t key;
    struct weft_virtual memory;
};

struct weft_mover {
    int device;
    unsigned threads, ntiles;
    struct weft_cuda_visit visit;
    cudaStream_t stream;
    cudaError_t error;
    struct weft_spare *spare;
    struct view *views;
};

static struct pinned *pinned_of(const struct weft_mover *mover) {
    return mover->spare->start;
}

weft_status_t weft_mover_open(int device, const struct weft_settings *settings, struct weft_mover **opened) {
    struct weft_mover *mover = *opened = calloc(1, sizeof *mover);
    if (!mover) return weft_fail_memory("a peer");
    mover->device = device;
    mover->threads = (unsigned)(settings->gpu_threads < WEFT_GPU_TILE_THREADS ? settings->gpu_threads
                                                                              : WEFT_GPU_TILE_THREADS);
    weft_status_t status = weft_cuda_visit(device, &mover->visit);
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaStreamCreateWithFlags(&mover->stream, cudaStreamNonBlocking),
                                  "create a stream");
    return status == WEFT_OK ? weft_spare_take(WEFT_PINNED, sizeof(struct pinned), &mover->spare) : status;
}

void weft_mover_close(struct weft_mover *mover) {
    if (!mover) return;
    while (mover->views) weft_mover_forget(mover, mover->views->key);
    weft_spare_return(mover->spare);
    if (mover->stream) cudaStreamDestroy(mover->stream);
    weft_cuda_end_visit(&mover->visit);
    free(mover);
}

char *weft_mover_staging(const struct weft_mover *mover) {
    return pinned_of(mover)->staging;
}

/* The kernel waits for nothing, so this ends once the GPU has had room for it. */
static void launch(struct weft_mover *mover) {
    const struct weft_gpu_tile *tiles = pinned_of(mover)->tiles;
    if (mover->error == cudaSuccess)
        mover->error = cudaLaunchKernel(weft_gpu_tiles_kernel(), (dim3){mover->ntiles, 1, 1},
                                        (dim3){mover->threads, 1, 1}, (void *[]){&tiles}, 0, mover->stream);
    if (mover->error == cudaSuccess) mover->error = cudaStreamSynchronize(mover->stream);
    mover->ntiles = 0;
}

void weft_mover_add(struct weft_mover *mover, void *to, const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += WEFT_GPU_TILE_BYTES) {
        size_t length = bytes - at < WEFT_GPU_TILE_BYTES ? bytes - at : WEFT_GPU_TILE_BYTES;
        if (mover->ntiles == MOST_TILES) launch(mover);
        pinned_of(mover)->tiles[mover->ntiles++] =
            (struct weft_gpu_tile){(char *)to + at, (const char *)from + at, length};
    }
}

weft_status_t weft_mover_finish(struct weft_mover *mover) {
    if (mover->ntiles > 0) launch(mover);
    return weft_cuda_status(mover->error, "copy the pieces of a transfer");
}

static struct view **find_view(struct weft_mover *mover, uint64_t key) {
    struct view **place = &mover->views;
    while (*place && (*place)->key != key) place = &(*place)->next;
    return place;
}

weft_status_t weft_mover_map(struct weft_mover *mover, struct weft_control *control, int peer,
                             const struct weft_loan *loan, const char **start, size_t *bytes) {
    struct view **place = find_view(mover, loan->key), *view = *place ? *place : calloc(1, sizeof *view);
    if (!view) return weft_fail_memory("a peer's mappings");
    struct weft_ticket ticket = {loan->bytes, .key = loan->key};
    struct weft_issuer issuer = {control, peer, true};
    weft_status_t status = *place ? WEFT_OK : weft_ticket_map(&ticket, issuer, mover->device, &view->memory);
    if (status != WEFT_OK) return free(view), status;
    view->key = loan->key;
    *place = view;
    *start = view->memory.start;
    *bytes = view->memory.bytes;
    return WEFT_OK;
}

void weft_mover_forget(struct weft_mover *mover, uint64_t key) {
    struct view **place = find_view(mover, key), *view = *place;
    if (!view) return;
    *place = view->next;
    weft_virtual_unmap(&view->memory);
    free(view);
}
