/* Runs the lanes' steps in the order of time. */
#include "plan/simulator/stage.h"

static double later(double a, double b) {
    return a > b ? a : b;
}

/* ---- Alarms ---- */

static void set_alarm(struct stage *stage, int lane, double time) {
    struct alarm *alarms =
        weft_stage_make_room(stage->alarms, &stage->most_alarms, stage->nalarms + 1, sizeof *alarms);
    stage->failed |= !alarms;
    if (!alarms) return;
    stage->alarms = alarms;
    int place = stage->nalarms++;
    for (; place > 0 && stage->alarms[(place - 1) / 2].time > time; place = (place - 1) / 2)
        stage->alarms[place] = stage->alarms[(place - 1) / 2];
    stage->alarms[place] = (struct alarm){time, lane};
}

static struct alarm take_alarm(struct stage *stage) {
    struct alarm *heap = stage->alarms, first = heap[0], last = heap[--stage->nalarms];
    int place = 0;
    for (int child; (child = 2 * place + 1) < stage->nalarms; place = child) {
        child += child + 1 < stage->nalarms && heap[child + 1].time < heap[child].time;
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

/* A message meets the receiver's links only once it has its turn on the sender's. */
static void get_under_way(struct stage *stage, int number, double now) {
    struct channel *channel = (struct channel *)stage->channels.items + number;
    const struct way *way = (const struct way *)stage->ways.items + channel->way;
    struct message *message = &channel->messages[channel->under_way++];
    weft_stage_carry(stage, way->first_crossing + way->nleaving, way->ncrossings - way->nleaving, message,
                     &now);
    message->time += way->latency;
    wake(stage, &channel->sleeping_receiver, message->time);
}

static void post(struct stage *stage, int number, struct message message, double now) {
    struct channel *channel = (struct channel *)stage->channels.items + number;
    const struct way *way = (const struct way *)stage->ways.items + channel->way;
    double start = now;
    weft_stage_carry(stage, way->first_crossing, way->nleaving, &message, &start);
    channel->messages[channel->waiting++] = message;
    if (start > now)
        set_alarm(stage, ~number, start);
    else
        get_under_way(stage, number, now);
}

static void release(struct stage *stage, struct channel *channel, double time) {
    channel->waiting--;
    channel->under_way--;
    for (int i = 0; i < channel->waiting; i++) channel->messages[i] = channel->messages[i + 1];
    wake(stage, &channel->sleeping_sender, time);
}

/* ---- Steps ---- */

/* The step in hand. Its channels are in the stage's `ends`: those of its sources, and then the others. */
struct act {
    struct stage *stage;
    int lane;
    const struct weft_step *step;
    int nreceived, nends;
    double ready_at, work;
    int blocks;
};

static struct channel *channel_of(const struct act *act, int end) {
    return (struct channel *)act->stage->channels.items + act->stage->ends[end];
}

static const struct way *way_of(const struct act *act, int end) {
    return (const struct way *)act->stage->ways.items + channel_of(act, end)->way;
}

static int count_blocks(const struct weft_walk *walk, const struct weft_step *step) {
    const struct weft_schedule *schedule = walk->schedule;
    int count = step->blocks.count;
    for (int i = 0; i < step->blocks.count && schedule->places > schedule->nranks; i++)
        count -= weft_block_is_vacant(schedule, weft_block_of(schedule, &step->blocks, i, walk->turn));
    return count;
}

/* Returns false if the lane must sleep. */
static bool find_ends(struct act *act, const struct weft_operand *operand, bool sends) {
    struct stage *stage = act->stage;
    const struct lane *lane = &stage->lanes[act->lane];
    double bytes = act->blocks * stage->block_bytes[sends ? act->step->result : operand->form];
    int first = act->nends;
    act->nends += operand->set.count;
    for (int i = 0; i < operand->set.count; i++) {
        int peer = weft_peer_of(lane->walk.schedule, &operand->set, i, lane->walk.turn);
        stage->ends[first + i] =
            weft_stage_channel(stage, sends ? lane->rank : peer, sends ? peer : lane->rank,
                               lane->first_channel + operand->channel, operand->switching);
        if (stage->failed) return false;
        struct channel *channel = channel_of(act, first + i);
        if (sends ? channel->waiting == WEFT_CHANNEL_ROOM : channel->under_way == 0) {
            *(sends ? &channel->sleeping_sender : &channel->sleeping_receiver) = act->lane;
            return false;
        }
        if (!sends) act->ready_at = later(act->ready_at, channel->messages[0].time);
        act->work += weft_work_for(way_of(act, first + i)->work, bytes) / 2;
    }
    return true;
}

static bool prepare(struct act *act) {
    const struct weft_step *step = act->step;
    int nsources = 0;
    for (const struct weft_operand *from = step->sources; from < step->sources + step->nsources; from++) {
        nsources += from->kind == WEFT_PEERS ? from->set.count : 1;
        if (from->kind == WEFT_PEERS && !find_ends(act, from, false)) return false;
    }
    act->nreceived = act->nends;
    for (const struct weft_operand *to = step->destinations; to < step->destinations + step->ndestinations;
         to++)
        if (to->kind == WEFT_PEERS && !find_ends(act, to, true)) return false;
    if (nsources > 1 || act->nends == 0)
        act->work += nsources * act->blocks * act->stage->block_bytes[WEFT_RAW] *
                     weft_handling_per_byte(act->stage->cluster);
    return true;
}

/* Data flows onto the wire while the step is still at work on it. Returns when the step is done. */
static double perform(const struct act *act, double now) {
    struct stage *stage = act->stage;
    double done = now + act->work, bytes = act->blocks * stage->block_bytes[act->step->result];
    for (int end = 0; end < act->nreceived; end++) release(stage, channel_of(act, end), done);
    for (int end = act->nreceived; end < act->nends; end++)
        post(stage, stage->ends[end], (struct message){done, bytes}, now);
    return done;
}

/* A GPU runs its lanes side by side, and a CPU one at a time. */
static void take_turn(struct stage *stage, int number, double now) {
    struct lane *lane = &stage->lanes[number];
    struct link *cpu = stage->cluster->on_gpus ? NULL : &stage->cpus[lane->rank];
    struct act act = {stage, number, weft_walk_step(&lane->walk),
                      .ready_at = cpu ? later(now, cpu->free_at) : now};
    if (!act.step) return;
    act.blocks = count_blocks(&lane->walk, act.step);
    if (!prepare(&act)) return;
    if (act.ready_at > now) {
        set_alarm(stage, number, act.ready_at);
        return;
    }
    double done = perform(&act, now);
    if (cpu) cpu->free_at = done, cpu->busy += act.work;
    stage->end = later(stage->end, done);
    weft_walk_on(&lane->walk);
    if (!weft_walk_step(&lane->walk) && --lane->slices_left > 0)
        lane->walk = (struct weft_walk){lane->walk.schedule, .lane = lane->walk.lane};
    if (lane->slices_left > 0) set_alarm(stage, number, done);
}

void weft_stage_run(struct stage *stage) {
    for (int lane = 0; lane < stage->nlanes; lane++) set_alarm(stage, lane, 0);
    while (stage->nalarms > 0 && !stage->failed) {
        struct alarm alarm = take_alarm(stage);
        if (alarm.lane < 0)
            get_under_way(stage, ~alarm.lane, alarm.time);
        else
            take_turn(stage, alarm.lane, alarm.time);
    }
}
