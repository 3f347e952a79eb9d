/* NVIDIA's driver, and each GPU by itself. */
#include "cli/doctor/gpus.h"

#include <stdio.h>
#include <string.h>

static const char cure_for_missing[] = "Compare `lspci -d 10de:` with nvidia-smi, and look for XID errors in "
                                       "dmesg. Power the node off and on if a "
                                       "GPU is gone. A container or a job sees only those that it asks for.";

static void note_no_driver(struct weft_exam *exam, int result) {
    bool is_absent = result == NVML_LIBRARY_NOT_FOUND || result == NVML_DRIVER_NOT_LOADED;
    bool is_hidden =
        result == NVML_LIBRARY_NOT_FOUND || result == NVML_BLOCKED_BY_SYSTEM || result == NVML_NO_PERMISSION;
    bool is_expected = exam->options.gpus > 0;
    if (is_absent && exam->bus.gpus == 0 && !is_expected) return;
    weft_find(
        &exam->findings, WEFT_CHECK_DRIVER, is_hidden && !is_expected ? WEFT_WARNING : WEFT_ERROR,
        result == NVML_VERSION_MISMATCH
            ? "Reboot the node, which loads the module of the driver that is installed."
        : is_hidden
            ? "Install NVIDIA's driver, or give the container or the job its GPUs. With --gpus 0 none are "
              "looked for."
            : "Run `modprobe nvidia`, and see dmesg. After an update of the kernel, rebuild the module.",
        "%s; the bus has %d GPU%s", weft_error_text(), exam->bus.gpus, weft_plural(exam->bus.gpus));
}

static void note_versions(const struct weft_gpu_exam *all) {
    char driver[NVML_TEXT_BYTES] = "";
    int cuda = 0;
    if (weft_nvml_call(&all->nvml, driver_version, driver, sizeof driver - 1) == NVML_OK &&
        weft_nvml_call(&all->nvml, cuda_version, &cuda) == NVML_OK)
        weft_find_fact(all->findings, WEFT_CHECK_DRIVER, "version %s, for CUDA up to %d.%d", driver,
                       cuda / 1000, cuda % 1000 / 10);
}

/* The link's speed means something only while the GPU is at work. Its width was seen on the bus. */
static void check_pcie(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    enum { SLOWEST_WORKING_STATE = 2 };
    unsigned now, best;
    int before, after;
    if (weft_nvml_call(&all->nvml, performance_state, gpu->handle, &before) == NVML_OK &&
        weft_nvml_call(&all->nvml, pcie_generation, gpu->handle, &now) == NVML_OK &&
        weft_nvml_call(&all->nvml, best_pcie_generation, gpu->handle, &best) == NVML_OK &&
        weft_nvml_call(&all->nvml, performance_state, gpu->handle, &after) == NVML_OK &&
        before <= SLOWEST_WORKING_STATE && after <= SLOWEST_WORKING_STATE && now < best)
        weft_find(all->findings, WEFT_CHECK_PCIE, WEFT_WARNING,
                  "Power the node off and on. If that does not help, reseat the card or its riser, or have "
                  "it replaced.",
                  "%s is not idle, yet runs PCIe at generation %u and not %u", gpu->name, now, best);
}

static void check_clocks(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    enum { BY_HARDWARE = 0x8, TOO_HOT = 0x20 | 0x40, POWER_BRAKE = 0x80 };
    unsigned long long reasons;
    if (weft_nvml_call(&all->nvml, clock_reasons, gpu->handle, &reasons) != NVML_OK ||
        !(reasons & (BY_HARDWARE | TOO_HOT | POWER_BRAKE)))
        return;
    weft_find(all->findings, WEFT_CHECK_CLOCKS, WEFT_WARNING,
              "Check the node's cooling and its power supplies.", "%s is slowed down %s", gpu->name,
              reasons & TOO_HOT       ? "by heat"
              : reasons & POWER_BRAKE ? "by the power supply's brake"
                                      : "by its hardware");
}

