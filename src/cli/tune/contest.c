#include "cli/tune/contest.h"

#include "base/clock.h"
#include "cli/client.h"
#include "cli/times.h"

#include <stdlib.h>
#include <string.h>

static const int64_t sample_time = 10 * WEFT_MILLISECOND;

/* An algorithm that is predicted to be this many times slower than the best is not worth the wait. */
static const double hopeless = 20;

enum { MOST_CALLS = 10000 };

/* ---- Calls ---- */

struct call {
    weft_comm_t comm;
    enum weft_collective collective;
    size_t bytes;
};

static weft_status_t issue(const struct weft_contest_arena *arena, struct call call) {
    size_t blocks = weft_collective_is_whole(call.collective) ? 1 : (size_t)arena->cluster.nranks;
    size_t count = (call.bytes + blocks * sizeof(float) - 1) / (blocks * sizeof(float));
    void *in = arena->input, *out = arena->output, *stream = arena->stream;
    weft_comm_t comm = call.comm;
    switch (call.collective) {
    case WEFT_ALL_REDUCE: return weft_all_reduce(in, out, count, WEFT_FLOAT32, WEFT_SUM, comm, stream);
    case WEFT_REDUCE_SCATTER:
        return weft_reduce_scatter(in, out, count, WEFT_FLOAT32, WEFT_SUM, comm, stream);
    case WEFT_ALL_GATHER: return weft_all_gather(in, out, count, WEFT_FLOAT32, comm, stream);
    case WEFT_BROADCAST: return weft_broadcast(in, out, count, WEFT_FLOAT32, 0, comm, stream);
    case WEFT_REDUCE: return weft_reduce(in, out, count, WEFT_FLOAT32, WEFT_SUM, 0, comm, stream);
    case WEFT_ALL_TO_ALL: return weft_all_to_all(in, out, count, WEFT_FLOAT32, comm, stream);
    default: return weft_barrier(comm, stream);
    }
}

static weft_status_t repeat(const struct weft_contest_arena *arena, struct call call, int64_t times) {
    weft_status_t status = WEFT_OK;
    for (int64_t i = 0; i < times && status == WEFT_OK; i++) status = issue(arena, call);
    return weft_finish_calls(call.comm, arena->stream, weft_from_library(status));
}

/* The slowest rank's time for calls back to back. A few go before them, to bring the ranks into step. */
static weft_status_t time_calls(const struct weft_contest_arena *arena, struct call call, int64_t calls,
                                int64_t *time) {
    weft_status_t status = repeat(arena, (struct call){call.comm, .collective = WEFT_BARRIER}, 1);
    if (status == WEFT_OK) status = repeat(arena, call, calls / 4);
    int64_t start = weft_now();
    if (status == WEFT_OK) status = repeat(arena, call, calls);
    *time = weft_now() - start;
    if (status != WEFT_OK) return status;
    return weft_from_library(weft_all_reduce(time, time, 1, WEFT_INT64, WEFT_MAX, arena->meeting, NULL));
}

/* So many that they last as long as a sample. The first also opens the channels and warms the caches. */
static weft_status_t count_calls(const struct weft_contest_arena *arena, struct call call, int64_t *calls) {
    int64_t time = 0;
    weft_status_t status = repeat(arena, call, 1);
    for (*calls = 1; status == WEFT_OK; *calls *= 4) {
        status = time_calls(arena, call, *calls, &time);
        if (4 * time >= sample_time || *calls >= MOST_CALLS) break;
    }
    *calls = *calls * sample_time / (time + 1) + 1;
    return status;
}

/* A token bucket lets a link run above its rate until it is empty. Calls that are only a little too fast for
 * the link would take many samples to empty it, so long messages do that first. */
static struct call flood_of(const struct weft_contest_arena *arena) {
    return (struct call){arena->comm, WEFT_ALL_REDUCE, WEFT_FLOOD_BYTES};
}

/* ---- Entrants ---- */

static struct call call_on(weft_comm_t comm, const struct weft_contest *contest) {
    return (struct call){comm, contest->collective, contest->bytes};
}

static weft_status_t find_algorithm(const struct weft_contest_arena *arena, struct call call,
                                    const char **name) {
    weft_status_t status = repeat(arena, call, 1);
    return status == WEFT_OK ? weft_from_library(weft_comm_last_algorithm(call.comm, name)) : status;
}

/* The library may run another in its place, as when the switch has failed its self-test. */
static weft_status_t admit(struct weft_contest_arena *arena, struct weft_contest *contest,
                           const struct weft_algorithm *algorithm) {
    struct weft_entrant entrant = {.algorithm = algorithm};
    const char *ran = "";
    weft_status_t status = weft_arena_force(arena, algorithm, &entrant.comm);
    if (status == WEFT_OK) status = find_algorithm(arena, call_on(entrant.comm, contest), &ran);
    if (status != WEFT_OK || strcmp(ran, algorithm->name) != 0) return status;
    status = count_calls(arena, call_on(entrant.comm, contest), &entrant.calls);
    contest->entrants[contest->nentrants++] = entrant;
    return status;
}

static weft_status_t choose_entrants(struct weft_contest_arena *arena, struct weft_contest *contest) {
    const char *automatic = "";
    weft_status_t status = find_algorithm(arena, call_on(arena->comm, contest), &automatic);
    struct weft_question question = {contest->collective, contest->bytes, sizeof(float), sizeof(float),
                                     .switch_can_reduce = true};
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS];
    int count = weft_planner_candidates(arena->planner, &question, candidates);
    double best = weft_planner_choose(arena->planner, &question).predicted_us;
    for (int i = 0; i < count && status == WEFT_OK; i++) {
        bool is_automatic = strcmp(candidates[i].algorithm->name, automatic) == 0;
        if (is_automatic) contest->automatic = contest->nentrants;
        if (is_automatic || candidates[i].predicted_us <= hopeless * best)
            status = admit(arena, contest, candidates[i].algorithm);
    }
    if (status != WEFT_OK || contest->automatic < contest->nentrants) return status;
    return weft_fail(WEFT_INTERNAL_ERROR, "%s ran, but cannot be asked for", automatic);
}

/* ---- The contest ---- */

/* The entrants take turns, so that a noisy spell falls on all of them. */
weft_status_t weft_contest_hold(struct weft_contest_arena *arena, int samples, struct weft_contest *contest) {
    static int64_t times[WEFT_MOST_ALGORITHMS][WEFT_MOST_SAMPLES];
    struct weft_entrant *entrants = contest->entrants;
    weft_status_t status = choose_entrants(arena, contest);
    if (status == WEFT_OK && arena->cluster.nnodes > 1 && arena->flood_calls == 0)
        status = count_calls(arena, flood_of(arena), &arena->flood_calls);
    for (int sample = 0; sample < samples; sample++)
        for (int i = 0; i < contest->nentrants && status == WEFT_OK; i++) {
            status = repeat(arena, flood_of(arena), arena->flood_calls);
            if (status == WEFT_OK)
                status = time_calls(arena, call_on(entrants[i].comm, contest), entrants[i].calls,
                                    &times[i][sample]);
        }
    for (int i = 0; i < contest->nentrants && status == WEFT_OK; i++) {
        weft_sort_times(times[i], samples);
        int64_t median = times[i][samples / 2];
        entrants[i].time_us = (double)median / (double)entrants[i].calls / WEFT_MICROSECOND;
        if (entrants[i].time_us < entrants[contest->fastest].time_us) contest->fastest = i;
    }
    return status;
}
