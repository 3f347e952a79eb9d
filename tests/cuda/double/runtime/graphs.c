/* Replaying a graph. Each lane has a stream, so that branches run side by side. */
#include "runtime/capture.h"

struct CUgraphExec_st {
    cudaGraph_t graph;
    cudaStream_t lanes[MOST_LANES];
};

void graph_drop(cudaGraph_t graph) {
    if (--graph->users > 0) return;
    for (int i = 0; i < graph->node_count; i++) {
        free(graph->nodes[i].work.held);
        event_drop(graph->nodes[i].records);
        event_drop(graph->nodes[i].awaits);
    }
    free(graph->nodes);
    free(graph);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    ENTER_RUNTIME();
    REQUIRE(graph, cudaErrorInvalidValue);
    graph_drop(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags) {
    (void)flags;
    ENTER_RUNTIME();
    REQUIRE(graph, cudaErrorInvalidValue);
    cudaGraphExec_t exec = zeroed(sizeof *exec);
    exec->graph = graph;
    graph->users++;
    for (int i = 0; i < graph->lane_count; i++) exec->lanes[i] = queue_open(graph->lane_devices[i], false);
    *pGraphExec = exec;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    return cudaGraphInstantiate(pGraphExec, graph, flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    ENTER_RUNTIME();
    REQUIRE(graphExec, cudaErrorInvalidValue);
    for (int i = 0; i < graphExec->graph->lane_count; i++) queue_close(graphExec->lanes[i]);
    graph_drop(graphExec->graph);
    free(graphExec);
    return cudaSuccess;
}

/* No task can end meanwhile, since that takes the lock. */
static void push_nodes(cudaGraphExec_t exec) {
    cudaGraph_t graph = exec->graph;
    struct task **tasks = zeroed((size_t)graph->node_count * sizeof(struct task *));
    for (int i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        struct task *after = node->after == NO_NODE ? NULL : tasks[node->after];
        tasks[i] =
            queue_push(exec->lanes[node->lane], &node->work, node->awaits ? node->awaits->task : after);
    }
    /* Only now, since an external event makes no edge within its graph. */
    for (int i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        if (!node->records) continue;
        task_hold(&node->records->task, tasks[i]);
        node->records->capture_id = 0;
    }
    free(tasks);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    ENTER_RUNTIME();
    REQUIRE(graphExec, cudaErrorInvalidValue);
    TRY(capture_find_stream(stream, &stream));
    REQUIRE(!stream->capture, capture_invalidate(stream->capture, cudaErrorStreamCaptureUnsupported));
    queue_push(graphExec->lanes[0], NULL, queue_push(stream, NULL, NULL));
    push_nodes(graphExec);
    struct task *end = queue_push(stream, NULL, graphExec->lanes[0]->last);
    return settings.launch_blocking ? report(task_await(end)) : cudaSuccess;
}
