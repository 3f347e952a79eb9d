#include "api/summary.h"

#include "base/hash.h"
#include "base/log.h"
#include "channel/node.h"

/* ---- Who speaks ---- */

enum { TOLD_OF_NODE = 1, TOLD_OF_MEMORY = 2, TOLD_OF_NETWORK = 4 };

static struct {
    atomic_bool has_started, leads_job, leads_node;
    atomic_uint told[2]; /* on the host, and on GPUs */
} process;

static void forget_parent(void) {
    process.has_started = process.leads_job = process.leads_node = false;
    process.told[0] = process.told[1] = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}

static bool is_new(uint64_t hash) {
    return weft_log_is_new(weft_hash(hash, weft_generation()));
}

static const struct weft_rank_place *own_place(weft_comm_t comm) {
    return &comm->cluster.ranks[comm->rank];
}

static bool is_neighbour(weft_comm_t comm, int rank) {
    return comm->cluster.ranks[rank].node == own_place(comm)->node;
}

/* The node's next rank after this one, or -1. */
static int next_on_node(weft_comm_t comm, int rank) {
    while (++rank < comm->nranks)
        if (is_neighbour(comm, rank)) return rank;
    return -1;
}

/* Ranks that are threads of one process all come here before any has started, since opening links is
 * collective. */
static void take_roles(weft_comm_t comm) {
    if (process.has_started) return;
    if (comm->rank == 0) process.leads_job = true;
    if (own_place(comm)->local_rank == 0) process.leads_node = true;
}

bool weft_summary_is_first(void) {
    return !process.has_started;
}

bool weft_summary_claim_node(weft_comm_t comm) {
    if (!weft_log_wants(WEFT_LOG_INFO)) return false;
    take_roles(comm);
    if (!process.leads_node || own_place(comm)->local_rank > 0) return false;
    unsigned kinds = TOLD_OF_NODE | (next_on_node(comm, comm->rank) >= 0 ? TOLD_OF_MEMORY : 0) |
                     (comm->cluster.nnodes > 1 ? TOLD_OF_NETWORK : 0);
    return (kinds & ~atomic_fetch_or(&process.told[comm->cluster.on_gpus], kinds)) != 0;
}

/* ---- Lines ---- */

struct line {
    char text[WEFT_LOG_LINE_BYTES];
};

#define add(line, ...) weft_append((line)->text, sizeof(line)->text, __VA_ARGS__)

static void add_count(struct line *line, int count, const char *noun) {
    add(line, "%d %s%s", count, noun, count == 1 ? "" : "s");
}

static void say(const struct line *line) {
    weft_log(WEFT_LOG_INFO, "%s", line->text);
}

/* ---- The job ---- */

