/* An algorithm's rounds, at the cluster's tolls, are the phases of a pipeline. */
#include "plan/model/cost.h"

#include "plan/model/pipeline.h"
#include "plan/registry.h"

#define KIB ((size_t)1 << 10)

/* Where ranks share CPUs, each round waits until all of them have had their turn. */
static const double turn_us = 3;

/* On the host, a grant queues behind its sender's data, which leaves the wire idle at times: less often
 * in a ring, where the data has one way to go. */
static const double grant_delay = 1.14, grant_delay_in_ring = 1.09;

/* A finer grain or another copy costs memory or attention that the model does not see. */
static const double worthwhile = 0.978;

struct pricing {
    const struct weft_survey *survey;
    const struct weft_question *question;
    const struct weft_rail_tolls *rails; /* NULL unless the rounds are those between domains */
    double columns, passes;
    struct weft_cost cost;
    double unit; /* the bytes that a share of 1 has in one slice */
};

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* ---- Phases ---- */

static const struct weft_toll *toll_of(const struct pricing *pricing, const struct weft_round *round) {
    const struct weft_survey *survey = pricing->survey;
    int reach = round->distance < survey->cluster->nranks ? round->distance : survey->cluster->nranks - 1;
    int bit = reach > 1 ? ceil_log2(floor_power_of_two(reach)) : 0;
    if (pricing->rails) return &pricing->rails->along;
    switch (round->pattern) {
    case WEFT_TO_ALL: return &survey->to_all;
    case WEFT_TO_PARTNER: return &survey->to_partner[bit];
    case WEFT_STAR: return &survey->star;
    case WEFT_WITHIN_DOMAIN: return &survey->rails[WEFT_ALL_HEADS].to_heads;
    case WEFT_ALONG_RAILS: return &survey->rails[WEFT_ALL_HEADS].along;
    default: return &survey->to_shifted[bit];
    }
}

static double bytes_in(const struct pricing *pricing, const struct weft_round *round) {
    const struct weft_question *question = pricing->question;
    bool wide = round->form == WEFT_PARTIAL || (round->form == WEFT_RAW && pricing->rails);
    return round->share * pricing->unit *
           (wide ? (double)question->partial_bytes / (double)question->element_bytes : 1);
}

static double wait_for_turn(const struct weft_cluster *cluster) {
    return cluster->ranks_per_cpu > 1 && !cluster->on_gpus ? cluster->ranks_per_cpu * turn_us : 0;
}

/* Every rank that takes part sends at once. */
static struct weft_phase exchange(const struct weft_cluster *cluster, const struct weft_toll *toll,
                                  double messages, double bytes) {
    struct weft_phase phase = {
        .path = 1, .load = 1, .latency = toll->slowest.latency + wait_for_turn(cluster)};
    double longest = messages * weft_work_for(toll->busiest_rank, bytes);
    if (!cluster->on_gpus)
        phase.busy[WEFT_LINK_CPU] = longest =
            larger(longest, messages * weft_work_for(toll->mean_rank, bytes) * cluster->ranks_per_cpu);
    for (int kind = WEFT_LINK_CPU + 1; kind < WEFT_LINK_KINDS; kind++) {
        phase.busy[kind] = messages * weft_charge_for(toll->busiest[kind], bytes);
        if (bytes > toll->burst_bytes) longest = larger(longest, phase.busy[kind]);
    }
    phase.time = phase.latency + longest;
    phase.slowest = phase.time + (cluster->on_gpus ? messages * weft_work_for(toll->busiest_rank, bytes) : 0);
    return phase;
}

/* One end works on all of a round's messages, and the other ends on one each. Where few ranks send, about
 * half of those that share a CPU leave it alone, and take their turns during that work. */
