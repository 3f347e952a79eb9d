/* Enqueuing: a communicator's kernels run one at a time, whatever their streams, since they share its
 * channels. */
#include "executor/cuda/ranges.h"
#include "executor/cuda/state.h"
#include "executor/routing.h"
#include "kernels/cpu/sets.h"

#include <string.h>

/* ---- Launches ---- */

weft_status_t weft_gpu_note(const struct weft_gpu_stream *stream, size_t bytes, void **note) {
    struct weft_gpu_executor *gpu = stream->gpu;
    struct weft_notes *notes = &gpu->notes;
    if (stream->captures) {
        char *kept = (char *)weft_gpu_keep_words(gpu, bytes / sizeof(uint32_t) + 2);
        *note = kept ? kept + (uintptr_t)kept % sizeof(uint64_t) : NULL;
        return kept ? WEFT_OK : WEFT_OUT_OF_MEMORY;
    }
    if (bytes > notes->half_bytes)
        return weft_fail(WEFT_INVALID_USAGE, "the group has too many sends and receives for a GPU");
    if (bytes > notes->half_bytes - notes->used) {
        cudaError_t error = cudaStreamWaitEvent(stream->stream, gpu->done, 0);
        if (error == cudaSuccess) error = cudaEventRecord(notes->read[notes->half], stream->stream);
        if (error == cudaSuccess) error = cudaEventSynchronize(notes->read[notes->half ^= 1]);
        if (error != cudaSuccess) return weft_cuda_status(error, "wait for an old call");
        notes->used = 0;
    }
    *note = notes->start + (size_t)notes->half * notes->half_bytes + notes->used;
    notes->used += bytes;
    return WEFT_OK;
}

/* A graph waits for `done`, and records it, each time that it is replayed. That makes no edge within the
 * graph, so its branches are chained by an ordinary event too. */
static cudaError_t follow_last_launch(const struct weft_gpu_stream *stream) {
    const struct weft_gpu_executor *gpu = stream->gpu;
    if (!stream->captures) return cudaStreamWaitEvent(stream->stream, gpu->done, 0);
    return gpu->has_captured && gpu->capture == stream->capture
               ? cudaStreamWaitEvent(stream->stream, gpu->captured, 0)
               : cudaStreamWaitEvent(stream->stream, gpu->done, cudaEventWaitExternal);
}

static cudaError_t mark_launch(const struct weft_gpu_stream *stream) {
    struct weft_gpu_executor *gpu = stream->gpu;
    if (!stream->captures) return cudaEventRecord(gpu->done, stream->stream);
    gpu->has_captured = true;
    gpu->capture = stream->capture;
    cudaError_t error = cudaEventRecordWithFlags(gpu->done, stream->stream, cudaEventRecordExternal);
    return error == cudaSuccess ? cudaEventRecord(gpu->captured, stream->stream) : error;
}

weft_status_t weft_gpu_launch(const struct weft_gpu_stream *stream, const void *kernel, int blocks,
                              struct weft_gpu_site *site) {
    void *argument = site;
    site->ticket = stream->ticket.bits;
    /* In the remote domain, its fences do not wait for the writes of the model's kernels. */
    cudaLaunchAttribute domain = {cudaLaunchAttributeMemSyncDomain,
                                  .val.memSyncDomain = cudaLaunchMemSyncDomainRemote};
    cudaLaunchConfig_t launch = {{(unsigned)blocks, 1, 1},
                                 {(unsigned)stream->gpu->threads, 1, 1},
                                 .stream = stream->stream,
                                 .attrs = &domain,
                                 .numAttrs = stream->gpu->has_sync_domains};
    cudaError_t error = follow_last_launch(stream);
    if (error == cudaSuccess) error = cudaLaunchKernelExC(&launch, kernel, &argument);
    return weft_cuda_status(error == cudaSuccess ? mark_launch(stream) : error, "launch a kernel");
}

/* ---- Collectives ---- */

static struct weft_gpu_arithmetic arithmetic_of(const struct weft_gpu_recipe *recipe,
                                                const struct weft_collective_call *call, int nranks) {
    struct weft_reduction reduction = {call->shape.type, call->shape.op, nranks, recipe->partial_bytes};
    return (struct weft_gpu_arithmetic){call->shape.op,
                                        recipe->partial_bytes > weft_type_bytes(reduction.type),
                                        call->shape.premultiplied,
                                        nranks,
                                        weft_average_scale(&reduction),
                                        weft_largest_finite(reduction.type),
                                        call->scalar,
                                        call->deferred_scalar};
}

