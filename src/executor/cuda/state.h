/* What the parts of the CUDA executor share. Private to it. */
#ifndef WEFT_EXECUTOR_CUDA_STATE_H
#define WEFT_EXECUTOR_CUDA_STATE_H

#include "base/index.h"
#include "executor/cuda/arena.h"
#include "executor/cuda/gpu.h"
#include "executor/cuda/spares.h"
#include "executor/cuda/ticket.h"
#include "executor/cuda/xids.h"
#include "executor/cut.h"
#include "kernels/cuda/launch.h"

enum { WEFT_GPU_RECIPES = 128, WEFT_GPU_RELAYS = 2048, WEFT_GPU_REGIONS = 128 };
enum { WEFT_GPU_LINE_BYTES = 128, WEFT_GPU_PAGE_BYTES = 4096 };

/* One direction of a channel that goes through the host. Its counters and slots are pinned. */
struct weft_relay {
    int peer, channel;
    bool sends;
    struct weft_relay_counters {
        _Atomic uint64_t kernel, proxy, wanted; /* a port's `told`, `heard` and `wanted` */
    } * counters;
    char *slots;
    char *bulk; /* or NULL: more slots, without labels, in the GPU's memory, for the NIC to use */

    /* The proxy's own. A message whose data is in a GPU's memory travels as two: its label, and that. */
    enum { WEFT_RELAY_IDLE, WEFT_RELAY_BUSY, WEFT_RELAY_LENDING, WEFT_RELAY_AWAITS_DATA } state;
    struct weft_request request;
    struct weft_operation operations[2];
    weft_envelope_t envelope;
};

/* A schedule in the kernel's words. It is never freed, since a graph may replay it. */
struct weft_gpu_program {
    struct weft_gpu_program *next;
    const void *algorithm;
    int root;
    bool averages_in_switch, meets_all;
    struct weft_schedule schedule; /* without its steps */
    int copies, nlanes;
    struct weft_gpu_lane lanes[WEFT_GPU_MOST_BLOCKS];
};

/* Copies of its lanes that get no slice are not launched. */
static inline int weft_count_blocks(const struct weft_gpu_program *program, uint64_t nslices) {
    return nslices < (uint64_t)program->copies ? (int)nslices * program->schedule.nlanes : program->nlanes;
}

struct weft_gpu_recipe {
    uint64_t signature; /* of the call; with no algorithm if the entry is empty */
    const char *algorithm;
    const struct weft_gpu_program *program; /* NULL for the quick kernel */
    struct weft_cut cut;
    size_t message_bytes, partial_bytes;
    size_t bytes; /* as the ledger counts them; 0 if they vary from call to call */
    int kind;     /* in the ledger */
};

/* Pinned room for a launch's lists. Each half is used again once the launch that last read it is over. */
struct weft_notes {
    char *start;
    size_t half_bytes, used;
    int half;
    cudaEvent_t read[2];
};

/* The multicast object of this rank's domain. It starts zeroed. */
struct weft_switch_link {
    CUmemGenericAllocationHandle handle;
    bool is_bound;
    struct weft_virtual view;
    bool works; /* in every domain */
};

/* Memory of the GPU that the NICs have registered. Zeroed is none. */
struct weft_exposure {
    uintptr_t number;
    int dmabuf;
};

/* Its number is the same on every rank, and is its place in the kernels' table. */
struct weft_registration {
    int number;
    const char *start, *end; /* empty unless a peer may read it in place */
    const void *buffer;      /* as it was given */
    struct weft_virtual peers[WEFT_GPU_SEATS];
    struct weft_exposure exposure;
    bool is_given_up; /* by this rank alone, so peers may still lend under its number */
};

