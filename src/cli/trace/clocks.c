/* Aligning the ranks' clocks.
 *
 * The ranks of a host share one. Between hosts, wall clocks give a first guess, and the calls correct it:
 * where every rank needs every other, none ends a call before all have begun it. */
#include "cli/trace/track.h"

#include <stdlib.h>
#include <string.h>

/* Two clocks of one host, as from their wall clocks. More than this takes a step, a reboot or a namespace. */
static const int64_t same_clock = 10 * WEFT_MILLISECOND;

/* As far as a file's times go, so that an offset can be added to them however many clocks led to it. */
static const int64_t farthest = INT64_MAX >> 2;

struct clock {
    const struct weft_track *track; /* its first */
    bool is_set, is_bounded;
    int64_t offset, least, most;
};

static int64_t wall_offset(const struct weft_track *track) {
    return track->wall_time - track->written;
}

static struct clock *find_clock(struct clock *clocks, const struct weft_track *track) {
    struct clock *clock = clocks;
    while (clock->track && (strcmp(clock->track->host, track->host) != 0 ||
                            llabs(wall_offset(clock->track) - wall_offset(track)) > same_clock))
        clock++;
    if (!clock->track)
        *clock =
            (struct clock){track, .offset = wall_offset(track), .least = -WEFT_NEVER, .most = WEFT_NEVER};
    return clock;
}

static bool joins_all(const struct weft_traced_call *call) {
    static const char *const openings[] = {"all_reduce(", "all_gather(", "reduce_scatter(", "all_to_all(",
                                           "barrier("};
    bool is_such = false;
    for (size_t i = 0; i < WEFT_LENGTH(openings); i++)
        is_such |= strncmp(call->call.text, openings[i], strlen(openings[i])) == 0;
    return is_such && call->is_collective && *call->algorithm && call->began > 0 && call->ended > 0;
}

/* From the newest call back, until the clocks' drift makes the bounds cross. */
static void narrow(struct clock *clock, const struct weft_track *track, const struct weft_track *reference,
                   int64_t offset) {
    size_t j = reference->ncalls;
    for (size_t i = track->ncalls; i-- > 0;) {
        const struct weft_traced_call *own = &track->calls[i];
        if (!joins_all(own)) continue;
        while (j > 0 &&
               (!reference->calls[j - 1].is_collective || reference->calls[j - 1].number > own->number))
            j--;
        if (j == 0) return;
        const struct weft_traced_call *other = &reference->calls[j - 1];
        if (other->number != own->number || !joins_all(other)) continue;
        int64_t least = other->began - own->ended + offset, most = other->ended - own->began + offset;
        if (least < -farthest || most > farthest) return;
        if (least > most || least > clock->most || most < clock->least) return;
        if (least > clock->least) clock->least = least;
        if (most < clock->most) clock->most = most;
        clock->is_bounded = true;
    }
}

/* In each communicator, bounds the clocks that are not set by one that is. */
static void compare_calls(const struct weft_tracks *tracks, struct clock **clock_of) {
    for (size_t first = 0, end = 0; first < tracks->count; first = end) {
        size_t reference = tracks->count;
        for (; end < tracks->count && tracks->each[end].id == tracks->each[first].id; end++)
            if (reference == tracks->count && clock_of[end]->is_set) reference = end;
        for (size_t i = first; i < end && reference < tracks->count; i++)
            if (!clock_of[i]->is_set)
                narrow(clock_of[i], &tracks->each[i], &tracks->each[reference], clock_of[reference]->offset);
    }
}

/* A wall clock that fits is likely to be better than the bounds. Returns whether it has set any. */
static bool set_bounded(struct clock *clocks) {
    bool any = false;
    for (struct clock *clock = clocks; clock->track; clock++) {
        if (clock->is_set || !clock->is_bounded) continue;
        if (clock->offset < clock->least || clock->offset > clock->most)
            clock->offset = clock->least + (clock->most - clock->least) / 2;
        any = clock->is_set = true;
    }
    return any;
}

static void align(struct weft_tracks *tracks, struct clock *clocks, struct clock **clock_of) {
    for (size_t i = 0; i < tracks->count; i++) clock_of[i] = find_clock(clocks, &tracks->each[i]);
    for (struct clock *anchor = clocks; anchor->track; anchor++) {
        if (anchor->is_set) continue;
        anchor->is_set = true;
        do compare_calls(tracks, clock_of);
        while (set_bounded(clocks));
    }
    for (size_t i = 0; i < tracks->count; i++) {
        const struct clock *clock = clock_of[i];
        tracks->each[i].offset = clock->offset;
        tracks->each[i].uncertainty = clock->is_bounded ? clock->most - clock->least
                                      : clock == clocks ? 0
                                                        : -1;
    }
}

weft_status_t weft_tracks_align(struct weft_tracks *tracks) {
    struct clock *clocks = calloc(tracks->count + 1, sizeof *clocks),
                 **clock_of = calloc(tracks->count + 1, sizeof(void *));
    weft_status_t status = clocks && clock_of ? WEFT_OK : weft_fail_memory("the ranks' clocks");
    if (status == WEFT_OK) align(tracks, clocks, clock_of);
    free(clocks);
    free(clock_of);
    return status;
}
