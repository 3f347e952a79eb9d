/* The report for a person. What several nodes have in common is said once, and the worst comes last. */
#include "cli/doctor/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INDENT = 20, MOST_NAMED = 4 };

struct entry {
    const struct weft_finding *finding;
    int node; /* -1 for the job */
};

static int compare_findings(const struct weft_finding *a, const struct weft_finding *b) {
    if (a->severity != b->severity) return a->severity - b->severity;
    return a->check != b->check ? a->check - b->check : strverscmp(a->text, b->text);
}

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    int order = compare_findings(a->finding, b->finding);
    return order ? order : a->node - b->node;
}

static size_t list(const struct weft_findings *findings, int node, struct entry *entries) {
    for (int i = 0; i < findings->count; i++) entries[i] = (struct entry){&findings->each[i], node};
    return (size_t)findings->count;
}

static void print_nodes(const struct weft_doctor_report *report, const struct entry *entries, size_t count) {
    struct weft_ranges nodes = {0};
    for (size_t i = 0; i < count; i++)
        if (i == 0 || entries[i].node != entries[i - 1].node) weft_ranges_add(&nodes, entries[i].node);
    if (nodes.count == report->nnodes) {
        printf("all nodes: ");
        return;
    }
    printf("node%s %s (", weft_plural(nodes.count), nodes.text);
    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        if (i > 0) printf(", ");
        weft_terminal_text(stdout, report->nodes[entries[i].node].host);
    }
    printf("%s): ", count > MOST_NAMED ? ", ..." : "");
}

/* The entries are of equal findings. */
static void print_finding(const struct weft_doctor_report *report, const struct entry *entries,
                          size_t count) {
    const struct weft_finding *finding = entries->finding;
    printf("%-9s%-11s", weft_severity_names[finding->severity], weft_check_names[finding->check]);
    if (entries->node >= 0 && report->nnodes > 1) print_nodes(report, entries, count);
    weft_terminal_text(stdout, finding->text);
    if (*finding->cure) printf("\n%*sCure: ", INDENT, "");
    weft_terminal_text(stdout, finding->cure);
    putchar('\n');
}

static void print_verdict(const struct weft_doctor_report *report, const struct weft_totals *totals) {
    int errors = totals->findings[WEFT_ERROR], warnings = totals->findings[WEFT_WARNING];
    if (report->nnodes > 1)
        printf("These %d nodes are", report->nnodes);
    else
        weft_terminal_text(stdout, report->nodes->host), printf(" is");
    printf(" %s: %d error%s, %d warning%s", totals->is_fit ? "fit" : "NOT FIT", errors, weft_plural(errors),
           warnings, weft_plural(warnings));
    if (totals->left_out > 0) printf(", and %d more findings that are left out", totals->left_out);
    puts(".");
}

weft_status_t weft_report_as_text(const struct weft_doctor_report *report, const struct weft_totals *totals) {
    size_t room = 1;
    for (int severity = 0; severity < WEFT_SEVERITIES; severity++) room += (size_t)totals->findings[severity];
    struct entry *entries = calloc(room, sizeof *entries);
    if (!entries) return weft_fail_memory("the report");
    size_t count = list(&report->findings, -1, entries);
    for (int node = 0; node < report->nnodes; node++)
        count += list(&report->nodes[node].findings, node, entries + count);
    qsort(entries, count, sizeof *entries, compare_entries);

    if (report->nnodes > 1) weft_print_matrix(report);
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && compare_findings(entries[first].finding, entries[next].finding) == 0) next++;
        print_finding(report, entries + first, next - first);
    }
    print_verdict(report, totals);
    free(entries);
    return WEFT_OK;
}
