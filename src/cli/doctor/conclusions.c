/* A job's findings, in words. */
#include "cli/doctor/report.h"

#include <stdio.h>
#include <string.h>

static const char cure_for_silence[] = "Check the firewall or the security group, the routes and the cables, "
                                       "and that both ends have the same provider and settings.";

/* Over those of a node's pairs that have the flaw. */
struct evidence {
    double out, in, latency; /* means */
    int peer;                /* one of them */
};

static struct evidence gather_evidence(const struct weft_matrix *matrix, const struct weft_outlier *outlier) {
    struct evidence sums = {.peer = outlier->peer};
    int count = 0;
    for (int peer = 0; peer < matrix->nnodes; peer++) {
        if (peer == outlier->node || (outlier->peer >= 0 && peer != outlier->peer) ||
            weft_flaw_of(matrix, outlier->node, peer) != outlier->flaw)
            continue;
        sums.out += weft_rate(matrix, outlier->node, peer);
        sums.in += weft_rate(matrix, peer, outlier->node);
        sums.latency += weft_pair_of(matrix, outlier->node, peer)->latency;
        sums.peer = peer;
        count++;
    }
    return count == 0 ? sums
                      : (struct evidence){sums.out / count, sums.in / count, sums.latency / count, sums.peer};
}

static const char *cause_of(const struct weft_matrix *matrix, int a, int b) {
    const char *cause = weft_pair_of(matrix, a, b)->cause;
    return cause ? cause : "the cause is not known";
}

static struct weft_finding *describe(struct weft_doctor_report *report, const struct weft_outlier *outlier,
                                     const char *who, const char *whom) {
    const struct weft_matrix *matrix = &report->matrix;
    struct evidence evidence = gather_evidence(matrix, outlier);
    const char *cure = outlier->peer < 0
                           ? "Take the node out, and check its NICs, their cables and its switch's ports, "
                             "and what else runs on it."
                           : "Both nodes may be sound: check the switches and the routes between them.";
    if (outlier->flaw == WEFT_DEAD)
        return weft_find(&report->findings, WEFT_CHECK_LINKS, WEFT_ERROR, cure_for_silence,
                         "%s cannot exchange data with %s. As rank %d of a pair: %s", who, whom,
                         outlier->node > evidence.peer, cause_of(matrix, outlier->node, evidence.peer));
    if (outlier->flaw == WEFT_LAGGING)
        return weft_find(&report->findings, WEFT_CHECK_LATENCY, WEFT_WARNING, cure,
                         "%s has a latency of %.0f us with %s, where %.1f us is typical", who,
                         evidence.latency, whom, matrix->typical_latency);
    bool is_below_least = matrix->limits.least_rate > matrix->limits.least_share * matrix->typical_rate;
    return weft_find(&report->findings, WEFT_CHECK_LINKS, WEFT_ERROR, cure,
                     "%s is slow with %s: it sends %.3g Gb/s and receives %.3g, where %.3g is %s", who, whom,
                     evidence.out, evidence.in,
                     is_below_least ? matrix->limits.least_rate : matrix->typical_rate,
                     is_below_least ? "required" : "typical");
}

static void tell(void *context, const struct weft_outlier *outlier) {
    struct weft_doctor_report *report = context;
    struct weft_node_name whom;
    if (outlier->peer >= 0)
        whom = weft_node_name(report, outlier->peer);
    else
        snprintf(whom.text, sizeof whom.text, "%d of %d peers", outlier->flawed, outlier->tried);
    weft_blame(describe(report, outlier, weft_node_name(report, outlier->node).text, whom.text),
               outlier->node, outlier->peer);
}

struct census {
    int tried, working, shaky;
    int failed[2]; /* a pair that has: a shaky one, if there is such */
};

