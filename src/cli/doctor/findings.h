/* What the doctor finds. It is plain data, which passes between processes and nodes. */
#ifndef WEFT_CLI_DOCTOR_FINDINGS_H
#define WEFT_CLI_DOCTOR_FINDINGS_H

#include "base/status.h"
#include "cli/text.h"

#include <stdbool.h>
#include <stdint.h>

enum weft_check {
    WEFT_CHECK_SETTINGS,
    WEFT_CHECK_PCIE,
    WEFT_CHECK_LIBFABRIC,
    WEFT_CHECK_NETWORK,
    WEFT_CHECK_MEMLOCK,
    WEFT_CHECK_DRIVER,
    WEFT_CHECK_GPUS,
    WEFT_CHECK_ECC,
    WEFT_CHECK_CLOCKS,
    WEFT_CHECK_NVLINK,
    WEFT_CHECK_PEERS,
    WEFT_CHECK_CUDA,
    WEFT_CHECK_GPUDIRECT,
    WEFT_CHECK_NODES, /* these three are of a job, and not of one node */
    WEFT_CHECK_LINKS,
    WEFT_CHECK_LATENCY,
    WEFT_CHECKS
};

extern const char *const weft_check_names[WEFT_CHECKS + 1]; /* up to a NULL */

enum weft_severity { WEFT_FINE, WEFT_WARNING, WEFT_ERROR, WEFT_SEVERITIES };

extern const char *const weft_severity_names[WEFT_SEVERITIES];

struct weft_finding {
    uint8_t check, severity;
    int32_t nodes[2]; /* in a job's finding, those that are to blame; -1 for none */
    char text[512], cure[256];
};

enum { WEFT_MOST_FINDINGS = 128 };

/* Zeroed is empty. When it is full, a finding takes the place of a milder one, or is left out. */
struct weft_findings {
    uint32_t ignored; /* a bit for each check whose warnings and errors are dropped */
    int32_t count, left_out;
    struct weft_finding each[WEFT_MOST_FINDINGS];
};

/* Returns the finding, or NULL if it is not kept. */
struct weft_finding *weft_find(struct weft_findings *findings, enum weft_check check,
                               enum weft_severity severity, const char *cure, const char *format, ...)
    WEFT_PRINTF(5, 6);

/* A fact, such as a version. */
void weft_find_fact(struct weft_findings *findings, enum weft_check check, const char *format, ...)
    WEFT_PRINTF(3, 4);

/* Whether the check has found nothing wrong so far, and is not ignored. */
bool weft_is_clear(const struct weft_findings *findings, enum weft_check check);

/* Makes the first `count` from another process safe to read. */
void weft_findings_tidy(struct weft_findings *findings);

#endif
