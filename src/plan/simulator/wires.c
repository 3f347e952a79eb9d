/* Channels, the ways that they take and the links on those, each made when it is first used. */
#include "plan/simulator/stage.h"

#include <stdlib.h>

void *weft_stage_grow(struct stage *stage, void *items, int *capacity, size_t bytes) {
    int wanted = 2 * *capacity + 64;
    void *more = realloc(items, (size_t)wanted * bytes);
    stage->failed |= !more;
    if (more) *capacity = wanted;
    return more ? more : items;
}

/* Returns whether the key is new. */
static bool number_anew(struct stage *stage, struct weft_index *numbers, uint64_t key, int *number) {
    int known = numbers->count;
    *number = weft_index_number(numbers, key);
    stage->failed |= *number < 0;
    return *number == known;
}

static void add_crossing(struct stage *stage, const struct weft_hop *hop, int rank) {
    int number = 0;
    struct link *link =
        number_anew(stage, &stage->link_numbers, hop->link, &number) ? APPEND(stage, stage->links) : NULL;
    if (link) *link = (struct link){hop->kind, .node = stage->cluster->ranks[rank].node};
    struct crossing *crossing = APPEND(stage, stage->crossings);
    if (crossing)
        *crossing =
            (struct crossing){number, (float)hop->charge.gap, (float)hop->charge.per_byte, hop->merged};
}

static uint64_t key_of(int from, int to, int number) {
    return (uint64_t)from << 40 | (uint64_t)to << 16 | (uint64_t)number;
}

static int seen_from(const struct stage *stage, int viewer, int rank) {
    return weft_rank_seen_from(stage->cluster, stage->symmetry, viewer, rank);
}

static int find_way(struct stage *stage, int from, int to, enum weft_switching switching) {
    int number = 0;
    if (!number_anew(stage, &stage->way_numbers, key_of(from, to, switching), &number)) return number;
    struct weft_route route;
    weft_route(stage->cluster, from, to, switching, &route);
    struct way *way = APPEND(stage, stage->ways);
    if (way)
        *way = (struct way){route.latency, route.work, stage->crossings.count, (short)route.nleaving,
                            (short)route.nhops};
    for (int i = 0; i < route.nleaving; i++) add_crossing(stage, &route.hops[i], from);
    int receiver = seen_from(stage, to, to);
    if (receiver != to) weft_route(stage->cluster, seen_from(stage, to, from), receiver, switching, &route);
    for (int i = route.nleaving; i < route.nhops; i++) add_crossing(stage, &route.hops[i], receiver);
    return number;
}

/* Messages of each kind of switching have a queue of their own, as they would have buffers of their own. */
int weft_stage_channel(struct stage *stage, int from, int to, int number, enum weft_switching switching) {
    int channel = 0;
    to = seen_from(stage, from, to);
    from = seen_from(stage, from, from);
    if (number_anew(stage, &stage->channel_numbers, key_of(from, to, 4 * number + (int)switching),
                    &channel)) {
        int *way = APPEND(stage, stage->ways_of_channels);
        if (way) *way = find_way(stage, from, to, switching);
    }
    return stage->failed ? -1 : channel;
}

void weft_stage_forget_numbers(struct stage *stage) {
    weft_index_free(&stage->channel_numbers);
    weft_index_free(&stage->way_numbers);
    weft_index_free(&stage->link_numbers);
}