/* Returns whether it answers. */
static bool identify(struct weft_gpu_exam *all, unsigned index, struct weft_examined_gpu *gpu) {
    snprintf(all->exam->subject, sizeof all->exam->subject, "GPU %u", index);
    int state, result = weft_identify_gpu(&all->nvml, index, &gpu->handle, &gpu->identity);
    if (result == NVML_OK) {
        int answer = weft_nvml_call(&all->nvml, performance_state, gpu->handle, &state);
        if (answer == NVML_GPU_IS_LOST || answer == NVML_RESET_REQUIRED) result = answer;
    }
    if (result == NVML_NO_PERMISSION || result == NVML_BLOCKED_BY_SYSTEM) return false; /* another job's */
    if (result != NVML_OK) {
        weft_find(all->findings, WEFT_CHECK_GPUS, WEFT_ERROR,
                  result == NVML_RESET_REQUIRED ? "Reset it with `nvidia-smi -r`, or reboot the node."
                                                : "Power the node off and on. If it recurs, check the card's "
                                                  "power and cooling, and have it replaced.",
                  "GPU %u does not answer: %s", index, weft_nvml_explain(result));
        return false;
    }
    unsigned mode, next_mode;
    gpu->is_partitioned = weft_nvml_call(&all->nvml, mig_mode, gpu->handle, &mode, &next_mode) == NVML_OK &&
                          mode == NVML_ENABLED;
    const struct weft_gpu_identity identity = gpu->identity; /* or gcc sees an overlap */
    snprintf(gpu->name, sizeof gpu->name, "GPU %u (%s)", index, identity.pci);
    return true;
}

static void note_models(const struct weft_gpu_exam *all) {
    const char *model = all->gpus->identity.model;
    bool are_alike = true;
    for (int i = 1; i < all->count; i++) are_alike &= strcmp(all->gpus[i].identity.model, model) == 0;
    weft_find_fact(all->findings, WEFT_CHECK_GPUS, "%d GPU%s: %s%s", all->count, weft_plural(all->count),
                   model, are_alike ? "" : ", and others");
}

static void check_all(struct weft_gpu_exam *all) {
    unsigned count = 0;
    int result = all->nvml.count(&count), protected = 0;
    if (result != NVML_OK)
        weft_find(all->findings, WEFT_CHECK_DRIVER, WEFT_ERROR, cure_for_missing,
                  "the GPUs cannot be listed: %s", weft_nvml_explain(result));
    for (unsigned i = 0; result == NVML_OK && i < count && all->count < WEFT_MOST_GPUS; i++) {
        struct weft_examined_gpu *gpu = &all->gpus[all->count];
        if (!identify(all, i, gpu)) continue;
        all->count++;
        protected += weft_check_gpu_memory(all, gpu);
        check_pcie(all, gpu);
        check_clocks(all, gpu);
    }
    if (all->count == 0) return;
    note_models(all);
    if (protected > 0 && weft_is_clear(all->findings, WEFT_CHECK_ECC))
        weft_find_fact(all->findings, WEFT_CHECK_ECC,
                       "on, with no uncorrectable error and no repair pending");
    snprintf(all->exam->subject, sizeof all->exam->subject, "the links between GPUs");
    weft_check_gpu_links(all);
}

void weft_examine_gpus(void *shared) {
    struct weft_exam *exam = shared;
    struct weft_gpu_exam all = {exam, &exam->findings, .count = 0};
    int result = weft_nvml_open(&all.nvml);
    if (result == NVML_OK) {
        note_versions(&all);
        check_all(&all);
        weft_nvml_close(&all.nvml);
    } else {
        note_no_driver(exam, result);
    }
    exam->gpus = all.count;
    if (all.count < exam->options.gpus)
        weft_find(all.findings, WEFT_CHECK_GPUS, WEFT_ERROR, cure_for_missing,
                  "only %d of the %d GPUs that are expected can be used", all.count, exam->options.gpus);
    else if (all.count == 0 && weft_is_clear(all.findings, WEFT_CHECK_GPUS) &&
             weft_is_clear(all.findings, WEFT_CHECK_DRIVER))
        weft_find_fact(all.findings, WEFT_CHECK_GPUS, "none, so jobs can use only host memory");
}
