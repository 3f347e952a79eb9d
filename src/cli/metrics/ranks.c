#include "cli/metrics/ranks.h"

#include <string.h>

/* What a group of samples is about: a rank, and perhaps one of its kinds of call or rails. */
struct subject {
    FILE *out;
    const char *family;
    struct weft_labels labels;
    const struct weft_counted_rank *rank;
    const struct weft_ledger_head *head;
    const struct weft_kind *kind;
    const struct weft_rail_counters *rail;
};

typedef void write_samples(const struct subject *subject);

static void write_count(const struct subject *subject, int64_t count) {
    weft_write_count(subject->out, subject->family, subject->labels, (uint64_t)count);
}

static void write_seconds(const struct subject *subject, int64_t duration) {
    weft_write_seconds(subject->out, subject->family, subject->labels, duration);
}

/* ---- Ranks ---- */

static void once(const struct subject *rank, write_samples *write) {
    write(rank);
}

static void write_info(const struct subject *subject) {
    struct weft_number_text nranks = weft_number_text(subject->head->nranks),
                            pid = weft_number_text(subject->rank->pid),
                            uid = weft_number_text(subject->rank->user);
    struct weft_labels labels = weft_with_label(subject->labels, "nranks", nranks.text);
    labels = weft_with_label(labels, "host", subject->head->host.text);
    labels = weft_with_label(labels, "program", subject->head->program.text);
    labels = weft_with_label(labels, "pid", pid.text);
    weft_write_count(subject->out, subject->family, weft_with_label(labels, "uid", uid.text), 1);
}

static void write_kept_waiting(const struct subject *subject) {
    write_seconds(subject, subject->head->kept_waiting);
}

static void write_waited(const struct subject *subject) {
    write_seconds(subject, weft_time_waited(subject->head, subject->rank->report->now));
}

static void write_present_wait(const struct subject *subject) {
    int64_t since = subject->head->waiting_since;
    write_seconds(subject, since ? subject->rank->report->now - since : 0);
}

static void write_stopped(const struct subject *subject) {
    write_count(subject, subject->rank->is_stopped);
}

static void write_failed(const struct subject *subject) {
    write_count(subject, subject->head->failure.status != WEFT_OK);
}

/* ---- Calls ---- */

static bool is_printable(const char *text) {
    while (*text >= ' ' && *text <= '~') text++;
    return *text == '\0';
}

/* Only a damaged ledger has kinds that labels would not tell apart. */
static bool has_own_labels(const struct weft_kind *kind, const struct weft_kind *first) {
    for (const struct weft_kind *other = first; other < kind; other++)
        if (strcmp(other->collective.text, kind->collective.text) == 0 &&
            strcmp(other->algorithm.text, kind->algorithm.text) == 0)
            return false;
    return is_printable(kind->collective.text) && is_printable(kind->algorithm.text);
}

static void for_each_kind(const struct subject *rank, write_samples *write) {
    const struct weft_kind *kinds = weft_report_kinds(rank->rank->report);
    struct subject subject = *rank;
    for (subject.kind = kinds; subject.kind < kinds + rank->head->nkinds; subject.kind++) {
        if (subject.kind->calls == 0 || !has_own_labels(subject.kind, kinds)) continue;
        subject.labels = weft_with_label(rank->labels, "collective", subject.kind->collective.text);
        subject.labels = weft_with_label(subject.labels, "algorithm", subject.kind->algorithm.text);
        write(&subject);
    }
}

static void write_calls(const struct subject *subject) {
    write_count(subject, subject->kind->calls);
}

static void write_call_bytes(const struct subject *subject) {
    write_count(subject, subject->kind->bytes);
}

#define DURATION "weft_call_duration_seconds"

/* Each bucket is a series, so only every second bound is kept: 4 us, 16 us, and so on to 67 s. */
static void write_durations(const struct subject *subject) {
    uint64_t calls = 0;
    for (int bucket = 0; bucket < WEFT_BUCKETS; bucket++) {
        calls += (uint64_t)subject->kind->buckets[bucket];
        bool is_last = bucket == WEFT_BUCKETS - 1;
        if (!is_last && (bucket == 0 || bucket % 2 != 0)) continue;
        struct weft_number_text bound = weft_seconds_text(WEFT_MICROSECOND << bucket);
        weft_write_count(subject->out, DURATION "_bucket",
                         weft_with_label(subject->labels, "le", is_last ? "+Inf" : bound.text), calls);
    }
    weft_write_seconds(subject->out, DURATION "_sum", subject->labels, subject->kind->time);
    weft_write_count(subject->out, DURATION "_count", subject->labels, calls);
}

