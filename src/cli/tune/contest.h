/* `weft tune` holds a contest between the algorithms at each size. */
#ifndef WEFT_CLI_TUNE_CONTEST_H
#define WEFT_CLI_TUNE_CONTEST_H

#include "plan/plan.h"
#include "plan/tuning.h"

/* ---- arena.c: one rank's communicators and buffers ---- */

struct weft_contest_arena {
    weft_comm_t meeting; /* on host memory, for what the ranks tell each other */
    weft_comm_t comm;    /* makes the planner's own choice; the same one on the host */
    int rank, device;
    void *stream; /* NULL on the host */
    struct weft_cluster cluster;
    struct weft_planner *planner;
    void *input, *output;
    int64_t flood_calls; /* before each sample; none on one node */

    /* A communicator keeps its WEFT_ALGO, so each algorithm has its own. */
    int nforced;
    struct weft_forced {
        const struct weft_algorithm *algorithm;
        weft_comm_t comm;
    } forced[WEFT_MOST_ALGORITHMS];
};

/* The least that the buffers hold. */
enum { WEFT_FLOOD_BYTES = 256 << 10 };

/* These and weft_contest_hold() are collective, and give every rank the same result. The arena starts zeroed,
 * and is to be closed after a failure too. `gpus` is the value of -g. */
weft_status_t weft_arena_open(struct weft_contest_arena *arena, int gpus, size_t most_bytes);
void weft_arena_close(struct weft_contest_arena *arena);

/* A communicator that asks for the algorithm. It lasts until one of another collective is wanted. */
weft_status_t weft_arena_force(struct weft_contest_arena *arena, const struct weft_algorithm *algorithm,
                               weft_comm_t *comm);

/* ---- contest.c: timing the algorithms ---- */

struct weft_contest {
    enum weft_collective collective;
    size_t bytes;
    int nentrants;
    struct weft_entrant {
        const struct weft_algorithm *algorithm;
        weft_comm_t comm;
        int64_t calls; /* in a sample */
        double time_us;
    } entrants[WEFT_MOST_ALGORITHMS];
    int fastest, automatic;
};

enum { WEFT_MOST_SAMPLES = 99 };

/* Fills in a contest that has its collective and its size. Each time is the median of so many samples. */
weft_status_t weft_contest_hold(struct weft_contest_arena *arena, int samples, struct weft_contest *contest);

/* ---- record.c: rank 0's account of the contests ---- */

struct weft_record {
    const char *path;
    bool json;
    int factor; /* between sizes */

    struct weft_job job;
    struct weft_tuning table; /* of these contests alone */
    int ncontests, total;
    struct weft_contest last;
    const struct weft_algorithm *holder; /* of the table's latest entry */
};

/* Fails at once if the table could not be saved later. The record is to be closed after a failure too. */
weft_status_t weft_record_open(struct weft_record *record, struct weft_job job, int total);

/* Each collective's contests come together, from the smallest. */
weft_status_t weft_record_add(struct weft_record *record, const struct weft_contest *contest);

/* Replaces the file if `complete`, and otherwise leaves it as it was. */
weft_status_t weft_record_close(struct weft_record *record, bool complete);

#endif
