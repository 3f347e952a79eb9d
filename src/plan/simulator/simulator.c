/* Sets the stage for a choice, and keeps the run to a bearable length. */
#include "plan/simulator/stage.h"

#include <stdlib.h>

/* In messages. */
static const double short_run = 0.5e6, fair_run = 4e6, longest_run = 60e6;
enum { MOST_RANKS = 1 << 14, MOST_CHANNELS = 6 << 20 };

/* Setting the stage takes as long as running so many messages, for each rank and for each channel. */
static const double rank_effort = 8, channel_effort = 3;

struct size {
    double ranks;
    double messages, channels; /* of one slice; the second may be too high */
};

struct play {
    struct stage stage;
    const struct weft_question *question;
    const struct weft_choice *choice;
    int copies;
    int64_t slices;
    struct size size;
};

/* ---- Setting the stage ---- */

static int count_peers(const struct weft_operand *operands, int count) {
    int peers = 0;
    for (int i = 0; i < count; i++) peers += operands[i].kind == WEFT_PEERS ? operands[i].set.count : 0;
    return peers;
}

/* Each end of a message counts for half of it. */
static void add_size(struct size *size, const struct weft_schedule *schedule, int times) {
    size->ranks += times;
    for (const struct weft_step *loop = schedule->steps; loop < schedule->steps + schedule->nsteps;
         loop += loop->span) {
        double ends = 0;
        for (const struct weft_step *step = loop; step < loop + loop->span; step++)
            ends += count_peers(step->sources, step->nsources) +
                    count_peers(step->destinations, step->ndestinations);
        size->messages += times * ends / 2 * loop->turns;
        size->channels += times * ends / 2 * (weft_loop_varies(schedule, loop) ? loop->turns : 1);
    }
}

/* As an executor does, but into slices of one length. */
static void cut_slices(struct play *play, const struct weft_schedule *schedule) {
    const struct weft_question *question = play->question;
    double grain = (double)play->choice->message_bytes, *block_bytes = play->stage.block_bytes;
    double widening = (double)question->partial_bytes / (double)question->element_bytes;
    double block = (double)question->bytes / (schedule->block_per_rank ? schedule->nranks : schedule->blocks);
    double longest = block * schedule->widest_message * (schedule->sends_partials ? widening : 1);
    play->slices = longest > grain ? (int64_t)((longest - 1) / grain) + 1 : 1;
    block_bytes[WEFT_RAW] = block_bytes[WEFT_FINAL] = block / (double)play->slices;
    block_bytes[WEFT_PARTIAL] = block / (double)play->slices * widening;
    play->copies = play->choice->copies < play->slices ? play->choice->copies : (int)play->slices;
}

/* Takes all ranks for the last in the layout, which is not the root. */
static weft_status_t estimate_size(struct play *play) {
    const struct weft_cluster *cluster = play->stage.cluster;
    struct weft_schedule schedule;
    weft_status_t status = weft_schedule_build(play->choice->algorithm, cluster,
                                               cluster->layout.ranks[cluster->nranks - 1], 0, &schedule);
    if (status != WEFT_OK) return status;
    cut_slices(play, &schedule);
    add_size(&play->size, &schedule, cluster->nranks);
    weft_schedule_free(&schedule);
    return WEFT_OK;
}

static bool has_too_many_channels(const struct play *play) {
    return play->size.channels * play->copies > MOST_CHANNELS;
}

/* Finds the true size on the way, and stops early if that is too large. */
static weft_status_t set_stage(struct play *play) {
    struct stage *stage = &play->stage;
    play->size = (struct size){0};
    for (int rank = 0; rank < stage->cluster->nranks && !has_too_many_channels(play); rank++) {
        if (stage->symmetry != NO_SYMMETRY && stage->cluster->ranks[rank].domain > 0) continue;
        struct weft_schedule schedule;
        weft_status_t status =
            weft_schedule_build(play->choice->algorithm, stage->cluster, rank, 0, &schedule);
        if (status != WEFT_OK) return status;
        add_size(&play->size, &schedule, 1);
        weft_stage_add_rank(stage, &schedule);
        weft_schedule_free(&schedule);
    }
    weft_stage_forget_numbers(stage);
    size_t copies = (size_t)play->copies;
    stage->lanes = calloc(1 + copies * (size_t)stage->parts.count, sizeof *stage->lanes);
    stage->channels = calloc(1 + copies * (size_t)stage->ways_of_channels.count, sizeof *stage->channels);
    stage->cpus = calloc((size_t)stage->cluster->nranks, sizeof *stage->cpus);
    stage->failed |= !stage->lanes || !stage->channels || !stage->cpus;
    return stage->failed ? weft_fail_memory("the simulator") : WEFT_OK;
}