/* How far the proxy has read the kernels' logbook. Times are the host's. */
struct weft_logbook {
    uint64_t launch; /* the first that it has not seen end */
    bool is_in_launch, is_shut;
    union weft_gpu_ticket ticket;
    int64_t call_began;     /* or 0, between calls */
    int64_t transfers;      /* that have ended */
    int64_t looked, latest; /* the start of the last look, and the last time that it read */
    uint64_t offset;        /* of the host's clock from the GPU's */
    struct weft_block_wait {
        uint64_t wait; /* as the block reported it */
        int64_t since;
    } blocks[WEFT_GPU_MOST_BLOCKS];
};

struct weft_gpu_executor {
    int device, rank, nranks;
    struct weft_progress *host;
    const struct weft_mesh_options *options;
    struct weft_gpu_planning planning;

    /* The same on every rank. */
    int blocks, channels;  /* the latter for each peer, with those of sends and receives last */
    bool all_direct;       /* every GPU reaches every other */
    bool has_many_relayed; /* so many peers that traffic to all of them takes only one channel each */
    uint64_t job;          /* tells this communicator's ranks from any other's */
    int threads;
    bool has_sync_domains, launches_block;
    cudaStream_t own_stream; /* for setting up, so as not to wait for the program's work */

    struct weft_arena arena;
    struct weft_arena_map { /* offsets, after the ports */
        size_t moves_made, broken, counters, unbound, lines, board, extents, regions, programs, scratch,
            slots, switched, end;
    } map;
    char *peers[WEFT_GPU_SEATS]; /* their arenas; NULL for one that goes through the host */
    struct weft_import imports[WEFT_GPU_SEATS];
    struct weft_switch_link link;
    struct weft_virtual bulk; /* of the first relays, with GPUDirect */
    struct weft_exposure bulk_exposure;
    struct weft_spare *pinned;
    struct weft_gpu_site site;
    uint32_t *programs_on_host;
    struct weft_xid_watch *xids;
    void *ranges; /* NVTX's domain, or NULL */

    pthread_mutex_t registering;                               /* taken before the next */
    pthread_mutex_t lock;                                      /* over the rest, and over enqueuing */
    struct weft_registration *registrations[WEFT_GPU_REGIONS]; /* written under both */
    int nregistrations;                                        /* an upper bound of the numbers in use */
    size_t program_words;
    struct weft_gpu_program *programs;
    const struct weft_way *ways; /* among the programs' words, from the first route on */
    struct weft_gpu_recipe recipes[WEFT_GPU_RECIPES];
    struct weft_notes notes;
    cudaEvent_t done, joined; /* after the latest launch; and for a group on several streams */
    cudaEvent_t captured;     /* after the latest launch of the capture with the id below */
    unsigned long long capture;
    bool has_captured;

    struct weft_index relay_numbers;
    int most_relays;
    atomic_int nrelays; /* the proxy reads it without the lock */
    struct weft_relay *relays;
    atomic_bool stopping;
    bool has_proxy;
    pthread_t proxy;
    pthread_mutex_t nap_lock;
    pthread_cond_t nap_ended;
    struct weft_logbook logbook;
};

/* A relay's slots lie in a row, each behind its label. */
static inline size_t weft_relayed_slot_bytes(const struct weft_gpu_executor *gpu) {
    return WEFT_GPU_LABEL_BYTES + gpu->site.slot_bytes;
}

static inline struct weft_gpu_label *weft_relay_label(const struct weft_gpu_executor *gpu,
                                                      const struct weft_relay *relay, uint64_t number) {
    return (struct weft_gpu_label *)(relay->slots +
                                     number % WEFT_CHANNEL_ROOM * weft_relayed_slot_bytes(gpu));
}

/* With the GPU current. */
static inline weft_status_t weft_gpu_await_launches(const struct weft_gpu_executor *gpu) {
    return weft_cuda_status(cudaEventSynchronize(gpu->done), "wait for earlier calls");
}

/* A word of the kernels' report. */
static inline uint64_t weft_read_posted(const uint64_t *word) {
    return atomic_load_explicit((const _Atomic uint64_t *)word, memory_order_relaxed);
}

