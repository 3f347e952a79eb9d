/* Sets the stage for a choice, and keeps the run to a bearable length. */
#include "plan/simulator/stage.h"

#include <stdlib.h>

/* In messages. */
static const double short_run = 0.5e6, fair_run = 4e6, longest_run = 60e6;
enum { MOST_RANKS = 1 << 14, MOST_CHANNELS = 6 << 20 };

struct play {
    const struct weft_cluster *cluster;
    struct weft_schedule *schedules;
    int copies;
    int64_t slices;
    double block_bytes[3];
    double messages, channels; /* of one slice; the second may be too high */
};

static void count_messages(struct play *play, const struct weft_schedule *schedule) {
    for (const struct weft_step *loop = schedule->steps; loop < schedule->steps + schedule->nsteps;
         loop += loop->span)
        for (const struct weft_step *step = loop; step < loop + loop->span; step++)
            for (const struct weft_operand *to = step->destinations;
                 to < step->destinations + step->ndestinations; to++) {
                if (to->kind != WEFT_PEERS) continue;
                play->messages += (double)to->set.count * loop->turns;
                play->channels += (double)to->set.count * (to->set.shift ? loop->turns : 1);
            }
}

/* As an executor does, but into slices of one length. */
static void cut_slices(struct play *play, const struct weft_question *question, size_t message_bytes) {
    const struct weft_schedule *schedule = play->schedules;
    double widening = (double)question->partial_bytes / (double)question->element_bytes;
    double block = (double)question->bytes / (schedule->block_per_rank ? schedule->nranks : schedule->blocks);
    double longest = block * schedule->widest_message * (schedule->sends_partials ? widening : 1);
    play->slices = longest > (double)message_bytes ? (int64_t)((longest - 1) / (double)message_bytes) + 1 : 1;
    play->block_bytes[WEFT_RAW] = play->block_bytes[WEFT_FINAL] = block / (double)play->slices;
    play->block_bytes[WEFT_PARTIAL] = block / (double)play->slices * widening;
    if (play->copies > play->slices) play->copies = (int)play->slices;
}

static void cast_lanes(struct stage *stage, const struct play *play, int64_t slices) {
    for (int rank = 0; rank < play->cluster->nranks; rank++) {
        const struct weft_schedule *schedule = &play->schedules[rank];
        stage->cpus[rank].node = play->cluster->ranks[rank].node;
        for (int copy = 0; copy < play->copies; copy++)
            for (int lane = 0; lane < schedule->nlanes; lane++)

                stage->lanes[stage->nlanes++] =
                    (struct lane){rank,
                                  copy * schedule->channels,
                                  {schedule, .lane = lane},
                                  (slices - copy + play->copies - 1) / play->copies};
    }
}

static void find_bottleneck(const struct link *links, int count, struct weft_simulation *simulation) {
    for (const struct link *link = links; link < links + count; link++)
        if (link->busy > simulation->bottleneck_us)
            *simulation = (struct weft_simulation){simulation->time_us, weft_link_name(link->kind),
                                                   link->node, link->busy};
}

static weft_status_t perform(const struct play *play, int64_t slices, struct weft_simulation *simulation) {
    size_t nranks = (size_t)play->cluster->nranks,
           most_lanes = nranks * (size_t)play->copies * WEFT_SCHEDULE_LANES;
    struct stage stage = {play->cluster,
                          play->schedules,
                          {play->block_bytes[0], play->block_bytes[1], play->block_bytes[2]},
                          .lanes = calloc(most_lanes, sizeof *stage.lanes),
                          .cpus = calloc(nranks, sizeof *stage.cpus),
                          .ends = calloc(2 * nranks, sizeof *stage.ends)};
    stage.failed = !stage.lanes || !stage.cpus || !stage.ends;
    if (!stage.failed) cast_lanes(&stage, play, slices);
    if (!stage.failed) weft_stage_run(&stage);
    weft_status_t status = stage.failed ? weft_fail_memory("the simulator") : WEFT_OK;
    for (int lane = 0; lane < stage.nlanes && status == WEFT_OK; lane++)
        if (stage.lanes[lane].slices_left > 0)
            status = weft_fail(WEFT_INTERNAL_ERROR, "rank %d waits for ever", stage.lanes[lane].rank);
    *simulation = (struct weft_simulation){stage.end, .bottleneck = "none"};
    if (status == WEFT_OK) find_bottleneck(stage.cpus, (int)nranks, simulation);
    if (status == WEFT_OK && stage.links.items)
        find_bottleneck(stage.links.items, stage.links.index.count, simulation);
    weft_stage_free_wires(&stage);
    free(stage.lanes);
    free(stage.cpus);
    free(stage.ends);
    free(stage.alarms);
    return status;
}

/* No pipeline settles at a pace above its busiest link's. */
static weft_status_t extrapolate(const struct play *play, int64_t few, struct weft_simulation *simulation) {
    struct weft_simulation shorter;
    weft_status_t status = perform(play, few, &shorter);
    if (status == WEFT_OK) status = perform(play, 2 * few, simulation);
    if (status != WEFT_OK) return status;
    double pace = (simulation->time_us - shorter.time_us) / (double)few;
    double load = simulation->bottleneck_us / (double)(2 * few), rest = (double)(play->slices - 2 * few);
    simulation->time_us += rest * (pace > load ? pace : load);
    simulation->bottleneck_us += rest * load;
    return WEFT_OK;
}

static weft_status_t too_large(const struct weft_choice *choice, int nranks) {
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s on %d ranks is too large to simulate",
                     weft_algorithm_name(choice->algorithm), nranks);
}

static weft_status_t simulate(struct play *play, const struct weft_question *question,
                              const struct weft_choice *choice, struct weft_simulation *simulation) {
    for (int rank = 0; rank < play->cluster->nranks; rank++) {
        weft_status_t status =
            weft_schedule_build(choice->algorithm, play->cluster, rank, 0, &play->schedules[rank]);
        if (status != WEFT_OK) return status;
        if (rank == 0) cut_slices(play, question, choice->message_bytes);
        count_messages(play, &play->schedules[rank]);
        if (play->channels * play->copies > MOST_CHANNELS) return too_large(choice, play->cluster->nranks);
    }
    int64_t few = play->copies;
    /* A few waves at the least, if that is bearable, since the first ones are not typical. */
    while (few < 64 * play->copies &&
           6 * (double)few * play->messages < (few < 4 * play->copies ? fair_run : short_run))
        few *= 2;
    bool whole = play->slices <= 3 * few;
    if ((double)(whole ? play->slices : 3 * few) * play->messages > longest_run)
        return too_large(choice, play->cluster->nranks);
    return whole ? perform(play, play->slices, simulation) : extrapolate(play, few, simulation);
}

weft_status_t weft_simulate(const struct weft_cluster *cluster, const struct weft_question *question,
                            const struct weft_choice *choice, struct weft_simulation *simulation) {
    if (cluster->nranks > MOST_RANKS) return too_large(choice, cluster->nranks);
    struct play play = {cluster, calloc((size_t)cluster->nranks, sizeof *play.schedules),
                        .copies = choice->copies};
    if (!play.schedules) return weft_fail_memory("the simulator");
    weft_status_t status = simulate(&play, question, choice, simulation);
    if (status == WEFT_OK) simulation->time_us += weft_start_time(cluster);
    for (int rank = 0; rank < cluster->nranks; rank++) weft_schedule_free(&play.schedules[rank]);
    free(play.schedules);
    return status;
}
