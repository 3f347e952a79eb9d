/* Every algorithm. Selection, the settings' parser and the tests all walk this list. */
#ifndef WEFT_PLAN_REGISTRY_H
#define WEFT_PLAN_REGISTRY_H

#include "plan/builder.h"

/* What an algorithm asks of its busiest rank. Volumes are in units of the larger buffer's size. */
struct weft_cost {
    double rounds;   /* messages that follow one from another */
    double messages; /* sent, for each slice */
    double sent;
    double handled; /* read and written within the rank */
    int fan_in;     /* peers whose messages wait at once; 0 is 1 */
};

struct weft_algorithm {
    const char *name;
    enum weft_collective collective;
    void (*build)(struct weft_builder *builder);
    struct weft_cost (*cost)(int nranks);

    /* Whether it reduces in deterministic mode's order at this rank count. NULL is never. */
    bool (*ordered)(int nranks);

    int most_ranks; /* 0 is any number */
};

/* Algorithms whose messages hold a part of every block: a slot must have room for one element of each. */
enum { WEFT_MOST_PACKED_BLOCKS = 1 << 16 };

/* Ends with NULL. */
extern const struct weft_algorithm *const weft_algorithms[];

#endif
