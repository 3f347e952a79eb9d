/* Runs the lanes' steps in the order of time. */
#include "plan/simulator/stage.h"

static double later(double a, double b) {
    return a > b ? a : b;
}

/* ---- Alarms ---- */

static void set_alarm(struct stage *stage, int lane, double time) {
    int place = stage->alarms.count;
    const struct alarm *room = APPEND(stage, stage->alarms);
    if (!room) return;
    struct alarm *heap = stage->alarms.items;
    for (; place > 0 && heap[(place - 1) / 2].time > time; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = (struct alarm){time, lane};
}

static struct alarm take_alarm(struct stage *stage) {
    int count = --stage->alarms.count, place = 0;
    struct alarm *heap = stage->alarms.items, first = heap[0], last = heap[count];
    for (int child; (child = 2 * place + 1) < count; place = child) {
        child += (child + 1 < count) & (heap[child + 1].time < heap[child].time);
        if (heap[child].time >= last.time) break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

static void wake(struct stage *stage, int *sleeper, double time) {
    if (*sleeper >= 0) set_alarm(stage, *sleeper, time);
    *sleeper = -1;
}

/* ---- Messages ---- */

/* Queues a message on some of a way's links, and moves its time on to when all are done with it. Returns when
 * the last of them takes it up. */
static double carry(struct stage *stage, int first_crossing, int count, struct message *message, double now) {
    double start = now;
    for (int i = 0; i < count; i++) {
        const struct crossing *crossing = &stage->crossings.items[first_crossing + i];
        struct link *link = &stage->links.items[crossing->link];
        double time =
            weft_charge_for((struct weft_charge){crossing->gap, crossing->per_byte}, message->bytes);
        double turn = later(link->free_at, now);
        link->free_at = turn + time;
        link->busy += time;
        if (crossing->merged) continue;
        start = later(turn, start);
        message->time = later(link->free_at, message->time);
    }
    return start;
}

/* A message meets the receiver's links only once it has its turn on the sender's. */
static void get_under_way(struct stage *stage, struct channel *channel, double now) {
    const struct way *way = &stage->ways.items[channel->way];
    struct message *message = &channel->messages[channel->under_way++];
    carry(stage, way->first_crossing + way->nleaving, way->ncrossings - way->nleaving, message, now);
    message->time += way->latency;
    wake(stage, &channel->sleeping_receiver, message->time);
}

static void post(struct stage *stage, struct channel *channel, struct message message, double now) {
    const struct way *way = &stage->ways.items[channel->way];
    double start = carry(stage, way->first_crossing, way->nleaving, &message, now);
    channel->messages[channel->waiting++] = message;
    if (start > now)
        set_alarm(stage, ~(int)(channel - stage->channels), start);
    else
        get_under_way(stage, channel, now);
}

static void release(struct stage *stage, struct channel *channel, double time) {
    channel->waiting--;
    channel->under_way--;
    for (int i = 1; i < WEFT_CHANNEL_ROOM; i++) channel->messages[i - 1] = channel->messages[i];
    wake(stage, &channel->sleeping_sender, time);
}

/* ---- Steps ---- */

/* Moves *time on to when the step's messages are all there. Returns false if the lane must sleep. */
static bool prepare(struct stage *stage, int lane, const struct cue *cue, double *time) {
    for (int end = 0; end < cue->nends; end++) {
        struct channel *channel = &stage->lanes[lane].channels[stage->ends.items[cue->first_end + end]];
        bool sends = end >= cue->nreceived;
        if (sends ? channel->waiting == WEFT_CHANNEL_ROOM : channel->under_way == 0) {
            *(sends ? &channel->sleeping_sender : &channel->sleeping_receiver) = lane;
            return false;
        }
        if (!sends) *time = later(*time, channel->messages[0].time);
    }
    return true;
}

/* Data flows onto the wire while the step is still at work on it. Returns when the step is done. */
static double perform(struct stage *stage, const struct lane *lane, const struct cue *cue, double now) {
    double done = now + cue->work;
    for (int end = 0; end < cue->nends; end++) {
        struct channel *channel = &lane->channels[stage->ends.items[cue->first_end + end]];
        if (end < cue->nreceived)
            release(stage, channel, done);
        else
            post(stage, channel, (struct message){done, cue->bytes}, now);
    }
    return done;
}

static void move_on(struct lane *lane, const struct cue *cue) {
    if (cue->turns > 1 && ++lane->turn < cue->turns) {
        lane->cue -= cue->back;
        return;
    }
    if (cue->turns > 1) lane->turn = 0;
    if (++lane->cue < lane->part.end_cue) return;
    lane->cue = lane->part.first_cue;
    lane->slices_left--;
}

/* A GPU runs its lanes side by side, and a CPU one at a time. */
static void take_turn(struct stage *stage, int number, double now) {
    struct lane *lane = &stage->lanes[number];
    struct link *cpu = stage->cluster->on_gpus ? NULL : &stage->cpus[lane->part.rank];
    const struct cue *cue = &stage->cues.items[lane->cue];
    double ready_at = cpu ? later(now, cpu->free_at) : now;
    if (!prepare(stage, number, cue, &ready_at)) return;
    if (ready_at > now) {
        set_alarm(stage, number, ready_at);
        return;
    }
    double done = perform(stage, lane, cue, now);
    if (cpu) cpu->free_at = done, cpu->busy += cue->work;
    stage->end = later(stage->end, done);
    move_on(lane, cue);
    if (lane->slices_left > 0) set_alarm(stage, number, done);
}

void weft_stage_run(struct stage *stage) {
    for (int lane = 0; lane < stage->nlanes; lane++) set_alarm(stage, lane, 0);
    while (stage->alarms.count > 0 && !stage->failed) {
        struct alarm alarm = take_alarm(stage);
        if (alarm.lane < 0)
            get_under_way(stage, &stage->channels[~alarm.lane], alarm.time);
        else
            take_turn(stage, alarm.lane, alarm.time);
    }
}
