/* What the parts of the CUDA executor share. Private to it. */
#ifndef WEFT_EXECUTOR_CUDA_STATE_H
#define WEFT_EXECUTOR_CUDA_STATE_H

#include "base/index.h"
#include "executor/cuda/arena.h"
#include "executor/cuda/gpu.h"
#include "executor/cuda/spares.h"
#include "executor/cut.h"
#include "kernels/cuda/launch.h"

enum { WEFT_GPU_DIRECT_PEERS = 64, WEFT_GPU_RECIPES = 128, WEFT_GPU_RELAYS = 512 };

/* One direction of a channel that goes through the host. Its counters and slots are pinned. */
struct weft_relay {
    int peer, channel;
    bool sends;
    struct weft_relay_counters {
        _Atomic uint64_t kernel, proxy, wanted; /* a port's `told`, `heard` and `wanted` */
    } * counters;
    char *slots;

    /* The proxy's own. */
    bool busy;
    struct weft_request request;
    struct weft_operation operation;
    weft_envelope_t envelope;
};

/* A schedule in the kernel's words. It is never freed, since a graph may replay it. */
struct weft_gpu_program {
    struct weft_gpu_program *next;
    const void *algorithm;
    int root;
    struct weft_schedule schedule; /* without its steps */
    int copies, nlanes;
    struct weft_gpu_lane lanes[WEFT_GPU_MOST_BLOCKS];
};

struct weft_gpu_recipe {
    uint64_t signature; /* of the call; with no algorithm if the entry is empty */
    const char *algorithm;
    const struct weft_gpu_program *program; /* NULL for the quick kernel */
    struct weft_cut cut;
    size_t partial_bytes;
};

/* Pinned room for a launch's lists. Each half is used again once the launch that last read it is over. */
struct weft_notes {
    char *start;
    size_t half_bytes, used;
    int half;
    cudaEvent_t read[2];
};

struct weft_gpu_executor {
    int device, rank, nranks;
    struct weft_progress *host;
    const struct weft_mesh_options *options;
    struct weft_gpu_planning planning;

    /* The same on every rank. */
    int blocks, channels; /* the latter for each peer, with those of sends and receives last */
    bool all_direct;      /* every GPU reaches every other */
    int threads;

    struct weft_arena arena;
    struct weft_arena_map {
        size_t moves_made, counters, board, programs, scratch, slots, end; /* offsets, after the ports */
    } map;
    char *peers[WEFT_GPU_DIRECT_PEERS]; /* their arenas, by local rank; NULL for one that goes through the
                                           host */
    struct weft_import imports[WEFT_GPU_DIRECT_PEERS];
    struct weft_spare *pinned;
    struct weft_gpu_site site;
    uint32_t *programs_on_host;

    pthread_mutex_t lock; /* over the rest, and over enqueuing */
    size_t program_words;
    struct weft_gpu_program *programs;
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
};

/* ---- links.c ---- */

/* Collective: makes this rank's memory, and maps that of the peers that its GPU can reach. */
weft_status_t weft_links_open(struct weft_gpu_executor *gpu);
void weft_links_close(struct weft_gpu_executor *gpu);

/* Under the lock, with no CUDA call. */
weft_status_t weft_links_port(struct weft_gpu_executor *gpu, int peer, int channel, bool sends,
                              uint32_t *port);

/* ---- program.c ---- */

/* Under the lock, with no CUDA call. The recipe lasts until the next call of this. */
weft_status_t weft_gpu_find_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                   const struct weft_gpu_recipe **recipe);

/* Pinned words that last as long as the executor, or NULL with a message. */
uint32_t *weft_gpu_keep_words(struct weft_gpu_executor *gpu, size_t words);

/* ---- launch.c ---- */

struct weft_gpu_stream {
    struct weft_gpu_executor *gpu;
    cudaStream_t stream;
    bool captures;
    unsigned long long capture; /* its id */
};

/* Pinned room that lasts until the next launch on this stream is over, and if that is captured, for good. */
weft_status_t weft_gpu_note(const struct weft_gpu_stream *stream, size_t bytes, void **note);
weft_status_t weft_gpu_launch(const struct weft_gpu_stream *stream, const void *kernel, int blocks,
                              void *argument);

/* ---- errands.c ---- */

/* Launches the sends and receives among the operations. */
weft_status_t weft_gpu_run_errands(const struct weft_gpu_stream *stream, const struct weft_queue *operations);

/* ---- proxy.c ---- */

weft_status_t weft_proxy_start(struct weft_gpu_executor *gpu);

/* Once no kernel runs: delivers what they left, and ends the thread. */
void weft_proxy_stop(struct weft_gpu_executor *gpu);

/* ---- watch.c ---- */

/* What the proxy remembers of the kernels' waits. It starts zeroed. */
struct weft_watch {
    int64_t fault_seen, stranger_seen;
    struct weft_block_watch {
        uint64_t moves;
        int64_t since, next_probe, left_at;
    } blocks[WEFT_GPU_MOST_BLOCKS];
};

/* Turns hopeless waits into faults, and faults into aborts. */
void weft_watch_kernels(struct weft_gpu_executor *gpu, struct weft_watch *watch, int64_t now);

#endif
