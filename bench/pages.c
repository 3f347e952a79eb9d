/* weft-bench pages: times one-sided transfers of scattered pages against those of as many bytes in a row. */
#include "bench.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/parse.h"
#include "cli/client.h"
#include "cli/device.h"
#include "cli/launch.h"
#include "cli/text.h"
#include "cli/times.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/one_sided.h>

enum { CALLER, OWNER };
enum shape { CONTIGUOUS, SCATTERED, SHAPES };

/* A pool has room for so many transfers, which take turns, so that both shapes touch all of it. */
enum { TURNS = 2 };

struct flags {
    size_t page_bytes;
    int pages, iterations, gpus, nnodes;
    bool library_memory, json, help;
};

struct pool {
    const struct flags *flags;
    weft_comm_t comm; /* for the descriptor and the checks */
    int rank, nnodes;
    void *stream; /* NULL on the host */
    size_t bytes;
    char *host, *memory; /* which are the same, unless that is a GPU's or the library's */
    weft_agent_t agent;
    weft_window_t window;
    weft_descriptor_t owners;
    weft_piece_t *scattered; /* every page once */
    int64_t *times[SHAPES];
};

struct result {
    double microseconds[SHAPES];
    int64_t wrong;
};

/* ---- Flags ---- */

static const char usage[] =
    "Usage: weft-bench pages [FLAGS]\n\n"
    "One rank writes and reads pages that lie at random in two pools, and as many bytes in a row.\n\n"
    "  --pages N             in one transfer (4096)\n"
    "  --page-bytes SIZE     (16K)\n"
    "  -n, --iters N         timed transfers of each kind (50)\n"
    "  -g, --ngpus N         1 puts the pools on GPUs, the default if there is one; 0 on the host\n"
    "  --alloc KIND          host memory from malloc or the library (malloc)\n"
    "  --json                print JSON in place of the table\n"
    "  --nodes M             2 has the ranks talk through the network plugin";

static weft_status_t parse_alloc(const char *flag, const char *text, void *library_memory) {
    int choice = 0;
    weft_status_t status =
        weft_parse_choice(flag, text, (const char *const[]){"malloc", "library", NULL}, &choice);
    *(bool *)library_memory = choice > 0;
    return status;
}

/* Each of two ranks may have a pool, and a copy of it for the checks. */
static weft_status_t check_memory(const struct flags *flags) {
    size_t pool_bytes = TURNS * (size_t)flags->pages * flags->page_bytes;
    if (4 * pool_bytes / (size_t)sysconf(_SC_PAGESIZE) <= (size_t)sysconf(_SC_PHYS_PAGES)) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "pools of %zu bytes take more memory than this machine has; lower --pages", pool_bytes);
}

static weft_status_t take_flags(int argc, char **argv, struct flags *flags) {
    const struct weft_flag known[] = {
        {"--pages", .number = &flags->pages, .least = 1, .most = WEFT_MAX_PIECES},
        {"--page-bytes", .size = &flags->page_bytes, .least = 1, .most = 1 << 30},
        {"-n", "--iters", .number = &flags->iterations, .least = 1, .most = 1000000},
        {"-g", "--ngpus", .number = &flags->gpus, .most = 2},
        {"--alloc", .parse = parse_alloc, .into = &flags->library_memory},
        {"--json", .is_given = &flags->json},
        {"--nodes", .number = &flags->nnodes, .least = 1, .most = 2},
        {"--help", "-h", .is_given = &flags->help},
        {0},
    };
    *flags = (struct flags){16 << 10, 4096, 50, .gpus = -1};
    weft_status_t status = weft_parse_flags(argc, argv, known, WEFT_WORDS_ANYWHERE);
    if (status == WEFT_OK && optind < argc)
        return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a flag; see pages --help", argv[optind]);
    return status == WEFT_OK ? check_memory(flags) : status;
}

/* ---- Transfers ---- */

