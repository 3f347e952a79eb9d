#include "plan/model/pipeline.h"

/* How far real pipelines fall short of ideal ones. These are fitted to the simulator: `weft-model regret`
 * checks them. */
static const double room = 0.85 * WEFT_CHANNEL_ROOM; /* a message keeps its room while its receiver is busy */
static const double tightness = 0.7;   /* copies follow each other into a new phase with breaks */
static const double shuffling = 0.145; /* their messages come in another order from each peer */
static const double jostling = 1.125;  /* they hold each other up while they drift apart */
static const double crowding = 1.06;   /* later slices get in the way of the first */
static const double stalling = 0.3;    /* the part of its load for which one copy leaves a link idle */

static double larger(double a, double b) {
    return a > b ? a : b;
}

double weft_pipeline_load(const struct weft_pipeline *pipeline, enum weft_link_kind kind) {
    double load = 0;
    for (int i = 0; i < pipeline->nphases; i++)
        load += pipeline->phases[i].load * pipeline->phases[i].busy[kind];
    return pipeline->slices * load;
}

enum weft_link_kind weft_pipeline_bottleneck(const struct weft_pipeline *pipeline, double *busy) {
    enum weft_link_kind busiest = WEFT_LINK_CPU;
    *busy = 0;
    for (int kind = 0; kind < WEFT_LINK_KINDS; kind++) {
        double load = weft_pipeline_load(pipeline, kind);
        if (load > *busy) *busy = load, busiest = kind;
    }
    return busiest;
}

static double path_of(const struct weft_pipeline *pipeline, bool aside) {
    double path = 0;
    for (int i = 0; i < pipeline->nphases; i++)
        if (pipeline->phases[i].aside == aside) path += pipeline->phases[i].path * pipeline->phases[i].time;
    return path;
}

static double stagger_of(const struct weft_pipeline *pipeline) {
    double stagger = 0;
    for (int i = 0; i < pipeline->nphases; i++) stagger = larger(stagger, pipeline->phases[i].stagger);
    return stagger;
}

/* Slices follow the first at the pace of the busiest link, or as fast as channels have room for them. */
static double stream_time(const struct weft_pipeline *pipeline, int copies) {
    const struct weft_phase *end = pipeline->phases + pipeline->nphases;
    double pace = 0, first = path_of(pipeline, true) + path_of(pipeline, false) + stagger_of(pipeline);
    for (const struct weft_phase *phase = pipeline->phases; phase < end; phase++)
        if (phase->aside) pace = larger(pace, phase->slowest / (room * copies));
    for (int kind = 0; kind < WEFT_LINK_KINDS; kind++) {
        double load = 0, latency = 0, elsewhere = 0;
        for (const struct weft_phase *phase = pipeline->phases; phase < end; phase++) {
            if (!phase->aside) continue;
            load += phase->load * phase->busy[kind];
            if (phase->busy[kind] > 0) latency = larger(latency, phase->latency);
            if (phase->busy[kind] == 0) elsewhere += phase->path * phase->time;
        }
        pace = larger(pace, load);
        first = larger(first, load + latency + elsewhere);
    }
    return pipeline->slices > 1 ? crowding * first + (pipeline->slices - 1) * pace : first;
}

/* Beside the kinds of link: whichever is the busiest in each phase that copies pass in lockstep. */
enum { ANY_LINK = WEFT_LINK_KINDS };

static double busiest_in(const struct weft_phase *phase) {
    double busy = 0;
    for (int kind = 0; kind < WEFT_LINK_KINDS; kind++) busy = larger(busy, phase->busy[kind]);
    return busy;
}

static double busy_in(const struct weft_phase *phase, int kind, int copies) {
    if (phase->aside || (kind == ANY_LINK && !phase->lockstep)) return 0;
    if (kind != ANY_LINK) return phase->busy[kind];
    return larger(busiest_in(phase), phase->path > 1 ? phase->slowest / (room * copies) : 0);
}

/* The copies move in a convoy, a wave of slices at a time. A link stands idle from when the last of them has
 * crossed it until the first comes back. Returns the time from the first wave's start to the last one's end,
 * as one kind of link sees it, or 0 if it is not used. */
static double convoy_time(const struct weft_pipeline *pipeline, int kind, int copies, double waves) {
    const struct weft_phase *last = NULL;
    double before = 0, since = 0; /* the time before its first use, and after its latest */
    double load = 0, idle = 0, busy = 0,
           cover = 0; /* of that use: by one copy, and until the last has crossed */
    for (const struct weft_phase *phase = pipeline->phases; phase < pipeline->phases + pipeline->nphases;
         phase++) {
        double used = busy_in(phase, kind, copies);
        if (used == 0) {
            *(last ? &since : &before) += phase->aside ? 0 : phase->path * phase->time;
            continue;
        }
        if (last) idle += larger(0, last->time + since - cover);
        busy = used;
        cover = phase->abreast ? busy : busy + tightness * (copies - 1) * busy;
        idle += (phase->path - 1) * larger(0, phase->time - (phase->abreast ? 1 : copies) * busy);
        load += phase->load * busy;
        last = phase;
        since = 0;
    }
    if (!last) return 0;
    double between_waves = larger(0, last->time + since + before - cover);
    return before + pipeline->slices * load + waves * idle + (waves - 1) * between_waves +
           larger(last->time - busy, kind == ANY_LINK ? 0 : last->latency) + since;
}

/* The first wave passes every phase in lockstep, and only later ones overlap the network with the domain's
 * links. */
static double hierarchy_time(const struct weft_pipeline *pipeline, int copies, double busy) {
    double lockstep = 0, latency = 0;
    for (const struct weft_phase *phase = pipeline->phases; phase < pipeline->phases + pipeline->nphases;
         phase++) {
        lockstep += phase->load * busiest_in(phase);
        latency = larger(latency, phase->latency);
    }
    return busy + latency / 2 + jostling * copies * (lockstep - busy / pipeline->slices);
}

/* Unless its phases stream, a pipeline leaves even its busiest link idle: now and then when all copies wait
 * for another, and in a last wave that has too few slices to cover their path. */
static double stalled_time(const struct weft_pipeline *pipeline, int copies, double waves, double busy) {
    double path = path_of(pipeline, false), in_last = pipeline->slices - (waves - 1) * copies;
    if (!pipeline->on_gpus || path == 0 || waves == 1) return 0;
    double uncovered = in_last < copies ? larger(0, path - busy * in_last / pipeline->slices) : 0;
    return busy + busy * (waves - 1) / waves * stalling / (copies * copies) + uncovered;
}

double weft_pipeline_time(const struct weft_pipeline *pipeline, int copies) {
    double waves = (double)(uint64_t)((pipeline->slices + copies - 1) / copies);
    double time = waves * path_of(pipeline, false), busy = 0;
    for (int kind = 0; kind <= ANY_LINK; kind++)
        time = larger(time, convoy_time(pipeline, kind, copies, waves));
    time = larger(time + path_of(pipeline, true), stream_time(pipeline, copies));
    weft_pipeline_bottleneck(pipeline, &busy);
    time = larger(time, pipeline->is_hierarchy ? hierarchy_time(pipeline, copies, busy) : busy);
    time = larger(time, stalled_time(pipeline, copies, waves, busy));
    for (int i = 0; i < pipeline->nphases; i++)
        time += waves * (copies - 1) * pipeline->phases[i].aftermath * shuffling;
    return time;
}
