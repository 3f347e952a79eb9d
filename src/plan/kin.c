/* The widest gaps cut a run of places into parts, which form a heap: part j has hooks 2j and 2j + 1, and a
 * part hangs from each hook in turn. Each part is then a run of its own, with that many children from
 * outside. Those take the highest hooks that leave the run connected, so that a path through it is short. */
#include "plan/kin.h"

#include <stdbool.h>

struct run {
    int first, end;
    int outsiders; /* 0 to 2 */
};

struct cut {
    const struct weft_tree *tree;
    struct run run;
    int gap, nparts;
    int top; /* the part that is number 0 in the heap, counted from the left */
};

static bool holds(struct run run, int place) {
    return place >= run.first && place < run.end;
}

static int count_gaps(const struct cut *cut, int end) {
    int count = 0;
    for (int place = cut->run.first + 1; place < end; place++) count += cut->tree->gaps[place] == cut->gap;
    return count;
}

static struct cut cut_run(const struct weft_tree *tree, struct run run) {
    uint8_t widest = 0;
    for (int place = run.first + 1; place < run.end; place++)
        if (tree->gaps[place] > widest) widest = tree->gaps[place];
    struct cut cut = {tree, run, .gap = widest};
    cut.nparts = 1 + count_gaps(&cut, run.end);
    cut.top = holds(run, tree->root) ? count_gaps(&cut, tree->root + 1)
              : tree->direction > 0  ? 0
                                     : cut.nparts - 1;
    return cut;
}

static int count_hooks(const struct cut *cut, int number) {
    int left = cut->nparts - 1 + cut->run.outsiders - 2 * number;
    return left < 0 ? 0 : left > 2 ? 2 : left;
}

static struct run find_part(const struct cut *cut, int number) {
    struct run part = {cut->run.first, cut->run.first, count_hooks(cut, number)};
    for (int left = (cut->top + cut->tree->direction * number + cut->nparts) % cut->nparts; left >= 0;
         left--) {
        part.first = part.end++;
        while (part.end < cut->run.end && cut->tree->gaps[part.end] != cut->gap) part.end++;
    }
    return part;
}

static int number_of_part_with(const struct cut *cut, int place) {
    return (cut->tree->direction * (count_gaps(cut, place + 1) - cut->top) + cut->nparts) % cut->nparts;
}

static int top_of(const struct weft_tree *tree, struct run run) {
    return holds(run, tree->root) ? tree->root : tree->direction > 0 ? run.first : run.end - 1;
}

/* The place that is the parent of what hangs from a hook. */
static int place_of_hook(struct cut cut, int hook) {
    for (;; hook = 1 + hook % 2) {
        struct run part = find_part(&cut, hook / 2);
        if (part.end - part.first == 1) return part.first;
        cut = cut_run(cut.tree, part);
    }
}

struct weft_kin weft_kin_of(const struct weft_tree *tree, int place) {
    struct weft_kin kin = {.parent = -1};
    for (struct run run = {0, tree->places, 0}; run.end - run.first > 1;) {
        struct cut cut = cut_run(tree, run);
        int number = number_of_part_with(&cut, place), outsiders = run.outsiders;
        struct weft_kin outer = kin;
        if (number > 0) kin.parent = place_of_hook(cut, number == 1 ? 0 : number - 1 + outsiders);
        run = find_part(&cut, number);
        kin.nchildren = run.outsiders;
        for (int i = 0, hook = 2 * number; i < kin.nchildren; i++, hook++)
            kin.children[i] = hook >= 1 && hook <= outsiders
                                  ? outer.children[hook - 1]
                                  : top_of(tree, find_part(&cut, hook == 0 ? 1 : hook + 1 - outsiders));
    }
    return kin;
}
