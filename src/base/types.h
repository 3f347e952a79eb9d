/* The vocabulary that the planner, the kernels and the executors share. */
#ifndef WEFT_BASE_TYPES_H
#define WEFT_BASE_TYPES_H

#include <stdbool.h>
#include <stdint.h>
#include <weft/weft.h>

enum { WEFT_TYPES = WEFT_FLOAT8_E5M2 + 1, WEFT_OPS = WEFT_BXOR + 1 };

/* Uneven all-gather and reduce-scatter are the even ones with other block extents: all ranks know those. */
enum weft_collective {
    WEFT_ALL_REDUCE,
    WEFT_REDUCE_SCATTER,
    WEFT_ALL_GATHER,
    WEFT_BROADCAST,
    WEFT_REDUCE,
    WEFT_GATHER,
    WEFT_SCATTER,
    WEFT_ALL_TO_ALL,
    WEFT_ALL_TO_ALL_V,
    WEFT_BARRIER,
    WEFT_COLLECTIVES
};

/* How far data has come in a reduction. Collectives that only move data use WEFT_RAW throughout. */
enum weft_form {
    WEFT_RAW,     /* one rank's contribution, in the element's type */
    WEFT_PARTIAL, /* some contributions combined; weft_partial_bytes() each */
    WEFT_FINAL,   /* the result, in the element's type */
};

static inline size_t weft_type_bytes(weft_type_t type) {
    static const uint8_t bytes[WEFT_TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return bytes[type];
}

static inline bool weft_type_is_integer(weft_type_t type) {
    return type <= WEFT_UINT64;
}

static inline bool weft_collective_reduces(enum weft_collective collective) {
    return collective == WEFT_ALL_REDUCE || collective == WEFT_REDUCE_SCATTER || collective == WEFT_REDUCE;
}

/* The others have a block for each rank. */
static inline bool weft_collective_is_whole(enum weft_collective collective) {
    return collective == WEFT_ALL_REDUCE || collective == WEFT_REDUCE || collective == WEFT_BROADCAST;
}

static inline bool weft_collective_has_root(enum weft_collective collective) {
    return collective >= WEFT_BROADCAST && collective <= WEFT_SCATTER;
}

/* The width in which partial results travel: the accumulator's where rounding at each hop would do harm or
 * `wide` asks for it, else the element's. */
size_t weft_partial_bytes(weft_type_t type, weft_op_t op, bool wide);

/* Whether an NVSwitch can do a domain's part of such a reduction. */
bool weft_switch_can_reduce(weft_type_t type, weft_op_t op, size_t partial_bytes);

const char *weft_type_name(weft_type_t type);
const char *weft_type_spellings(weft_type_t type); /* its name, and others that people use, after '|' */
const char *weft_op_name(weft_op_t op);            /* every created operator is "premul_sum" */
const char *weft_collective_name(enum weft_collective collective);

#endif