/* Both ranks get the same. */
static void scatter(weft_piece_t *pieces, size_t count, size_t page_bytes) {
    for (size_t i = 0; i < count; i++) {
        weft_piece_t *one = &pieces[weft_hash(1, i) % (i + 1)], *other = &pieces[weft_hash(2, i) % (i + 1)];
        pieces[i] = (weft_piece_t){0, 0, page_bytes};
        pieces[i].local = one->local, one->local = i * page_bytes;
        pieces[i].remote = other->remote, other->remote = i * page_bytes;
    }
}

struct list {
    const weft_piece_t *pieces;
    size_t count;
};

static struct list list_of(const struct pool *pool, enum shape shape, int turn, weft_piece_t *whole) {
    size_t count = (size_t)pool->flags->pages, bytes = pool->bytes / TURNS, half = (size_t)turn % TURNS;
    *whole = (weft_piece_t){half * bytes, half * bytes, bytes};
    return shape == SCATTERED ? (struct list){pool->scattered + half * count, count}
                              : (struct list){whole, 1};
}

static weft_status_t transfer(const struct pool *pool, bool reads, struct list list, bool notifies) {
    weft_transfer_options_t options = {sizeof options, "!", notifies, pool->stream};
    weft_request_t request = NULL;
    weft_status_t status = (reads ? weft_read : weft_write)(pool->window, &pool->owners, list.pieces,
                                                            list.count, &options, &request);
    return weft_from_library(status == WEFT_OK ? weft_wait(request) : status);
}

/* Asleep, unlike in a collective. */
static weft_status_t await_notification(const struct pool *pool) {
    char text[WEFT_MAX_NOTIFICATION_BYTES];
    weft_status_t status = WEFT_OK;
    for (size_t bytes = 0; status == WEFT_OK && bytes == 0;) {
        status = weft_agent_receive(pool->agent, 1, text, &bytes);
        if (status == WEFT_OK) status = weft_comm_check(pool->comm);
    }
    return weft_from_library(status);
}

/* The shapes alternate, so that the machine's moods affect both. The first rounds warm up. */
static weft_status_t time_transfers(const struct pool *pool, bool reads, struct result *result) {
    int iterations = pool->flags->iterations;
    weft_status_t status = WEFT_OK;
    weft_piece_t whole;
    for (int round = -TURNS; round < iterations; round++)
        for (int shape = 0; shape < SHAPES && status == WEFT_OK; shape++) {
            int64_t start = weft_now();
            status = transfer(pool, reads, list_of(pool, shape, round + TURNS, &whole), false);
            if (round >= 0) pool->times[shape][round] = weft_now() - start;
        }
    for (int shape = 0; shape < SHAPES; shape++) {
        int64_t *times = pool->times[shape], *median = times + iterations / 2;
        weft_sort_times(times, iterations);
        result->microseconds[shape] = (double)*median / WEFT_MICROSECOND;
    }
    return status == WEFT_OK ? transfer(pool, reads, (struct list){0}, true) : status;
}

/* ---- Checks ---- */

/* Never 0, which is what a destination starts as. */
static char byte_at(size_t offset) {
    return (char)(weft_hash(0, offset / sizeof(uint64_t)) >> offset % sizeof(uint64_t) * 8 | 1);
}

static weft_status_t copy_pool(const struct pool *pool, char *to, const char *from) {
    if (pool->stream) return device_copy(to, from, pool->bytes, pool->stream);
    if (to != from) memcpy(to, from, pool->bytes);
    return WEFT_OK;
}

static weft_status_t fill(const struct pool *pool, bool is_source) {
    memset(pool->host, 0, pool->bytes);
    for (size_t i = 0; i < pool->bytes && is_source; i++) pool->host[i] = byte_at(i);
    weft_status_t status = copy_pool(pool, pool->memory, pool->host);
    return status == WEFT_OK ? weft_from_library(weft_barrier(pool->comm, NULL)) : status;
}

