/* A schedule made ready to run: its loops unrolled, its lanes copied, and its peers turned into channels. */
#ifndef WEFT_EXECUTOR_HOST_PROGRAM_H
#define WEFT_EXECUTOR_HOST_PROGRAM_H

#include "channel/channel.h"
#include "plan/schedule.h"

enum { WEFT_PROGRAM_LANES = WEFT_SCHEDULE_LANES * WEFT_MAX_LANES };

_Static_assert(WEFT_SCHEDULE_CHANNELS *WEFT_MAX_LANES <= WEFT_COLLECTIVE_CHANNELS,
               "each copy has its channels");

/* One source or destination. */
struct weft_end {
    struct weft_channel *channel; /* NULL unless it is a peer */
    uint8_t kind;
    int block;                  /* the first of `set` */
    const struct weft_set *set; /* of blocks */
};

/* One turn of one step. */
struct weft_move {
    const struct weft_step *step;
    int turn;
    int block, nblocks; /* the first of the step's */
    int nsources, ndestinations;
    struct weft_end *sources, *destinations; /* an output comes first among the destinations */
    uint8_t *forms;                          /* of the sources */
    bool copies, writes_output;
};

struct weft_program {
    struct weft_schedule schedule;
    int copies;
    int nlanes; /* lane i belongs to copy i / schedule.nlanes */
    struct weft_program_lane {
        struct weft_move *first, *end;
    } lanes[WEFT_PROGRAM_LANES];
    int widest_move; /* in sources and destinations together */

    int nsending;
    struct weft_channel **sending;

    struct weft_move *moves;
    struct weft_end *ends;
    uint8_t *forms;
};

/* Takes the schedule over, and opens the channels. After a failure too, the program is to be freed. */
weft_status_t weft_program_bind(struct weft_program *program, struct weft_schedule schedule, int copies,
                                struct weft_mesh *mesh);
void weft_program_free(
    struct weft_program *program); /* but for the schedule, which is the planner's to free */

#endif
