#include "runtime/capture.h"

void event_drop(cudaEvent_t event) {
    if (!event || --event->users > 0) return;
    task_hold(&event->task, NULL);
    free(event);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    ENTER_RUNTIME();
    REQUIRE(!(flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming)), cudaErrorInvalidValue);
    *event = zeroed(sizeof **event);
    **event = (struct CUevent_st){.users = 1, .device = current_device, .flags = flags};
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    ENTER_RUNTIME();
    REQUIRE(event, cudaErrorInvalidResourceHandle);
    event_drop(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    ENTER_RUNTIME();
    TRY(capture_find_stream(stream, &stream));
    REQUIRE(event && event->device == stream->device, cudaErrorInvalidResourceHandle);
    if (flags & cudaEventRecordExternal) {
        REQUIRE(stream->capture, cudaErrorIllegalState);
        capture_add(stream, (struct node){.after = NO_NODE, .records = event});
    } else if (stream->capture) {
        event->capture_id = stream->capture->id;
        event->node = capture_add(stream, (struct node){.after = NO_NODE});
    } else {
        event->capture_id = 0;
        task_hold(&event->task, queue_push(stream, NULL, NULL));
    }
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    ENTER_RUNTIME();
    TRY(capture_find_stream(stream, &stream));
    REQUIRE(event, cudaErrorInvalidResourceHandle);
    if (flags & cudaEventWaitExternal) {
        REQUIRE(stream->capture, cudaErrorIllegalState);
        capture_add(stream, (struct node){.after = NO_NODE, .awaits = event});
    } else if (event->capture_id) {
        TRY(capture_join(stream, event));
    } else if (event->task) {
        REQUIRE(!stream->capture, capture_invalidate(stream->capture, cudaErrorStreamCaptureIsolation));
        queue_push(stream, NULL, event->task);
    }
    return cudaSuccess;
}

static cudaError_t check_uncaptured(cudaEvent_t event) {
    if (!event) return cudaErrorInvalidResourceHandle;
    if (event->capture_id) return capture_invalidate(capture_find(event->capture_id), cudaErrorCapturedEvent);
    return capture_check_unsafe_call();
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    ENTER_RUNTIME();
    TRY(check_uncaptured(event));
    return report(task_query(event->task));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    ENTER_RUNTIME();
    TRY(check_uncaptured(event));
    return report(task_await(event->task));
}

static cudaError_t check_timed(cudaEvent_t event) {
    TRY(check_uncaptured(event));
    if (!event->task || event->flags & cudaEventDisableTiming) return cudaErrorInvalidResourceHandle;
    return task_query(event->task);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    ENTER_RUNTIME();
    TRY(check_timed(start));
    TRY(check_timed(end));
    *ms = (float)(int64_t)(end->task->done_at - start->task->done_at) / 1e6F;
    return cudaSuccess;
}
