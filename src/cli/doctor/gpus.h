/* The GPUs that answer NVML. */
#ifndef WEFT_CLI_DOCTOR_GPUS_H
#define WEFT_CLI_DOCTOR_GPUS_H

#include "cli/doctor/exam.h"
#include "topology/health.h"

struct weft_examined_gpu {
    void *handle;
    struct weft_gpu_identity identity;
    char name[48];       /* "GPU 3 (0000:53:00.0)" */
    bool is_partitioned; /* by MIG, which turns NVLink and peer access off */
    int links_up;
};

struct weft_gpu_exam {
    struct weft_exam *exam;
    struct weft_findings *findings;
    struct weft_nvml nvml;
    int count;
    struct weft_examined_gpu gpus[WEFT_MOST_GPUS];
};

/* Returns whether its ECC is on. */
bool weft_check_gpu_memory(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu);

/* NVLink, and then peer access. */
void weft_check_gpu_links(struct weft_gpu_exam *all);

#endif
