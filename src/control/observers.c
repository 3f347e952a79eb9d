/* What the control plane does for those who watch a job: it answers tools on other nodes, and puts what only
 * it knows into the ledger. */
#include "control/state.h"

#include "observe/report.h"

#include <stdlib.h>

static struct weft_ledger *ledger_of(const struct weft_control *control) {
    return control->options.recorder->ledger;
}

void weft_control_admit_observers(struct weft_control *control) {
    struct weft_ledger *ledger = ledger_of(control);
    int nranks = control->options.nranks;
    struct weft_member *members = weft_ledger_members(ledger, nranks);
    pthread_mutex_lock(&control->lock);
    for (int rank = 0; rank < nranks; rank++) {
        const struct weft_card *card = &control->roster.cards[rank];
        members[rank] = (struct weft_member){card->address.v6, card->pid, ""};
        memcpy(members[rank].host, card->host, sizeof members->host - 1);
    }
    struct weft_key job = nranks > 1 ? control->roster.job : weft_key_random();
    memcpy(ledger->key, weft_key_derive(job, "observers", strlen("observers")).words, sizeof ledger->key);
    weft_set(&ledger->head.id, (int64_t)(weft_observer_proof(ledger->key, -1) | 1));
    pthread_mutex_unlock(&control->lock);
}

bool weft_observer_answer(struct weft_control *control, struct link *link, const char *data) {
    const struct weft_ledger *ledger = ledger_of(control);
    struct query query;
    memcpy(&query, data, sizeof query);
    if (weft_get(&ledger->head.id) == 0 ||
        query.proof != weft_observer_proof(ledger->key, control->options.rank) || query.ncalls < 0 ||
        query.ncalls > WEFT_LEDGER_CALLS)
        return false;
    link->is_observer = true;
    struct weft_report *report = weft_report_take(ledger, control->options.nranks, (int)query.ncalls);
    bool has_answered =
        report && weft_link_reply(control, link, FRAME_REPORT, report, weft_report_bytes(report));
    free(report);
    link->heard = weft_now();
    return has_answered;
}

/* ---- Who keeps whom waiting ----
 *
 * In a ring each rank waits for the one before, whoever is late. But the late one itself does not wait. So a
 * rank has kept another waiting for as long as that one's waits outlast its own. */

int64_t weft_own_waiting(const struct weft_control *control) {
    return weft_time_waited(&ledger_of(control)->head, weft_now());
}

void weft_compare_waits(struct weft_control *control, struct peer *peer, int64_t waited) {
    int64_t own = weft_own_waiting(control);
    if (waited < peer->waited || waited > WEFT_NEVER / 4) return;
    int64_t excess = (waited - peer->waited) - (own - peer->own_waited);
    peer->waited = waited;
    peer->own_waited = own;
    if (excess > 0) peer->kept_waiting += excess;
    weft_word *longest = &ledger_of(control)->head.kept_waiting;
    if (peer->kept_waiting > weft_get(longest)) weft_set(longest, peer->kept_waiting);
}

/* ---- Faults ---- */

void weft_show_fault(const struct weft_control *control, const struct fault_frame *frame) {
    struct weft_failure *failure = &ledger_of(control)->head.failure;
    if (weft_get(&failure->status) != WEFT_OK) return;
    weft_set(&failure->time, weft_now());
    weft_set(&failure->lost, frame->lost >= 0 && frame->lost < control->options.nranks ? frame->lost : -1);
    weft_set(&failure->is_silent, frame->is_silent);
    weft_set_text(failure->message, frame->message);
    weft_set(&failure->status, frame->status);
}
