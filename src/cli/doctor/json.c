/* The report for a program. */
#include "cli/json.h"

#include "cli/doctor/report.h"

#include <math.h>

static void print_findings(const struct weft_findings *findings) {
    printf("\"findings\": [");
    for (const struct weft_finding *each = findings->each; each < findings->each + findings->count; each++) {
        printf("%s\n  {\"severity\": \"%s\", \"check\": \"%s\", \"text\": ", each > findings->each ? "," : "",
               weft_severity_names[each->severity], weft_check_names[each->check]);
        weft_json_text(stdout, each->text);
        if (*each->cure) printf(", \"cure\": "), weft_json_text(stdout, each->cure);
        if (each->nodes[1] >= 0)
            printf(", \"nodes\": [%d, %d]", each->nodes[0], each->nodes[1]);
        else if (each->nodes[0] >= 0)
            printf(", \"nodes\": [%d]", each->nodes[0]);
        putchar('}');
    }
    putchar(']');
}

static void print_node(const struct weft_doctor_report *report, int index) {
    const struct weft_examined_node *node = &report->nodes[index];
    printf("%s\n {\"host\": ", index > 0 ? "," : "");
    weft_json_text(stdout, node->host);
    if (report->matrix.nnodes > 0) {
        printf(", \"rank\": %d, \"lost\": %s, \"address\": ", node->rank,
               report->matrix.is_lost[index] ? "true" : "false");
        weft_json_text(stdout, node->address);
    }
    printf(", ");
    print_findings(&node->findings);
    putchar('}');
}

/* These give NAN for what was not measured. */

static double rate_of(const struct weft_matrix *matrix, int from, int to) {
    return weft_pair_of(matrix, from, to)->tries > 0 ? weft_rate(matrix, from, to) : NAN;
}

static double latency_of(const struct weft_matrix *matrix, int from, int to) {
    return weft_rate(matrix, from, to) > 0 ? weft_pair_of(matrix, from, to)->latency : NAN;
}

static void print_table(const struct weft_matrix *matrix, const char *name,
                        double (*value_of)(const struct weft_matrix *, int, int)) {
    printf(",\n \"%s\": [", name);
    for (int from = 0; from < matrix->nnodes; from++) {
        printf("%s\n  [", from > 0 ? "," : "");
        for (int to = 0; to < matrix->nnodes; to++) {
            double value = from == to ? NAN : value_of(matrix, from, to);
            if (to > 0) printf(", ");
            isfinite(value) ? printf("%.4g", value) : printf("null");
        }
        putchar(']');
    }
    putchar(']');
}

void weft_report_as_json(const struct weft_doctor_report *report, const struct weft_totals *totals) {
    const struct weft_matrix *matrix = &report->matrix;
    printf("{\"fit\": %s, \"errors\": %d, \"warnings\": %d, \"left_out\": %d,\n\"nodes\": [",
           totals->is_fit ? "true" : "false", totals->findings[WEFT_ERROR], totals->findings[WEFT_WARNING],
           totals->left_out);
    for (int node = 0; node < report->nnodes; node++) print_node(report, node);
    printf("],\n");
    print_findings(&report->findings);
    if (matrix->nnodes > 1) {
        printf(",\n\"links\": {\"typical_gbps\": %.4g, \"typical_latency_us\": %.4g", matrix->typical_rate,
               matrix->typical_latency);
        print_table(matrix, "gbps", rate_of);
        print_table(matrix, "latency_us", latency_of);
        putchar('}');
    }
    puts("}");
}
