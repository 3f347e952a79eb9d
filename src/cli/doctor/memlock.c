/* The limit on locked memory, which all that is registered with an RDMA NIC counts against. */
#include "cli/doctor/exam.h"

#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* One communicator's slots and rings may take this much. */
static const rlim_t least_useful = (rlim_t)128 << 20;

static bool may_exceed_limit(const char *sysroot) {
    static const char label[] = "CapEff:";
    char path[PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/proc/self/status", sysroot);
    FILE *status = fopen(path, "re");
    if (!status) return false;
    unsigned long long capabilities = 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, label, strlen(label)) == 0) capabilities = strtoull(line + strlen(label), NULL, 16);
    fclose(status);
    return capabilities >> CAP_IPC_LOCK & 1;
}

void weft_examine_memlock(struct weft_exam *exam) {
    struct rlimit limits;
    if (getrlimit(RLIMIT_MEMLOCK, &limits) != 0) return;
    /* A prolog runs as root. Jobs get neither its capabilities nor its soft limit, but at most its hard one.
     */
    bool is_prolog = getenv("SLURM_SCRIPT_CONTEXT") != NULL;
    rlim_t limit = is_prolog ? limits.rlim_max : limits.rlim_cur;
    if (limit == RLIM_INFINITY || (!is_prolog && may_exceed_limit(exam->options.sysroot)))
        weft_find_fact(&exam->findings, WEFT_CHECK_MEMLOCK, "locked memory is not limited");
    else
        weft_find(
            &exam->findings, WEFT_CHECK_MEMLOCK, limit < least_useful ? WEFT_ERROR : WEFT_WARNING,
            "Make `ulimit -l` unlimited: LimitMEMLOCK=infinity for slurmd or the container runtime, "
            "PropagateResourceLimitsExcept=MEMLOCK in slurm.conf, or the capability IPC_LOCK for a pod.",
            "locked memory is limited to %s bytes, and RDMA needs all its buffers locked",
            weft_size_text(limit).text);
}