static weft_status_t launch_quick(const struct weft_gpu_stream *stream, const struct weft_gpu_recipe *recipe,
                                  const struct weft_collective_call *call, uint64_t signature) {
    const struct weft_gpu_executor *gpu = stream->gpu;
    const struct weft_cluster *cluster = gpu->options->cluster;
    struct weft_gpu_quick quick = {gpu->site,
                                   arithmetic_of(recipe, call, gpu->nranks),
                                   call->input,
                                   call->output,
                                   (uint32_t)call->shape.count,
                                   (uint32_t)signature | 1,
                                   cluster->ranks[gpu->rank].position,
                                   .calls_made = gpu->site.moves_made + WEFT_GPU_MOST_BLOCKS};
    for (int position = 0; position < gpu->nranks; position++) {
        int rank = quick.ranks[position] = cluster->layout.ranks[position];
        quick.boards[position] = (uint64_t *)(gpu->peers[weft_seat_of(gpu, rank)] + gpu->map.board);
    }
    return weft_gpu_launch(stream, weft_gpu_quick_kernel(call->shape.type), 1, &quick.site);
}

static weft_status_t note_extents(const struct weft_gpu_stream *stream,
                                  const struct weft_collective_call *call, struct weft_gpu_run *run) {
    const size_t *arrays[] = {call->input_blocks.counts, call->input_blocks.offsets,
                              call->output_blocks.counts, call->output_blocks.offsets};
    const uint64_t **copies[] = {&run->input.counts, &run->input.offsets, &run->output.counts,
                                 &run->output.offsets};
    size_t bytes = (size_t)stream->gpu->nranks * sizeof(size_t);
    void *note = NULL;
    weft_status_t status = weft_gpu_note(stream, WEFT_LENGTH(arrays) * bytes, &note);
    for (size_t i = 0; i < WEFT_LENGTH(arrays) && status == WEFT_OK; i++)
        if (arrays[i]) *copies[i] = memcpy((char *)note + i * bytes, arrays[i], bytes);
    return status;
}

static weft_status_t launch_run(const struct weft_gpu_stream *stream, const struct weft_gpu_recipe *recipe,
                                const struct weft_collective_call *call, uint64_t signature) {
    const struct weft_gpu_executor *gpu = stream->gpu;
    const struct weft_gpu_program *program = recipe->program;
    enum weft_collective collective = call->shape.collective;
    struct weft_cut cut = recipe->cut;
    uint8_t width = (uint8_t)weft_type_bytes(call->shape.type);
    struct weft_gpu_run run = {
        gpu->site,
        arithmetic_of(recipe, call, gpu->nranks),
        .input = {(char *)call->input, .stride = weft_input_is_one_block(collective) ? 0 : cut.block},
        .output = {call->output, .stride = weft_output_is_one_block(collective) ? 0 : cut.block},
        .signature = weft_hash(signature, cut.slice),
        .block = cut.block,
        .total = cut.total,
        .slice = cut.slice,
        .nslices = weft_count_own_slices(&cut, call, gpu->nranks),
        .vacant = gpu->nranks,
        .signs_lengths = collective == WEFT_ALL_TO_ALL_V,
        .may_borrow = cut.slice * width >= WEFT_GPU_LEAST_LOAN_BYTES,
        .widths = {[WEFT_RAW] = width, [WEFT_PARTIAL] = (uint8_t)recipe->partial_bytes, [WEFT_FINAL] = width},
        .scratch = gpu->arena.own.start + gpu->map.scratch,
        .programs_on_host = gpu->programs_on_host,
        .programs = (uint32_t *)(gpu->arena.own.start + gpu->map.programs),
        .copies = (uint32_t)program->copies};
    if (run.may_borrow) {
        run.input.region = weft_region_of(gpu, call->input);
        run.output.region = weft_region_of(gpu, call->output);
    }
    memcpy(run.lanes, program->lanes, sizeof run.lanes);
    if (call->routing) return weft_gpu_launch_routed(stream, recipe, call, &run);
    weft_status_t status = call->shape.uneven ? note_extents(stream, call, &run) : WEFT_OK;
    int blocks = weft_count_blocks(program, run.nslices);
    return status == WEFT_OK
               ? weft_gpu_launch(
                     stream,
                     weft_gpu_run_kernel(weft_collective_reduces(collective) ? call->shape.type : WEFT_TYPES),
                     blocks, &run.site)
               : status;
}

/* A captured call never runs as such. Its entry is done with, and the proxy counts its replays. */
static void start_record(struct weft_gpu_stream *stream, struct weft_entry *entry, int kind, size_t bytes) {
    weft_set(&entry->kind, kind);
    if (stream->captures) {
        weft_set(&entry->ended, WEFT_UNTIMED);
        stream->ticket =
            (union weft_gpu_ticket){.sort = WEFT_REPLAYED_COLLECTIVE, .kind = (uint64_t)kind, .value = bytes};
        return;
    }
    weft_count_gpu_calls(stream->gpu->host->engine.recorder.ledger, kind, 1, (int64_t)bytes);
    stream->ticket = (union weft_gpu_ticket){
        .sort = WEFT_COLLECTIVE, .kind = (uint64_t)kind, .value = (uint64_t)weft_get(&entry->number)};
}