static void clear_stage(struct stage *stage) {
    void *owned[] = {stage->parts.items,
                     stage->cues.items,
                     stage->ends.items,
                     stage->ways.items,
                     stage->crossings.items,
                     stage->ways_of_channels.items,
                     stage->links.items,
                     stage->alarms.items,
                     stage->lanes,
                     stage->channels,
                     stage->cpus};
    for (size_t i = 0; i < WEFT_LENGTH(owned); i++) free(owned[i]);
    weft_stage_forget_numbers(stage);
}

/* ---- One run ---- */

static void reset_wires(struct stage *stage, int copies) {
    struct channel *channel = stage->channels;
    for (int copy = 0; copy < copies; copy++)
        for (int i = 0; i < stage->ways_of_channels.count; i++)
            *channel++ = (struct channel){
                .way = stage->ways_of_channels.items[i], .sleeping_sender = -1, .sleeping_receiver = -1};
    for (int i = 0; i < stage->links.count; i++)
        stage->links.items[i].free_at = stage->links.items[i].busy = 0;
    for (int rank = 0; rank < stage->cluster->nranks; rank++)
        stage->cpus[rank] = (struct link){WEFT_LINK_CPU, .node = stage->cluster->ranks[rank].node};
    stage->end = 0;
}

/* Rank by rank, and within a rank copy by copy. */
static void cast_lanes(struct stage *stage, int copies, int64_t slices) {
    const struct part *parts = stage->parts.items;
    stage->nlanes = 0;
    for (int first = 0, end = 0; first < stage->parts.count; first = end) {
        while (end < stage->parts.count && parts[end].rank == parts[first].rank) end++;
        for (int copy = 0; copy < copies; copy++)
            for (int i = first; i < end; i++)
                stage->lanes[stage->nlanes++] = (struct lane){
                    parts[i], parts[i].first_cue,
                    .channels = stage->channels + (ptrdiff_t)copy * stage->ways_of_channels.count,
                    .slices_left = (slices - copy + copies - 1) / copies};
    }
}

static void find_bottleneck(const struct link *links, int count, struct weft_simulation *simulation) {
    for (int i = 0; i < count; i++)
        if (links[i].busy > simulation->bottleneck_us)
            *simulation = (struct weft_simulation){simulation->time_us, weft_link_name(links[i].kind),
                                                   links[i].node, links[i].busy};
}

static weft_status_t perform(struct play *play, int64_t slices, struct weft_simulation *simulation) {
    struct stage *stage = &play->stage;
    reset_wires(stage, play->copies);
    cast_lanes(stage, play->copies, slices);
    weft_stage_run(stage);
    if (stage->failed) return weft_fail_memory("the simulator");
    for (int lane = 0; lane < stage->nlanes; lane++)
        if (stage->lanes[lane].slices_left > 0)
            return weft_fail(WEFT_INTERNAL_ERROR, "rank %d waits for ever", stage->lanes[lane].part.rank);
    *simulation =
        (struct weft_simulation){stage->end + weft_start_time(stage->cluster), .bottleneck = "none"};
    find_bottleneck(stage->cpus, stage->cluster->nranks, simulation);
    find_bottleneck(stage->links.items, stage->links.count, simulation);
    return WEFT_OK;
}

/* ---- Long pipelines ---- */

/* A pipeline is run for a few slices and for twice as many, unless the whole is no more than that. */
static int64_t count_run(const struct play *play, int64_t few) {
    return play->slices < 3 * few ? play->slices : 3 * few;
}

/* No pipeline settles at a pace above its busiest link's. */
static weft_status_t extrapolate(struct play *play, int64_t few, struct weft_simulation *simulation) {
    if (count_run(play, few) == play->slices) return perform(play, play->slices, simulation);
    struct weft_simulation shorter = {0};
    weft_status_t status = perform(play, few, &shorter);
    if (status == WEFT_OK) status = perform(play, 2 * few, simulation);
    if (status != WEFT_OK) return status;
    double pace = (simulation->time_us - shorter.time_us) / (double)few;
    double load = simulation->bottleneck_us / (double)(2 * few), rest = (double)(play->slices - 2 * few);
    simulation->time_us += rest * (pace > load ? pace : load);
    simulation->bottleneck_us += rest * load;
    return WEFT_OK;
}

