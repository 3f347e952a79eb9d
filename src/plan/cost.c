#include "plan/cost.h"

#include "plan/registry.h"

#define KIB ((size_t)1 << 10)

/* Times are in microseconds. The values are rough: docs/performance.md says where they were checked. */
struct link {
    double latency;                     /* of one round */
    double overhead;                    /* for each message, at both ends together */
    double sent_per_us, handled_per_us; /* bytes */
    size_t grain;                       /* the message size at which a long pipeline runs best */
    int copies;
};

static const struct link shared_memory = {0.15, 0.03, 20e3, 40e3, 128 * KIB, 1};
static const struct link network = {1.5, 2.0, 8e3, 40e3, 1024 * KIB, 2};

/* Where ranks share CPUs, each round waits until all of them have had their turn. */
static const double turn_us = 3;

/* What waits for one rank at once, however many peers send to it, should fit its pool of slots or its share
 * of the cache. */
static size_t most_waiting_bytes(const struct weft_cluster *cluster) {
    return cluster->nnodes > 1 ? 8192 * KIB : cluster->l3_bytes / (size_t)cluster->largest_node;
}

static struct link slowest_link(const struct weft_cluster *cluster) {
    struct link link = cluster->nnodes > 1 ? network : shared_memory;
    double crowd = cluster->ranks_per_cpu;
    if (crowd <= 1) return link;
    link.latency += crowd * turn_us;
    link.overhead *= crowd;
    link.sent_per_us /= crowd;
    link.handled_per_us /= crowd;

    return link;
}

struct weft_choice weft_price(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster,
                              const struct weft_question *question) {
    struct link link = slowest_link(cluster);
    struct weft_cost cost = algorithm->cost(cluster->nranks);
    size_t grain = link.grain;
    while (grain > 8 * KIB && grain * (size_t)cost.fan_in > most_waiting_bytes(cluster)) grain /= 2;

    double bytes = (double)question->bytes, sent = cost.sent * bytes;
    double message = cost.messages > 0 ? sent / cost.messages : 0;
    double slices = message > (double)grain ? message / (double)grain : 1;
    /* Rounds beyond the rank's own messages are a pipeline filling: one slice crosses each in turn. */
    double filling = cost.rounds > cost.messages ? (cost.rounds - cost.messages) * message / slices : 0;
    /* A lane that waits for every round of every slice hides only as much as its copies overlap. */
    double rounds = cost.rounds +
                    (slices - 1) * (cost.rounds < cost.messages ? cost.rounds : cost.messages) / link.copies;
    return (struct weft_choice){
        .algorithm = algorithm,
        .message_bytes = grain,
        .copies = slices > 1 || question->collective == WEFT_ALL_TO_ALL_V ? link.copies : 1,
        .predicted_us = rounds * link.latency + slices * cost.messages * link.overhead +
                        (sent + filling) / link.sent_per_us + cost.handled * bytes / link.handled_per_us,
    };
}