static weft_status_t launch_collective(struct weft_gpu_stream *stream,
                                       const struct weft_collective_call *call) {
    struct weft_engine *engine = &stream->gpu->host->engine;
    struct weft_entry *entry = weft_enter_collective(&engine->recorder, &call->shape, call->signature);
    const struct weft_gpu_recipe *recipe = NULL;
    weft_status_t status =
        weft_moves_nothing(&call->shape) ? WEFT_OK : weft_gpu_find_recipe(stream->gpu, call, &recipe);
    if (status != WEFT_OK) return status;
    atomic_store_explicit(&engine->last_algorithm, recipe ? recipe->algorithm : "", memory_order_relaxed);
    if (!recipe) {
        start_record(stream, entry, weft_kind_of_empty_call(&engine->recorder, &call->shape), 0);
        weft_set(&entry->ended, WEFT_UNTIMED);
        return WEFT_OK;
    }
    start_record(stream, entry, recipe->kind, recipe->bytes ? recipe->bytes : weft_count_varying_bytes(call));
    uint64_t signature = weft_hash_text(engine->recorder.lineage, recipe->algorithm);
    return recipe->program ? launch_run(stream, recipe, call, signature)
                           : launch_quick(stream, recipe, call, signature);
}

/* ---- Groups ---- */

static weft_status_t open_stream(struct weft_gpu_executor *gpu, void *handle,
                                 struct weft_gpu_stream *stream) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
#if CUDART_VERSION >= 13000
    cudaError_t error = cudaStreamGetCaptureInfo(handle, &capture, &id, NULL, NULL, NULL, NULL);
#else
    cudaError_t error = cudaStreamGetCaptureInfo(handle, &capture, &id, NULL, NULL, NULL);
#endif
    *stream = (struct weft_gpu_stream){gpu, handle, capture != cudaStreamCaptureStatusNone, id, {0}};
    return weft_cuda_status(error, "use the stream");
}

/* Makes the first transfer's stream wait for those of the others, or the reverse. */
static weft_status_t join_streams(const struct weft_gpu_stream *first, const struct weft_operation *operation,
                                  bool inward) {
    cudaEvent_t joined = first->gpu->joined;
    cudaError_t error = cudaSuccess;
    for (; operation && error == cudaSuccess; operation = operation->next) {
        if (operation->is_collective || operation->stream == first->stream) continue;
        error = cudaEventRecord(joined, inward ? operation->stream : first->stream);
        if (error == cudaSuccess)
            error = cudaStreamWaitEvent(inward ? first->stream : operation->stream, joined, 0);
    }
    return weft_cuda_status(error, "join a group's streams");
}

static weft_status_t launch_all(struct weft_gpu_executor *gpu, const struct weft_queue *operations) {
    const struct weft_operation *transfer = NULL;
    struct weft_gpu_stream stream;
    weft_status_t status = WEFT_OK;
    for (const struct weft_operation *each = operations->first; each && status == WEFT_OK;
         each = each->next) {
        if (!each->is_collective && !transfer) transfer = each;
        if (!each->is_collective) continue;
        if (gpu->ranges) weft_range_push_collective(gpu->ranges, &each->collective);
        status = open_stream(gpu, each->stream, &stream);
        if (status == WEFT_OK) status = launch_collective(&stream, &each->collective);
        if (gpu->ranges) weft_range_pop(gpu->ranges);
    }
    if (status != WEFT_OK || !transfer) return status;
    if (gpu->ranges) weft_range_push_transfers(gpu->ranges, transfer);
    status = open_stream(gpu, transfer->stream, &stream);
    if (status == WEFT_OK) status = join_streams(&stream, transfer, true);
    if (status == WEFT_OK) status = weft_gpu_run_errands(&stream, operations);
    if (status == WEFT_OK) status = join_streams(&stream, transfer, false);
    if (gpu->ranges) weft_range_pop(gpu->ranges);
    return status;
}

static weft_status_t meet_fault(const struct weft_gpu_executor *gpu) {
    weft_gpu_trace_failure(gpu);
    return weft_gpu_explain(gpu, weft_fault_report(gpu->options->fault));
}

/* A call that fails here leaves its peers waiting, so it breaks the communicator. */
weft_status_t weft_gpu_enqueue(struct weft_gpu_executor *gpu, const struct weft_queue *operations) {
    if (weft_fault_status(gpu->options->fault) != WEFT_OK) return meet_fault(gpu);
    struct weft_cuda_visit visit;
    pthread_mutex_lock(&gpu->lock);
    weft_status_t status = weft_cuda_visit(gpu->device, &visit);
    if (status == WEFT_OK) status = launch_all(gpu, operations);
    weft_cuda_end_visit(&visit);
    pthread_mutex_unlock(&gpu->lock);
    if (status == WEFT_OK) return WEFT_OK;
    weft_gpu_fail(gpu, status == WEFT_INVALID_USAGE ? WEFT_SYSTEM_ERROR : status);
    return meet_fault(gpu);
}
