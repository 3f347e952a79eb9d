#ifndef WEFT_BASE_CLOCK_H
#define WEFT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Times and durations are nanoseconds. */
#define WEFT_MICROSECOND INT64_C(1000)
#define WEFT_MILLISECOND INT64_C(1000000)
#define WEFT_SECOND INT64_C(1000000000)
#define WEFT_NEVER INT64_MAX

static inline int64_t weft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * WEFT_SECOND + now.tv_nsec;
}

/* Since 1970. */
static inline int64_t weft_wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * WEFT_SECOND + now.tv_nsec;
}

/* A timeout of 0 is none. */
static inline int64_t weft_deadline(int64_t start, int64_t timeout) {
    return timeout == 0 || timeout > WEFT_NEVER - start ? WEFT_NEVER : start + timeout;
}

static inline double weft_seconds(int64_t duration) {
    return (double)duration / (double)WEFT_SECOND;
}

#endif
