/* A rank that follows rank 0's orders. */
#include "base/process.h"
#include "cli/command_line.h"
#include "cli/doctor/exam.h"
#include "cli/doctor/job.h"
#include "control/launcher.h"
#include "topology/probes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const int64_t slack = 3 * WEFT_SECOND;

struct member {
    const struct weft_doctor_options *options;
    const struct weft_settings *settings;
    struct weft_launcher launcher;
    struct weft_id star;
    int fd;
    struct weft_aide *examiner, measurer;
    struct weft_examined_node node;
    weft_unique_id_t served; /* the latest */
};

/* Starting a communicator may take a timeout, and failing to two more. */
int64_t weft_time_for_trial(const struct weft_doctor_options *options) {
    return 4 * options->pair_timeout + slack;
}

int64_t weft_time_to_answer(const struct weft_doctor_options *options, enum weft_order_kind kind) {
    if (kind == WEFT_ORDER_EXAMINE) return WEFT_EXAM_STEPS * (options->timeout + slack);
    return slack + (kind == WEFT_ORDER_MEASURE ? weft_time_for_trial(options) : options->pair_timeout);
}

static bool answer(const struct member *member, const void *data, size_t bytes) {
    return weft_socket_send(member->fd, data, bytes,
                            weft_now() + weft_time_to_answer(member->options, WEFT_ORDER_EXAMINE), NULL);
}

static bool examine(struct member *member) {
    struct weft_findings *findings = &member->node.findings;
    if (member->examiner->shared) weft_examine(member->examiner, findings);
    return answer(member, findings, WEFT_FINDINGS_HEAD + (size_t)findings->count * sizeof *findings->each);
}

/* At the address by which it reached rank 0, so that the pair takes the interface that a job would. */
static bool serve(struct member *member) {
    union weft_address own = weft_socket_near_end(member->fd);
    bool is_one_machine = member->star.kind != WEFT_ID_NAME && weft_ips_are_loopback(&member->star.ips);
    bool will_do = weft_address_is_loopback(&own)
                       ? is_one_machine
                       : weft_address_examine(&own, member->settings->socket_ifname).is_allowed;
    struct weft_invitation invitation = {0};
    if (weft_id_serve(member->settings, will_do ? &own : NULL, &invitation.id) != WEFT_OK)
        snprintf(invitation.cause, sizeof invitation.cause, "%s", weft_error_text());
    member->served = invitation.id;
    return answer(member, &invitation, sizeof invitation);
}

/* The peer may never have come. */
static void stop_serving(struct member *member) {
    weft_set_error("the measurement is over");
    weft_id_cancel(&member->served);
    member->served = (weft_unique_id_t){0};
}

static struct weft_outcome hold_trial(struct member *member, const struct weft_crew_order *order) {
    const struct weft_doctor_options *options = member->options;
    struct weft_trial *trial = member->measurer.shared;
    *trial = (struct weft_trial){order->id, order->rank, order->is_careful, options->bytes,
                                 .timeout = options->pair_timeout};
    struct weft_outcome outcome = {0};
    if (weft_aide_run(&member->measurer, weft_hold_trial, weft_time_for_trial(options)) == WEFT_OK)
        outcome = trial->outcome;
    else
        snprintf(outcome.cause, sizeof outcome.cause, "the measurement on %s %s", member->node.host,
                 weft_error_text());
    for (char warning[sizeof outcome.warning];
         weft_aide_take_warning(&member->measurer, warning, sizeof warning);)
        if (strstr(warning, " rail")) memcpy(outcome.warning, warning, sizeof warning);
    return outcome;
}

static bool measure(struct member *member, const struct weft_crew_order *order) {
    struct weft_outcome outcome = {0};
    if (member->measurer.shared || weft_aide_open(&member->measurer, sizeof(struct weft_trial)) == WEFT_OK)
        outcome = hold_trial(member, order);
    else
        snprintf(outcome.cause, sizeof outcome.cause, "%s", weft_error_text());
    return answer(member, &outcome, sizeof outcome);
}

