#include "kernels/compare.h"

#include "support/rank.h"

#include <stdio.h>
#include <string.h>

enum { MOST_SOURCES = 11, MOST_DESTINATIONS = 3, MOST_ELEMENTS = 200, ROOM = 16 * MOST_ELEMENTS + 128 };

struct arena {
    unsigned char buffers[MOST_SOURCES + MOST_DESTINATIONS][ROOM];
};

static struct arena expected, actual;

/* Random bits seldom give zeros, infinities, ties or close exponents, so most elements are bent to them. */
static void fill(unsigned char *data, size_t count, size_t width, uint64_t *state) {
    static const unsigned char tops[] = {0x00, 0x80, 0x7f, 0xff, 0x3f, 0xbf, 0x40, 0x7c, 0x7b};
    for (unsigned char *element = data; element < data + count * width; element += width) {
        int style = draw_below(state, 6);
        for (size_t i = 0; i < width; i++) element[i] = style == 0 ? 0 : style == 1 ? 0xff : draw(state);
        if (style < 5) element[width - 1] = tops[draw_below(state, LENGTH(tops))];
        if (style == 0 && width > 2) element[width - 2] = draw_below(state, 2) ? 0x80 : 0xf0;
    }
}

enum task { COMBINE, COPY, SCALE, WEIGH };

static void run_case(const struct weft_kernels *kernels, enum task task, struct weft_reduction reduction,
                     uint64_t state, struct arena *arena) {
    const void *sources[MOST_SOURCES];
    void *destinations[MOST_DESTINATIONS];
    uint8_t forms[MOST_SOURCES];
    double weights[MOST_SOURCES];
    size_t width = weft_type_bytes(reduction.type), count = (size_t)draw_below(&state, MOST_ELEMENTS);
    struct weft_operands operands = {sources, forms, destinations, 2, 1, WEFT_FINAL, draw_below(&state, 2)};
    if (draw_below(&state, 2)) operands.nsources = 1 + draw_below(&state, MOST_SOURCES);
    if (draw_below(&state, 2)) operands.result = WEFT_PARTIAL;
    operands.ndestinations = 1 + draw_below(&state, MOST_DESTINATIONS);

    memset(arena, 0x5a, sizeof *arena);
    for (int i = 0; i < MOST_DESTINATIONS; i++)
        destinations[i] = arena->buffers[MOST_SOURCES + i] + draw_below(&state, 64);
    for (int i = 0; i < operands.nsources; i++) {
        unsigned char *source = arena->buffers[i] + draw_below(&state, 64);
        weights[i] = (draw_below(&state, 2001) - 1000) / 300.0;
        forms[i] = (task == COMBINE || task == WEIGH) && draw_below(&state, 2) ? WEFT_PARTIAL : WEFT_RAW;
        fill(source, count, forms[i] == WEFT_PARTIAL ? reduction.partial_bytes : width, &state);
        sources[i] = source;
        if (i == 0 && reduction.partial_bytes == width && draw_below(&state, 3) == 0)
            destinations[0] = source;
    }
    unsigned char scalar[sizeof(double)];
    fill(scalar, 1, width, &state);

    if (task == COMBINE) kernels->combiner (&reduction)(&reduction, &operands, count);
    if (task == COPY) kernels->copy(&operands, count * width);
    if (task == SCALE) kernels->scale(reduction.type, destinations[0], sources[0], scalar, count);
    if (task == WEIGH) kernels->weigh(&reduction, &operands, weights, count);
    kernels->fence();
}

static int compare_cases(const struct weft_kernels *kernels, enum task task, weft_type_t type, weft_op_t op) {
    for (uint64_t seed = 0; seed < 120; seed++) {
        uint64_t state = derive(seed, (uint64_t)type * WEFT_OPS + op);
        struct weft_reduction reduction = {type, op, 1 + draw_below(&state, 12),
                                           weft_partial_bytes(type, op, task == WEIGH || seed % 2)};
        run_case(&weft_kernels_scalar, task, reduction, state, &expected);
        run_case(kernels, task, reduction, state, &actual);
        if (memcmp(&expected, &actual, sizeof actual) == 0) continue;
        printf("%s differs: task %d, %s, %s, seed %d\n", kernels->name, task, weft_type_name(type),
               weft_op_name(op), (int)seed);
        return 1;
    }
    return 0;
}

/* Every 16-bit pattern, so every pair of fp8 values, summed with its own bytes swapped. */
static int compare_all_patterns(const struct weft_kernels *kernels, weft_type_t type, weft_op_t op) {
    static uint16_t left[1 << 16], right[1 << 16], results[2][1 << 16];
    for (size_t i = 0; i < LENGTH(left); i++) {
        left[i] = (uint16_t)i;
        right[i] = __builtin_bswap16(left[i]);
    }
    struct weft_reduction reduction = {type, op, 2, weft_partial_bytes(type, op, false)};
    for (int i = 0; i < 2; i++) {
        struct weft_operands operands = {(const void *[]){left, right},
                                         (uint8_t[]){WEFT_RAW, WEFT_RAW},
                                         (void *[]){results[i]},
                                         2,
                                         1,
                                         WEFT_FINAL,
                                         false};
        (i ? kernels : &weft_kernels_scalar)
            ->combiner (&reduction)(&reduction, &operands, sizeof left / weft_type_bytes(type));
    }
    if (memcmp(results[0], results[1], sizeof results[0]) == 0) return 0;
    printf("%s differs: all patterns, %s, %s\n", kernels->name, weft_type_name(type), weft_op_name(op));
    return 1;
}

