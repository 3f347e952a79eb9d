#include "cli/doctor/exam.h"

#include "control/socket.h"
#include "plan/plan.h"

#include <stdio.h>

static void note_bad_setting(struct weft_exam *exam) {
    weft_find(&exam->findings, WEFT_CHECK_SETTINGS, WEFT_ERROR,
              "Correct the variable or unset it; `weft env` lists them all.", "%s", weft_error_text());
}

static weft_status_t check_topology_file(const char *file) {
    struct weft_machine machine = {0};
    weft_status_t status = *file ? weft_machine_read(file, &machine) : WEFT_OK;
    weft_machine_free(&machine);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "WEFT_TOPO_FILE: %s", weft_error_text());
}

void weft_examine_settings(void *shared) {
    struct weft_exam *exam = shared;
    const struct weft_settings *settings = &exam->settings;
    exam->settings_are_sound = weft_settings_read(&exam->settings) == WEFT_OK;
    if (!exam->settings_are_sound) {
        note_bad_setting(exam);
        return;
    }
    if (weft_planner_check_settings(settings) != WEFT_OK) note_bad_setting(exam);
    if (weft_ips_of_interfaces(settings->socket_ifname, &(struct weft_ips){0}) != WEFT_OK)
        note_bad_setting(exam);
    if (check_topology_file(settings->topo_file) != WEFT_OK) note_bad_setting(exam);
}

static const char cure_for_gpus[] =
    "Look for XID errors in dmesg, and reboot the node. If the driver is only slow to start, run "
    "nvidia-persistenced, or raise --timeout.";

static const struct step {
    void (*take)(void *exam);
    enum weft_check check;
    const char *subject, *cure; /* if it does not end */
} steps[WEFT_EXAM_STEPS] = {
    {weft_examine_settings, WEFT_CHECK_SETTINGS, "the settings",
     "Check the file systems of the files that they name."},
    {weft_examine_bus, WEFT_CHECK_PCIE, "the PCI bus", "Look for PCIe errors in dmesg, and reboot the node."},
    {weft_examine_network, WEFT_CHECK_NETWORK, "the network",
     "See whether fi_info does the same, and look for the NICs' errors in dmesg."},
    {weft_examine_gpus, WEFT_CHECK_DRIVER, "NVIDIA's driver", cure_for_gpus},
    {weft_examine_cuda, WEFT_CHECK_CUDA, "CUDA", cure_for_gpus},
};

static bool expects_no_gpus(const struct weft_exam *exam) {
    return exam->options.gpus == 0 || (exam->options.gpus < 0 && exam->settings.device == WEFT_DEVICE_HOST);
}

/* Returns whether it ended. */
static bool take_step(struct weft_aide *aide, const struct step *step) {
    struct weft_exam *exam = aide->shared;
    snprintf(exam->subject, sizeof exam->subject, "%s", step->subject);
    bool has_ended = weft_aide_run(aide, step->take, exam->options.timeout) == WEFT_OK;
    if (!has_ended)
        weft_find(&exam->findings, step->check, WEFT_ERROR, step->cure, "the check of %s %s", exam->subject,
                  weft_error_text());
    for (char warning[WEFT_MESSAGE_BYTES]; weft_aide_take_warning(aide, warning, sizeof warning);)
        weft_find(&exam->findings, step->check, WEFT_WARNING,
                  step->check == WEFT_CHECK_SETTINGS ? "Correct the variable or unset it."
                                                     : "See docs/errors.md.",
                  "%s", warning);
    return has_ended;
}

weft_status_t weft_exam_open(struct weft_aide *aide, const struct weft_doctor_options *options) {
    weft_status_t status = weft_aide_open(aide, sizeof(struct weft_exam));
    if (status != WEFT_OK) return status;
    struct weft_exam *exam = aide->shared;
    exam->options = *options;
    exam->findings.ignored = options->ignored;
    return WEFT_OK;
}

void weft_examine(struct weft_aide *aide, struct weft_findings *findings) {
    struct weft_exam *exam = aide->shared;
    for (const struct step *step = steps; step < steps + WEFT_LENGTH(steps); step++) {
        bool is_of_gpus = step->check >= WEFT_CHECK_DRIVER;
        if (is_of_gpus && expects_no_gpus(exam)) break;
        if (!take_step(aide, step) && is_of_gpus) break; /* the next would hang too */
    }
    if (weft_is_clear(&exam->findings, WEFT_CHECK_SETTINGS))
        weft_find_fact(&exam->findings, WEFT_CHECK_SETTINGS, "all are valid");
    if (exam->bus.devices > 0 && weft_is_clear(&exam->findings, WEFT_CHECK_PCIE))
        weft_find_fact(&exam->findings, WEFT_CHECK_PCIE, "no link of a GPU or a NIC is known to be degraded");
    *findings = exam->findings;
    weft_findings_tidy(findings);
    weft_aide_close(aide);
}
