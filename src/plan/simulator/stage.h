/* The simulator's model of all ranks. Private to it. */
#ifndef WEFT_PLAN_SIMULATOR_STAGE_H
#define WEFT_PLAN_SIMULATOR_STAGE_H

#include "base/index.h"
#include "plan/model/route.h"
#include "plan/simulator/simulator.h"

/* Grows at its end. */
#define LIST_OF(type)        \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }

/* The new last item, or NULL if memory ran out, which the stage remembers. */
#define APPEND(stage, list)                                                                                \
    ((list).count < (list).capacity ||                                                                     \
             ((list).items = weft_stage_grow(stage, (list).items, &(list).capacity, sizeof *(list).items), \
              !(stage)->failed)                                                                            \
         ? &(list).items[(list).count++]                                                                   \
         : NULL)

/* How each domain's messages follow from the first one's: by adding its number to their peers' domains, or by
 * an exclusive or. */
enum symmetry { NO_SYMMETRY, ROTATED, MIRRORED };

/* ---- What every run of a choice shares ---- */

struct link {
    enum weft_link_kind kind;
    int node;
    double free_at, busy;
};

/* A route, with its links looked up. */
struct way {
    double latency;
    struct weft_work work;
    int first_crossing;
    short nleaving, ncrossings;
};

struct crossing {
    int link;
    float gap, per_byte;
    bool merged;
};

/* A step, with its channels looked up. Those are in the stage's `ends`: its sources', and then the others. */
struct cue {
    double work, bytes; /* of each message that it sends */
    int first_end;
    uint16_t nreceived, nends;
    int back, turns; /* after the last step of a loop: how far it is to the first, and how often it runs */
};

/* One lane of one rank's schedule. */
struct part {
    int rank, first_cue, end_cue;
};

/* ---- The state of one run ---- */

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
    struct part part;
    int cue, turn;
    struct channel *channels; /* of its copy */
    int64_t slices_left;
};

struct alarm {
    double time;
    int lane; /* or ~channel, whose next message gets under way */
};

struct stage {
    const struct weft_cluster *cluster;
    double block_bytes[3];  /* of one slice, in each form */
    enum symmetry symmetry; /* if there is one, only the first domain is on the stage */
    bool failed;

    LIST_OF(struct part) parts;
    LIST_OF(struct cue) cues;
    LIST_OF(int) ends;
    LIST_OF(int) ways_of_channels; /* of one copy */
    LIST_OF(struct way) ways;
    LIST_OF(struct crossing) crossings;
    LIST_OF(struct link) links;
    struct weft_index channel_numbers, way_numbers, link_numbers;

    int nlanes;
    struct lane *lanes;
    struct channel *channels;
    struct link *cpus;            /* by rank */
    LIST_OF(struct alarm) alarms; /* a heap */
    double end;
};

/* ---- symmetry.c ---- */

/* It goes by the first rank of each domain, so the others may prove it wrong. */
weft_status_t weft_find_symmetry(const struct weft_cluster *cluster, const struct weft_algorithm *algorithm,
                                 enum symmetry *symmetry);

/* The rank that is to the first domain what `rank` is to the viewer's. */
int weft_rank_seen_from(const struct weft_cluster *cluster, enum symmetry symmetry, int viewer, int rank);

/* ---- wires.c ---- */

/* Returns the items, which may have moved. If memory ran out they have not, and the stage has failed. */
void *weft_stage_grow(struct stage *stage, void *items, int *capacity, size_t bytes);

/* The number of a channel within a copy, or -1 if memory ran out. */
int weft_stage_channel(struct stage *stage, int from, int to, int number, enum weft_switching switching);

/* After the last call of that. */
void weft_stage_forget_numbers(struct stage *stage);

/* ---- script.c ---- */

/* Whether a loop takes cues of its own for each turn. */
bool weft_loop_varies(const struct weft_schedule *schedule, const struct weft_step *loop);

/* Ranks are added in order. */
void weft_stage_add_rank(struct stage *stage, const struct weft_schedule *schedule);

/* ---- clock.c ---- */

/* Runs the lanes from time 0 until none can go on. */
void weft_stage_run(struct stage *stage);

#endif
