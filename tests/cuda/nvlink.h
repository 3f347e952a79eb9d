/* What the double of NVML says of the double's GPUs. A real NVML ignores it. */
#ifndef TESTS_CUDA_NVLINK_H
#define TESTS_CUDA_NVLINK_H

#include <stdbool.h>
#include <stdlib.h>

/* Before the jobs run: eight GPUs on NVSwitches, which may join all nodes into one clique. */
static inline void describe_nvswitches(bool one_clique) {
    setenv("DOUBLE_GPUS",
           "0000:10:00.0 0000:11:00.0 0000:12:00.0 0000:13:00.0 "
           "0000:14:00.0 0000:15:00.0 0000:16:00.0 0000:17:00.0",
           1);
    setenv("DOUBLE_SM", "90", 1);
    setenv("DOUBLE_LINKS", "18", 1);
    setenv("DOUBLE_REMOTE", "hidden", 1);
    setenv("DOUBLE_FABRIC", one_clique ? "3 1 7" : "3 0 0", 1);
}

#endif
