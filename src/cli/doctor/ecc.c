/* A GPU's memory: ECC, and the repairs that follow its errors. */
#include "cli/doctor/gpus.h"

enum { MANY_CORRECTED_ERRORS = 1000 };

/* Such a GPU can retire 64. */
enum { MOST_RETIRED_PAGES = 64, NEARLY_ALL_PAGES = 60 };

static const char reset[] = "Reset the GPU with `nvidia-smi -r`, or reboot the node.";
static const char replace[] = "Have the GPU replaced.";

static void check_errors(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    unsigned long long count;
    if (weft_nvml_call(&all->nvml, ecc_errors, gpu->handle, NVML_UNCORRECTED, NVML_VOLATILE, &count) ==
            NVML_OK &&
        count > 0)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_ERROR, reset,
                  "%s has had %llu uncorrectable ECC error%s since the driver was loaded", gpu->name, count,
                  weft_plural((long)count));
    if (weft_nvml_call(&all->nvml, ecc_errors, gpu->handle, NVML_CORRECTED, NVML_VOLATILE, &count) ==
            NVML_OK &&
        count >= MANY_CORRECTED_ERRORS)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_WARNING,
                  "Watch the count, and have the GPU tested if it goes on rising.",
                  "%s has corrected %llu ECC errors since the driver was loaded", gpu->name, count);
}

/* From Ampere on. */
static void check_rows(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    unsigned corrected, uncorrected, is_pending, has_failed;
    if (weft_nvml_call(&all->nvml, remapped_rows, gpu->handle, &corrected, &uncorrected, &is_pending,
                       &has_failed) != NVML_OK)
        return;
    if (has_failed)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_ERROR, replace,
                  "%s has failed to remap a bad row of its memory", gpu->name);
    else if (is_pending)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_ERROR, reset,
                  "%s has a bad row of memory that is yet to be remapped", gpu->name);
}

/* Before Ampere. */
static void check_pages(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    int is_pending;
    if (weft_nvml_call(&all->nvml, retirement_is_pending, gpu->handle, &is_pending) != NVML_OK) return;
    unsigned retired = 0;
    for (int cause = NVML_CORRECTED; cause <= NVML_UNCORRECTED; cause++) {
        unsigned long long addresses[MOST_RETIRED_PAGES];
        unsigned count = MOST_RETIRED_PAGES;
        int result = weft_nvml_call(&all->nvml, retired_pages, gpu->handle, cause, &count, addresses);
        if (result == NVML_OK || result == NVML_INSUFFICIENT_SIZE) retired += count;
    }
    if (retired >= NEARLY_ALL_PAGES)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_ERROR, replace, "%s has retired %u pages of its memory",
                  gpu->name, retired);
    else if (is_pending)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_ERROR, reset,
                  "%s has a bad page of memory that is yet to be retired", gpu->name);
}

bool weft_check_gpu_memory(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    check_errors(all, gpu);
    check_rows(all, gpu);
    check_pages(all, gpu);
    int is_on, will_be_on;
    if (weft_nvml_call(&all->nvml, ecc_mode, gpu->handle, &is_on, &will_be_on) != NVML_OK) return false;
    if (!is_on)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_WARNING,
                  will_be_on ? reset : "Run `nvidia-smi -e 1`, and reboot the node.", "%s has ECC off%s",
                  gpu->name, will_be_on ? " until its next reset" : "");
    else if (!will_be_on)
        weft_find(all->findings, WEFT_CHECK_ECC, WEFT_WARNING, "Run `nvidia-smi -e 1`.",
                  "%s will have ECC off after its next reset", gpu->name);
    return is_on;
}