static weft_status_t refuse_too_large(const struct play *play, int64_t few) {
    int nranks = play->stage.cluster->nranks;
    if (nranks <= MOST_RANKS && !has_too_many_channels(play) &&
        (double)count_run(play, few) * play->size.messages <= longest_run)
        return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s on %d ranks is too large to simulate",
                     weft_algorithm_name(play->choice->algorithm), nranks);
}

/* A few waves at the least, if that is bearable, since the first ones are not typical. */
static int64_t choose_few(const struct play *play) {
    int64_t few = play->copies;
    while (few < 64 * play->copies &&
           6 * (double)few * play->size.messages < (few < 4 * play->copies ? fair_run : short_run))
        few *= 2;
    return few;
}

weft_status_t weft_simulate(const struct weft_cluster *cluster, const struct weft_question *question,
                            const struct weft_choice *choice, struct weft_simulation *simulation) {
    struct play play = {.stage.cluster = cluster, .question = question, .choice = choice};
    weft_status_t status = estimate_size(&play);
    if (status == WEFT_OK) status = refuse_too_large(&play, play.copies);
    if (status == WEFT_OK) status = set_stage(&play);
    if (status == WEFT_OK) status = refuse_too_large(&play, choose_few(&play));
    if (status == WEFT_OK) status = extrapolate(&play, choose_few(&play), simulation);
    clear_stage(&play.stage);
    return status;
}

/* ---- Short runs ---- */

static double effort_to_set_stage(const struct play *play) {
    return rank_effort * play->size.ranks + channel_effort * play->size.channels;
}

static double effort_for(const struct play *play, int64_t few) {
    return effort_to_set_stage(play) + (double)count_run(play, few) * play->size.messages;
}

/* Fewer slices say little about the pace of a long pipeline. */
static int64_t fewest_that_tell(const struct play *play) {
    int64_t few = play->copies;
    while (few < 4) few *= 2;
    return few;
}

/* The whole if that is not much more, since its last wave may be a short one. */
static int64_t most_that_fit(const struct play *play, struct weft_effort effort) {
    int64_t few = fewest_that_tell(play);
    while (few < 16 * play->copies && effort_for(play, 2 * few) <= effort.ample) few *= 2;
    double whole = effort_for(play, play->slices);
    return whole <= effort.left && whole <= 1.5 * effort_for(play, few) ? play->slices : few;
}

/* Leaves out all domains but the first, if they are like it and the effort calls for that. */
static weft_status_t use_symmetry(struct play *play, struct weft_effort *effort) {
    const struct weft_cluster *cluster = play->stage.cluster;
    double ndomains = cluster->layout.ndomains, search = effort_to_set_stage(play) / cluster->layout.largest;
    if (ndomains == 1 || effort_for(play, play->slices) <= effort->ample ||
        search + effort_for(play, fewest_that_tell(play)) / ndomains > effort->left)
        return WEFT_OK;
    effort->left -= search;
    weft_status_t status = weft_find_symmetry(cluster, play->choice->algorithm, &play->stage.symmetry);
    if (play->stage.symmetry != NO_SYMMETRY)
        play->size = (struct size){play->size.ranks / ndomains, play->size.messages / ndomains,
                                   play->size.channels / ndomains};
    return status;
}

static weft_status_t run_briefly(struct play *play, struct weft_effort *effort, double *time_us) {
    int64_t few = most_that_fit(play, *effort);
    if (effort_for(play, few) > effort->left) {
        effort->left -= effort_to_set_stage(play);
        return WEFT_OK;
    }
    effort->left -= effort_for(play, few);
    /* A short last wave, which these runs do not have, takes about half of the time that it seems to save. */
    if (count_run(play, few) < play->slices) play->slices += weft_wrap(-play->slices, play->copies) / 2;
    struct weft_simulation simulation = {0};
    weft_status_t status = extrapolate(play, few, &simulation);
    if (status == WEFT_OK) *time_us = simulation.time_us;
    /* Lanes that wait for ever show that the symmetry was none. */
    return status == WEFT_INTERNAL_ERROR ? WEFT_OK : status;
}

weft_status_t weft_simulate_briefly(const struct weft_cluster *cluster, const struct weft_question *question,
                                    const struct weft_choice *choice, struct weft_effort *effort,
                                    double *time_us) {
    struct play play = {.stage.cluster = cluster, .question = question, .choice = choice};
    *time_us = 0;
    weft_status_t status = estimate_size(&play);
    if (status == WEFT_OK) status = use_symmetry(&play, effort);
    if (status != WEFT_OK || effort_for(&play, fewest_that_tell(&play)) > effort->left) return status;
    status = set_stage(&play);
    if (status == WEFT_OK) status = run_briefly(&play, effort, time_us);
    clear_stage(&play.stage);
    return status;
}
