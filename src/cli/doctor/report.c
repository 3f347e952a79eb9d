#include "cli/doctor/report.h"

#include "cli/command_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void weft_name_this_node(const char *hostid, struct weft_examined_node *node) {
    snprintf(node->host, sizeof node->host, "%s", hostid);
    if (!*hostid) gethostname(node->host, sizeof node->host - 1);
}

struct weft_node_name weft_node_name(const struct weft_doctor_report *report, int node) {
    struct weft_node_name name;
    snprintf(name.text, sizeof name.text, "node %d (%s, %s)", node, report->nodes[node].host,
             report->nodes[node].address);
    return name;
}

void weft_ranges_add(struct weft_ranges *ranges, int number) {
    enum { LONGEST_RUN = sizeof ",1048576-1048576,..." };
    if (ranges->count++ == 0 || number != ranges->last + 1) {
        ranges->first = number;
        ranges->run_at = strlen(ranges->text);
    }
    ranges->last = number;
    char *run = ranges->text + ranges->run_at;
    size_t room = sizeof ranges->text - ranges->run_at;
    if (room < LONGEST_RUN && run[-1] != '.') snprintf(run, room, ",...");
    if (room < LONGEST_RUN) return;
    int used = snprintf(run, room, "%s%d", ranges->run_at ? "," : "", ranges->first);
    if (number > ranges->first) snprintf(run + used, room - (size_t)used, "-%d", number);
}

static void count(const struct weft_findings *findings, struct weft_totals *totals) {
    for (int i = 0; i < findings->count; i++) totals->findings[findings->each[i].severity]++;
    totals->left_out += findings->left_out;
}

int weft_report_print(const struct weft_doctor_report *report, const struct weft_doctor_options *options) {
    struct weft_totals totals = {0};
    count(&report->findings, &totals);
    for (int node = 0; node < report->nnodes; node++) count(&report->nodes[node].findings, &totals);
    totals.is_fit =
        totals.findings[WEFT_ERROR] == 0 && !(options->is_strict && totals.findings[WEFT_WARNING] > 0);
    if (options->json)
        weft_report_as_json(report, &totals);
    else if (weft_report_as_text(report, &totals) != WEFT_OK)
        weft_complain(WEFT_DOCTOR, EXIT_FAILURE);
    /* The status is the node's: a full disk under the log is no reason to drain it. */
    if (fflush(stdout) != 0) perror(WEFT_DOCTOR ": cannot write the report");
    return totals.is_fit ? EXIT_SUCCESS : EXIT_FAILURE;
}
