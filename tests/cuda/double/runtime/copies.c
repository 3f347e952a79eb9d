/* Copies and fills, which wait only where CUDA says that they do. */
#include "machine/space.h"
#include "runtime/capture.h"

enum place { PAGEABLE, PINNED, ON_DEVICE, NOWHERE };

/* A range may run on into the next mapping only if both are VMM's. */
static enum place place_of(const void *pointer, size_t size) {
    uintptr_t at = (uintptr_t)pointer;
    if (!space_page(at)) return pointer ? PAGEABLE : NOWHERE;
    for (;;) {
        const struct mapping *mapping = space_find(at);
        if (!mapping || !mapping->readers || mapping->multicast) return NOWHERE;
        at = mapping->start + mapping->size;
        if (at - (uintptr_t)pointer >= size) return mapping->kind == MAPPING_PINNED ? PINNED : ON_DEVICE;
        if (mapping->kind != MAPPING_VMM) return NOWHERE;
    }
}

static bool fits_kind(enum place to, enum place from, enum cudaMemcpyKind kind) {
    if (to == NOWHERE || from == NOWHERE) return false;
    if (to == PAGEABLE && (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice)) return false;
    return from != PAGEABLE || (kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyDeviceToDevice);
}

static cudaError_t copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                        cudaStream_t stream, bool blocking) {
    ENTER_RUNTIME();
    TRY(capture_find_stream(stream, &stream));
    if (size == 0) return cudaSuccess;
    enum place target = place_of(to, size), source = place_of(from, size);
    REQUIRE(fits_kind(target, source, kind), cudaErrorInvalidValue);
    struct work work = {.kind = WORK_COPY, .to = (uintptr_t)to, .from = (uintptr_t)from, .size = size};
    bool waits = target == PAGEABLE || (target == PINNED && source != ON_DEVICE) ||
                 (blocking && (target != ON_DEVICE || source != ON_DEVICE));
    if (source == PAGEABLE && !waits && !stream->capture) work.held = (char *)from, work.held_size = size;
    capture_or_push(stream, &work);
    return waits && !stream->capture ? report(task_await(stream->last)) : cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    return copy(dst, src, count, kind, cudaStreamLegacy, true);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy(dst, src, count, kind, stream, false);
}

static cudaError_t fill(void *to, int value, size_t size, cudaStream_t stream, bool blocking) {
    ENTER_RUNTIME();
    TRY(capture_find_stream(stream, &stream));
    if (size == 0) return cudaSuccess;
    enum place target = place_of(to, size);
    REQUIRE(target == ON_DEVICE || target == PINNED, cudaErrorInvalidValue);
    capture_or_push(stream,
                    &(struct work){.kind = WORK_FILL, .to = (uintptr_t)to, .size = size, .filler = value});
    return blocking && target == PINNED ? report(task_await(stream->last)) : cudaSuccess;
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return fill(devPtr, value, count, cudaStreamLegacy, true);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return fill(devPtr, value, count, stream, false);
}
