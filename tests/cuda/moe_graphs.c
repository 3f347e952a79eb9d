/* Routed calls in a graph, which is replayed on choices and counts that the host never passes to Weft. */
#include "api/exchange.h"
#include "api/layer.h"
#include "cuda/gpu.h"

static void a_graph_follows_new_choices_and_counts(struct rank *self) {
    struct design design = plain_design(1);
    struct layer layer;
    struct exchange exchange;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    design.most_tokens = 8;
    design.scale_bytes = 4;
    design.capacity = design.most_tokens * (size_t)(design.top_k * self->nranks);
    layer_open(&layer, self, design);
    exchange_open(&exchange, self, 300, 5);
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(layer_issue(&layer));
    EXPECT_OK(exchange_issue(&exchange));
    EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    meet(self);
    for (uint64_t seed = 1; seed <= 3; seed++) {
        layer_fill(&layer, seed);
        exchange_fill(&exchange, seed);
        EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
        layer_check(&layer);
        exchange_check(&exchange);
        if (seed == 2) check_layer(self, random_design(seed));
    }
    meet(self);
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    exchange_close(&exchange);
    layer_close(&layer);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_graph_follows_new_choices_and_counts, "aa", "WEFT_SLICE_BYTES=1K", .threads = true),
        LESSER_JOB(a_graph_follows_new_choices_and_counts, "aab"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
