#include "plan/model/survey.h"

#include "base/index.h"
#include "plan/kin.h"

#include <stdlib.h>

/* In a larger domain, each of a rank's messages stands for several. */
enum { MOST_NEIGHBOURS = 80, SAMPLES = 4 };

struct load {
    enum weft_link_kind kind;
    struct weft_charge charge;
};

/* One pattern's messages from one domain. What leaves the domain is taken to be matched by what enters it. */
struct tally {
    const struct weft_cluster *cluster;
    int nsamples, samples[SAMPLES];
    int start, size;
    struct weft_index links;
    struct load *loads;
    struct weft_work *ranks;
    bool failed;

    struct weft_toll *toll;
    double messages, burst_bytes;
    int distance, heads;
    enum weft_switching switching;
    bool unanswered; /* nothing enters the domain */
};

static void raise_to(double *value, double least) {
    if (least > *value) *value = least;
}

static void add_charge(struct weft_charge *sum, struct weft_charge charge, double times) {
    sum->gap += charge.gap * times;
    sum->per_byte += charge.per_byte * times;
}

static void raise_charge(struct weft_charge *most, struct weft_charge charge) {
    raise_to(&most->gap, charge.gap);
    raise_to(&most->per_byte, charge.per_byte);
}

static void add_work(struct weft_work *sum, struct weft_work work, double times) {
    sum->per_message += work.per_message * times;
    sum->per_grant += work.per_grant * times;
    sum->per_byte += work.per_byte * times;
}

static void load_link(struct tally *tally, const struct weft_hop *hop, double times) {
    int known = tally->links.count, link = weft_index_number(&tally->links, hop->link);
    tally->failed |= link < 0;
    if (link < 0) return;
    if (link == known) tally->loads[link] = (struct load){.kind = hop->kind};
    add_charge(&tally->loads[link].charge, hop->charge, times);
}

/* Between positions. */
static void send(struct tally *tally, int from, int to, double times) {
    if (from == to || times == 0) return;
    const int *ranks = tally->cluster->layout.ranks;
    bool stays = to >= tally->start && to < tally->start + tally->size;
    struct weft_route route;
    struct weft_charge slowest = {0};
    weft_route(tally->cluster, ranks[from], ranks[to], tally->switching, &route);
    for (int i = 0; i < route.nhops; i++) {
        if (stays || i < route.nleaving) load_link(tally, &route.hops[i], times);
        raise_charge(&slowest, route.hops[i].charge);
    }
    add_work(&tally->ranks[from - tally->start], route.work, times / 2);
    if (stays || !tally->unanswered)
        add_work(&tally->ranks[(stays ? to : from) - tally->start], route.work, times / 2);

    struct weft_toll *toll = tally->toll;
    raise_to(&toll->slowest.latency, route.latency);
    raise_charge(&toll->slowest.charge, slowest);
    toll->mean.latency += route.latency * times;
    add_charge(&toll->mean.charge, slowest, times);
    tally->messages += times;
}

/* ---- The patterns: each sends what one position does ---- */

typedef void pattern_fn(struct tally *tally, int from);

static void to_partner(struct tally *tally, int from) {
    int partner = from ^ tally->distance;
    if (partner < tally->cluster->nranks) send(tally, from, partner, 1);
}

static void to_shifted(struct tally *tally, int from) {
    send(tally, from, (from + tally->distance) % tally->cluster->nranks, 1);
}

/* To or from each of the domain's first `count` ranks. */
static void meet_neighbours(struct tally *tally, int own, int count, bool sends, double times) {
    int met = count < MOST_NEIGHBOURS ? count : MOST_NEIGHBOURS;
    for (int i = 0; i < met; i++) {
        int other = tally->start + (own - tally->start + i * count / met) % count;
        send(tally, sends ? own : other, sends ? other : own, times * count / met);
    }
}

static int start_of_next_domain(const struct tally *tally) {
    return (tally->start + tally->size) % tally->cluster->nranks;
}

static void to_all(struct tally *tally, int from) {
    int nranks = tally->cluster->nranks;
    meet_neighbours(tally, from, tally->size, true, 1.0 / (nranks - 1));
    send(tally, from, start_of_next_domain(tally), (nranks - tally->size) / (nranks - 1.0));
}

static void star(struct tally *tally, int from) {
    if (from == tally->start) to_all(tally, from);
}

static void to_heads(struct tally *tally, int from) {
    meet_neighbours(tally, from, tally->heads, true, 1.0 / (tally->cluster->layout.largest - 1));
}

static void from_heads(struct tally *tally, int to) {
    meet_neighbours(tally, to, tally->heads, false, 1.0 / (tally->cluster->layout.largest - 1));
}

static void along_rails(struct tally *tally, int from) {
    int head = from - tally->start;
    if (head < tally->heads) send(tally, from, start_of_next_domain(tally) + head, 1);
}

/* ---- The survey ---- */

