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
    int64_t receiving; /* before it computes */
};

typedef struct pace pace_fn(int rank, int step);

struct made_up_job {
    struct weft_seen_rank ranks[RANKS];
    struct weft_seen_comm comm;
};

/* Each rank's is a day from the last one's. */
static int64_t on_clock_of(int rank, int64_t time) {
    return 86400 * WEFT_SECOND * (rank + 1) + time;
}

/* A call that is short goes untimed. */
static void record_call(struct weft_recorder *recorder, int rank, int64_t began, int64_t ended) {
    struct weft_entry *entry =
        weft_enter_collective(recorder, &(struct weft_shape){.collective = WEFT_BARRIER}, 1);
    if (ended - began < WEFT_NOTABLE_WAIT && entry->number % 16 != 1) {
        weft_end_call(recorder, entry);
        return;
    }
    weft_time_call(entry, on_clock_of(rank, began));
    weft_end_call_at(recorder, entry, on_clock_of(rank, ended));
}

static void record_receive(struct weft_recorder *recorder, int rank, int64_t began, int64_t ended) {
    struct weft_entry *entry = weft_enter_transfer(recorder, WEFT_KIND_RECEIVE, rank - 1, 0, 8);
    weft_time_call(entry, on_clock_of(rank, began));
    weft_end_call_at(recorder, entry, on_clock_of(rank, ended));
}

