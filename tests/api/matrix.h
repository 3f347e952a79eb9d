/* Bodies of jobs that hold every collective to the oracle, on the host or on a GPU. */
#ifndef TESTS_API_MATRIX_H
#define TESTS_API_MATRIX_H

#include "support/rank.h"

enum { ALGORITHMS = 8, HIERARCHICAL = 8 };

extern const char *const algorithms[ALGORITHMS], *const hierarchical[HIERARCHICAL];

void all_sizes(struct rank *self);
void all_algorithms(struct rank *self);
void hierarchical_algorithms(struct rank *self);
void all_types_and_operators(struct rank *self);

#endif