static void tally_domain(struct tally *tally, pattern_fn *pattern, struct weft_work *all_ranks) {
    struct weft_toll *toll = tally->toll;
    for (int i = 0; i < tally->size; i++) tally->ranks[i] = (struct weft_work){0};
    for (int i = 0; i < tally->size; i++) pattern(tally, tally->start + i);
    for (int link = 0; link < tally->links.count; link++)
        raise_charge(&toll->busiest[tally->loads[link].kind], tally->loads[link].charge);
    weft_index_free(&tally->links);
    for (const struct weft_work *work = tally->ranks; work < tally->ranks + tally->size; work++) {
        raise_to(&toll->busiest_rank.per_message, work->per_message);
        raise_to(&toll->busiest_rank.per_grant, work->per_grant);
        raise_to(&toll->busiest_rank.per_byte, work->per_byte);
        add_work(all_ranks, *work, 1);
    }
}

static void find_toll(struct tally *tally, pattern_fn *pattern, struct weft_toll *toll) {
    const struct weft_layout *layout = &tally->cluster->layout;
    struct weft_work all_ranks = {0};
    int nranks = 0;
    tally->toll = toll;
    toll->burst_bytes = tally->burst_bytes;
    tally->messages = 0;
    for (int i = 0; i < tally->nsamples; i++) {
        tally->start = layout->starts[tally->samples[i]];
        nranks += tally->size = weft_domain_size(layout, tally->samples[i]);
        tally_domain(tally, pattern, &all_ranks);
    }
    add_work(&toll->mean_rank, all_ranks, 1.0 / nranks);
    if (tally->messages == 0) return;
    struct weft_trip sum = toll->mean;
    toll->mean = (struct weft_trip){.latency = sum.latency / tally->messages};
    add_charge(&toll->mean.charge, sum.charge, 1 / tally->messages);
}

static void add_sample(struct tally *tally, int domain) {
    for (int i = 0; i < tally->nsamples; i++)
        if (tally->samples[i] == domain) return;
    tally->samples[tally->nsamples++] = domain;
}

/* The first domain, and those that may hold the others up. */
static void choose_samples(struct tally *tally) {
    const struct weft_cluster *cluster = tally->cluster;
    const struct weft_layout *layout = &cluster->layout;
    const struct weft_rank_place *slowest = cluster->ranks;
    int smallest = 0, largest = 0;
    while (weft_domain_size(layout, smallest) != layout->smallest) smallest++;
    while (weft_domain_size(layout, largest) != layout->largest) largest++;
    for (const struct weft_rank_place *rank = cluster->ranks; rank < cluster->ranks + cluster->nranks; rank++)
        if (rank->attachment->rail_rate < slowest->attachment->rail_rate) slowest = rank;
    tally->burst_bytes = slowest->attachment->rail_burst / 2;
    add_sample(tally, 0);
    add_sample(tally, smallest);
    add_sample(tally, largest);
    add_sample(tally, slowest->domain);
}

static void survey_rails(struct tally *tally, enum weft_heads heads, struct weft_rail_tolls *tolls) {
    bool in_switch = heads == WEFT_HEADS_IN_SWITCH;
    if (in_switch && !tally->cluster->reduces_in_switch) return;
    tally->heads = heads == WEFT_ONE_HEAD ? 1 : tally->cluster->layout.smallest;
    tally->switching = in_switch ? WEFT_SWITCH_SUMS : WEFT_UNSWITCHED;
    find_toll(tally, to_heads, &tolls->to_heads);
    tally->switching = in_switch ? WEFT_SWITCH_COPIES : WEFT_UNSWITCHED;
    find_toll(tally, from_heads, &tolls->from_heads);
    tally->switching = WEFT_UNSWITCHED;
    find_toll(tally, along_rails, &tolls->along);
}

static void survey_patterns(struct tally *tally, struct weft_survey *survey) {
    choose_samples(tally);
    find_toll(tally, to_all, &survey->to_all);
    tally->unanswered = true;
    find_toll(tally, star, &survey->star);
    tally->unanswered = false;
    for (int bit = 0; (tally->distance = 1 << bit) < tally->cluster->nranks; bit++) {
        find_toll(tally, to_partner, &survey->to_partner[bit]);
        find_toll(tally, to_shifted, &survey->to_shifted[bit]);
    }
    for (int heads = 0; heads < WEFT_HEAD_CHOICES && tally->cluster->layout.largest > 1; heads++)
        survey_rails(tally, heads, &survey->rails[heads]);
}

/* The last place is taken up last, so it is among the deepest. */
static int measure_tree(const struct weft_layout *layout) {
    struct weft_tree tree = {layout->ndomains, layout->domain_gaps, .direction = 1};
    int depth = 0;
    for (int place = layout->ndomains - 1; place > 0; place = weft_kin_of(&tree, place).parent) depth++;
    return depth;
}

weft_status_t weft_survey_cluster(const struct weft_cluster *cluster, struct weft_survey *survey) {
    size_t size = (size_t)cluster->layout.largest;
    *survey = (struct weft_survey){.cluster = cluster, .tree_depth = measure_tree(&cluster->layout)};
    if (cluster->nranks == 1) return WEFT_OK;
    struct tally tally = {.cluster = cluster,
                          .loads = calloc(size * (2 * WEFT_MOST_HOPS + WEFT_MESH_GPUS), sizeof *tally.loads),
                          .ranks = calloc(size, sizeof *tally.ranks)};
    tally.failed = !tally.loads || !tally.ranks;
    if (!tally.failed) survey_patterns(&tally, survey);
    free(tally.loads);
    free(tally.ranks);
    return tally.failed ? weft_fail_memory("the survey of the cluster") : WEFT_OK;
}
