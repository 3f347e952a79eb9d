/* What the host hands to a kernel. Both C and CUDA read this. */
#ifndef WEFT_KERNELS_CUDA_LAUNCH_H
#define WEFT_KERNELS_CUDA_LAUNCH_H

#include "kernels/routing/routing.h"
#include "plan/schedule.h"

enum {
    WEFT_GPU_MOST_BLOCKS = 32,
    WEFT_GPU_MOST_THREADS = 512,
    WEFT_GPU_MOST_ENDS = 2048,            /* sources and destinations of one move */
    WEFT_GPU_MOST_ERRANDS = 512,          /* of one block */
    WEFT_GPU_LABEL_BYTES = 128,           /* before the data in a slot */
    WEFT_GPU_BLOCK_SLOTS = 3,             /* of scratch */
    WEFT_GPU_SEATS = 128,                 /* ranks that may map each other's memory */
    WEFT_GPU_LEAST_LOAN_BYTES = 16 << 10, /* a loan costs two more trips than a copy */
    WEFT_GPU_QUICK_RANKS = 16,
    WEFT_GPU_QUICK_BYTES = 32 << 10, /* from all ranks together */
};

struct weft_gpu_label {
    uint64_t signature, bytes;
    const char *loan;  /* or NULL: where the receiver finds the data, in place of the slot */
    uint64_t recalled; /* the lender has given up, and its program may be using the buffer again */
};

/* One end of one direction of a channel. Each counter has one writer, and lies where its reader polls it. */
struct weft_gpu_port {
    struct weft_gpu_label *labels[WEFT_CHANNEL_ROOM]; /* at the receiver */
    char *slots[WEFT_CHANNEL_ROOM]; /* likewise, or in this GPU's part of the switch's memory */
    uint64_t *heard;                /* the other end's count: of messages posted, or released */
    uint64_t *told;                 /* this end's */
    uint64_t *wanted;               /* or NULL: where a proxy learns how many messages this end waits for */
    char *bulk;                     /* or NULL: slots for messages above `most_small`, in this GPU's memory */
    uint32_t most_small;            /* up to here, a message is not lent either */
    int32_t borrower; /* the peer's seat, this rank's own for its NICs, or -1 if it takes no loans */
    uint64_t count;   /* as `told`, but in this GPU's memory, and kept from one launch to the next */
    const char *loan; /* that of the open message */
    char *data;       /* where it is to be read or written; NULL for a sender that has lent it */
};

/* A registered buffer. Kernels read the table as it is now, so a graph may outlive a registration. */
struct weft_gpu_region {
    const char *start, *end;
    const char *views[WEFT_GPU_SEATS]; /* `start` as each seat has mapped it, or NULL */
};

enum { WEFT_GPU_LINES = 8192, WEFT_GPU_LAPS = 256 };

/* One launch in the logbook, which is a ring. Its words arrive in any order, so the lowest byte of each says
 * to which lap it belongs, from 1. Times are the GPU's, in nanoseconds. */
struct weft_gpu_line {
    uint64_t ticket; /* above that byte */
    uint64_t began, ended;
};

/* In pinned host memory. */
struct weft_gpu_report {
    uint64_t aborted;                     /* the host's word to the kernels */
    uint64_t stranger;                    /* 1 + a rank whose message belongs to another call */
    uint64_t waits[WEFT_GPU_MOST_BLOCKS]; /* 0, or a block's count of moves above 1 + the rank that keeps it
                                             waiting */
    struct weft_complaint complaint;
    uint64_t waited; /* a recent value of the counter below */
    struct weft_gpu_line lines[WEFT_GPU_LINES];
};

/* In the GPU's memory. */
struct weft_gpu_counters {
    uint64_t launches;              /* that have ended */
    uint64_t waited, counted_until; /* the time for which any thread has waited in a collective */
    uint32_t leavers;               /* blocks of this launch that are done */
};

enum { WEFT_GPU_PEER_BITS = 21 };

/* The start of a kernel's argument. But for the ticket, it is the same in every launch of a communicator. */
struct weft_gpu_site {
    uint64_t ticket; /* 56 bits by which the host knows the launch in the logbook */
    struct weft_gpu_port *ports;
    struct weft_gpu_report *report;
    struct weft_gpu_counters *counters;
    uint64_t *moves_made; /* by block */
    uint64_t *broken;     /* set by a block that gave up, so that later launches do not pass on its garbage */
    uint64_t *unbound;    /* set by a peer that has failed, before it takes its memory from the switch */
    uint64_t slot_bytes;  /* of data */
    uint64_t to_switch;   /* added to an address in the switch's memory, it gives the multicast address */
};

struct weft_gpu_arithmetic {
    uint8_t op;
    bool wide; /* partial results have the accumulator's type */
    bool premultiplied;
    int32_t nranks;
    double scale, largest; /* of a floating average: each input's factor, and the bound of the result */
    uint64_t scalar;
    const void *deferred_scalar; /* on the device; if not NULL, it stands for `scalar` */
};

/* ---- A schedule. A lane's program is 32-bit words: a mark that is never 0, and then its moves. ---- */

