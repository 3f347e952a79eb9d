/* All that is known of one node, or of a job's nodes and their links. */
#ifndef WEFT_CLI_DOCTOR_REPORT_H
#define WEFT_CLI_DOCTOR_REPORT_H

#include "cli/doctor/findings.h"
#include "cli/doctor/matrix.h"
#include "cli/doctor/options.h"

struct weft_examined_node {
    char host[64];
    char address[48]; /* from which it reached rank 0; empty for a node on its own */
    int rank;         /* its lowest */
    bool has_warned_of_rails;
    struct weft_findings findings;
};

struct weft_doctor_report {
    int nnodes;
    struct weft_examined_node *nodes;
    struct weft_matrix matrix;     /* zeroed for a node on its own */
    struct weft_findings findings; /* of the job */
};

/* By `hostid`, unless that is empty. */
void weft_name_this_node(const char *hostid, struct weft_examined_node *node);

/* "node 2 (gpu03, 10.0.0.3)" */
struct weft_node_name {
    char text[144];
};

struct weft_node_name weft_node_name(const struct weft_doctor_report *report, int node);

static inline void weft_blame(struct weft_finding *finding, int node, int peer) {
    if (finding) finding->nodes[0] = node, finding->nodes[1] = peer;
}

/* Rising numbers as "0-3,7". Zeroed is empty. It ends in "..." once there is no more room. */
struct weft_ranges {
    int count, first, last; /* the latter two, of the latest run */
    size_t run_at;
    char text[120];
};

void weft_ranges_add(struct weft_ranges *ranges, int number);

/* Adds the job's findings that follow from the matrix, and from comparing the nodes. */
weft_status_t weft_report_conclude(struct weft_doctor_report *report);

struct weft_totals {
    int findings[WEFT_SEVERITIES], left_out;
    bool is_fit;
};

/* On standard output, as the options say. Returns the exit status. */
int weft_report_print(const struct weft_doctor_report *report, const struct weft_doctor_options *options);

/* Parts of that. */
weft_status_t weft_report_as_text(const struct weft_doctor_report *report, const struct weft_totals *totals);
void weft_report_as_json(const struct weft_doctor_report *report, const struct weft_totals *totals);
void weft_print_matrix(const struct weft_doctor_report *report);

#endif