/* Long enough to look ahead, at any alignment, and with a destination that may be the source. */
static int compare_long_copy(const struct weft_kernels *kernels, uint64_t seed) {
    enum { SHORTEST = 32 << 10, SLACK = 128, LONG_ROOM = SHORTEST + 3 * SLACK };
    static unsigned char source[LONG_ROOM], copies[MOST_DESTINATIONS][LONG_ROOM],
        wanted[MOST_DESTINATIONS][LONG_ROOM];
    uint64_t state = seed;
    size_t bytes = SHORTEST + (size_t)draw_below(&state, SLACK);
    unsigned char *from = source + draw_below(&state, SLACK);
    void *destinations[MOST_DESTINATIONS];
    struct weft_operands operands = {(const void *[]){from}, .destinations = destinations, .nsources = 1,
                                     .ndestinations = 1 + draw_below(&state, MOST_DESTINATIONS),
                                     .stream = seed % 2};
    for (size_t i = 0; i < bytes; i++) from[i] = (unsigned char)(i % 251 + 1 + seed);
    memset(copies, 0, sizeof copies);
    memset(wanted, 0, sizeof wanted);
    for (int i = 0; i < operands.ndestinations; i++) {
        int offset = draw_below(&state, SLACK);
        destinations[i] = draw_below(&state, 4) == 0 ? from : copies[i] + offset;
        if (destinations[i] != from) memcpy(wanted[i] + offset, from, bytes);
    }
    kernels->copy(&operands, bytes);
    kernels->fence();
    if (memcmp(copies, wanted, sizeof copies) == 0) return 0;
    printf("%s differs: long copy %d\n", kernels->name, (int)seed);
    return 1;
}

/* A few plain sources, as most steps have, and long enough to look ahead. */
static int compare_long_combine(const struct weft_kernels *kernels, weft_type_t type, weft_op_t op,
                                int nsources, bool stream) {
    enum { FEW = 4, SHORTEST = 5 << 10, SLACK = 128, LONG_ROOM = SHORTEST + 2 * SLACK };
    static unsigned char inputs[FEW][LONG_ROOM], results[2][2][LONG_ROOM];
    uint64_t state = derive((uint64_t)nsources * 2 + stream, (uint64_t)type * WEFT_OPS + op);
    size_t width = weft_type_bytes(type), count = (SHORTEST + (size_t)draw_below(&state, SLACK)) / width,
           offset = (size_t)draw_below(&state, SLACK) / width * width;
    struct weft_reduction reduction = {type, op, nsources, weft_partial_bytes(type, op, stream)};
    const void *sources[FEW];
    for (int i = 0; i < nsources; i++) {
        unsigned char *source = inputs[i] + draw_below(&state, SLACK);
        fill(source, count, width, &state);
        sources[i] = source;
    }
    int ndestinations = 1 + draw_below(&state, 2);
    memset(results, 0x5a, sizeof results);
    for (int i = 0; i < 2; i++) {
        void *destinations[] = {results[i][0] + offset, results[i][1]};
        struct weft_operands operands = {
            sources, (uint8_t[FEW]){WEFT_RAW}, destinations, nsources, ndestinations, WEFT_FINAL, stream};
        (i ? kernels : &weft_kernels_scalar)->combiner (&reduction)(&reduction, &operands, count);
    }
    kernels->fence();
    if (memcmp(results[0], results[1], sizeof results[0]) == 0) return 0;
    printf("%s differs: %d long sources, %s, %s\n", kernels->name, nsources, weft_type_name(type),
           weft_op_name(op));
    return 1;
}

int count_differences(const struct weft_kernels *kernels) {
    int differences = 0;
    for (uint64_t seed = 0; seed < 64; seed++) differences += compare_long_copy(kernels, seed);
    for (int type = 0; type < WEFT_TYPES; type++) {
        for (int op = 0; op < (weft_type_is_integer(type) ? WEFT_OPS : WEFT_BAND); op++) {
            differences += compare_cases(kernels, COMBINE, type, op);
            for (int i = 0; i < 6; i++)
                differences += compare_long_combine(kernels, type, op, 2 + i / 2, i % 2);
            if (weft_type_bytes(type) <= 2) differences += compare_all_patterns(kernels, type, op);
        }
        differences += compare_cases(kernels, COPY, type, WEFT_SUM);
        differences += compare_cases(kernels, SCALE, type, WEFT_SUM);
        if (!weft_type_is_integer(type)) differences += compare_cases(kernels, WEIGH, type, WEFT_SUM);
    }
    return differences;
}
