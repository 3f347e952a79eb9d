/* Binary trees that enter each node, and each switch above it, by one edge: the fewest there can be. */
#ifndef WEFT_PLAN_KIN_H
#define WEFT_PLAN_KIN_H

#include <stdint.h>

/* The tree from place 0 forward and the one from the last place backward give no place more than two children
 * between them. */
struct weft_tree {
    int places;
    const uint8_t *gaps; /* as in a layout */
    int root;
    int direction; /* 1 or -1: the order in which it takes up the other places */
};

struct weft_kin {
    int parent; /* -1 for the root */
    int nchildren, children[2];
};

/* Takes time in proportion to the places, and no memory. */
struct weft_kin weft_kin_of(const struct weft_tree *tree, int place);

#endif
