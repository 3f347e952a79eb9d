/* What only transfers of a GPU's memory have: streams, graphs, and mappings that hold memory. */
#include "cuda/gpu.h"
#include "one_sided/post.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW (64 * KIB)

static void a_transfer_waits_for_its_stream(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) {
        void *later = mirror_open(post.copy, WINDOW);
        EXPECT_OK(weft_wait(start_whole(&post, WRITE, OWNER, NULL)));
        EXPECT_CUDA(cudaMemcpyAsync(later, post.memory, WINDOW, cudaMemcpyDeviceToDevice, own_stream()));
        fill_window(&post, 5);
        hold_stream_for_two_meetings(self);
        EXPECT_CUDA(cudaMemcpyAsync(post.memory, later, WINDOW, cudaMemcpyDeviceToDevice, own_stream()));
        EXPECT_OK(weft_wait(start_whole(&post, WRITE, OWNER, "late")));
        mirror_close(later);
    } else {
        meet(self);
        sleep_us(100000); /* in which a transfer that did not wait would come */
        meet(self);
        expect_notification(&post, "late");
        expect_window(&post, CALLER);
    }
    close_post(&post);
}

static void misuse_is_refused(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    weft_transfer_options_t options = {sizeof options, .stream = own_stream()};
    weft_request_t request;
    weft_agent_t on_host;
    weft_window_t window;
    cudaGraph_t graph;
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeGlobal));
    EXPECT_ERROR(weft_write(post.window, post.descriptors, NULL, 0, &options, &request), WEFT_INVALID_USAGE,
                 "cannot be captured");
    EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    EXPECT_ERROR(weft_mem_free(post.allocation), WEFT_INVALID_USAGE, "still registered");
    EXPECT_OK(weft_agent_create(&on_host, NULL));
    EXPECT_ERROR(weft_window_register(on_host, post.memory, WINDOW, 0, &window), WEFT_INVALID_ARGUMENT,
                 "create the agent on that GPU");
    EXPECT_OK(weft_agent_destroy(on_host));
    close_post(&post);
}

/* The double's memory is files, which show in the process's mappings. */
static int count_mappings(void) {
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    EXPECT(maps);
    while (fgets(line, sizeof line, maps)) count += strstr(line, "memfd:cuda") != NULL;
    fclose(maps);
    return count;
}

static void a_deregistration_recalls_the_mapping(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    int before = count_mappings();
    check_transfer(&post, READ, (struct list){&(weft_piece_t){0, 0, PAGE}, 1}, 0);
    EXPECT(self->rank == OWNER || count_mappings() > before);
    meet(self);
    if (self->rank == OWNER) EXPECT_OK(weft_window_deregister(post.window));
    while (count_mappings() > before) sleep_us(1000);
    meet(self);
    close_post(&post);
}

static void staging_can_be_forbidden(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER)
        EXPECT_ERROR(weft_wait(start_whole(&post, WRITE, OWNER, NULL)), WEFT_SYSTEM_ERROR,
                     "has no GPUDirect RDMA");
    meet(self);
    close_post(&post);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        ALONE(a_transfer_waits_for_its_stream, "aa", .settings = LIBRARY),
        ALONE(misuse_is_refused, "a", .settings = LIBRARY),
        COSTLY(a_deregistration_recalls_the_mapping, "aa", .settings = LIBRARY " CUDA_DOUBLE_VMM=on"),
        ALONE(staging_can_be_forbidden, "ab", .settings = EFA(1) " STRICT_HMEM=off WEFT_GPU_DIRECT=on"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
