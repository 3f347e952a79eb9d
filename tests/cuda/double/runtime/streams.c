#include "runtime/capture.h"

enum { GREATEST_PRIORITY = -5, HANDLE_SPACING = 64 };

static cudaStream_t *spare_handles;
static size_t spare_count;

/* A handle is no address, so that it can come back while its first stream is still at work. */
static cudaStream_t take_handle(void) {
    static uintptr_t last;
    return spare_count ? spare_handles[--spare_count] : (cudaStream_t)(last += HANDLE_SPACING);
}

static void keep_handle(cudaStream_t handle) {
    spare_handles = resized(spare_handles, (spare_count + 1) * sizeof(cudaStream_t));
    spare_handles[spare_count++] = handle;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    if (leastPriority) *leastPriority = 0;
    if (greatestPriority) *greatestPriority = GREATEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    (void)priority;
    ENTER_RUNTIME();
    REQUIRE(flags == cudaStreamDefault || flags == cudaStreamNonBlocking, cudaErrorInvalidValue);
    cudaStream_t stream = queue_open(current_device, flags == cudaStreamDefault);
    *pStream = stream->handle = take_handle();
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    ENTER_RUNTIME();
    cudaStream_t found;
    TRY(queue_find(stream, &found));
    REQUIRE(found->handle, cudaErrorInvalidResourceHandle);
    if (settings.strict) keep_handle(stream);
    queue_close(found);
    return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int *device) {
    ENTER_RUNTIME();
    TRY(queue_find(hStream, &hStream));
    *device = hStream->device;
    return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t hStream, unsigned long long *streamId) {
    ENTER_RUNTIME();
    TRY(queue_find(hStream, &hStream));
    *streamId = hStream->id;
    return cudaSuccess;
}

static cudaError_t find_uncaptured(cudaStream_t handle, cudaStream_t *stream) {
    TRY(capture_find_stream(handle, stream));
    if ((*stream)->capture) return capture_invalidate((*stream)->capture, cudaErrorStreamCaptureUnsupported);
    return capture_check_unsafe_call();
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    ENTER_RUNTIME();
    TRY(find_uncaptured(stream, &stream));
    for (cudaStream_t other = all_streams; other && stream->legacy; other = other->next)
        if (other->blocking && other->device == stream->device) TRY(task_query(other->last));
    return report(task_query(stream->last));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    ENTER_RUNTIME();
    TRY(find_uncaptured(stream, &stream));
    return report(task_await(stream->legacy ? queue_push(stream, NULL, NULL) : stream->last));
}

cudaError_t cudaDeviceSynchronize(void) {
    ENTER_RUNTIME();
    for (cudaStream_t stream = all_streams; stream; stream = stream->next)
        if (stream->capture && stream->device == current_device)
            return report(capture_invalidate(stream->capture, cudaErrorStreamCaptureUnsupported));
    queue_drain_device(current_device, true);
    return report((cudaError_t)devices[current_device].fault);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    ENTER_RUNTIME();
    REQUIRE(fn, cudaErrorInvalidValue);
    TRY(capture_find_stream(stream, &stream));
    capture_or_push(stream, &(struct work){.kind = WORK_CALL, .function = fn, .argument = userData});
    return cudaSuccess;
}
