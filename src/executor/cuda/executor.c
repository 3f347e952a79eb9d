/* Opening and closing the CUDA executor. */
#include "base/log.h"
#include "executor/cuda/ranges.h"
#include "executor/cuda/state.h"

#include <stdlib.h>

/* A kernel's first launch would otherwise load it, and wait for those that are spinning. */
static weft_status_t load_kernels(struct weft_gpu_executor *gpu) {
    struct cudaFuncAttributes attributes;
    const void *untyped[] = {weft_gpu_chores_kernel(), weft_gpu_rows_kernel(), weft_gpu_round_kernel(),
                             weft_gpu_trial_kernel()};
    cudaError_t error = cudaSuccess;
    for (size_t i = 0; i < WEFT_LENGTH(untyped) && error == cudaSuccess; i++)
        error = cudaFuncGetAttributes(&attributes, untyped[i]);
    for (int type = 0; type <= WEFT_TYPES && error == cudaSuccess; type++) {
        error = cudaFuncGetAttributes(&attributes, weft_gpu_run_kernel(type));
        if (error == cudaSuccess && type < WEFT_TYPES)
            error = cudaFuncGetAttributes(&attributes, weft_gpu_quick_kernel(type));
    }
    enum { HOPPER = 9 };
    int processors = 0, major = 0;
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu->device);
    gpu->has_sync_domains = major >= HOPPER;
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu->device);
    if (error != cudaSuccess) return weft_cuda_status(error, "load Weft's kernels");

    /* Blocks wait for each other, so all must be resident: those of every rank on this GPU. */
    const struct weft_cluster *cluster = gpu->options->cluster;
    const struct weft_rank_place *own = &cluster->ranks[gpu->rank];
    int sharers = 0;
    for (const struct weft_rank_place *other = cluster->ranks; other < cluster->ranks + cluster->nranks;
         other++)
        sharers += other->node == own->node && other->attachment->gpu == own->attachment->gpu;
    if (sharers * gpu->blocks <= processors) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "%d ranks of %d blocks share a GPU with %d multiprocessors; lower WEFT_GPU_BLOCKS",
                     sharers, gpu->blocks, processors);
}

static weft_status_t create_stream_and_events(struct weft_gpu_executor *gpu) {
    cudaEvent_t *events[] = {&gpu->done, &gpu->joined, &gpu->captured, &gpu->notes.read[0],
                             &gpu->notes.read[1]};
    cudaError_t error = cudaStreamCreateWithFlags(&gpu->own_stream, cudaStreamNonBlocking);
    for (size_t i = 0; i < WEFT_LENGTH(events) && error == cudaSuccess; i++)
        error = cudaEventCreateWithFlags(events[i], cudaEventDisableTiming);
    return weft_cuda_status(error, "create a stream and its events");
}

/* No rank may launch while another is still in a call that waits for kernels. */
static weft_status_t wait_for_all(const struct weft_gpu_executor *gpu) {
    void *all = NULL;
    weft_status_t status = weft_gpu_gather(gpu, "", 1, &all);
    free(all);
    return status;
}

weft_status_t weft_gpu_open(int device, struct weft_progress *host, struct weft_gpu_planning planning,
                            struct weft_gpu_executor **executor) {
    const struct weft_mesh_options *options = &host->engine.mesh.options;
    struct weft_gpu_executor *gpu = *executor = malloc(sizeof *gpu);
    if (!gpu) return weft_fail_memory("a communicator");
    int blocks = options->settings->gpu_blocks;
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    *gpu = (struct weft_gpu_executor){device,
                                      options->rank,
                                      options->cluster->nranks,
                                      host,
                                      options,
                                      planning,
                                      blocks,
                                      blocks + WEFT_GPU_STRIPES,
                                      .threads = options->settings->gpu_threads,
                                      .launches_block = blocking && *blocking == '1',
                                      .ranges = weft_ranges_domain(),
                                      .registering = PTHREAD_MUTEX_INITIALIZER,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .nap_lock = PTHREAD_MUTEX_INITIALIZER,
                                      .nap_ended = PTHREAD_COND_INITIALIZER};

    struct weft_cuda_visit visit;
    weft_spares_enter();
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK) status = weft_gpu_identify(gpu);
    if (status == WEFT_OK) status = load_kernels(gpu);
    if (status == WEFT_OK) status = create_stream_and_events(gpu);
    if (status == WEFT_OK) status = weft_links_open(gpu);
    if (status == WEFT_OK) status = weft_logbook_open(gpu);
    if (status == WEFT_OK) status = weft_switch_open(gpu);
    weft_cuda_end_visit(&visit);
    if (status == WEFT_OK) status = weft_proxy_start(gpu);
    if (status == WEFT_OK) status = wait_for_all(gpu);
    if (status == WEFT_OK)
        weft_log(WEFT_LOG_INFO, "rank %d has %zu MiB on GPU %d, and reaches %s%s", gpu->rank,
                 ((size_t)gpu->arena.card.bytes + gpu->bulk.bytes) >> 20, device,
                 gpu->most_relays ? "some peers through the host" : "all peers directly",
                 gpu->link.works ? "; the switch passed its self-test" : "");
    return status;
}

weft_status_t weft_gpu_synchronize(struct weft_gpu_executor *gpu) {
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(gpu->device, &visit);
    if (status == WEFT_OK) status = weft_gpu_await_launches(gpu);
    weft_cuda_end_visit(&visit);
    return weft_gpu_explain(gpu, status);
}

void weft_gpu_close(struct weft_gpu_executor *gpu) {
    if (!gpu) return;
    struct weft_cuda_visit visit;
    weft_cuda_visit(gpu->device, &visit);
    if (gpu->done) cudaEventSynchronize(gpu->done);
    weft_proxy_stop(gpu);
    weft_xid_watch_close(gpu->xids);
    weft_regions_close(gpu);
    weft_switch_close(gpu);
    weft_links_close(gpu);
    if (gpu->own_stream) cudaStreamDestroy(gpu->own_stream);
    cudaEvent_t events[] = {gpu->done, gpu->joined, gpu->captured, gpu->notes.read[0], gpu->notes.read[1]};
    for (size_t i = 0; i < WEFT_LENGTH(events); i++)
        if (events[i]) cudaEventDestroy(events[i]);
    weft_spares_leave();
    weft_cuda_end_visit(&visit);
    for (struct weft_gpu_program *program = gpu->programs, *next; program; program = next) {
        next = program->next;
        free(program);
    }
    free(gpu);
}

struct weft_gpu_usage weft_gpu_usage(const struct weft_gpu_executor *gpu) {
    return (struct weft_gpu_usage){gpu->arena.card.bytes + gpu->bulk.bytes, gpu->pinned->bytes};
}

weft_status_t weft_gpu_check_pair(const struct weft_gpu_executor *gpu,
                                  const struct weft_gpu_executor *other) {
    if (!gpu->launches_block || gpu == other || gpu->job != other->job) return WEFT_OK;
    return weft_fail(
        WEFT_INVALID_USAGE,
        "with CUDA_LAUNCH_BLOCKING=1, one thread cannot drive ranks %d and %d, since the first launch "
        "would wait for the second; unset it, or give each rank a thread",
        gpu->rank, other->rank);
}