static bool obey(struct member *member, const struct weft_crew_order *order) {
    if (order->kind != WEFT_ORDER_MEASURE) stop_serving(member);
    switch (order->kind) {
    case WEFT_ORDER_EXAMINE: return examine(member);
    case WEFT_ORDER_SERVE: return serve(member);
    case WEFT_ORDER_MEASURE: return measure(member, order);
    default: return true;
    }
}

static weft_status_t follow_orders(struct member *member, int *exit_status) {
    int64_t patience = weft_time_to_answer(member->options, WEFT_ORDER_EXAMINE) +
                       weft_time_to_answer(member->options, WEFT_ORDER_MEASURE);
    for (struct weft_crew_order order;
         weft_socket_receive(member->fd, &order, sizeof order, weft_now() + patience, NULL) &&
         obey(member, &order);) {
        *exit_status = order.exit_status;
        if (order.kind == WEFT_ORDER_END) return WEFT_OK;
    }
    return weft_fail_errno("rank 0 is dead, stopped or cut off, or has given this rank up");
}

static weft_status_t find_star(struct member *member) {
    weft_unique_id_t id;
    weft_status_t status = weft_launcher_detect(member->settings, &member->launcher);
    if (status == WEFT_OK) status = weft_launcher_id(&member->launcher, member->settings, NULL, &id);
    return status == WEFT_OK ? weft_star_prepare(&id, &member->star) : status;
}

static weft_status_t join(struct member *member) {
    struct weft_place place;
    weft_probe_identity("", member->settings->hostid, &place);
    struct weft_introduction own = {member->launcher.rank, member->launcher.nranks, place.node,
                                    .machine = place.machine};
    memcpy(own.host, member->node.host, sizeof own.host);
    return weft_star_join(&member->star, member->settings, &own, &member->fd);
}

/* Without rank 0, each node speaks for itself. */
static int report_alone(struct member *member) {
    if (member->launcher.local_rank > 0) return weft_complain(WEFT_DOCTOR, EXIT_FAILURE);
    struct weft_doctor_report report = {.nnodes = 1, .nodes = &member->node};
    weft_find(
        &report.findings, WEFT_CHECK_NODES, WEFT_ERROR,
        "Check rank 0's node and the way to it. Raise --timeout if ranks start far apart, or use --local to "
        "check this node alone.",
        "rank %d cannot measure links: %s", member->launcher.rank, weft_error_text());
    if (member->examiner->shared) weft_examine(member->examiner, &member->node.findings);
    return weft_report_print(&report, member->options);
}

int weft_doctor_job(const struct weft_doctor_options *options, struct weft_settings *settings,
                    struct weft_aide *examiner) {
    settings->timeout = options->timeout;
    struct member member = {options, settings, .fd = -1, .examiner = examiner};
    struct weft_coordination coordination = {.options = options, .listener = -1};
    pthread_t coordinator;
    bool coordinates = false;
    int exit_status = EXIT_FAILURE;
    weft_name_this_node(settings->hostid, &member.node);
    weft_status_t status = find_star(&member);
    if (status == WEFT_OK && member.launcher.rank == 0) {
        status = weft_star_listen(&member.star, &coordination.listener);
        coordination.id = member.star;
        coordination.nranks = member.launcher.nranks;
        if (status == WEFT_OK)
            status = weft_thread_start(&coordinator, "weft-doctor", weft_coordinate, &coordination);
        coordinates = status == WEFT_OK;
    }
    if (status == WEFT_OK) status = join(&member);
    if (status == WEFT_OK) status = follow_orders(&member, &exit_status);
    weft_fd_close(member.fd);
    weft_aide_close(&member.measurer);
    if (coordinates) pthread_join(coordinator, NULL);
    return status == WEFT_OK ? exit_status : report_alone(&member);
}