/* Bytes that are wrong in the pieces, or changed outside them. It clears the copy on the host. */
static int64_t count_wrong_bytes(const struct pool *pool, bool reads, struct list list) {
    int64_t wrong = 0;
    for (const weft_piece_t *piece = list.pieces; piece < list.pieces + list.count; piece++) {
        char *landed = pool->host + (reads ? piece->local : piece->remote);
        for (size_t i = 0; i < piece->bytes; i++)
            wrong += landed[i] != byte_at((reads ? piece->remote : piece->local) + i);
        memset(landed, 0, piece->bytes);
    }
    for (size_t i = 0; i < pool->bytes; i++) wrong += pool->host[i] != 0;
    return wrong;
}

static weft_status_t check(const struct pool *pool, bool reads, enum shape shape, int64_t *wrong) {
    bool is_source = (pool->rank == OWNER) == reads;
    weft_piece_t whole;
    struct list list = list_of(pool, shape, 1, &whole);
    weft_status_t status = fill(pool, is_source);
    if (status == WEFT_OK)
        status = pool->rank == CALLER ? transfer(pool, reads, list, true) : await_notification(pool);
    if (status == WEFT_OK && !is_source) status = copy_pool(pool, pool->host, pool->memory);
    if (status == WEFT_OK && !is_source) *wrong += count_wrong_bytes(pool, reads, list);
    return status;
}

static weft_status_t measure(const struct pool *pool, bool reads, struct result *result) {
    weft_status_t status = WEFT_OK;
    for (int shape = 0; shape < SHAPES && status == WEFT_OK; shape++)
        status = check(pool, reads, shape, &result->wrong);
    if (status == WEFT_OK)
        status = weft_from_library(
            weft_all_reduce(&result->wrong, &result->wrong, 1, WEFT_INT64, WEFT_SUM, pool->comm, NULL));
    if (status != WEFT_OK) return status;
    return pool->rank == CALLER ? time_transfers(pool, reads, result) : await_notification(pool);
}

/* ---- Reports ---- */

static void print_results(const struct pool *pool, const struct result results[2]) {
    const struct flags *flags = pool->flags;
    const char *memory = pool->stream ? "gpu" : flags->library_memory ? "library" : "malloc";
    double kilobytes = (double)pool->bytes / TURNS / 1e3;
    if (flags->json)
        printf("{\"format\": 1, \"pages\": %d, \"page_bytes\": %zu, \"nodes\": %d, \"alloc\": \"%s\"",
               flags->pages, flags->page_bytes, pool->nnodes, memory);
    else
        printf("# %d pages of %s, on %d node%s, in %s memory\n#       %24s %24s\n#       %12s %11s %12s %11s "
               "%7s %7s\n",
               flags->pages, weft_size_text(flags->page_bytes).text, pool->nnodes, weft_plural(pool->nnodes),
               memory, "contiguous", "scattered", "us", "GB/s", "us", "GB/s", "ratio", "#wrong");
    for (int reads = 0; reads < 2; reads++) {
        const char *name = reads ? "read" : "write";
        double whole = results[reads].microseconds[CONTIGUOUS],
               pages = results[reads].microseconds[SCATTERED];
        if (flags->json)
            printf(",\n \"%s\": {\"contiguous_us\": %.1f, \"scattered_us\": %.1f, \"ratio\": %.3f, "
                   "\"wrong\": %" PRId64 "}%s",
                   name, whole, pages, whole / pages, results[reads].wrong, reads ? "}\n" : "");
        else
            printf("%7s %12.1f %11.2f %12.1f %11.2f %7.2f %7" PRId64 "\n", name, whole, kilobytes / whole,
                   pages, kilobytes / pages, whole / pages, results[reads].wrong);
    }
}

/* ---- A rank ---- */

