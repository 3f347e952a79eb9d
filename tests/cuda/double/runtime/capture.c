#include "runtime/capture.h"

static _Thread_local enum cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

cudaError_t capture_invalidate(cudaGraph_t capture, cudaError_t error) {
    if (capture) capture->invalidated = true;
    return error;
}

static bool forbids_unsafe_calls(cudaGraph_t capture) {
    if (thread_mode == cudaStreamCaptureModeRelaxed || capture->mode == cudaStreamCaptureModeRelaxed)
        return false;
    if (pthread_equal(capture->thread, pthread_self())) return true;
    return thread_mode == cudaStreamCaptureModeGlobal && capture->mode == cudaStreamCaptureModeGlobal;
}

cudaError_t capture_check_unsafe_call(void) {
    cudaError_t error = cudaSuccess;
    for (cudaStream_t stream = all_streams; stream; stream = stream->next)
        if (stream->capture && forbids_unsafe_calls(stream->capture))
            error = capture_invalidate(stream->capture, cudaErrorStreamCaptureUnsupported);
    return error;
}

/* The capture that work on the legacy stream would have to wait for. */
static cudaGraph_t implicit_capture(cudaStream_t stream) {
    for (cudaStream_t other = all_streams; other && stream->legacy; other = other->next)
        if (other->capture && other->blocking && other->device == stream->device) return other->capture;
    return NULL;
}

cudaError_t capture_find_stream(cudaStream_t handle, cudaStream_t *stream) {
    TRY(queue_find(handle, stream));
    cudaGraph_t disturbed = implicit_capture(*stream), own = (*stream)->capture;
    if (disturbed) return capture_invalidate(disturbed, cudaErrorStreamCaptureImplicit);
    return own && own->invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaGraph_t capture_find(unsigned long long id) {
    for (cudaStream_t stream = all_streams; stream; stream = stream->next)
        if (stream->capture && stream->capture->id == id) return stream->capture;
    return NULL;
}

int capture_add(cudaStream_t stream, struct node node) {
    cudaGraph_t graph = stream->capture;
    node.lane = stream->lane;
    if (node.records) node.records->users++;
    if (node.awaits) node.awaits->users++;
    graph->nodes = resized(graph->nodes, (size_t)(graph->node_count + 1) * sizeof node);
    graph->nodes[graph->node_count] = node;
    return graph->node_count++;
}

void capture_or_push(cudaStream_t stream, const struct work *work) {
    if (stream->capture)
        capture_add(stream, (struct node){.work = work_copy(work), .after = NO_NODE});
    else
        queue_push(stream, work, NULL);
}

static void add_lane(cudaGraph_t graph, cudaStream_t stream) {
    if (graph->lane_count == MOST_LANES) give_up("too many streams in one capture");
    stream->capture = graph;
    stream->lane = graph->lane_count++;
    graph->lane_devices[stream->lane] = stream->device;
}

cudaError_t capture_join(cudaStream_t stream, cudaEvent_t event) {
    cudaGraph_t graph = capture_find(event->capture_id);
    if (!graph) return capture_invalidate(stream->capture, cudaErrorInvalidValue);
    if (stream->legacy) return capture_invalidate(graph, cudaErrorStreamCaptureImplicit);
    if (!stream->capture) add_lane(graph, stream);
    if (stream->capture != graph) return capture_invalidate(stream->capture, cudaErrorStreamCaptureMerge);
    capture_add(stream, (struct node){.after = event->node});
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    static unsigned long long captures;
    ENTER_RUNTIME();
    TRY(queue_find(stream, &stream));
    REQUIRE(!stream->legacy, cudaErrorStreamCaptureUnsupported);
    REQUIRE(!stream->capture, cudaErrorIllegalState);
    cudaGraph_t graph = zeroed(sizeof *graph);
    *graph = (struct CUgraph_st){.users = 1, .id = ++captures, .mode = mode, .thread = pthread_self()};
    add_lane(graph, stream);
    return cudaSuccess;
}

/* Whether the end of lane 0 comes after all the work in the other lanes. */
static bool is_joined(cudaGraph_t graph) {
    int reached[MOST_LANES] = {graph->node_count}; /* for each lane, the nodes before this one */
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const struct node *node = &graph->nodes[i];
        if (i >= reached[node->lane]) {
            if (node->work.kind != WORK_NOTHING || node->records || node->awaits) return false;
        } else if (node->after != NO_NODE && reached[graph->nodes[node->after].lane] <= node->after) {
            reached[graph->nodes[node->after].lane] = node->after + 1;
        }
    }
    return true;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    ENTER_RUNTIME();
    TRY(queue_find(stream, &stream));
    cudaGraph_t graph = stream->capture;
    *pGraph = NULL;
    REQUIRE(graph, cudaErrorIllegalState);
    REQUIRE(stream->lane == 0, capture_invalidate(graph, cudaErrorStreamCaptureUnmatched));
    REQUIRE(graph->mode == cudaStreamCaptureModeRelaxed || pthread_equal(graph->thread, pthread_self()),
            cudaErrorStreamCaptureWrongThread);
    for (cudaStream_t other = all_streams; other; other = other->next)
        if (other->capture == graph) other->capture = NULL;
    if (!graph->invalidated && is_joined(graph)) {
        *pGraph = graph;
        return cudaSuccess;
    }
    cudaError_t error =
        graph->invalidated ? cudaErrorStreamCaptureInvalidated : cudaErrorStreamCaptureUnjoined;
    graph_drop(graph);
    return report(error);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *captureStatus_out,
                                     unsigned long long *id_out, cudaGraph_t *graph_out,
                                     const cudaGraphNode_t **dependencies_out,
                                     const cudaGraphEdgeData **edgeData_out, size_t *numDependencies_out) {
    ENTER_RUNTIME();
    TRY(queue_find(stream, &stream));
    REQUIRE(!implicit_capture(stream), cudaErrorStreamCaptureImplicit);
    cudaGraph_t graph = stream->capture;
    *captureStatus_out = cudaStreamCaptureStatusNone;
    if (!graph) return cudaSuccess;
    *captureStatus_out =
        graph->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    if (id_out) *id_out = graph->id;
    if (graph_out) *graph_out = graph;
    if (numDependencies_out) *numDependencies_out = 0;
    REQUIRE(!dependencies_out && !edgeData_out && !numDependencies_out, cudaErrorNotSupported);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus) {
    return cudaStreamGetCaptureInfo(stream, pCaptureStatus, NULL, NULL, NULL, NULL, NULL);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    context_is_bound = true;
    enum cudaStreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return cudaSuccess;
}