static void describe_layout(struct line *line, weft_comm_t comm) {
    const struct weft_cluster *cluster = &comm->cluster;
    add(line, "Weft %d.%d.%d: ", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
    add_count(line, cluster->nranks, "rank");
    add(line, " on %s, on ", cluster->on_gpus ? "GPUs" : "host memory");
    add_count(line, cluster->nnodes, "node");
    if (cluster->nnodes > 1)
        add(line, " of %s%d", cluster->nnodes * cluster->largest_node > cluster->nranks ? "up to " : "",
            cluster->largest_node);
    if (cluster->largest_island > cluster->largest_node)
        add(line, ", in NVLink domains of up to %d", cluster->largest_island);
    if (comm->settings.deterministic) add(line, ", in deterministic mode");
    if (*comm->settings.tuning_file && weft_planner_tuning_hash(comm->recipes.planner) == 0)
        add(line, ", for which WEFT_TUNING_FILE has nothing");
}

static void log_settings(void) {
    struct line line = {""};
    struct weft_setting_info setting;
    for (size_t i = 0; weft_setting_describe(i, &setting); i++) {
        char value[200];
        if (setting.is_default || strcmp(setting.name, "WEFT_RANK") == 0) continue;
        weft_text_escape(weft_text_trim(setting.value), value, sizeof value);
        add(&line, "%s %s=%s", *line.text ? "," : "settings:", setting.source, value);
    }
    if (*line.text && is_new(weft_hash_text(0, line.text))) say(&line);
}

/* For a sum of float32, at each power of two. */
static void log_algorithms(weft_comm_t comm, enum weft_collective collective) {
    enum { LEAST = 64, MOST = 1 << 30 };
    struct line line = {""};
    struct weft_question question = {collective, LEAST, sizeof(float), sizeof(float),
                                     comm->cluster.reduces_in_switch && weft_collective_reduces(collective)};
    const struct weft_algorithm *earlier = NULL;
    for (; question.bytes <= MOST; question.bytes *= 2) {
        const struct weft_algorithm *algorithm =
            weft_planner_choose(comm->recipes.planner, &question).algorithm;
        if (!earlier)
            add(&line, "%s: %s", weft_collective_name(collective), weft_algorithm_name(algorithm));
        else if (algorithm != earlier)
            add(&line, ", %s from %s", weft_algorithm_name(algorithm), weft_size_text(question.bytes).text);
        earlier = algorithm;
    }
    say(&line);
}

static void log_job(weft_comm_t comm) {
    static const enum weft_collective main_ones[] = {WEFT_ALL_REDUCE, WEFT_REDUCE_SCATTER, WEFT_ALL_GATHER,
                                                     WEFT_ALL_TO_ALL, WEFT_BROADCAST};
    struct line line = {""};
    describe_layout(&line, comm);
    if (!is_new(weft_hash_text(0, line.text))) return;
    say(&line);
    if (!process.leads_job) return;
    log_settings();
    for (size_t i = 0; i < WEFT_LENGTH(main_ones) && comm->nranks > 1; i++)
        log_algorithms(comm, main_ones[i]);
}

/* ---- The node, as its first rank sees it ---- */

static void describe_members(struct line *line, weft_comm_t comm) {
    int count = 0, last = comm->rank;
    bool is_crowded = false;
    for (int rank = comm->rank; rank >= 0; rank = next_on_node(comm, rank)) {
        is_crowded |= comm->cluster.ranks[rank].crowded;
        last = rank;
        count++;
    }
    add(line, "node %d of %d has ", own_place(comm)->node, comm->cluster.nnodes);
    if (count == 1)
        add(line, "rank %d", last);
    else if (last - comm->rank + 1 == count)
        add(line, "ranks %d to %d", comm->rank, last);
    else
        add(line, "%d ranks between %d and %d", count, comm->rank, last);
    if (is_crowded) add(line, "; ranks outnumber CPUs, so waits yield");
}

static void describe_shared_memory(struct line *line, int single_copy, const struct weft_node *node) {
    add(line, "; shared memory, ");
    if (single_copy == WEFT_OFF)
        add(line, "without single copy");
    else if (!weft_neighbour_is_readable(&node->neighbours[node->own + 1]))
        add(line, "without single copy (the system refuses process_vm_readv)");
    else if (single_copy == WEFT_ON)
        add(line, "with single copy");
    else
        add(line, "%s single copy (process_vm_readv takes %.1f times as long as memcpy)",
            weft_kernel_copy_pays() ? "with" : "without", weft_kernel_copy_cost());
}

static void describe_nvlink(struct line *line, const struct weft_attachment *gpu) {
    int peers = 0;
    for (int i = 0; i < WEFT_MESH_GPUS; i++) peers += gpu->peer_rates[i] > 0;
    if (gpu->switch_rate > 0) {
        add(line, "; NVLink at %.0f GB/s to switches that %s", gpu->switch_rate,
            gpu->reduces_in_switch ? "may reduce" : "do not reduce");
    } else if (peers > 0) {
        add(line, "; NVLink straight to ");
        add_count(line, peers, "GPU");
    } else {
        add(line, "; PCIe and no NVLink");
    }
}

static void log_node(weft_comm_t comm) {
    const struct weft_engine *engine = &comm->progress.engine;
    const struct weft_attachment *attachment = own_place(comm)->attachment;
    struct line line = {""};
    describe_members(&line, comm);
    if (comm->cluster.on_gpus)
        describe_nvlink(&line, attachment);
    else
        add(&line, "; %s kernels", engine->run.kernels->name);
    if (engine->mesh.node) describe_shared_memory(&line, comm->settings.single_copy, engine->mesh.node);
    if (comm->cluster.nnodes > 1) add(&line, "; a network taken for %.3g Gb/s", 8 * attachment->rail_rate);
    say(&line);
}

void weft_summary_log(weft_comm_t comm, bool for_node) {
    if (!weft_log_wants(WEFT_LOG_INFO)) return;
    const struct weft_rank_place *place = own_place(comm);
    process.has_started = true;
    weft_log(WEFT_LOG_TRACE, "rank %d of %d is on node %d of %d, at position %d", comm->rank, comm->nranks,
             place->node, comm->cluster.nnodes, place->position);
    if (comm->rank == 0) log_job(comm);
    if (for_node) log_node(comm);
}
