#include "cli/doctor/crew.h"

#include "base/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For what is on its way when a deadline has passed. */
static const int64_t last_chance = 200 * WEFT_MILLISECOND;

static weft_status_t take_on(struct weft_crew *crew, int fd, const struct weft_introduction *newcomer) {
    int rank = newcomer->rank;
    if (newcomer->nranks == crew->nranks && rank >= 0 && rank < crew->nranks && crew->hands[rank].fd < 0) {
        crew->hands[rank] = (struct weft_hand){fd, .introduction = *newcomer};
        return WEFT_OK;
    }
    weft_fd_close(fd);
    return weft_fail(WEFT_MISMATCH, "%s has come as rank %d of %d, but %s", newcomer->host, rank,
                     newcomer->nranks,
                     newcomer->nranks == crew->nranks ? "that rank is taken" : "rank 0 has another size");
}

static weft_status_t admit_all(struct weft_crew *crew, const struct weft_coordination *coordination) {
    int64_t deadline = weft_now() + crew->options->timeout;
    weft_status_t status = WEFT_OK;
    weft_allow_more_descriptors(crew->nranks);
    for (int count = 0, fd = 0; status == WEFT_OK && fd >= 0 && count < crew->nranks; count++) {
        struct weft_introduction newcomer;
        status = weft_star_admit(&coordination->id, coordination->listener, deadline, &fd, &newcomer);
        if (status == WEFT_OK && fd >= 0) status = take_on(crew, fd, &newcomer);
    }
    return status;
}

static void note_missing(struct weft_crew *crew) {
    struct weft_ranges missing = {0};
    for (int rank = 0; rank < crew->nranks; rank++)
        if (crew->hands[rank].fd < 0) weft_ranges_add(&missing, rank);
    if (missing.count > 0)
        weft_find(
            &crew->report.findings, WEFT_CHECK_NODES, WEFT_ERROR,
            "See their output: their nodes may be down, cut off from rank 0, or have bad settings. Raise "
            "--timeout if ranks start far apart.",
            "%s %s of %d did not come within %.3g s", missing.count == 1 ? "rank" : "ranks", missing.text,
            crew->nranks, weft_seconds(crew->options->timeout));
}

static weft_status_t place_on_node(struct weft_crew *crew, int rank) {
    struct weft_doctor_report *report = &crew->report;
    const struct weft_hand *hand = &crew->hands[rank];
    for (int node = report->nnodes - 1; node >= 0; node--) {
        const struct weft_introduction *leader = &crew->hands[report->nodes[node].rank].introduction;
        if (leader->node == hand->introduction.node) return WEFT_OK;
        crew->shares_machines |= leader->machine == hand->introduction.machine;
    }
    struct weft_examined_node *nodes = realloc(report->nodes, ((size_t)report->nnodes + 1) * sizeof *nodes);
    if (!nodes) return weft_fail_memory("the nodes");
    report->nodes = nodes;
    struct weft_examined_node *node = &nodes[report->nnodes++];
    union weft_address address = weft_socket_far_end(hand->fd);
    *node = (struct weft_examined_node){.rank = rank};
    memcpy(node->host, hand->introduction.host, sizeof node->host);
    snprintf(node->address, sizeof node->address, "%s", weft_address_text(&address).ip);
    return WEFT_OK;
}

/* Nodes that share a machine compete for its CPUs, so their figures scatter widely. */
static struct weft_limits choose_limits(const struct weft_crew *crew) {
    struct weft_limits limits = {.least_share = crew->shares_machines ? 0.1 : 0.5,
                                 .least_rate = crew->options->least_rate,
                                 .latency_slack = crew->shares_machines ? 20000 : 50};
    if (crew->options->least_share >= 0) limits.least_share = crew->options->least_share / 100.0;
    return limits;
}

weft_status_t weft_crew_gather(struct weft_crew *crew, const struct weft_coordination *coordination) {
    *crew = (struct weft_crew){coordination->options,
                               .hands = calloc((size_t)coordination->nranks, sizeof *crew->hands)};
    crew->report.findings.ignored = crew->options->ignored;
    if (!crew->hands)
        return weft_socket_stop_listening(coordination->listener), weft_fail_memory("the ranks");
    crew->nranks = coordination->nranks;
    for (int rank = 0; rank < crew->nranks; rank++) crew->hands[rank].fd = -1;
    weft_status_t status = admit_all(crew, coordination);
    weft_socket_stop_listening(coordination->listener);
    for (int rank = 0; status == WEFT_OK && rank < crew->nranks; rank++)
        if (crew->hands[rank].fd >= 0) status = place_on_node(crew, rank);
    if (status != WEFT_OK) return status;
    if (crew->report.nnodes == 0) return weft_fail(WEFT_TIMED_OUT, "no rank has come, not even rank 0");
    note_missing(crew);
    return weft_matrix_create(&crew->report.matrix, crew->report.nnodes, choose_limits(crew));
}

static void drop(struct weft_hand *hand) {
    weft_fd_close(hand->fd);
    hand->fd = -1;
}

void weft_crew_step(struct weft_crew *crew, enum weft_order_kind kind) {
    for (struct weft_hand *hand = crew->hands; hand < crew->hands + crew->nranks; hand++) {
        if (hand->fd >= 0 &&
            !weft_socket_send(hand->fd, &hand->order, sizeof hand->order, weft_now() + last_chance, NULL))
            drop(hand);
        hand->order = (struct weft_crew_order){0};
    }
    crew->deadline = weft_now() + weft_time_to_answer(crew->options, kind);
}

bool weft_crew_hear(struct weft_crew *crew, int node, void *answer, size_t bytes) {
    struct weft_doctor_report *report = &crew->report;
    struct weft_hand *hand = &crew->hands[report->nodes[node].rank];
    if (report->matrix.is_lost[node]) return false;
    int64_t soon = weft_now() + last_chance;
    if (hand->fd >= 0 &&
        weft_socket_receive(hand->fd, answer, bytes, crew->deadline > soon ? crew->deadline : soon, NULL))
        return true;
    bool is_silent = hand->fd >= 0 && errno == ETIMEDOUT;
    drop(hand);
    report->matrix.is_lost[node] = true;
    weft_blame(
        weft_find(&report->findings, WEFT_CHECK_NODES, WEFT_ERROR,
                  "Check that the node is up and in reach, and see its rank's output and its dmesg.",
                  "%s is lost: %s", weft_node_name(report, node).text,
                  is_silent ? "it has stopped answering" : "its process has ended, or its connection broke"),
        node, -1);
    return false;
}

void weft_crew_dismiss(struct weft_crew *crew, int exit_status) {
    for (int rank = 0; rank < crew->nranks; rank++)
        crew->hands[rank].order = (struct weft_crew_order){WEFT_ORDER_END, .exit_status = exit_status};
    weft_crew_step(crew, WEFT_ORDER_END);
    for (int rank = 0; rank < crew->nranks; rank++) drop(&crew->hands[rank]);
    weft_matrix_free(&crew->report.matrix);
    free(crew->report.nodes);
    free(crew->hands);
}
