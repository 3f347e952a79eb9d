/* Channels, the ways that they take and the links on those, each made when it is first used. */
#include "plan/simulator/stage.h"

#include <stdlib.h>

void *weft_stage_make_room(void *items, int *capacity, int wanted, size_t bytes) {
    if (wanted <= *capacity) return items;
    void *more = realloc(items, 2 * (size_t)wanted * bytes);
    if (more) *capacity = 2 * wanted;
    return more;
}

/* The item's number, or -1 if memory ran out. */
static int look_up(struct table *table, uint64_t key, size_t bytes, bool *is_new) {
    int known = table->index.count;
    void *items = weft_stage_make_room(table->items, &table->capacity, known + 1, bytes);
    if (!items) return -1;
    table->items = items;
    int number = weft_index_number(&table->index, key);
    *is_new = number == known;
    return number;
}

static bool add_crossing(struct stage *stage, const struct weft_hop *hop, int node) {
    bool is_new = false;
    int link = look_up(&stage->links, hop->link, sizeof(struct link), &is_new);
    if (link < 0) return false;
    void *crossings = weft_stage_make_room(stage->crossings, &stage->most_crossings, stage->ncrossings + 1,
                                           sizeof(struct crossing));
    if (!crossings) return false;
    if (is_new) ((struct link *)stage->links.items)[link] = (struct link){hop->kind, .node = node};
    stage->crossings = crossings;
    stage->crossings[stage->ncrossings++] =
        (struct crossing){link, (float)hop->charge.gap, (float)hop->charge.per_byte, hop->merged};
    return true;
}

static uint64_t key_of(int from, int to, int number) {
    return (uint64_t)from << 40 | (uint64_t)to << 16 | (uint64_t)number;
}

static int find_way(struct stage *stage, int from, int to, enum weft_switching switching) {
    bool is_new = false;
    int number = look_up(&stage->ways, key_of(from, to, switching), sizeof(struct way), &is_new);
    if (!is_new) return number;
    struct weft_route route;
    weft_route(stage->cluster, from, to, switching, &route);
    ((struct way *)stage->ways.items)[number] =
        (struct way){route.latency, route.work, stage->ncrossings, route.nleaving, route.nhops};
    for (int i = 0; i < route.nhops; i++)
        if (!add_crossing(stage, &route.hops[i], stage->cluster->ranks[i < route.nleaving ? from : to].node))
            return -1;
    return number;
}

/* Messages of each kind of switching have a queue of their own, as they would have buffers of their own. */
int weft_stage_channel(struct stage *stage, int from, int to, int number, enum weft_switching switching) {
    bool is_new = false;
    int channel = look_up(&stage->channels, key_of(from, to, 4 * number + (int)switching),
                          sizeof(struct channel), &is_new);
    int way = is_new ? find_way(stage, from, to, switching) : 0;
    stage->failed |= channel < 0 || way < 0;
    if (stage->failed) return -1;
    if (is_new)
        ((struct channel *)stage->channels.items)[channel] =
            (struct channel){.way = way, .sleeping_sender = -1, .sleeping_receiver = -1};
    return channel;
}

void weft_stage_carry(struct stage *stage, int first_crossing, int count, struct message *message,
                      double *start) {
    double now = *start;
    for (int i = 0; i < count; i++) {
        const struct crossing *crossing = &stage->crossings[first_crossing + i];
        struct link *link = (struct link *)stage->links.items + crossing->link;
        double time =
            weft_charge_for((struct weft_charge){crossing->gap, crossing->per_byte}, message->bytes);
        double turn = link->free_at > now ? link->free_at : now;
        link->free_at = turn + time;
        link->busy += time;
        if (crossing->merged) continue;
        if (turn > *start) *start = turn;
        if (link->free_at > message->time) message->time = link->free_at;
    }
}

static void free_table(struct table *table) {
    weft_index_free(&table->index);
    free(table->items);
}

void weft_stage_free_wires(struct stage *stage) {
    free_table(&stage->links);
    free_table(&stage->ways);
    free_table(&stage->channels);
    free(stage->crossings);
}
