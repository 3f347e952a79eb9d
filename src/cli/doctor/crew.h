/* Rank 0's view of the job: the ranks that have come, and the steps in which they get their orders. */
#ifndef WEFT_CLI_DOCTOR_CREW_H
#define WEFT_CLI_DOCTOR_CREW_H

#include "cli/doctor/job.h"

struct weft_crew {
    const struct weft_doctor_options *options;
    struct weft_doctor_report report; /* it has the nodes, by their lowest ranks, and the matrix */
    bool shares_machines;             /* some of its nodes are namespaces or containers under one kernel */

    int nranks;
    struct weft_hand {
        int fd; /* -1 if it has not come, or is lost */
        struct weft_introduction introduction;
        struct weft_crew_order order; /* the next; zeroed is to wait */
    } * hands;
    int64_t deadline; /* for the answers in this step */
};

/* Waits for the ranks, and goes on without those that do not come. After a failure too, the crew is to be
 * dismissed. */
weft_status_t weft_crew_gather(struct weft_crew *crew, const struct weft_coordination *coordination);

/* Ends all ranks with this status, and frees the crew. */
void weft_crew_dismiss(struct weft_crew *crew, int exit_status);

static inline struct weft_crew_order *weft_order_for(struct weft_crew *crew, int node) {
    return &crew->hands[crew->report.nodes[node].rank].order;
}

/* Sends every rank its order. Those that are not to wait are of this kind. */
void weft_crew_step(struct weft_crew *crew, enum weft_order_kind kind);

/* Takes part of a node's answer. If that does not come, the node is lost from then on, with a finding. */
bool weft_crew_hear(struct weft_crew *crew, int node, void *answer, size_t bytes);

#endif