/* From one of its waits; -1 for none. */
static inline int weft_awaited_peer(uint64_t wait) {
    return (int)(wait % (1U << WEFT_GPU_PEER_BITS)) - 1;
}

/* ---- ports.c ---- */

/* Fills the map, and the site's size of a slot. */
void weft_ports_draw_map(struct weft_gpu_executor *gpu);
void weft_ports_describe(const struct weft_gpu_executor *gpu, struct weft_gpu_port *ports);

/* A rank's number among those that this one might reach directly, or -1. */
int weft_seat_of(const struct weft_gpu_executor *gpu, int rank);
int weft_count_seats(const struct weft_gpu_executor *gpu);

static inline bool weft_is_direct(const struct weft_gpu_executor *gpu, int rank) {
    return weft_seat_of(gpu, rank) >= 0 && gpu->peers[weft_seat_of(gpu, rank)];
}

/* These two need the lock, and make no CUDA call. Switched channels are numbered apart for each kind. */
weft_status_t weft_port_to(struct weft_gpu_executor *gpu, int peer, int channel, bool sends, uint32_t *port);
uint32_t weft_switched_port_to(const struct weft_gpu_executor *gpu, int peer, enum weft_switching kind,
                               int channel, bool sends);

/* ---- links.c ---- */

/* Collective: makes this rank's memory, and maps that of the peers that its GPU can reach. */
weft_status_t weft_links_open(struct weft_gpu_executor *gpu);
void weft_links_close(struct weft_gpu_executor *gpu);

struct weft_issuer weft_issuer_of(const struct weft_gpu_executor *gpu, int rank);
bool weft_island_spans_nodes(const struct weft_gpu_executor *gpu);

/* On the executor's own stream, and waits. */
weft_status_t weft_gpu_copy(const struct weft_gpu_executor *gpu, void *to, const void *from, size_t bytes);

/* Collective: *all is an array of every rank's `own`, to be freed after a failure too. */
weft_status_t weft_gpu_gather(const struct weft_gpu_executor *gpu, const void *own, size_t bytes, void **all);

/* ---- direct.c: GPUDirect RDMA ---- */

/* Gives the first relays their bulk slots, if the NICs can use those. */
weft_status_t weft_direct_open(struct weft_gpu_executor *gpu);
void weft_direct_close(struct weft_gpu_executor *gpu);

static inline bool weft_has_direct_rdma(const struct weft_gpu_executor *gpu) {
    return gpu->bulk.start != NULL;
}

/* For a whole allocation of virtual memory. A failure leaves the communicator usable. */
weft_status_t weft_expose(struct weft_gpu_executor *gpu, void *start, size_t bytes,
                          struct weft_exposure *exposure);
void weft_unexpose(struct weft_gpu_executor *gpu, struct weft_exposure *exposure);

/* The current GPU's memory as NICs take it. Its dmabuf, if it has one, is the caller's to close. */
struct weft_buffer weft_gpu_buffer(int device, void *start, size_t bytes);

/* ---- switch.c ---- */

/* Collective, after the links. That the switch does not work is no failure. */
weft_status_t weft_switch_open(struct weft_gpu_executor *gpu);
void weft_switch_close(struct weft_gpu_executor *gpu);

/* ---- trial.c: the switch's self-test, in three stages between which the ranks meet ---- */

weft_status_t weft_trial_write(struct weft_gpu_executor *gpu);
weft_status_t weft_trial_run(struct weft_gpu_executor *gpu);
weft_status_t weft_trial_check(struct weft_gpu_executor *gpu);

/* ---- regions.c ---- */

/* Under the lock: the kernels' record of a registered buffer that holds the address, or NULL. */
const struct weft_gpu_region *weft_region_of(const struct weft_gpu_executor *gpu, const void *address);
void weft_regions_close(struct weft_gpu_executor *gpu);

