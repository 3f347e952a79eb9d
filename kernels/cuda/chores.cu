/* What a routed call does on this GPU alone, before its messages and after them. No block waits for another.
 */
#include "kernels/cuda/logbook.cuh"
#include "kernels/routing/extents.h"
#include "kernels/routing/table.h"

DEVICE unsigned thread_number() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE unsigned thread_count() {
    return gridDim.x * blockDim.x;
}

/* By one thread. After the arrays comes the number of slices. */
DEVICE weft_complaint find_extents(const weft_gpu_chores &chores) {
    const weft_deferred_counts &deferred = chores.routing.deferred;
    weft_complaint complaint = weft_pack_extents(&deferred, chores.extents);
    uint64_t longest = 1;
    for (int rank = 0; rank < deferred.nranks && complaint.kind == WEFT_NO_COMPLAINT; rank++)
        longest = max(longest, max(chores.extents[WEFT_INPUT_COUNTS * deferred.nranks + rank],
                                   chores.extents[WEFT_OUTPUT_COUNTS * deferred.nranks + rank]));
    chores.extents[WEFT_EXTENT_ARRAYS * deferred.nranks] = (longest - 1) / chores.slice + 1;
    return complaint;
}

DEVICE weft_complaint tally(const weft_table &table) {
    weft_complaint complaint = weft_no_complaint();
    uint64_t digest = 0;
    for (unsigned run = thread_number(); run < table.runs && complaint.kind == WEFT_NO_COMPLAINT;
         run += thread_count())
        complaint = weft_tally_run(&table, run, &digest);
    if (digest) atomicAdd((unsigned long long *)&table.head->digest, digest);
    return complaint;
}

/* By the grid's only block. Each thread has a share of the tallies. */
DEVICE void sum_up(const weft_table &table, int64_t *counts) {
    __shared__ uint32_t firsts[WEFT_GPU_MOST_THREADS + 1]; /* rows */
    uint64_t tallies = (uint64_t)table.own_experts * table.runs, start = tallies * threadIdx.x / blockDim.x,
             end = tallies * (threadIdx.x + 1) / blockDim.x;
    uint32_t rows = 0;
    for (uint64_t i = start; i < end; i++) rows += table.tallies[i];
    firsts[threadIdx.x + 1] = rows;
    __syncthreads();
    if (threadIdx.x == 0) {
        firsts[0] = rows = 0;
        for (unsigned i = 1; i <= blockDim.x; i++) firsts[i] = rows += firsts[i];
    }
    __syncthreads();
    weft_sum_up_tallies(&table, start, end, firsts[threadIdx.x]);
    __syncthreads();
    weft_count_rows(&table, counts, firsts[blockDim.x], threadIdx.x, blockDim.x);
}

DEVICE weft_complaint do_chore(const weft_gpu_chores &chores, int chore) {
    const weft_routing &routing = chores.routing;
    const weft_table &table = routing.table;
    switch (chore) {
    case WEFT_GPU_FIND_EXTENTS: return thread_number() == 0 ? find_extents(chores) : weft_no_complaint();
    case WEFT_GPU_STAGE_CHOICES:
        return weft_stage_choices(&table, &routing.choices, thread_number(), thread_count());
    case WEFT_GPU_STAGE_WEIGHTS:
        weft_stage_weights(&table, &routing.weights, thread_number(), thread_count());
        break;
    case WEFT_GPU_TALLY: return tally(table);
    case WEFT_GPU_SUM_UP: sum_up(table, routing.choices.counts); break;
    default:
        for (unsigned run = thread_number(); run < table.runs; run += thread_count())
            weft_enter_run(&table, run);
    }
    return weft_no_complaint();
}

extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS,
                                        1) void weft_chores(const __grid_constant__ weft_gpu_chores chores) {
    launch(chores.site, [&] {
        for (int chore = chores.first; chore <= chores.last; chore++)
            if (!is_content(chores.site, do_chore(chores, chore))) return;
    });
}

const void *weft_gpu_chores_kernel(void) {
    return (const void *)weft_chores;
}
