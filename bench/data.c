/* Inputs whose results are the same in any order of operands, and the check of those results. */
#include "bench.h"

#include "base/hash.h"
#include "kernels/cpu/sets.h"

#include <stdlib.h>
#include <string.h>

/* A block repeats after a prime number of elements, so that a misplaced slice shows. */
enum { PERIOD = 251, CONTRIBUTORS = 3 };

struct pattern {
    char bytes[PERIOD * sizeof(uint64_t)];
};

uint64_t encode_number(weft_type_t type, unsigned value) {
    static const struct {
        int fraction_bits, bias;
    } floats[WEFT_TYPES] = {
        [WEFT_FLOAT16] = {10, 15},  [WEFT_FLOAT32] = {23, 127},  [WEFT_FLOAT64] = {52, 1023},
        [WEFT_BFLOAT16] = {7, 127}, [WEFT_FLOAT8_E4M3] = {3, 7}, [WEFT_FLOAT8_E5M2] = {2, 15}};
    if (weft_type_is_integer(type) || value == 0) return value;
    return (uint64_t)(2 * (floats[type].bias + (value > 1)) + (value == 3)) << floats[type].fraction_bits >>
           1;
}

/* In a reduction, three ranks give 1 or 2 and the rest change nothing, so even fp8 is never rounded. */
static uint64_t element(const struct call *call, int from, int to, size_t index) {
    static const unsigned neutral[WEFT_OPS] = {[WEFT_PROD] = 1, [WEFT_MIN] = 3, [WEFT_BAND] = 3};
    uint64_t place = weft_hash(weft_hash(0, (uint64_t)to), index),
             bits = weft_hash(weft_hash(place, (uint64_t)from), 0);
    if (!call->benchmark->reduces) return bits;
    bool contributes = ((place >> 8) + (uint64_t)from) % (uint64_t)call->nranks < CONTRIBUTORS;
    return encode_number(call->type, contributes ? 1 + (bits >> 8 & 1) : neutral[call->op]);
}

static void make_pattern(const struct call *call, int from, int to, struct pattern *pattern) {
    size_t width = weft_type_bytes(call->type);
    for (size_t i = 0; i < PERIOD; i++)
        memcpy(pattern->bytes + i * width,
               &(uint64_t){element(call, from, call->benchmark->split_input ? to : 0, i)}, width);
}

static bool reduce_patterns(const struct call *call, struct pattern *result) {
    size_t nranks = (size_t)call->nranks;
    struct pattern *patterns = calloc(nranks, sizeof *patterns);
    const void **sources = calloc(nranks, sizeof *sources);
    uint8_t *forms = calloc(nranks, sizeof *forms);
    bool allocated = patterns && sources && forms;
    for (int rank = 0; rank < call->nranks && allocated; rank++) {
        make_pattern(call, rank, call->rank, &patterns[rank]);
        sources[rank] = &patterns[rank];
    }
    struct weft_reduction reduction = {call->type, call->op, call->nranks,
                                       weft_partial_bytes(call->type, call->op, true)};
    struct weft_operands operands = {sources, forms, (void *[]){result}, call->nranks, 1, WEFT_FINAL, false};
    if (allocated) weft_kernels_scalar.combiner (&reduction)(&reduction, &operands, PERIOD);
    free(patterns);
    free(sources);
    free(forms);
    return allocated;
}

void fill_input(const struct call *call) {
    size_t width = weft_type_bytes(call->type), bytes = call->count * width, period = PERIOD * width;
    struct pattern pattern;
    for (int to = 0; to < (call->benchmark->split_input ? call->nranks : 1); to++) {
        make_pattern(call, call->rank, to, &pattern);
        for (size_t at = 0; at < bytes; at += period)
            memcpy(call->input + (size_t)to * bytes + at, pattern.bytes,
                   bytes - at < period ? bytes - at : period);
    }
}

static int64_t count_differences(const char *block, size_t count, size_t width,
                                 const struct pattern *pattern) {
    int64_t wrong = 0;
    for (size_t at = 0; at < count; at += PERIOD, block += PERIOD * width) {
        size_t bytes = (count - at < PERIOD ? count - at : PERIOD) * width;
        if (memcmp(block, pattern->bytes, bytes) == 0) continue;
        for (size_t i = 0; i < bytes; i += width) wrong += memcmp(block + i, pattern->bytes + i, width) != 0;
    }
    return wrong;
}

int64_t count_wrong(const struct call *call) {
    const struct benchmark *benchmark = call->benchmark;
    size_t width = weft_type_bytes(call->type);
    int64_t wrong = 0;
    if (benchmark->root_output && call->rank != call->root) return 0;
    for (int block = 0; block < (benchmark->split_output ? call->nranks : 1); block++) {
        struct pattern pattern = {{0}};
        int origins[] = {[FROM_RANK_B] = block,
                         [FROM_ROOT] = call->root,
                         [FROM_PREVIOUS] = (call->rank + call->nranks - 1) % call->nranks};
        if (!benchmark->reduces)
            make_pattern(call, origins[benchmark->origin], call->rank, &pattern);
        else if (!reduce_patterns(call, &pattern))
            return -1;
        wrong += count_differences(call->output + (size_t)block * call->count * width, call->count, width,
                                   &pattern);
    }
    return wrong;
}