static double trip_time(const struct weft_cluster *cluster, const struct weft_toll *toll,
                        const struct weft_round *round, double bytes) {
    struct weft_trip trip = round->one_way ? toll->slowest : toll->mean;
    double crowd = round->one_way ? (1 + cluster->ranks_per_cpu) / 2 : cluster->ranks_per_cpu;
    double work = crowd * weft_work_for(round->one_way ? toll->busiest_rank : toll->mean_rank, bytes);
    double busy =
        larger(bytes > toll->burst_bytes ? round->messages * weft_charge_for(trip.charge, bytes) : 0,
               (round->messages + round->sidelong + 1) / 2 * work);
    return trip.latency +
           (round->one_way ? larger(wait_for_turn(cluster), busy) : wait_for_turn(cluster) + busy);
}

/* The rim's work comes after the hub's, or before it if the hub combines: then it waits for all messages. */
static double star_time(const struct pricing *pricing, const struct weft_toll *toll,
                        const struct weft_phase *phase, double bytes) {
    double rim = weft_work_for(toll->busiest_rank, bytes), hub = phase->busy[WEFT_LINK_CPU];
    if (!weft_collective_reduces(pricing->question->collective) || bytes <= toll->burst_bytes)
        return phase->time + rim;
    return larger(phase->time + rim, phase->latency + phase->busy[WEFT_LINK_RAIL_OUT] + hub);
}

/* Heads that share a link do not wait for each other. The first round puts them in file, and they stay so. */
static void stagger(struct weft_phase *phase, double alone, bool streams) {
    double time = larger(phase->latency + alone, streams ? 0 : phase->time - phase->latency);
    if (time >= phase->time) return;
    phase->stagger = phase->time - time;
    phase->time = time;
}

static struct weft_phase within_domain(const struct pricing *pricing, const struct weft_toll *toll,
                                       double share) {
    const struct weft_cluster *cluster = pricing->survey->cluster;
    struct weft_phase phase = exchange(cluster, toll, cluster->layout.largest - 1, share * pricing->unit);
    phase.aside = true;
    return phase;
}

/* Each message of the round goes with one exchange inside the domain. */
static void overlap(struct weft_phase *phase, double messages, struct weft_phase inside) {
    double one_trip = phase->latency + (phase->time - phase->latency) / messages;
    double pace = larger(inside.time - inside.latency, inside.time / WEFT_CHANNEL_ROOM);
    phase->time = larger(phase->time, (messages - 1) * pace + larger(pace, one_trip));
    for (int kind = 0; kind < WEFT_LINK_KINDS; kind++) {
        phase->busy[kind] += messages * inside.busy[kind];
        phase->time = larger(phase->time, phase->busy[kind]);
    }
}

static bool gathers(const struct pricing *pricing) {
    return pricing->rails && (pricing->question->collective != WEFT_ALL_GATHER || pricing->passes > 1);
}

static bool spreads(const struct pricing *pricing) {
    return pricing->rails && (pricing->question->collective != WEFT_REDUCE_SCATTER || pricing->passes > 1);
}

/* Of the rounds that reach less far than a domain is long, a chain of short messages leaves it in only one.
 */
static bool stays_near(const struct pricing *pricing, const struct weft_round *round,
                       const struct weft_toll *toll) {
    double wire = weft_charge_for(toll->slowest.charge, round->share * (double)pricing->question->bytes);
    return !pricing->rails && round->pattern == WEFT_TO_SHIFTED && round->messages == 1 &&
           2 * round->distance < pricing->survey->cluster->layout.largest && wire < toll->slowest.latency / 4;
}