static struct census take_census(const struct weft_matrix *matrix) {
    struct census census = {0};
    for (int a = 0; a < matrix->nnodes; a++)
        for (int b = a + 1; b < matrix->nnodes; b++) {
            const struct weft_node_pair *pair = weft_pair_of(matrix, a, b);
            if (pair->tries == 0 || matrix->is_lost[a] || matrix->is_lost[b]) continue;
            bool works = pair->rates[0] > 0;
            census.tried++;
            census.working += works;
            if (census.shaky == 0 && (pair->cause || !works)) census.failed[0] = a, census.failed[1] = b;
            census.shaky += works && pair->cause;
        }
    return census;
}

static weft_status_t judge_links(struct weft_doctor_report *report) {
    const struct weft_matrix *matrix = &report->matrix;
    struct census census = take_census(matrix);
    int a = census.failed[0], b = census.failed[1];
    if (census.working == 0 && census.tried > 1) {
        weft_find(&report->findings, WEFT_CHECK_LINKS, WEFT_ERROR, cure_for_silence,
                  "none of %d pairs can exchange data. With %s as rank 0 and %s as rank 1: %s", census.tried,
                  weft_node_name(report, a).text, weft_node_name(report, b).text, cause_of(matrix, a, b));
        return WEFT_OK;
    }
    if (census.working > 0)
        weft_find_fact(
            &report->findings, WEFT_CHECK_LINKS, "%d pair%s measured: typically %.3g Gb/s and %.1f us%s",
            census.working, weft_plural(census.working), matrix->typical_rate, matrix->typical_latency,
            census.tried == 1 && matrix->limits.least_rate == 0 ? ", with no other to compare; see --min-gbps"
                                                                : "");
    if (census.shaky > 0)
        weft_blame(
            weft_find(
                &report->findings, WEFT_CHECK_LINKS, WEFT_WARNING,
                "Run the doctor again, and check their NICs' error counters if it recurs.",
                "%d pair%s failed in one try and not in another. With %s as rank 0 and %s as rank 1: %s",
                census.shaky, weft_plural(census.shaky), weft_node_name(report, a).text,
                weft_node_name(report, b).text, cause_of(matrix, a, b)),
            a, b);
    return weft_find_outliers(matrix, tell, report);
}

/* ---- Nodes that differ ---- */

/* NULL if it has none. */
static const char *fact_of(const struct weft_examined_node *node, enum weft_check check) {
    for (const struct weft_finding *each = node->findings.each;
         each < node->findings.each + node->findings.count; each++)
        if (each->check == check && each->severity == WEFT_FINE) return each->text;
    return NULL;
}

/* Boyer and Moore's vote, which finds the majority if there is one. */
static const char *usual_fact(const struct weft_doctor_report *report, enum weft_check check) {
    const char *usual = NULL;
    for (int node = 0, lead = 0; node < report->nnodes; node++) {
        const char *fact = fact_of(&report->nodes[node], check);
        if (!fact) continue;
        if (lead == 0) usual = fact;
        lead += strcmp(fact, usual) == 0 ? 1 : -1;
    }
    return usual;
}

static void compare_nodes(struct weft_doctor_report *report, enum weft_check check) {
    const char *usual = usual_fact(report, check);
    for (int node = 0; usual && node < report->nnodes; node++) {
        const char *fact = fact_of(&report->nodes[node], check);
        if (fact && strcmp(fact, usual) != 0)
            weft_blame(weft_find(&report->findings, check, WEFT_WARNING, "Make the nodes of a job alike.",
                                 "%s differs: it has \"%s\", and others \"%s\"",
                                 weft_node_name(report, node).text, fact, usual),
                       node, -1);
    }
}

weft_status_t weft_report_conclude(struct weft_doctor_report *report) {
    static const enum weft_check compared[] = {WEFT_CHECK_LIBFABRIC, WEFT_CHECK_NETWORK, WEFT_CHECK_DRIVER,
                                               WEFT_CHECK_GPUS};
    weft_status_t status = judge_links(report);
    for (size_t i = 0; i < WEFT_LENGTH(compared); i++) compare_nodes(report, compared[i]);
    return status;
}