/* ---- memory.c ---- */

/* Counts the registrations within an allocation of Weft's, up or down. It ignores other memory. */
void weft_gpu_count_user(const void *address, int change);

/* ---- program.c and recipes.c. These need the lock, and make no CUDA call. ---- */

/* Completes a program that has the fields before its schedule. */
weft_status_t weft_gpu_write_program(struct weft_gpu_executor *gpu, struct weft_gpu_program *program);

/* Pinned words that last as long as the executor, or NULL with a message. */
uint32_t *weft_gpu_keep_words(struct weft_gpu_executor *gpu, size_t words);

/* The recipe lasts until the next call of this. */
weft_status_t weft_gpu_find_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                   const struct weft_gpu_recipe **recipe);

/* ---- launch.c ---- */

struct weft_gpu_stream {
    struct weft_gpu_executor *gpu;
    cudaStream_t stream;
    bool captures;
    unsigned long long capture;   /* its id */
    union weft_gpu_ticket ticket; /* for its launches */
};

/* Pinned room that lasts until the next launch on this stream is over, and if that is captured, for good. */
weft_status_t weft_gpu_note(const struct weft_gpu_stream *stream, size_t bytes, void **note);

/* The site is the start of the kernel's argument, and gets the ticket. */
weft_status_t weft_gpu_launch(const struct weft_gpu_stream *stream, const void *kernel, int blocks,
                              struct weft_gpu_site *site);

/* ---- routed.c ---- */

/* For a call that has a routing. `run` is as for any other, and may be changed. */
weft_status_t weft_gpu_launch_routed(const struct weft_gpu_stream *stream,
                                     const struct weft_gpu_recipe *recipe,
                                     const struct weft_collective_call *call, struct weft_gpu_run *run);

/* ---- errands.c ---- */

/* Enters and launches the sends and receives among the operations. */
weft_status_t weft_gpu_run_errands(struct weft_gpu_stream *stream, const struct weft_queue *operations);

/* ---- logbook.c. All but the first are the proxy's. ---- */

weft_status_t weft_logbook_open(struct weft_gpu_executor *gpu);

/* Brings the ledger up to date. Returns whether a kernel runs. */
bool weft_logbook_read(struct weft_gpu_executor *gpu);

/* Before kernels are told to give up, so that their calls stay unfinished. Returns whether there is such a
 * call, and may be asked again. */
bool weft_logbook_shut(struct weft_gpu_executor *gpu);

/* ---- failure.c ---- */

/* Starts to watch the GPU's events, and names it in the ledger. */
weft_status_t weft_gpu_identify(struct weft_gpu_executor *gpu);

/* Fails the communicator with this thread's message, and the GPU's recent XIDs. */
void weft_gpu_fail(const struct weft_gpu_executor *gpu, weft_status_t status);

/* For a call that has met the fault. */
void weft_gpu_trace_failure(const struct weft_gpu_executor *gpu);

/* ---- proxy.c ---- */

weft_status_t weft_proxy_start(struct weft_gpu_executor *gpu);

/* Once no kernel runs: delivers what they left, and ends the thread. */
void weft_proxy_stop(struct weft_gpu_executor *gpu);

/* ---- watch.c ---- */

/* What the proxy remembers of the kernels' waits. It starts zeroed. */
struct weft_watch {
    int64_t fault_seen;
    int stranger; /* the first peer whose message did not fit, plus 1 */
    struct weft_hearing hearing;
    struct weft_block_watch {
        uint64_t moves;
        int64_t left_at;
        struct weft_vigil vigil;
    } blocks[WEFT_GPU_MOST_BLOCKS];
};

/* Turns hopeless waits into faults, and faults into aborts. While a NIC may be reading a caller's buffer, the
 * abort has to wait. */
void weft_watch_kernels(struct weft_gpu_executor *gpu, struct weft_watch *watch, bool lending, int64_t now);

#endif