static struct weft_phase phase_of(const struct pricing *pricing, const struct weft_round *round) {
    const struct weft_cluster *cluster = pricing->survey->cluster;
    const struct weft_toll *toll = toll_of(pricing, round);
    double bytes = bytes_in(pricing, round), messages = round->messages;
    struct weft_phase phase = exchange(cluster, toll, messages, bytes);
    phase.path = round->meanwhile ? 0 : round->times;
    phase.load = round->by_others ? 0 : round->times;
    if (!cluster->on_gpus && bytes > WEFT_UNGRANTED_BYTES)
        phase.busy[WEFT_LINK_RAIL_OUT] *=
            round->pattern == WEFT_TO_NEXT && !pricing->cost.streams ? grant_delay_in_ring : grant_delay;
    phase.aside = pricing->cost.streams;
    phase.abreast = messages > 1 && !round->one_step;
    phase.lockstep =
        !pricing->rails && (round->times > 1 || phase.abreast || round->pattern == WEFT_ALONG_RAILS);
    if (round->pattern == WEFT_STAR && !pricing->rails) phase.time = star_time(pricing, toll, &phase, bytes);
    if (stays_near(pricing, round, toll)) {
        double saved = toll->slowest.latency - toll->mean.latency;
        phase.time -= saved;
        phase.latency -= saved;
    }
    /* The ranks of a domain all send to the same rank first, and to the same one last. */
    if (!pricing->rails && round->pattern == WEFT_TO_ALL && round->one_step && cluster->on_gpus)
        phase.time += phase.busy[WEFT_LINK_RAIL_OUT] * (cluster->layout.largest - 1) /
                      (messages + 1 - cluster->layout.largest + 1e-9);
    if (!pricing->rails && round->one_way)
        phase.time = phase.slowest = trip_time(cluster, toll, round, bytes);
    /* A ring's blocks meet its slow links one at a time. */
    if (!pricing->rails && round->pattern == WEFT_TO_NEXT && cluster->nranks > 2)
        phase.time = trip_time(cluster, toll, round, bytes);
    if (pricing->rails && cluster->on_gpus)
        stagger(&phase, messages * weft_charge_for(toll->slowest.charge, bytes), pricing->cost.streams);
    if (gathers(pricing) && round->reads > 0)
        overlap(&phase, messages, within_domain(pricing, &pricing->rails->to_heads, round->reads / messages));
    if (!spreads(pricing) || round->writes == 0) return phase;
    struct weft_phase spread = within_domain(pricing, &pricing->rails->from_heads, round->writes / messages);
    overlap(&phase, messages, spread);
    if (round->one_step) phase.aftermath = (messages - 1) * (spread.time - spread.latency);
    return phase;
}

static struct weft_phase handling(const struct pricing *pricing) {
    const struct weft_cluster *cluster = pricing->survey->cluster;
    double share = pricing->cost.handled, crowd = cluster->ranks_per_cpu;
    if (pricing->rails && weft_collective_reduces(pricing->question->collective))
        share += cluster->layout.largest - 1;
    double time = share * pricing->unit * weft_handling_per_byte(cluster) * crowd;
    return (struct weft_phase){
        .path = 1, .load = 1, .time = time, .busy[WEFT_LINK_CPU] = time, .aside = pricing->cost.streams};
}

/* What the rounds do not overlap of the traffic inside a domain comes before and after them. */
static void list_phases(struct pricing *pricing, double slices, struct weft_pipeline *pipeline) {
    const struct weft_cost *cost = &pricing->cost;
    enum weft_collective collective = pricing->question->collective;
    double one_block = 1.0 / pricing->survey->cluster->layout.ndomains;
    double unread = collective == WEFT_ALL_GATHER ? one_block : 1;
    double unwritten = collective == WEFT_REDUCE_SCATTER ? one_block : 1;
    for (const struct weft_round *round = cost->rounds; round < cost->rounds + cost->nrounds; round++) {
        unread -= round->times * round->reads;
        unwritten -= round->times * round->writes;
    }
    pricing->unit = (double)pricing->question->bytes / pricing->columns / slices;
    pipeline->slices = slices * pricing->passes;
    pipeline->on_gpus = pricing->survey->cluster->on_gpus;
    pipeline->is_hierarchy = pricing->rails && !cost->streams && cost->nrounds > 0;

    struct weft_phase *phase = pipeline->phases;
    if (gathers(pricing)) *phase++ = within_domain(pricing, &pricing->rails->to_heads, larger(unread, 0));
    for (int i = 0; i < cost->nrounds; i++) *phase++ = phase_of(pricing, &cost->rounds[i]);
    if (spreads(pricing))
        *phase++ = within_domain(pricing, &pricing->rails->from_heads, larger(unwritten, 0));
    if (spreads(pricing) && cost->nrounds > 0 && cost->rounds[cost->nrounds - 1].one_step &&
        cost->rounds[cost->nrounds - 1].messages > 1)
        phase[-1].aftermath = phase[-1].time - phase[-1].latency;
    *phase++ = handling(pricing);
    pipeline->nphases = (int)(phase - pipeline->phases);
}

