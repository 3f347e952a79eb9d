/* The flags of `weft doctor`. */
#ifndef WEFT_CLI_DOCTOR_OPTIONS_H
#define WEFT_CLI_DOCTOR_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEFT_DOCTOR "weft doctor"

struct weft_doctor_options {
    int gpus, nics;   /* the least that a node must have; -1 for whatever is there */
    uint32_t ignored; /* a bit for each check */
    bool is_strict, is_local, json, help;
    const char *sysroot; /* above /sys and /proc; "" for the real ones */
    int64_t timeout;     /* for each group of checks, and for the ranks to meet */

    int64_t pair_timeout;
    size_t bytes; /* of the largest message */
    int rounds;
    int least_share; /* of the typical rate, in percent; -1 for the default */
    int least_rate;  /* in Gb/s */
};

#endif
