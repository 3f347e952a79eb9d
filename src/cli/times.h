/* Measured times, for their median. */
#ifndef WEFT_CLI_TIMES_H
#define WEFT_CLI_TIMES_H

#include <stdint.h>
#include <stdlib.h>

static inline int weft_compare_times(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The shortest first. */
static inline void weft_sort_times(int64_t *times, int count) {
    qsort(times, (size_t)count, sizeof *times, weft_compare_times);
}

#endif