/* ---- Grain and copies ---- */

static void describe(struct pricing *pricing, const struct weft_algorithm *algorithm) {
    const struct weft_survey *survey = pricing->survey;
    const struct weft_layout *layout = &survey->cluster->layout;
    struct weft_cost *cost = &pricing->cost;
    cost->layout = layout;
    cost->far_hops = survey->tree_depth;
    pricing->columns = pricing->passes = 1;
    if (!algorithm->across) {
        /* On its way through a domain, a tree takes a hop or two. */
        cost->near_hops =
            ceil_log2(floor_power_of_two(layout->largest)) + (layout->largest > 1 ? cost->far_hops / 2 : 0);
        algorithm->cost(cost, survey->cluster->nranks);
        return;
    }
    int heads = weft_count_heads(algorithm, layout), passes = (layout->largest + heads - 1) / heads;
    bool whole = weft_collective_is_whole(algorithm->collective);
    pricing->rails = &survey->rails[algorithm->in_switch ? WEFT_HEADS_IN_SWITCH
                                    : heads == 1         ? WEFT_ONE_HEAD
                                                         : WEFT_ALL_HEADS];
    pricing->columns = whole ? heads : layout->largest;
    pricing->passes = whole ? 1 : passes;
    if (layout->ndomains > 1) algorithm->across->cost(cost, layout->ndomains);
    for (int i = 0; i < cost->nrounds && algorithm->across->rereads_input; i++) cost->rounds[i].reads = 0;
    cost->fan_in += layout->largest - 1;
}

static double longest_message(struct pricing *pricing) {
    const struct weft_cost *cost = &pricing->cost;
    const struct weft_cluster *cluster = pricing->survey->cluster;
    double columns =
        pricing->passes > 1 ? (double)cluster->nranks / cluster->layout.ndomains : pricing->columns;
    pricing->unit = (double)pricing->question->bytes / columns;
    double longest = cost->nrounds == 0 ? pricing->unit : 0;
    for (int i = 0; i < cost->nrounds; i++) longest = larger(longest, bytes_in(pricing, &cost->rounds[i]));
    return longest;
}

/* The ranges to search. On the host, where the model sees neither caches nor the kernel's buffers, they are
 * what measured best. After longer messages, TCP's BBR paces a connection at about half its speed. */
struct range {
    size_t coarsest, finest;
    int fewest_copies, most_copies;
};

static struct range range_of(const struct pricing *pricing, struct weft_choice wanted) {
    const struct weft_cluster *cluster = pricing->survey->cluster;
    struct range range = cluster->on_gpus      ? (struct range){1024 * KIB, 16 * KIB, 1, WEFT_MAX_LANES}
                         : cluster->nnodes > 1 ? (struct range){256 * KIB, 32 * KIB, 2, 2}
                                               : (struct range){128 * KIB, 128 * KIB, 1, 1};
    /* What waits for one rank at once should fit its pool of slots, or its share of the cache. */
    size_t room = cluster->nnodes > 1 ? 8192 * KIB : cluster->l3_bytes / (size_t)cluster->largest_node;
    while (!cluster->on_gpus && range.coarsest > 8 * KIB &&
           range.coarsest * (size_t)pricing->cost.fan_in > room)
        range.coarsest /= 2;
    if (wanted.message_bytes) range.coarsest = range.finest = wanted.message_bytes;
    if (wanted.copies) range.fewest_copies = range.most_copies = wanted.copies;
    return range;
}

