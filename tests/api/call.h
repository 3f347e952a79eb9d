/* A collective call as data: what each rank gives, and what it must get. All of it follows from a seed. */
#ifndef TESTS_API_CALL_H
#define TESTS_API_CALL_H

#include "api/numbers.h"

enum collective {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_V,
    BROADCAST,
    ALL_GATHER,
    ALL_GATHER_V,
    GATHER,
    SCATTER,
    ALL_TO_ALL,
    ALL_TO_ALL_V,
    COLLECTIVES
};

struct shape {
    const char *name;
    bool reduces, uneven;
    bool split_input, split_output; /* into a block for each rank */
    bool root_input, root_output;   /* used on the root alone */
};

extern const struct shape shapes[COLLECTIVES];

/* Sets of ranks, a bit for each. */
enum { NO_RANKS = 0, ODD_RANKS = 0xaaaa, EVEN_RANKS = 0x5555, ALL_RANKS = 0xffff };

static inline bool includes(unsigned ranks, int rank) {
    return ranks >> rank & 1;
}

enum premul { PREMUL_NONE, PREMUL_DEFERRED, PREMUL_IMMEDIATE };

struct call {
    enum collective collective;
    weft_type_t type;
    weft_op_t op;
    enum premul premul; /* with WEFT_SUM; each rank has a scalar of its own */
    size_t count;       /* of a block; uneven blocks hold from 0 to this many */
    int root;
    uint64_t seed;

    /* The bits of a rank's element. If NULL, values are such that every order of operands gives one result.
     */
    uint64_t (*value)(const struct call *call, int rank, uint64_t seed);

    unsigned in_place, misaligned;        /* sets of ranks */
    unsigned shared_input, shared_output; /* sets of ranks whose buffer is from weft_mem_alloc() */
    bool scattered;                       /* uneven all-to-all's blocks are shuffled, with gaps */
};

/* A call whose blocks hold about `bytes`, and whose other properties the seed picks. */
struct call random_call(enum collective collective, size_t bytes, int nranks, uint64_t seed);

/* A seed of this rank's own, for a choice in which the ranks need not agree. */
uint64_t rank_seed(const struct call *call, int rank);

uint64_t premul_scalar(const struct call *call, int rank);

/* The block that one rank's input holds for another. */
size_t block_count(const struct call *call, int from, int to);
void write_block(const struct call *call, int from, int to, void *block);

/* The reduction of every rank's block for `to`. */
void write_reduced_block(const struct call *call, int nranks, int to, void *block);

/* Repeats the first `period` bytes until there are `bytes`. */
void repeat_bytes(void *memory, size_t period, size_t bytes);

#endif