static weft_status_t allocate(struct pool *pool, int device) {
    const struct flags *flags = pool->flags;
    enum { ALIGNMENT = 4096 };
    size_t count = TURNS * (size_t)flags->pages;
    pool->bytes = count * flags->page_bytes;
    pool->memory = pool->host = aligned_alloc(ALIGNMENT, (pool->bytes / ALIGNMENT + 1) * ALIGNMENT);
    pool->scattered = calloc(count, sizeof *pool->scattered);
    for (int shape = 0; shape < SHAPES; shape++)
        pool->times[shape] = calloc((size_t)flags->iterations, sizeof(int64_t));
    if (!pool->host || !pool->scattered || !pool->times[CONTIGUOUS] || !pool->times[SCATTERED])
        return weft_fail_memory("the pool; lower --pages");
    scatter(pool->scattered, count, flags->page_bytes);
    if (device == WEFT_ON_HOST && !flags->library_memory) return WEFT_OK;
    void *memory = NULL;
    weft_status_t status = weft_from_library(weft_mem_alloc_on(&memory, pool->bytes, device));
    pool->memory = memory;
    return status;
}

static weft_status_t share_window(struct pool *pool, int device) {
    weft_status_t status =
        weft_agent_create(&pool->agent, &(weft_agent_options_t){sizeof(weft_agent_options_t), device});
    if (status == WEFT_OK)
        status = weft_window_register(pool->agent, pool->memory, pool->bytes,
                                      WEFT_PEERS_READ | WEFT_PEERS_WRITE, &pool->window);
    if (status == WEFT_OK) status = weft_window_export(pool->window, &pool->owners);
    if (status == WEFT_OK)
        status = weft_broadcast(&pool->owners, &pool->owners, sizeof pool->owners, WEFT_UINT8, OWNER,
                                pool->comm, NULL);
    return weft_from_library(status);
}

static weft_status_t set_up(struct pool *pool) {
    int device = WEFT_ON_HOST, nranks = 0;
    weft_status_t status = weft_take_device(pool->flags->gpus, &device, &pool->stream);
    if (status == WEFT_OK) status = weft_from_library(weft_comm_init_from_env(&pool->comm));
    if (status != WEFT_OK) return status;
    weft_comm_rank(pool->comm, &pool->rank);
    weft_comm_count(pool->comm, &nranks);
    weft_comm_node_count(pool->comm, &pool->nnodes);
    if (nranks != 2) return weft_fail(WEFT_INVALID_USAGE, "pages takes 2 ranks, not %d", nranks);
    status = allocate(pool, device);
    return status == WEFT_OK ? share_window(pool, device) : status;
}

static int run_rank(void *flags) {
    struct pool pool = {.flags = flags};
    struct result results[2] = {0};
    weft_status_t status = set_up(&pool);
    for (int reads = 0; reads < 2 && status == WEFT_OK; reads++)
        status = measure(&pool, reads, &results[reads]);
    if (status == WEFT_OK && pool.rank == CALLER) print_results(&pool, results);
    if (status == WEFT_OK) status = weft_flush_output("the results");
    if (status == WEFT_OK && results[0].wrong + results[1].wrong > 0)
        status = weft_fail(WEFT_INTERNAL_ERROR, "some bytes were wrong");
    if (status != WEFT_OK) weft_complain("weft-bench", EXIT_FAILURE);
    if (status != WEFT_OK && pool.comm) weft_comm_abort(pool.comm);
    if (pool.agent) weft_agent_destroy(pool.agent);
    if (pool.comm) weft_comm_destroy(pool.comm);
    if (pool.memory != pool.host) weft_mem_free(pool.memory);
    free(pool.host), free(pool.scattered), free(pool.times[CONTIGUOUS]), free(pool.times[SCATTERED]);
    return status == WEFT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int time_pages(int argc, char **argv) {
    struct flags flags;
    if (take_flags(argc, argv, &flags) != WEFT_OK) return weft_complain("weft-bench", WEFT_EXIT_USAGE);
    if (flags.help) return puts(usage), EXIT_SUCCESS;
    struct weft_launch launch = {"weft-bench", .nnodes = flags.nnodes, true, run_rank, &flags};
    return weft_join_or_launch(launch, 0);
}