/* A CPU's work and the wire's do not overlap fully where ranks wait for a CPU, or where a token bucket runs
 * on it, and the less so the more alike they are. It is worse where no second copy keeps the wire busy, or
 * where many streams share it. */
static double unhidden_time(const struct pricing *pricing, double cpu, double wire, bool runs_dry) {
    const struct weft_survey *survey = pricing->survey;
    if (survey->cluster->ranks_per_cpu <= 1 && survey->to_all.burst_bytes == 0) return 0;
    bool fans_out = !pricing->rails && pricing->cost.nrounds > 0 &&
                    pricing->cost.rounds->pattern == WEFT_TO_ALL && survey->cluster->nnodes > 2;
    double unhidden = runs_dry || fans_out ? 0.5 : 0.3, most = larger(cpu, wire), least = cpu + wire - most;
    return least > 0 ? unhidden * least * (1 + least / most) : 0;
}

static void try_grain(struct pricing *pricing, struct range range, size_t grain, double slices,
                      struct weft_choice *best) {
    struct weft_pipeline pipeline;
    list_phases(pricing, slices, &pipeline);
    double cpu = weft_pipeline_load(&pipeline, WEFT_LINK_CPU),
           wire = weft_pipeline_load(&pipeline, WEFT_LINK_RAIL_OUT);
    bool outlasts_burst =
        longest_message(pricing) / slices > larger(pricing->survey->to_all.burst_bytes, WEFT_UNGRANTED_BYTES);
    for (int copies = range.fewest_copies; copies <= range.most_copies; copies *= 2) {
        int used = copies < slices ? copies : (int)slices;
        double time = weft_start_time(pricing->survey->cluster) + weft_pipeline_time(&pipeline, used) +
                      unhidden_time(pricing, cpu, wire, used == 1 && outlasts_burst);
        if (best->copies == 0 || time < worthwhile * best->predicted_us) {
            *best =
                (struct weft_choice){best->algorithm, grain, slices > 1 ? copies : 1, .predicted_us = time};
            for (int i = 0; i < pipeline.nphases - 1; i++) best->rounds += (int)pipeline.phases[i].path;
            best->bottleneck = weft_link_name(weft_pipeline_bottleneck(&pipeline, &best->bottleneck_us));
        }
        if (copies >= slices) break;
    }
}

struct weft_choice weft_price(const struct weft_survey *survey, const struct weft_question *question,
                              struct weft_choice wanted) {
    struct weft_round rounds[WEFT_MOST_ROUNDS];
    struct pricing pricing = {survey, question, .cost.rounds = rounds};
    if (survey->cluster->nranks > 1) describe(&pricing, wanted.algorithm);
    struct range range = range_of(&pricing, wanted);
    struct weft_choice best = {wanted.algorithm, range.coarsest, survey->cluster->nranks == 1,
                               .bottleneck = "none"};
    double longest = best.copies ? 0 : longest_message(&pricing);
    for (size_t grain = range.coarsest; best.copies == 0 || (grain >= range.finest && longest > 0);
         grain /= 2) {
        double slices = longest > (double)grain ? (double)(uint64_t)((longest - 1) / (double)grain) + 1 : 1;
        if (slices > 1 || best.copies == 0) try_grain(&pricing, range, grain, slices, &best);
    }
    /* Uneven all-to-all is planned without its size. */
    if (wanted.copies || question->collective == WEFT_ALL_TO_ALL_V) best.copies = range.most_copies;
    return best;
}
