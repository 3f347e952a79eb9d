/* Slurm's srun. */
#include "base/clock.h"
#include "control/launchers/family.h"
#include "control/launchers/scontrol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm numbers the batch script, salloc's shell and its other special steps from here. */
static const unsigned long first_special_step = 0xfffffff0;

/* Under `srun --pty bash`, the other tasks do not run what is typed. */
static bool was_typed_in_a_shell(void) {
    return weft_is_set("SLURM_PTY_PORT") && strtol(weft_variable("SLURM_TASK_PID"), NULL, 10) != getpid();
}

/* SLURM_PROCID and SLURM_NTASKS prove nothing: a batch script has them too. */
static bool is_present(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("SLURM_STEP_NUM_TASKS") &&
           strtoul(weft_variable("SLURM_STEP_ID"), NULL, 10) < first_special_step && !was_typed_in_a_shell();
}

static bool append(char *host, const char *text, size_t length) {
    if (length == 0 || strlen(host) + length >= WEFT_HOST_BYTES) return false;
    strncat(host, text, length);
    return true;
}

/* "rack[2-3]-n[07,11-15],login" starts with rack2-n07. */
static bool read_first_host(const char *list, char *host) {
    *host = '\0';
    while (*list && *list != ',') {
        bool is_range = *list == '[';
        const char *start = list + is_range;
        size_t length = is_range ? strspn(start, "0123456789") : strcspn(start, "[], ");
        if (!append(host, start, length)) return false;
        list = start + length;
        if (!is_range) continue;
        list += strspn(list, "0123456789,-");
        if (*list++ != ']') return false;
    }
    return *host != '\0';
}

/* A node's name is Slurm's own, and no resolver need know it. */
static weft_status_t make_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                             const struct weft_fault *cancel, weft_unique_id_t *id) {
    weft_status_t status = weft_id_at_root(launcher, settings, cancel, id);
    if (status == WEFT_OK) return status;
    char node[WEFT_HOST_BYTES], address[WEFT_HOST_BYTES];
    struct weft_error cause = weft_error_copy();
    snprintf(node, sizeof node, "%.*s", (int)strcspn(launcher->root, ":"), launcher->root);
    if (!weft_scontrol_address(node, weft_deadline(weft_now(), settings->timeout), cancel, address))
        return weft_is_cancelled(cancel)
                   ? weft_fault_report(cancel)
                   : weft_fail(status, "%s; scontrol gives no address for it either, so set WEFT_ROOT",
                               cause.text);
    struct weft_launcher by_address = *launcher;
    weft_meet_at(&by_address, settings, address, "Slurm's NodeAddr");
    return weft_id_at_root(&by_address, settings, cancel, id);
}

/* Its lines are lists, in which "*N" repeats a host. */
static bool read_hostfile(char *host) {
    FILE *file = fopen(weft_variable("SLURM_HOSTFILE"), "re");
    if (!file) return false;
    char line[WEFT_SETTING_BYTES], list[WEFT_SETTING_BYTES] = "";
    while (!*list && fgets(line, sizeof line, file)) sscanf(line, " %1023[^*# \t\r\n]", list);
    fclose(file);
    return read_first_host(list, host);
}

/* The step's list is sorted, whatever order its tasks are in. */
static weft_status_t find_host_of_task_0(char *host) {
    const char *list = weft_variable("SLURM_STEP_NODELIST");
    if (strcmp(weft_variable("SLURM_DISTRIBUTION"), "arbitrary") == 0 && read_hostfile(host)) return WEFT_OK;
    if (read_first_host(list, host)) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "SLURM_STEP_NODELIST is \"%.200s\", not a list of hosts", list);
}

static bool is_task_0_away_from(const char *host) {
    return strcmp(weft_variable("SLURM_PROCID"), "0") == 0 && weft_is_set("SLURMD_NODENAME") &&
           strcmp(weft_variable("SLURMD_NODENAME"), host) != 0;
}

static weft_status_t find_root(const struct weft_settings *settings, struct weft_launcher *launcher) {
    snprintf(launcher->job, sizeof launcher->job, "slurm %s.%s", weft_variable("SLURM_JOB_ID"),
             weft_variable("SLURM_STEP_ID"));
    char host[WEFT_HOST_BYTES];
    weft_status_t status = find_host_of_task_0(host);
    if (status != WEFT_OK) return status;
    if (strcmp(weft_variable("SLURM_STEP_NODELIST"), host) == 0) {
        weft_meet_on_loopback(launcher, settings);
        return WEFT_OK;
    }
    if (settings->rank <= 0 && is_task_0_away_from(host))
        return weft_fail(
            WEFT_INVALID_USAGE,
            "task 0 is on %.100s, but the others will look for it on %.100s, the step's first node; "
            "set WEFT_ROOT",
            weft_variable("SLURMD_NODENAME"), host);
    weft_meet_at(launcher, settings, host, "SLURM_STEP_NODELIST");
    launcher->name_may_lag = false; /* even in Kubernetes, since scontrol can be asked */
    launcher->make_id = make_id;
    return WEFT_OK;
}

const struct weft_family weft_slurm = {
    .name = "Slurm",
    .rank = "SLURM_PROCID",
    .size = "SLURM_STEP_NUM_TASKS",
    .local_rank = "SLURM_LOCALID",
    .is_present = is_present,
    .find_root = find_root,
};
