/* The simulator's model of all ranks. Private to it. */
#ifndef WEFT_PLAN_SIMULATOR_STAGE_H
#define WEFT_PLAN_SIMULATOR_STAGE_H

#include "base/index.h"
#include "plan/model/route.h"
#include "plan/simulator/simulator.h"

/* Grows as things are first used. */
struct table {
    struct weft_index index;
    int capacity;
    void *items;
};

struct link {
    enum weft_link_kind kind;
    int node;
    double free_at, busy;
};

/* A route, with its links looked up. */
struct way {
    double latency;
    struct weft_work work;
    int first_crossing, nleaving, ncrossings;
};

struct crossing {
    int link;
    float gap, per_byte;
    bool merged;
};

struct channel {
    struct message {
        double time; /* when its sender's links are done with it, and once it is under way, when it arrives */
        double bytes;
    } messages[WEFT_CHANNEL_ROOM];
    short waiting, under_way; /* the latter are the first of the former */
    int way;
    int sleeping_sender, sleeping_receiver; /* lanes, or -1 */
};

struct lane {
    int rank, first_channel;
    struct weft_walk walk;
    int64_t slices_left;
};

struct alarm {
    double time;
    int lane; /* or ~channel, whose next message gets under way */
};

struct stage {
    const struct weft_cluster *cluster;
    const struct weft_schedule *schedules;
    double block_bytes[3]; /* of one slice, in each form */
    int nlanes;
    struct lane *lanes;
    struct link *cpus; /* by rank */

    struct table links, ways, channels;
    int ncrossings, most_crossings;
    struct crossing *crossings;
    int *ends; /* room for the channels of any one step */

    int nalarms, most_alarms;
    struct alarm *alarms; /* a heap */
    double end;
    bool failed;
};

/* ---- wires.c ---- */

/* The number of a channel, or -1 if memory ran out. */
int weft_stage_channel(struct stage *stage, int from, int to, int number, enum weft_switching switching);

/* Queues a message on some of a way's links. *start moves on from the present to when the last of them takes
 * it up, and its time to when all are done with it. */
void weft_stage_carry(struct stage *stage, int first_crossing, int count, struct message *message,
                      double *start);

/* Returns the items, which may have moved, or NULL if memory ran out; the old ones are then still there. */
void *weft_stage_make_room(void *items, int *capacity, int wanted, size_t bytes);

void weft_stage_free_wires(struct stage *stage);

/* ---- clock.c ---- */

/* Runs the lanes from time 0 until none can go on. */
void weft_stage_run(struct stage *stage);

#endif
