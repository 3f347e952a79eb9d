#include "base/clock.h"
#include "cli/tune/contest.h"

#include <stdlib.h>
#include <string.h>

static const int64_t sample_time = 10 * WEFT_MILLISECOND;

/* An algorithm that is predicted to be this many times slower than the best is not worth the wait. */
static const double hopeless = 20;

enum { MOST_CALLS = 10000, PAGE_BYTES = 4096 };

/* The library keeps its messages apart from this program's. */
static weft_status_t checked(weft_status_t status) {
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s", weft_last_error());
}

/* ---- Opening and closing ---- */

/* The library's own cluster is private to it, but this one has the same layout. */
static weft_status_t map_cluster(struct weft_arena *arena, int nranks) {
    struct weft_settings settings;
    struct weft_place own, *all = calloc((size_t)nranks, sizeof own);
    weft_status_t status = all ? weft_settings_read(&settings) : weft_fail_memory("the ranks' places");
    if (status == WEFT_OK) status = weft_place_detect(&settings, "", &own);
    if (status == WEFT_OK)
        status = checked(weft_all_gather(&own, all, sizeof own, WEFT_UINT8, arena->comm, NULL));
    if (status == WEFT_OK) status = weft_cluster_build(all, nranks, settings.deterministic, &arena->cluster);
    if (status == WEFT_OK) status = weft_planner_create(&settings, &arena->planner);
    free(all);
    return status == WEFT_OK ? weft_planner_survey(arena->planner, &arena->cluster) : status;
}

weft_status_t weft_arena_open(struct weft_arena *arena, size_t most_bytes) {
    unsetenv("WEFT_ALGO");
    unsetenv("NCCL_ALGO");
    unsetenv("WEFT_TUNING_FILE");
    weft_status_t status = checked(weft_comm_init_from_env(&arena->comm));
    if (status != WEFT_OK) return status;
    int nranks = 0;
    weft_comm_rank(arena->comm, &arena->rank);
    weft_comm_count(arena->comm, &nranks);
    if (nranks == 1)
        return weft_fail(WEFT_INVALID_ARGUMENT, "a single rank has no algorithms to choose from");

    size_t bytes = ((most_bytes + (size_t)nranks * sizeof(float)) / PAGE_BYTES + 1) * PAGE_BYTES;
    arena->input = aligned_alloc(PAGE_BYTES, bytes);
    arena->output = aligned_alloc(PAGE_BYTES, bytes);
    if (!arena->input || !arena->output) return weft_fail_memory("the buffers; lower -e");
    memset(arena->input, 0, bytes);
    memset(arena->output, 0, bytes);
    return map_cluster(arena, nranks);
}

static void dismiss_forced(struct weft_arena *arena) {
    while (arena->nforced > 0) weft_comm_destroy(arena->forced[--arena->nforced].comm);
}

void weft_arena_close(struct weft_arena *arena) {
    dismiss_forced(arena);
    if (arena->comm) weft_comm_destroy(arena->comm);
    weft_planner_destroy(arena->planner);
    weft_cluster_free(&arena->cluster);
    free(arena->input);
    free(arena->output);
}

static weft_status_t force(struct weft_arena *arena, const struct weft_algorithm *algorithm,
                           weft_comm_t *comm) {
    if (arena->nforced > 0 && arena->forced->algorithm->collective != algorithm->collective)
        dismiss_forced(arena);
    for (int i = 0; i < arena->nforced; i++)
        if (arena->forced[i].algorithm == algorithm) return *comm = arena->forced[i].comm, WEFT_OK;
    char rule[64];
    snprintf(rule, sizeof rule, "%s:%s", weft_collective_name(algorithm->collective), algorithm->name);
    weft_status_t status = setenv("WEFT_ALGO", rule, 1) == 0 ? WEFT_OK : weft_fail_memory("a setting");
    /* Once all are past the last rendezvous, the next can be at the same root, and so on the same network. */
    if (status == WEFT_OK) status = checked(weft_barrier(arena->comm, NULL));
    if (status == WEFT_OK) status = checked(weft_comm_init_from_env(comm));
    if (status == WEFT_OK) arena->forced[arena->nforced++] = (struct weft_forced){algorithm, *comm};
    return status;
}

/* ---- Timing ---- */

