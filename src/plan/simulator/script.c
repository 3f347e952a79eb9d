/* Turns a schedule's steps into cues, so that no slice has to look anything up. */
#include "plan/simulator/stage.h"

static bool has_vacancies(const struct weft_schedule *schedule) {
    return schedule->block_per_rank && schedule->places > schedule->nranks;
}

static bool moves_peers(const struct weft_operand *operands, int count) {
    for (int i = 0; i < count; i++)
        if (operands[i].kind == WEFT_PEERS && operands[i].set.shift != 0) return true;
    return false;
}

bool weft_loop_varies(const struct weft_schedule *schedule, const struct weft_step *loop) {
    for (const struct weft_step *step = loop; step < loop + loop->span; step++)
        if (moves_peers(step->sources, step->nsources) ||
            moves_peers(step->destinations, step->ndestinations))
            return true;
    return has_vacancies(schedule);
}

/* One step in one turn of its loop. */
struct line {
    const struct weft_schedule *schedule;
    const struct weft_step *step;
    int turn;
};

static int count_blocks(struct line line) {
    int count = line.step->blocks.count;
    for (int i = 0; i < line.step->blocks.count && has_vacancies(line.schedule); i++)
        count -= weft_block_is_vacant(line.schedule,
                                      weft_block_of(line.schedule, &line.step->blocks, i, line.turn));
    return count;
}

static void add_ends(struct stage *stage, struct line line, const struct weft_operand *operand, bool sends,
                     double bytes, struct cue *cue) {
    for (int i = 0; operand->kind == WEFT_PEERS && i < operand->set.count; i++) {
        int own = line.schedule->rank, peer = weft_peer_of(line.schedule, &operand->set, i, line.turn);
        int channel = weft_stage_channel(stage, sends ? own : peer, sends ? peer : own, operand->channel,
                                         operand->switching);
        int *end = channel < 0 ? NULL : APPEND(stage, stage->ends);
        if (!end) return;
        *end = channel;
        cue->nends++;
        cue->work += weft_work_for(stage->ways.items[stage->ways_of_channels.items[channel]].work, bytes) / 2;
    }
}

static void add_cue(struct stage *stage, struct line line) {
    const struct weft_step *step = line.step;
    int blocks = count_blocks(line), nsources = 0;
    struct cue *cue = APPEND(stage, stage->cues);
    if (!cue) return;
    *cue = (struct cue){
        .bytes = blocks * stage->block_bytes[step->result], .first_end = stage->ends.count, .turns = 1};
    for (const struct weft_operand *from = step->sources; from < step->sources + step->nsources; from++) {
        nsources += from->kind == WEFT_PEERS ? from->set.count : 1;
        add_ends(stage, line, from, false, blocks * stage->block_bytes[from->form], cue);
    }
    cue->nreceived = cue->nends;
    for (int i = 0; i < step->ndestinations; i++)
        add_ends(stage, line, &step->destinations[i], true, cue->bytes, cue);
    if (nsources > 1 || cue->nends == 0)
        cue->work +=
            nsources * blocks * stage->block_bytes[WEFT_RAW] * weft_handling_per_byte(stage->cluster);
}

static void add_loop(struct stage *stage, const struct weft_schedule *schedule,
                     const struct weft_step *loop) {
    bool repeats = loop->turns > 1 && !weft_loop_varies(schedule, loop);
    for (int turn = 0; turn < (repeats ? 1 : loop->turns); turn++)
        for (int i = 0; i < loop->span; i++) add_cue(stage, (struct line){schedule, loop + i, turn});
    if (!repeats || stage->failed) return;
    struct cue *last = &stage->cues.items[stage->cues.count - 1];
    last->back = loop->span - 1;
    last->turns = loop->turns;
}

void weft_stage_add_rank(struct stage *stage, const struct weft_schedule *schedule) {
    for (const struct weft_lane *lane = schedule->lanes; lane < schedule->lanes + schedule->nlanes; lane++) {
        const struct weft_step *steps = schedule->steps + lane->first_step;
        int first_cue = stage->cues.count;
        for (const struct weft_step *loop = steps; loop < steps + lane->nsteps; loop += loop->span)
            add_loop(stage, schedule, loop);
        struct part *part = APPEND(stage, stage->parts);
        if (part) *part = (struct part){schedule->rank, first_cue, stage->cues.count};
    }
}
