/* Every algorithm. Selection, the settings' parser, the tools and the tests all walk this list. */
#ifndef WEFT_PLAN_REGISTRY_H
#define WEFT_PLAN_REGISTRY_H

#include "plan/builder.h"
#include "plan/model/rounds.h"

enum weft_needs {
    WEFT_NEEDS_NOTHING,
    WEFT_NEEDS_RAILS, /* several domains, not all of one rank */
    WEFT_NEEDS_ONE_DOMAIN,
};

struct weft_algorithm {
    const char *name;
    enum weft_collective collective;
    void (*build)(struct weft_builder *builder);
    void (*cost)(struct weft_cost *cost, int nranks); /* NULL if it follows from `across` */

    /* Whether it reduces in deterministic mode's order at this rank count. Any does on two ranks. */
    bool (*ordered)(int nranks);

    int most_ranks; /* 0 is any number */
    enum weft_needs needs;
    bool rereads_input; /* then it has one block, and leaves scratch block 0 alone until it has read it */

    /* Of a hierarchical algorithm. */
    const struct weft_algorithm *across; /* runs between the domains */
    int most_heads;                      /* the ranks of a domain that do that; 0 is as many as can */
    bool in_switch;
};

/* Algorithms whose messages hold a part of every block: a slot must have room for one element of each. */
enum { WEFT_MOST_PACKED_BLOCKS = 1 << 16 };

enum { WEFT_MOST_ALGORITHMS = 64 };

/* Ends with NULL. */
extern const struct weft_algorithm *const weft_algorithms[];

/* Ignores case, spaces, '_' and '-' in what was typed: AllReduce is all_reduce. */
bool weft_spells(const char *typed, const char *name);

/* NULL if there is none. */
const struct weft_algorithm *weft_find_algorithm(enum weft_collective collective, const char *typed);

/* WEFT_INVALID_ARGUMENT, listing the collectives, if it names none. */
weft_status_t weft_find_collective(const char *typed, enum weft_collective *collective);

bool weft_algorithm_fits(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster);

/* On a cluster that it fits, and that is laid out in rank order. */
bool weft_algorithm_is_ordered(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster);

static inline int weft_count_heads(const struct weft_algorithm *algorithm, const struct weft_layout *layout) {
    return algorithm->most_heads && algorithm->most_heads < layout->smallest ? algorithm->most_heads
                                                                             : layout->smallest;
}

#endif