static weft_status_t call(const struct weft_arena *arena, const struct weft_contest *contest,
                          weft_comm_t comm) {
    size_t blocks = weft_collective_is_whole(contest->collective) ? 1 : (size_t)arena->cluster.nranks;
    size_t count = (contest->bytes + blocks * sizeof(float) - 1) / (blocks * sizeof(float));
    void *in = arena->input, *out = arena->output;
    switch (contest->collective) {
    case WEFT_ALL_REDUCE: return weft_all_reduce(in, out, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL);
    case WEFT_REDUCE_SCATTER: return weft_reduce_scatter(in, out, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL);
    case WEFT_ALL_GATHER: return weft_all_gather(in, out, count, WEFT_FLOAT32, comm, NULL);
    case WEFT_BROADCAST: return weft_broadcast(in, out, count, WEFT_FLOAT32, 0, comm, NULL);
    case WEFT_REDUCE: return weft_reduce(in, out, count, WEFT_FLOAT32, WEFT_SUM, 0, comm, NULL);
    case WEFT_ALL_TO_ALL: return weft_all_to_all(in, out, count, WEFT_FLOAT32, comm, NULL);
    default: return weft_barrier(comm, NULL);
    }
}

/* The slowest rank's time for calls back to back. As many go before them, to use up a link's allowance for
 * bursts. */
static weft_status_t time_calls(const struct weft_arena *arena, const struct weft_contest *contest,
                                weft_comm_t comm, int64_t calls, int64_t *time) {
    weft_status_t status = weft_barrier(comm, NULL);
    for (int64_t i = 0; i < calls && calls > 1 && status == WEFT_OK; i++) status = call(arena, contest, comm);
    int64_t start = weft_now();
    for (int64_t i = 0; i < calls && status == WEFT_OK; i++) status = call(arena, contest, comm);
    *time = weft_now() - start;
    if (status == WEFT_OK) status = weft_all_reduce(time, time, 1, WEFT_INT64, WEFT_MAX, arena->comm, NULL);
    return checked(status);
}

/* Also opens the channels and warms the caches. */
static weft_status_t count_calls(const struct weft_arena *arena, const struct weft_contest *contest,
                                 weft_comm_t comm, int64_t *calls) {
    int64_t time = 0;
    weft_status_t status = time_calls(arena, contest, comm, 1, &time);
    for (*calls = 1; status == WEFT_OK; *calls *= 4) {
        status = time_calls(arena, contest, comm, *calls, &time);
        if (4 * time >= sample_time || *calls >= MOST_CALLS) break;
    }
    *calls = *calls * sample_time / (time + 1) + 1;
    return status;
}

static weft_status_t choose_entrants(struct weft_arena *arena, struct weft_contest *contest) {
    const char *automatic = "";
    weft_status_t status = checked(call(arena, contest, arena->comm));
    if (status == WEFT_OK) status = checked(weft_comm_last_algorithm(arena->comm, &automatic));
    struct weft_question question = {contest->collective, contest->bytes, sizeof(float), sizeof(float),
                                     false};
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS];
    int count = weft_planner_candidates(arena->planner, &question, candidates);
    double best = weft_planner_choose(arena->planner, &question).predicted_us;
    for (int i = 0; i < count; i++) {
        bool is_automatic = strcmp(candidates[i].algorithm->name, automatic) == 0;
        if (is_automatic) contest->automatic = contest->nentrants;
        if (is_automatic || candidates[i].predicted_us <= hopeless * best)
            contest->entrants[contest->nentrants++].algorithm = candidates[i].algorithm;
    }
    return status;
}

static int compare_times(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The entrants take turns, so that a noisy spell falls on all of them. */
weft_status_t weft_arena_hold(struct weft_arena *arena, int samples, struct weft_contest *contest) {
    static int64_t times[WEFT_MOST_ALGORITHMS][WEFT_MOST_SAMPLES];
    weft_comm_t comms[WEFT_MOST_ALGORITHMS] = {0};
    int64_t calls[WEFT_MOST_ALGORITHMS] = {0};
    weft_status_t status = choose_entrants(arena, contest);
    int count = contest->nentrants;
    for (int i = 0; i < count && status == WEFT_OK; i++) {
        status = force(arena, contest->entrants[i].algorithm, &comms[i]);
        if (status == WEFT_OK) status = count_calls(arena, contest, comms[i], &calls[i]);
    }
    for (int sample = 0; sample < samples; sample++)
        for (int i = 0; i < count && status == WEFT_OK; i++)
            status = time_calls(arena, contest, comms[i], calls[i], &times[i][sample]);
    for (int i = 0; i < count && status == WEFT_OK; i++) {
        qsort(times[i], (size_t)samples, sizeof **times, compare_times);
        int64_t median = times[i][samples / 2];
        contest->entrants[i].time_us = (double)median / (double)calls[i] / WEFT_MICROSECOND;
        if (contest->entrants[i].time_us < contest->entrants[contest->fastest].time_us) contest->fastest = i;
    }
    return status;
}
