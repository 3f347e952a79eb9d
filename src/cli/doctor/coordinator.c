/* Rank 0's plan: examine all nodes, measure all pairs, and measure again those that stand out. */
#include "cli/command_line.h"
#include "cli/doctor/crew.h"

#include <stdio.h>
#include <stdlib.h>

/* If no pair works in so many, no other will. */
enum { ROUNDS_TO_DESPAIR = 3 };

static void examine_nodes(struct weft_crew *crew) {
    for (int node = 0; node < crew->report.nnodes; node++)
        weft_order_for(crew, node)->kind = WEFT_ORDER_EXAMINE;
    weft_crew_step(crew, WEFT_ORDER_EXAMINE);
    for (int node = 0; node < crew->report.nnodes; node++) {
        struct weft_findings *findings = &crew->report.nodes[node].findings;
        if (!weft_crew_hear(crew, node, findings, WEFT_FINDINGS_HEAD) || findings->count < 0 ||
            findings->count > WEFT_MOST_FINDINGS ||
            !weft_crew_hear(crew, node, findings->each, (size_t)findings->count * sizeof *findings->each))
            findings->count = findings->left_out = 0;
        weft_findings_tidy(findings);
    }
}

struct match {
    int nodes[2]; /* by their ranks in the pair. The higher serves its id, so node 0 never has to guess its
                     address */
    bool is_on;
};

struct tournament {
    struct weft_crew *crew;
    struct weft_matrix *matrix;
    struct match *matches; /* of this round */
    int nmatches;
    bool has_success;
};

static void draw(struct tournament *tournament, int round) {
    tournament->nmatches = 0;
    for (int node = 0; node < tournament->matrix->nnodes; node++) {
        int partner = weft_partner(tournament->matrix->nnodes, round, node);
        if (node < partner && weft_needs_try(tournament->matrix, node, partner))
            tournament->matches[tournament->nmatches++] = (struct match){{node, partner}, false};
    }
}

static void invite(struct tournament *tournament, struct match *match) {
    struct weft_invitation invitation;
    int low = match->nodes[0], high = match->nodes[1];
    if (!weft_crew_hear(tournament->crew, high, &invitation, sizeof invitation)) return;
    invitation.cause[sizeof invitation.cause - 1] = '\0';
    match->is_on = !*invitation.cause;
    if (!match->is_on) weft_matrix_add_failure(tournament->matrix, low, high, invitation.cause);
    bool is_suspect = weft_pair_of(tournament->matrix, low, high)->tries > 0;
    for (int rank = 0; match->is_on && rank < 2; rank++)
        *weft_order_for(tournament->crew, match->nodes[rank]) =
            (struct weft_crew_order){WEFT_ORDER_MEASURE, rank, is_suspect, .id = invitation.id};
}

/* Once for each node. */
static void note_rails(struct weft_doctor_report *report, const struct match *match, int rank,
                       const char *warning) {
    int node = match->nodes[rank], peer = match->nodes[1 - rank];
    if (!*warning || report->nodes[node].has_warned_of_rails) return;
    report->nodes[node].has_warned_of_rails = true;
    weft_blame(weft_find(&report->findings, WEFT_CHECK_LINKS, WEFT_WARNING,
                         "Check that rail's NIC and cable on both nodes.",
                         "%s, as rank %d of a pair with %s, warns: %s", weft_node_name(report, node).text,
                         rank, weft_node_name(report, peer).text, warning),
               node, peer);
}

static void score(struct tournament *tournament, const struct match *match) {
    struct weft_outcome sides[2];
    bool are_heard = true;
    for (int rank = 0; rank < 2; rank++)
        are_heard &= weft_crew_hear(tournament->crew, match->nodes[rank], &sides[rank], sizeof *sides);
    if (!are_heard) return;
    for (int rank = 0; rank < 2; rank++) {
        sides[rank].cause[sizeof sides->cause - 1] = sides[rank].warning[sizeof sides->warning - 1] = '\0';
        note_rails(&tournament->crew->report, match, rank, sides[rank].warning);
    }
    if (sides[0].rate > 0 && sides[1].rate > 0) {
        weft_matrix_add(tournament->matrix, match->nodes[0], match->nodes[1], sides[0].rate, sides[1].rate,
                        sides[sides[1].latency < sides[0].latency].latency);
        tournament->has_success = true;
    } else {
        weft_matrix_add_failure(tournament->matrix, match->nodes[0], match->nodes[1],
                                sides[!*sides[0].cause].cause);
    }
}

static void play(struct tournament *tournament) {
    struct match *matches = tournament->matches;
    for (int i = 0; i < tournament->nmatches; i++)
        weft_order_for(tournament->crew, matches[i].nodes[1])->kind = WEFT_ORDER_SERVE;
    weft_crew_step(tournament->crew, WEFT_ORDER_SERVE);
    for (int i = 0; i < tournament->nmatches; i++) invite(tournament, &matches[i]);
    weft_crew_step(tournament->crew, WEFT_ORDER_MEASURE);
    for (int i = 0; i < tournament->nmatches; i++)
        if (matches[i].is_on) score(tournament, &matches[i]);
}

/* Returns whether any pair needed a try. */
static bool play_all_rounds(struct tournament *tournament) {
    int rounds = weft_count_rounds(tournament->matrix->nnodes), played = 0;
    for (int round = 0; round < rounds && round < tournament->crew->options->rounds; round++) {
        if (round == ROUNDS_TO_DESPAIR && !tournament->has_success) return false;
        draw(tournament, round);
        if (tournament->nmatches > 0) play(tournament), played++;
    }
    return played > 0;
}

static weft_status_t measure_pairs(struct weft_crew *crew) {
    struct match *matches = calloc((size_t)crew->report.nnodes, sizeof *matches);
    struct tournament tournament = {crew, &crew->report.matrix, .matches = matches};
    weft_status_t status = matches ? WEFT_OK : weft_fail_memory("the rounds");
    while (status == WEFT_OK && play_all_rounds(&tournament))
        status = weft_matrix_take_stock(tournament.matrix);
    free(matches);
    return status;
}

void *weft_coordinate(void *coordination) {
    struct weft_crew crew;
    weft_status_t status = weft_crew_gather(&crew, coordination);
    if (status == WEFT_OK) examine_nodes(&crew);
    if (status == WEFT_OK) status = measure_pairs(&crew);
    if (status == WEFT_OK) status = weft_report_conclude(&crew.report);
    weft_crew_dismiss(&crew, status == WEFT_OK ? weft_report_print(&crew.report, crew.options)
                                               : weft_complain(WEFT_DOCTOR, EXIT_FAILURE));
    return NULL;
}
