/* Verdicts on made-up jobs, whose times are exact, and on damaged reports. */
#include "cli/status/views.h"
#include "observe/trace_file.h"
#include "support/unit.h"

#include <stdlib.h>

enum { RANKS = 8, STEPS = 200 };

#define MS WEFT_MILLISECOND

/* For how long a rank computes before a step's all-reduce, and is then held up in it for reasons of its own.
 */
struct pace {
    int64_t outside, inside;
};

typedef struct pace pace_fn(int rank, int step);

struct made_up_job {
    struct weft_seen_rank ranks[RANKS];
    struct weft_seen_comm comm;
};

/* A call that is short goes untimed. Each rank's clock is a day from the last one's. */
static void record_call(struct weft_recorder *recorder, int rank, int64_t began, int64_t ended) {
    int64_t offset = 86400 * WEFT_SECOND * (rank + 1);
    struct weft_entry *entry =
        weft_enter_collective(recorder, &(struct weft_shape){.collective = WEFT_BARRIER}, 1);
    if (ended - began < WEFT_NOTABLE_WAIT && entry->number % 16 != 1) {
        weft_end_call(recorder, entry);
        return;
    }
    weft_time_call(entry, began + offset);
    weft_end_call_at(recorder, entry, ended + offset);
}

static void play(struct made_up_job *job, pace_fn *pace) {
    struct weft_recorder recorders[RANKS];
    int64_t free_at[RANKS] = {0}, all_there = 0;
    for (int rank = 0; rank < RANKS; rank++)
        assert_ok(weft_recorder_open(&recorders[rank], rank, RANKS, false));
    for (int step = 0; step < STEPS; step++) {
        for (int rank = 0; rank < RANKS; rank++)
            if (free_at[rank] + pace(rank, step).outside > all_there)
                all_there = free_at[rank] + pace(rank, step).outside;
        for (int rank = 0; rank < RANKS; rank++) {
            int64_t began = free_at[rank] + pace(rank, step).outside;
            record_call(&recorders[rank], rank, began, free_at[rank] = all_there + pace(rank, step).inside);
        }
    }
    *job = (struct made_up_job){.comm = {1, RANKS, NULL, job->ranks}};
    for (int rank = 0; rank < RANKS; rank++) {
        struct weft_report *report = weft_report_take(recorders[rank].ledger, RANKS, WEFT_LEDGER_CALLS);
        assert_non_null(report);
        report->now = 86400 * WEFT_SECOND * (rank + 1) + free_at[rank];
        job->ranks[rank] = (struct weft_seen_rank){WEFT_PRESENT, .latest.report = report};
        weft_recorder_close(&recorders[rank]);
    }
}

static void end(struct made_up_job *job) {
    for (int rank = 0; rank < RANKS; rank++) free(job->ranks[rank].latest.report);
}

static int late_rank(pace_fn *pace) {
    struct made_up_job job;
    struct weft_verdict verdict;
    play(&job, pace);
    assert_ok(weft_judge(&job.comm, &(struct weft_link_records){0}, &verdict));
    end(&job);
    assert_int_equal(verdict.kind, verdict.ranks[0] >= 0 ? WEFT_HAS_LATE_RANK : WEFT_IS_HEALTHY);
    return verdict.ranks[0];
}

#define PACE(name, outside, inside)               \
    static struct pace name(int rank, int step) { \
        (void)rank, (void)step;                   \
        return (struct pace){outside, inside};    \
    }

static int64_t noise(int rank, int step, int64_t most) {
    return (int64_t)(derive((uint64_t)rank, (uint64_t)step) % (uint64_t)most);
}

PACE(late_in_a_tight_loop, rank == 3 ? 20 * MS : 0, 0)
PACE(late_in_long_steps, 500 * MS + (rank == 7 ? 20 * MS : 0) + noise(rank, step, 3 * MS), 5 * MS)
PACE(half_are_late, 10 * MS + (rank >= 4 ? 20 * MS + (rank == 6) * MS : 0), MS)
PACE(late_by_turns, 10 * MS + (rank == 1 + step % 2 ? (20 + rank) * MS : 0), MS)
PACE(late_at_every_tenth_call, step % 10 == 0 ? 50 * MS + (rank == 0) * 20 * MS : 0, 0)

static void stragglers_are_named(void **state) {
    (void)state;
    assert_int_equal(late_rank(late_in_a_tight_loop), 3);
    assert_int_equal(late_rank(late_in_long_steps), 7);
    assert_int_equal(late_rank(half_are_late), 6);
    assert_int_equal(late_rank(late_by_turns), 2);
    assert_int_equal(late_rank(late_at_every_tenth_call), 0);
}

PACE(even, 10 * MS, MS)
PACE(noisy, 10 * MS + noise(rank, step, 20 * MS), MS)
PACE(late_once, 10 * MS + (rank == 0 && step == STEPS - 5) * WEFT_SECOND, MS)
PACE(late_long_ago, 100 * MS + (rank == 2 && step < STEPS / 3) * 50 * MS, MS)
PACE(held_up_inside, 10 * MS, rank == 4 ? 20 * MS : MS)
PACE(late_by_a_trifle, WEFT_SECOND + (rank == 5) * 5 * MS, MS)

static void others_are_not(void **state) {
    (void)state;
    pace_fn *const paces[] = {even, noisy, late_once, late_long_ago, held_up_inside, late_by_a_trifle};
    for (size_t i = 0; i < LENGTH(paces); i++)
        if (late_rank(paces[i]) >= 0) fail_msg("pace %zu has a late rank", i);
}

/* Whatever passes the check can be judged and shown. */
static void damaged_reports_are_refused_or_harmless(void **state) {
    (void)state;
    static const int64_t extremes[] = {-1,        0,        RANKS, WEFT_LEDGER_KINDS + 1, INT64_MAX >> 2,
                                       INT64_MAX, INT64_MIN};
    struct made_up_job job;
    play(&job, late_in_a_tight_loop);
    job.comm.witness = &(struct weft_found_ledger){0};
    struct weft_report *report = job.ranks[0].latest.report;
    size_t bytes = weft_report_bytes(report), refused = 0;
    char *sound = memcpy(malloc(bytes), report, bytes);
    FILE *nowhere = fopen("/dev/null", "we");
    for (uint64_t round = 0, seed = 1; round < 1000; round++) {
        memcpy(report, sound, bytes);
        for (int i = 0; i < 6; i++) {
            int64_t word = i % 2 ? extremes[draw_below(&seed, LENGTH(extremes))] : (int64_t)draw(&seed);
            size_t words = (i < 4 ? sizeof *report : bytes) / sizeof word;
            memcpy((int64_t *)report + draw_below(&seed, words), &word, sizeof word);
        }
        struct weft_case one = {&job.comm, .links = {0}};
        if (!weft_report_is_sound(report, bytes, RANKS)) {
            refused++;
            continue;
        }
        assert_ok(weft_judge(one.comm, &one.links, &one.verdict));
        weft_status_as_text(nowhere, &one, 1);
        weft_status_as_json(nowhere, &one, 1);
        weft_trace_print(nowhere, report);
    }
    assert_in_range(refused, 100, 900);
    fclose(nowhere);
    free(sound);
    end(&job);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(stragglers_are_named),
                                       cmocka_unit_test(others_are_not),
                                       cmocka_unit_test(damaged_reports_are_refused_or_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
