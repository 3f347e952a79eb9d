/* The switch's self-test. Every rank of a domain has it sum terms from all, in each type, and copy the sums
 * to all, and every rank checks every copy. The numbers are small and whole, so the order of terms cannot
 * matter. */
#include "executor/cuda/state.h"

#include <stdlib.h>
#include <string.h>

struct sheet {
    float singles[WEFT_GPU_TRIAL_BYTES / sizeof(float)];
    uint16_t halves[WEFT_GPU_TRIAL_BYTES / sizeof(uint16_t)],
        bfloats[WEFT_GPU_TRIAL_BYTES / sizeof(uint16_t)];
};

_Static_assert(sizeof(struct sheet) == (size_t)WEFT_GPU_TRIAL_TYPES * WEFT_GPU_TRIAL_BYTES,
               "as the kernel has it");

/* The switch's memory holds each member's sheet of terms, and then each one's sheet of sums. */
struct domain {
    int own, size;
    size_t bytes; /* of either */
};

static struct domain domain_of(const struct weft_gpu_executor *gpu) {
    const struct weft_cluster *cluster = gpu->options->cluster;
    const struct weft_rank_place *place = &cluster->ranks[gpu->rank];
    int size = weft_domain_size(&cluster->layout, place->domain);
    return (struct domain){place->position - cluster->layout.starts[place->domain], size,
                           (size_t)size * sizeof(struct sheet)};
}

/* 1 or 2, so that a missing term shows, and bfloat16 holds the sum over all seats. */
static int term(int member, int sheet, size_t index) {
    return 1 + (int)(weft_hash(weft_hash(weft_hash(1, (uint64_t)member), (uint64_t)sheet), index) >> 32 & 1);
}

/* Sums of the terms of members `first` to `last`. */
static void fill_sheet(struct sheet *sheet, int number, int first, int last) {
    enum { HALF_DROPS_BITS = 13, HALF_EXPONENT_OFFSET = (127 - 15) << 23 };
    for (size_t i = 0; i < WEFT_LENGTH(sheet->halves); i++) {
        float sum = 0;
        uint32_t bits = 0;
        for (int member = first; member <= last; member++) sum += (float)term(member, number, i);
        memcpy(&bits, &sum, sizeof bits);
        if (i < WEFT_LENGTH(sheet->singles)) sheet->singles[i] = sum;
        sheet->halves[i] = (uint16_t)((bits - HALF_EXPONENT_OFFSET) >> HALF_DROPS_BITS);
        sheet->bfloats[i] = (uint16_t)(bits >> 16);
    }
}

weft_status_t weft_trial_write(struct weft_gpu_executor *gpu) {
    struct domain domain = domain_of(gpu);
    struct sheet *sheets = calloc(2, domain.bytes);
    if (!sheets) return weft_fail_memory("the self-test");
    for (int i = 0; i < domain.size; i++) fill_sheet(&sheets[i], i, domain.own, domain.own);
    weft_status_t status =
        weft_gpu_copy(gpu, gpu->arena.own.start + gpu->map.switched, sheets, 2 * domain.bytes);
    free(sheets);
    return status;
}

weft_status_t weft_trial_run(struct weft_gpu_executor *gpu) {
    enum { THREADS = 32 };
    struct domain domain = domain_of(gpu);
    char *terms = gpu->link.view.start + (size_t)domain.own * sizeof(struct sheet);
    struct weft_gpu_trial trial = {terms, terms + domain.bytes};
    cudaError_t error = cudaLaunchKernel(weft_gpu_trial_kernel(), (dim3){1, 1, 1}, (dim3){THREADS, 1, 1},
                                         (void *[]){&trial}, 0, gpu->own_stream);
    return weft_cuda_status(error == cudaSuccess ? cudaStreamSynchronize(gpu->own_stream) : error,
                            "run the self-test");
}

weft_status_t weft_trial_check(struct weft_gpu_executor *gpu) {
    struct domain domain = domain_of(gpu);
    char *sums = malloc(domain.bytes);
    weft_status_t status =
        sums ? weft_gpu_copy(gpu, sums, gpu->arena.own.start + gpu->map.switched + domain.bytes, domain.bytes)
             : weft_fail_memory("the self-test");
    for (int i = 0; i < domain.size && status == WEFT_OK; i++) {
        struct sheet right;
        fill_sheet(&right, i, 0, domain.size - 1);
        if (memcmp(sums + (size_t)i * sizeof right, (const char *)&right, sizeof right) != 0)
            status =
                weft_fail(WEFT_SYSTEM_ERROR, "the self-test got wrong sums from GPU %d of the domain", i);
    }
    free(sums);
    return status;
}