enum weft_gpu_action {
    WEFT_GPU_COMBINE,
    WEFT_GPU_COPY,
    /* Between peers: the switch sums the sources into the tray, and copies the tray to the destinations. */
    WEFT_GPU_SWITCH,
};

struct weft_gpu_move {
    uint32_t words; /* with its ends and their lists of blocks, which follow */
    uint32_t nsources, nends, nblocks;
    uint8_t result, action;
    bool writes_output;
    uint8_t lending;
    uint32_t lent;   /* the end whose memory it may lend */
    uint32_t blocks; /* in words from the move's start: the list of those whose lengths it moves */
};

/* Kinds of end beyond a schedule's. Both hold a whole message. */
enum {
    WEFT_GPU_TRAY = WEFT_SCRATCH + 1, /* private to the lane */
    WEFT_GPU_OWN_TERM,                /* this GPU's term of the sum that a port's next message belongs to */
};

struct weft_gpu_end {
    uint8_t kind, form;
    int32_t peer;
    uint32_t where; /* a port, or like the move's `blocks` */
};

struct weft_gpu_side {
    char *start;
    uint64_t stride;                      /* in elements; 0 if it holds a single block */
    const uint64_t *counts, *offsets;     /* or NULL */
    const struct weft_gpu_region *region; /* or NULL, if it is not to be lent */
};

struct weft_gpu_lane {
    uint32_t first_word, words, copy;
};

struct weft_gpu_run {
    struct weft_gpu_site site;
    struct weft_gpu_arithmetic arithmetic;
    struct weft_gpu_side input, output;
    uint64_t signature;
    uint64_t block, total, slice, nslices; /* as in a cut */
    const uint64_t *deferred_nslices;      /* on the device; if not NULL, it stands for `nslices` */
    int32_t vacant;                        /* the number of a block that is always empty */
    bool signs_lengths;                    /* only the two ends of a message know its block's length */
    bool may_borrow;                       /* its slices are long enough for any rank to lend them */
    uint8_t widths[3];

    char *scratch; /* for each block, two slots' bytes and then its tray */
    const uint32_t *programs_on_host;
    uint32_t *programs; /* a block copies its own from the host when it first runs */
    uint32_t copies;
    struct weft_gpu_lane lanes[WEFT_GPU_MOST_BLOCKS];
};

/* ---- Calls whose messages depend on data ---- */

enum weft_gpu_chore {
    WEFT_GPU_FIND_EXTENTS,
    WEFT_GPU_STAGE_CHOICES,
    WEFT_GPU_STAGE_WEIGHTS,
    WEFT_GPU_TALLY,
    WEFT_GPU_SUM_UP, /* in one block */
    WEFT_GPU_ENTER,
};

struct weft_gpu_chores {
    struct weft_gpu_site site;
    struct weft_routing routing;
    uint64_t *extents, slice; /* of an uneven all-to-all */
    int32_t first, last;      /* several only in one block */
};

/* A dispatch or a combine. Of the run it uses the site, the signature, the number of slices and the lanes. */
struct weft_gpu_rows {
    struct weft_gpu_run run;
    struct weft_routing routing;
    int32_t type;
};

/* ---- A small all-reduce, with flags in its data ---- */

struct weft_gpu_quick {
    struct weft_gpu_site site;
    struct weft_gpu_arithmetic arithmetic;
    const char *input;
    char *output;
    uint32_t count, flag; /* the flag stands for the call, and is not 0 */
    int32_t position;
    uint64_t *calls_made;

    /* By position. A board has two halves, which calls use in turn, of 8 bytes for each 4 of data. */
    uint64_t *boards[WEFT_GPU_QUICK_RANKS];
    int32_t ranks[WEFT_GPU_QUICK_RANKS];
};

/* ---- Sends and receives ---- */

enum { WEFT_GPU_STRIPES = 4 };

/* One channel's share of a transfer: every `stripes`-th slot's worth, from the `stripe`-th. */
struct weft_gpu_errand {
    char *buffer;
    const char *own_source;               /* instead of a port, for a receive from this very rank */
    const struct weft_gpu_region *region; /* or NULL: that of a send's buffer */
    uint64_t bytes;
    uint32_t port;
    int32_t peer;
    uint8_t stripe, stripes;
    bool sends;
    bool follows; /* the errand before it, which has the same port */
};

struct weft_gpu_round {
    struct weft_gpu_site site;
    const struct weft_gpu_errand *errands;
    uint32_t starts[WEFT_GPU_MOST_BLOCKS + 1]; /* of each block's */
};

/* ---- The switch's self-test ---- */

enum { WEFT_GPU_TRIAL_TYPES = 3, WEFT_GPU_TRIAL_BYTES = 256 };

/* Multicast addresses of so many bytes of float32, float16 and bfloat16, in a row. */
struct weft_gpu_trial {
    char *terms, *sums;
};

#ifdef __cplusplus
extern "C" {
#endif

/* For cudaLaunchKernel(). Each takes one of the structs above. */
const void *weft_gpu_run_kernel(int type); /* WEFT_TYPES for one that only moves data */
const void *weft_gpu_quick_kernel(int type);
const void *weft_gpu_chores_kernel(void);
const void *weft_gpu_rows_kernel(void);
const void *weft_gpu_round_kernel(void);
const void *weft_gpu_trial_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