static void play(struct made_up_job *job, pace_fn *pace) {
    struct weft_recorder recorders[RANKS];
    int64_t free_at[RANKS] = {0}, all_there = 0;
    for (int rank = 0; rank < RANKS; rank++)
        assert_ok(weft_recorder_open(&recorders[rank], rank, RANKS, false));
    for (int step = 0; step < STEPS; step++) {
        for (int rank = 0; rank < RANKS; rank++) {
            int64_t began = free_at[rank];
            free_at[rank] += pace(rank, step).receiving;
            if (free_at[rank] > began) record_receive(&recorders[rank], rank, began, free_at[rank]);
        }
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
        report->now = on_clock_of(rank, free_at[rank]);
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

#define PACE(name, computing, ...)                              \
    static struct pace name(int rank, int step) {               \
        (void)rank, (void)step;                                 \
        return (struct pace){computing, .inside = __VA_ARGS__}; \
    }

static int64_t noise(int rank, int step, int64_t most) {
    return (int64_t)(derive((uint64_t)rank, (uint64_t)step) % (uint64_t)most);
}

PACE(late_in_a_tight_loop, rank == 3 ? 20 * MS : 0, 0)
PACE(late_in_long_steps, 500 * MS + (rank == 7 ? 20 * MS : 0) + noise(rank, step, 3 * MS), 5 * MS)
PACE(half_are_late, 10 * MS + (rank >= 4 ? 20 * MS + (rank == 6) * MS : 0), MS)
PACE(late_by_turns, 10 * MS + (rank == 1 + step % 2 ? (20 + rank) * MS : 0), MS)
PACE(late_at_every_tenth_call, step % 10 == 0 ? 50 * MS + (rank == 0) * 20 * MS : 0, 0)
PACE(late_before_a_send, 10 * MS + (rank == 2) * 20 * MS, MS, .receiving = (rank == 3) * 31 * MS)

static void stragglers_are_named(void **state) {
    (void)state;
    assert_int_equal(late_rank(late_in_a_tight_loop), 3);
    assert_int_equal(late_rank(late_in_long_steps), 7);
    assert_int_equal(late_rank(half_are_late), 6);
    assert_int_equal(late_rank(late_by_turns), 2);
    assert_int_equal(late_rank(late_at_every_tenth_call), 0);
    assert_int_equal(late_rank(late_before_a_send), 2);
}

PACE(even, 10 * MS, MS)
PACE(noisy, 10 * MS + noise(rank, step, 20 * MS), MS)
PACE(late_once, 10 * MS + (rank == 0 && step == STEPS - 5) * WEFT_SECOND, MS)
PACE(late_long_ago, 100 * MS + (rank == 2 && step < STEPS / 3) * 50 * MS, MS)
PACE(held_up_inside, 10 * MS, rank == 4 ? 20 * MS : MS)
PACE(unlucky_in_a_young_job, 2 * MS + (rank == 6 && step % 40 == 9) * 6 * MS, MS)
PACE(late_by_a_trifle, WEFT_SECOND + (rank == 5) * 5 * MS, MS)
PACE(pipeline, 10 * MS, MS, .receiving = 10 * MS * rank)

static void others_are_not(void **state) {
    (void)state;
    pace_fn *const paces[] = {
        unlucky_in_a_young_job, even,    noisy, late_once, late_long_ago, held_up_inside,
        late_by_a_trifle,       pipeline};
    for (size_t i = 0; i < LENGTH(paces); i++)
        if (late_rank(paces[i]) >= 0) fail_msg("pace %zu has a late rank", i);
}

/* All ranks but one have waited for some seconds in the first collective. That one has a receive open. */
static struct weft_verdict verdict_on_listener(int listener, int source, int64_t waited) {
    struct made_up_job job = {.comm = {1, RANKS, NULL, job.ranks}};
    for (int rank = 0; rank < RANKS; rank++) {
        struct weft_recorder recorder;
        struct weft_shape shape = {.collective = WEFT_BARRIER};
        assert_ok(weft_recorder_open(&recorder, rank, RANKS, false));
        if (rank == listener) {
            weft_start_transfer(&recorder, false, source, 0, 8);
            weft_begin_wait(&recorder, NULL, on_clock_of(rank, -waited));
        } else {
            weft_begin_wait(&recorder, weft_enter_collective(&recorder, &shape, 1),
                            on_clock_of(rank, -3 * WEFT_SECOND));
        }
        weft_set(&recorder.ledger->head.awaited, 1 + (rank == listener ? source : listener));
        struct weft_report *report = weft_report_take(recorder.ledger, RANKS, 1);
        assert_non_null(report);
        report->now = on_clock_of(rank, 0);
        job.ranks[rank] = (struct weft_seen_rank){WEFT_PRESENT, .latest.report = report};
        weft_recorder_close(&recorder);
    }
    struct weft_verdict verdict;
    assert_ok(weft_judge(&job.comm, &(struct weft_link_records){0}, &verdict));
    end(&job);
    return verdict;
}

static void an_open_receive_hides_no_late_rank(void **state) {
    (void)state;
    const struct weft_verdict verdicts[] = {verdict_on_listener(5, WEFT_ANY_SOURCE, 60 * WEFT_SECOND),
                                            verdict_on_listener(5, 2, MS)};
    for (size_t i = 0; i < LENGTH(verdicts); i++) {
        assert_int_equal(verdicts[i].kind, WEFT_HAS_LATE_RANK);
        assert_int_equal(verdicts[i].ranks[0], 5);
        assert_non_null(strstr(verdicts[i].text, "recv(8 bytes"));
    }
    assert_int_equal(verdict_on_listener(5, 2, 3 * WEFT_SECOND).kind, WEFT_HAS_DIFFERENT_CALLS);
}

/* Chance seldom hits these few words. */
static void a_report_names_only_ranks_that_there_are(void **state) {
    (void)state;
    struct made_up_job job;
    play(&job, even);
    struct weft_report *report = job.ranks[0].latest.report;
    weft_word *const ranks[] = {&report->head.rank, &report->head.awaited, &report->head.failure.lost};
    for (size_t i = 0; i < 2 * LENGTH(ranks); i++) {
        assert_true(weft_report_is_sound(report, weft_report_bytes(report), RANKS));
        weft_set(ranks[i / 2], i % 2 ? RANKS + 1 : -2);
        assert_false(weft_report_is_sound(report, weft_report_bytes(report), RANKS));
        weft_set(ranks[i / 2], 0);
    }
    end(&job);
}

/* Whatever passes the check can be judged and shown. */
static void damaged_reports_are_refused_or_harmless(void **state) {
    (void)state;
    static const int64_t extremes[] = {-1,        0,        RANKS, WEFT_LEDGER_KINDS + 1, INT64_MAX >> 2,
                                       INT64_MAX, INT64_MIN};
    struct made_up_job job;
    play(&job, pipeline);
    job.comm.witness = &(struct weft_found_ledger){0};
    struct weft_report *report = job.ranks[1].latest.report;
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

/* Each GPU has waited so many milliseconds in a look of 400. */
static int late_replayer(const int waits[RANKS], int new_calls) {
    struct made_up_job job;
    struct weft_verdict verdict;
    play(&job, even);
    for (int rank = 0; rank < RANKS; rank++) {
        struct weft_report *report = job.ranks[rank].latest.report;
        report->head.device = 0;
        report->head.waited = WEFT_SECOND * rank + waits[rank] * MS;
        job.ranks[rank].first =
            (struct weft_first_sighting){report->now - 400 * MS, WEFT_SECOND * rank, STEPS - new_calls};
    }
    assert_ok(weft_judge(&job.comm, &(struct weft_link_records){0}, &verdict));
    end(&job);
    return verdict.ranks[0];
}

static void replays_are_judged_by_their_waits(void **state) {
    (void)state;
    static const int one_is_late[RANKS] = {80, 85, 82, 4, 79, 90, 81, 80};
    assert_int_equal(late_replayer(one_is_late, 0), 3);
    assert_int_equal(late_replayer(one_is_late, 1), -1);
    assert_int_equal(late_replayer((int[]){200, 210, 190, 150, 220, 205, 199, 180}, 0), -1);
    assert_int_equal(late_replayer((int[]){3, 300, 2, 4, 1, 5, 3, 2}, 0), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(stragglers_are_named),
                                       cmocka_unit_test(others_are_not),
                                       cmocka_unit_test(replays_are_judged_by_their_waits),
                                       cmocka_unit_test(an_open_receive_hides_no_late_rank),
                                       cmocka_unit_test(a_report_names_only_ranks_that_there_are),
                                       cmocka_unit_test(damaged_reports_are_refused_or_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
