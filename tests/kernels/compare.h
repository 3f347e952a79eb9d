/* Holds one instruction set to the scalar reference. It needs no cmocka, so it cross-compiles on its own. */
#ifndef TESTS_KERNELS_COMPARE_H
#define TESTS_KERNELS_COMPARE_H

#include "kernels/cpu/sets.h"

/* Prints each difference, and returns how many there were. */
int count_differences(const struct weft_kernels *kernels);

#endif
