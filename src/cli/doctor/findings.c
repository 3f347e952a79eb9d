#include "cli/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>

const char *const weft_check_names[] = {"settings",  "pcie",  "libfabric", "network", "memlock", "driver",
                                        "gpus",      "ecc",   "clocks",    "nvlink",  "peers",   "cuda",
                                        "gpudirect", "nodes", "links",     "latency", NULL};

const char *const weft_severity_names[] = {"ok", "warning", "error"};

static struct weft_finding *make_room(struct weft_findings *findings, enum weft_severity severity) {
    if (findings->count < WEFT_MOST_FINDINGS) return &findings->each[findings->count++];
    findings->left_out++;
    for (int i = findings->count - 1; i >= 0; i--)
        if (findings->each[i].severity < severity) return &findings->each[i];
    return NULL;
}

WEFT_PRINTF(5, 0)
static struct weft_finding *add(struct weft_findings *findings, enum weft_check check,
                                enum weft_severity severity, const char *cure, const char *format,
                                va_list arguments) {
    if (severity != WEFT_FINE && findings->ignored >> check & 1) return NULL;
    struct weft_finding *finding = make_room(findings, severity);
    if (!finding) return NULL;
    *finding = (struct weft_finding){check, severity, .nodes = {-1, -1}};
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    snprintf(finding->cure, sizeof finding->cure, "%s", cure);
    return finding;
}

struct weft_finding *weft_find(struct weft_findings *findings, enum weft_check check,
                               enum weft_severity severity, const char *cure, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct weft_finding *finding = add(findings, check, severity, cure, format, arguments);
    va_end(arguments);
    return finding;
}

void weft_find_fact(struct weft_findings *findings, enum weft_check check, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add(findings, check, WEFT_FINE, "", format, arguments);
    va_end(arguments);
}

bool weft_is_clear(const struct weft_findings *findings, enum weft_check check) {
    for (int i = 0; i < findings->count; i++)
        if (findings->each[i].check == check && findings->each[i].severity != WEFT_FINE) return false;
    return !(findings->ignored >> check & 1);
}

void weft_findings_tidy(struct weft_findings *findings) {
    for (struct weft_finding *each = findings->each; each < findings->each + findings->count; each++) {
        each->text[sizeof each->text - 1] = each->cure[sizeof each->cure - 1] = '\0';
        if (each->check >= WEFT_CHECKS) each->check = WEFT_CHECK_NODES;
        if (each->severity >= WEFT_SEVERITIES) each->severity = WEFT_ERROR;
    }
}
