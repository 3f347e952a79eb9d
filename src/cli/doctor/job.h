/* The doctor under a launcher.
 *
 * A thread of rank 0 gives orders, in steps. In each step every rank gets one, so that all know that it
 * lives. The lowest rank of each node works for that node, and answers; the others only wait for the end. */
#ifndef WEFT_CLI_DOCTOR_JOB_H
#define WEFT_CLI_DOCTOR_JOB_H

#include "cli/doctor/aide.h"
#include "cli/doctor/report.h"
#include "cli/doctor/star.h"
#include "cli/doctor/trial.h"

enum weft_order_kind {
    WEFT_ORDER_WAIT,
    WEFT_ORDER_EXAMINE, /* answered with the findings, up to the last that is in use */
    WEFT_ORDER_SERVE,   /* with a weft_invitation */
    WEFT_ORDER_MEASURE, /* with a weft_outcome */
    WEFT_ORDER_END,
};

struct weft_crew_order {
    int32_t kind;
    int32_t rank, is_careful; /* as in a weft_trial */
    int32_t exit_status;
    weft_unique_id_t id;
};

struct weft_invitation {
    weft_unique_id_t id;
    char cause[400]; /* empty unless there is no id */
};

#define WEFT_FINDINGS_HEAD offsetof(struct weft_findings, each)

/* The longest that a trial may take, and that a node may take to answer an order. */
int64_t weft_time_for_trial(const struct weft_doctor_options *options);
int64_t weft_time_to_answer(const struct weft_doctor_options *options, enum weft_order_kind kind);

struct weft_coordination {
    const struct weft_doctor_options *options;
    struct weft_id id;
    int listener, nranks;
};

/* Rank 0's thread. It takes the listener over, and prints the report before it lets any rank go, since a
 * launcher may end them all as soon as one fails. */
void *weft_coordinate(void *coordination);

/* On every rank. `examiner` is from weft_exam_open(). Returns the exit status. */
int weft_doctor_job(const struct weft_doctor_options *options, struct weft_settings *settings,
                    struct weft_aide *examiner);

#endif