/* ---- Rails ---- */

/* Two rails may be on one device. */
static void for_each_rail(const struct subject *rank, write_samples *write) {
    struct subject subject = *rank;
    for (int rail = 0; rail < rank->head->nrails; rail++) {
        struct weft_number_text number = weft_number_text(rail);
        subject.rail = &rank->head->rails[rail];
        subject.labels = weft_with_label(rank->labels, "rail", number.text);
        subject.labels = weft_with_label(subject.labels, "nic", subject.rail->name.text);
        write(&subject);
    }
}

static void write_rail_bytes(const struct subject *subject) {
    write_count(subject, subject->rail->bytes);
}

static void write_rail_errors(const struct subject *subject) {
    write_count(subject, subject->rail->errors);
}

static void write_failovers(const struct subject *subject) {
    write_count(subject, subject->rail->failovers);
}

/* ---- All of them ---- */

static const struct family {
    const char *name, *type;
    void (*visit)(const struct subject *rank, write_samples *write);
    write_samples *write;
    const char *help;
} families[] = {
    {"weft_rank_info", "gauge", once, write_info, "Where a rank runs. Always 1."},
    {"weft_rank_kept_waiting_seconds_total", "counter", once, write_kept_waiting,
     "Time that the rank kept others waiting in collectives."},
    {"weft_rank_waited_seconds_total", "counter", once, write_waited,
     "Time that the rank waited in collectives."},
    {"weft_rank_waiting_seconds", "gauge", once, write_present_wait,
     "How long the rank's present call has made no progress, or 0."},
    {"weft_rank_stopped", "gauge", once, write_stopped,
     "1 if a signal or a debugger has stopped the process."},
    {"weft_rank_failed", "gauge", once, write_failed, "1 if the rank knows that its communicator is broken."},
    {"weft_calls_total", "counter", for_each_kind, write_calls, "Calls that have started."},
    {"weft_call_bytes_total", "counter", for_each_kind, write_call_bytes,
     "Bytes of the calls that have started."},
    {DURATION, "histogram", for_each_kind, write_durations,
     "Durations of calls, estimated from those that were timed."},
    {"weft_rail_sent_bytes_total", "counter", for_each_rail, write_rail_bytes, "Bytes posted on a rail."},
    {"weft_rail_errors_total", "counter", for_each_rail, write_rail_errors,
     "Operations that failed on a rail."},
    {"weft_rail_failovers_total", "counter", for_each_rail, write_failovers,
     "Paths to a peer that were given up on a rail."},
};

/* Prometheus keeps `job` for itself. `UUID` is spelt as dcgm-exporter spells it. */
static struct weft_labels labels_of(const struct weft_counted_rank *rank) {
    const struct weft_ledger_head *head = &rank->report->head;
    struct weft_labels labels = weft_with_label((struct weft_labels){0}, "comm", rank->comm.text);
    labels = weft_with_label(labels, "rank", rank->rank.text);
    labels = weft_with_label(labels, "comm_name", head->name.text);
    labels = weft_with_label(labels, "job_id", head->job.text);
    return weft_with_label(labels, "UUID", head->gpu_uuid.text);
}

static void write_family(FILE *out, const struct family *family, const struct weft_census *census) {
    weft_write_heading(out, family->name, family->type, family->help);
    for (const struct weft_counted_rank *rank = census->ranks; rank < census->ranks + census->count; rank++)
        family->visit(
            &(struct subject){out, family->name, labels_of(rank), rank, .head = &rank->report->head},
            family->write);
}

static void write_number(FILE *out, const char *name, const char *help, size_t count) {
    weft_write_heading(out, name, "gauge", help);
    weft_write_count(out, name, (struct weft_labels){0}, count);
}

void weft_write_ranks(FILE *out, const struct weft_census *census) {
    write_number(out, "weft_ranks", "Ranks that are shown, counting each communicator's.", census->count);
    write_number(out, "weft_unreadable_ranks", "Ranks on the node that run another version of Weft.",
                 census->foreign);
    for (size_t i = 0; i < WEFT_LENGTH(families) && census->count > 0; i++)
        write_family(out, &families[i], census);
}
