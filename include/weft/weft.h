/* Weft: collective communication between the ranks of a job.
 *
 * These rules hold for every function unless its own comment says otherwise.
 *
 * Errors    A failing call returns a status and leaves a message for weft_last_error(). After
 *           WEFT_INVALID_ARGUMENT or WEFT_INVALID_USAGE no buffer was touched and the communicator works as
 *           before. Any other failure of a transfer breaks the communicator on every rank: later calls
 *           return the first cause, outputs are undefined, and what remains to do is weft_comm_shrink(), if
 *           the job is to go on, and weft_comm_destroy(). Peers do not learn of a call that was refused, and
 *           go on waiting for it. Where WEFT_OUT_OF_MEMORY may be such a refusal, weft_comm_check() tells.
 *           A local call that fails breaks nothing.
 * Arguments A NULL handle or place for an answer, and a time that is negative or NaN, are
 *           WEFT_INVALID_ARGUMENT. A handle that has been freed is not detected. Weft keeps no pointer
 *           beyond its call but those to buffers, envelopes, deferred scalars and callbacks' contexts.
 * Handles   Each is the caller's until the call that destroys it. They belong to their process: in a forked
 *           child, work with one is WEFT_INVALID_USAGE, questions get the answers of the moment of the fork,
 *           and weft_comm_abort() and weft_comm_destroy() do nothing.
 * Ranks     A call is local, and waits for no peer, unless it is a transfer or is said to be collective.
 * Buffers   They need no alignment. They are Weft's from the call until it is done, and the caller's again
 *           afterwards, after a failure too. Input and output are disjoint or exactly in place, and in the
 *           communicator's kind of memory; else the call is WEFT_INVALID_ARGUMENT.
 * Threads   Any thread may make any call, also while others use the same communicator. All ranks must issue
 *           a communicator's collectives in one order. No call may be made from a signal handler.
 * Blocking  A call returns when this rank's part is done; its peers then need nothing more from it. To run
 *           calls together or in the background, put them in a group.
 * Streams   On a GPU's communicator, `stream` is a cudaStream_t and a call only enqueues its work there.
 *           It is done when the stream is past it, and a later failure shows in weft_comm_check().
 *           A host communicator ignores `stream`: pass NULL.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 1
#define WEFT_VERSION_PATCH 0
#define WEFT_VERSION (WEFT_VERSION_MAJOR * 10000 + WEFT_VERSION_MINOR * 100 + WEFT_VERSION_PATCH)

typedef enum {
    WEFT_OK = 0,
    WEFT_INVALID_ARGUMENT = 1, /* an argument or a setting is wrong */
    WEFT_INVALID_USAGE = 2,    /* the call makes no sense in this state */
    WEFT_OUT_OF_MEMORY = 3,
    WEFT_SYSTEM_ERROR = 4, /* the operating system or the network refused */
    WEFT_PEER_FAILED = 5,  /* another rank died, fell silent or left too early */
    WEFT_MISMATCH = 6,     /* ranks disagree on a call or a setting, or data does not fit its call */
    WEFT_TIMED_OUT = 7,    /* a live peer made no progress for WEFT_TIMEOUT */
    WEFT_ABORTED = 8,      /* some rank called weft_comm_abort() */
    WEFT_INTERNAL_ERROR = 9,
    WEFT_DROPPED = 10,     /* the other ranks carry on without this one */
    WEFT_NO_MAJORITY = 11, /* too few ranks are in reach to shrink */
} weft_status_t;

/* The values are NCCL's. */
typedef enum {
    WEFT_INT8 = 0,
    WEFT_UINT8 = 1,
    WEFT_INT32 = 2,
    WEFT_UINT32 = 3,
    WEFT_INT64 = 4,
    WEFT_UINT64 = 5,
    WEFT_FLOAT16 = 6,
    WEFT_FLOAT32 = 7,
    WEFT_FLOAT64 = 8,
    WEFT_BFLOAT16 = 9,
    WEFT_FLOAT8_E4M3 = 10,
    WEFT_FLOAT8_E5M2 = 11,
} weft_type_t;

/* The first five values are NCCL's. docs/numerics.md defines each result. */
typedef enum {
    WEFT_SUM = 0,
    WEFT_PROD = 1,
    WEFT_MAX = 2,
    WEFT_MIN = 3,
    WEFT_AVG = 4,
    WEFT_BAND = 5, /* the bitwise operators take integer types only */
    WEFT_BOR = 6,
    WEFT_BXOR = 7,
    WEFT_FIRST_CREATED_OP = 256, /* from here up: weft_op_create_premul_sum() */
    WEFT_LAST_CREATED_OP = 0x7fffffff,
} weft_op_t;

typedef struct weft_comm *weft_comm_t;
typedef struct weft_request *weft_request_t;
typedef struct weft_registration *weft_registration_t;

/* ---- Library ---- */

/* The loaded library's WEFT_VERSION. */
WEFT_API int weft_version(void);

/* A static name for any value. */
WEFT_API const char *weft_status_string(weft_status_t status);

/* The message of the call that has just failed in this thread. It is Weft's, and the thread's next call may
 * overwrite it, even if that succeeds; weft_comm_destroy() does not. */
WEFT_API const char *weft_last_error(void);

/* The values of WEFT_DEBUG. */
typedef enum { WEFT_LOG_WARN = 0, WEFT_LOG_INFO = 1, WEFT_LOG_TRACE = 2 } weft_log_level_t;

/* `message` is one line, without a prefix, a newline or other control characters. It lasts for the call. */
typedef void (*weft_log_callback_t)(void *context, weft_log_level_t level, const char *message);

/* Gives the process's lines to `callback`, in place of WEFT_DEBUG_FILE or standard error; NULL ends that.
 * WEFT_DEBUG still chooses the lines. Once this returns, the earlier callback is not running and is never
 * called again, so its context may be freed. A forked child starts with none.
 *
 * It is called for one line at a time, on any thread, Weft's own included, and under Weft's locks. So it must
 * return soon, must not throw or fork, and must not wait for anything that a thread may hold while it calls
 * Weft, such as Python's GIL: put the line in a queue. Of Weft's functions it may call only weft_version()
 * and weft_status_string(). If it calls this one, that is WEFT_INVALID_USAGE. */
WEFT_API weft_status_t weft_set_log_callback(weft_log_callback_t callback, void *context);

/* ---- Communicators ---- */

#define WEFT_MAX_RANKS (1 << 20)

typedef struct {
    char bytes[128];
} weft_unique_id_t;

/* Makes the id for one new communicator. One process calls this, passes the bytes to every rank, and stays
 * alive until they have joined. With WEFT_ROOT set the id names that address instead, where rank 0 will
 * listen, and each rank may make its own copy. It reads the settings. An id is plain bytes with a secret in
 * them; one that this process serves holds a thread and a port until its ranks have met or it is released. */
WEFT_API weft_status_t weft_get_unique_id(weft_unique_id_t *id);

/* The same, but this process serves the id whatever WEFT_ROOT says. It suits a framework, which makes many
 * communicators and has its own way to pass their ids. */
WEFT_API weft_status_t weft_serve_unique_id(weft_unique_id_t *id);

/* Ends the rendezvous of an id that will not be used, if this process serves it, and else does nothing.
 * Ranks that have come to it fail. */
WEFT_API weft_status_t weft_release_unique_id(const weft_unique_id_t *id);

/* Joins a communicator of host memory. Collective: it returns once all `nranks` ranks, processes or
 * threads, have joined. The settings are read now. On failure *comm is NULL, with nothing to destroy. Ranks
 * that differ in their count, version or shared settings, or take one number twice, get WEFT_MISMATCH; if one
 * never comes the others get WEFT_TIMED_OUT, and if one dies or the id is spent, WEFT_PEER_FAILED.
 *
 * It sets *comm atomically before it waits, so that another thread can give that to weft_comm_abort(), though
 * to nothing else yet. If a rank fails meanwhile, the others either all fail, or all get a communicator that
 * is broken. */
WEFT_API weft_status_t weft_comm_init_rank(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank);

/* The same, with the word of a launcher such as srun, torchrun, mpirun or `weft run` in place of the
 * arguments, or with WEFT_ROOT, WEFT_RANK and WEFT_WORLD_SIZE. Without either it is WEFT_INVALID_ARGUMENT.
 * All ranks make their calls of it in one order. */
WEFT_API weft_status_t weft_comm_init_from_env(weft_comm_t *comm);

#define WEFT_ON_HOST (-1)
#define WEFT_ON_CURRENT_GPU (-2)

/* As those two, for buffers on the GPU with this CUDA ordinal, or where one of the two above says. All ranks
 * are on GPUs, or none. Several may share one. An ordinal that the process lacks is WEFT_INVALID_ARGUMENT,
 * and any GPU is WEFT_INVALID_USAGE in a build without CUDA. docs/gpu.md has the rules that differ. */
WEFT_API weft_status_t weft_comm_init_rank_on(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                              int device);
WEFT_API weft_status_t weft_comm_init_from_env_on(weft_comm_t *comm, int device);

typedef struct {
    size_t size;       /* the caller sets this to sizeof(weft_options_t), as the initializer does */
    int device;        /* as above */
    double timeout;    /* seconds, in place of WEFT_TIMEOUT, unless it is negative */
    int deterministic; /* 1 or 0, in place of WEFT_DETERMINISTIC, likewise; the same on all ranks */
} weft_options_t;

#define WEFT_OPTIONS_INITIALIZER \
    { sizeof(weft_options_t), WEFT_ON_HOST, -1, -1 }

/* As weft_comm_init_rank(), with options, which its children inherit. NULL means the initializer's. */
WEFT_API weft_status_t weft_comm_init_rank_with(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                                const weft_options_t *options);

/* Replaces its WEFT_TIMEOUT on this rank, for calls that are waiting too. 0 is none. Local. No split, shrink
 * or grow of it may run meanwhile. */
WEFT_API weft_status_t weft_comm_set_timeout(weft_comm_t comm, double seconds);

/* How many GPUs Weft can use: 0 without a driver, in a build without CUDA, or with WEFT_DEVICE=host.
 * A driver that is too old is WEFT_SYSTEM_ERROR. It reads the settings. */
WEFT_API weft_status_t weft_device_count(int *count);

/* The CUDA ordinal that is current in this thread. Where there is no GPU it is WEFT_SYSTEM_ERROR, or in
 * a build without CUDA, WEFT_INVALID_USAGE. */
WEFT_API weft_status_t weft_device_current(int *device);

#define WEFT_SPLIT_NO_COLOR (-1)

/* Makes one communicator for each color (0 or more), ranked by key and then by rank in `comm`. Collective
 * over `comm`, in the order of its other collectives; a rank that gives WEFT_SPLIT_NO_COLOR gets NULL. The
 * child has the parent's settings and device, and is independent of it from then on. On failure *child is
 * NULL, and `comm` may be broken.
 *
 * This, the next, and weft_comm_grow() show the new handle early, as weft_comm_init_rank() does. To abort it
 * while the ranks of a split or a grow still confer over `comm` aborts that too. */
WEFT_API weft_status_t weft_comm_split(weft_comm_t comm, int color, int key, weft_comm_t *child);

/* Makes a communicator of exactly the ranks that are not among the `count` in `excluded`, in their old order.
 * Collective over those alone, which all give the same set, each from one thread at a time. It is
 * WEFT_PEER_FAILED if one of them is lost, and WEFT_TIMED_OUT if their sets differ. `comm` may be broken, and
 * stays as it is. On failure *child is NULL. */
WEFT_API weft_status_t weft_comm_split_without(weft_comm_t comm, const int *excluded, int count,
                                               weft_comm_t *child);

/* Makes a communicator of the ranks that are left, in their old order. Collective over those, and `comm` may
 * be broken. They are the ranks that call this: it waits for all others that are alive, unless they are among
 * the `count` in `excluded`, which is the same set on every rank that calls. It breaks `comm`, which is still
 * to be destroyed. On failure *shrunk is NULL. Sets that differ are WEFT_MISMATCH, and a second shrink of
 * `comm`, during one or after one has succeeded, is WEFT_INVALID_USAGE.
 *
 * Those that are left must outnumber the ranks that are missing but neither excluded nor seen to exit, so
 * that two parts of a cut network never both carry on. If they do not, it returns WEFT_NO_MAJORITY, and may
 * be called again. WEFT_DROPPED is final. A rank that fails at the last moment leaves *shrunk broken on all
 * others: shrink that. */
WEFT_API weft_status_t weft_comm_shrink(weft_comm_t comm, const int *excluded, int count,
                                        weft_comm_t *shrunk);

#define WEFT_SAME_RANK (-1)

/* Makes a communicator of `nranks` from all ranks of `comm`, and newcomers. Collective over both. Each member
 * gives the `rank` that it is to have, or WEFT_SAME_RANK; if those clash or the counts differ, all get
 * WEFT_INVALID_ARGUMENT. Newcomers take the other ranks with weft_comm_init_rank() and the `id` that one
 * member gives here, while the rest give NULL, zeros or the same; or, if all give NULL, with
 * weft_comm_init_from_env() and the job's own environment.
 *
 * On failure *grown is NULL. `comm` stays as it is, also if they never come, unless a member fails, or this
 * rank gets WEFT_DROPPED for losing touch at the very end. */
WEFT_API weft_status_t weft_comm_grow(weft_comm_t comm, int nranks, const weft_unique_id_t *id, int rank,
                                      weft_comm_t *grown);

/* What one of its ranks was in the communicator that it was split, shrunk or grown from, or -1 if that had no
 * part in it. */
WEFT_API weft_status_t weft_comm_parent_rank(weft_comm_t comm, int rank, int *parent_rank);

/* Makes every current and later call on the communicator fail, on all ranks: with WEFT_ABORTED, unless there
 * was an earlier cause. That includes its start, and a split, shrink or grow of it that this rank has begun.
 * Local, repeatable, and never waits for a peer. It frees nothing, and is safe even while or after another
 * thread destroys the communicator, though by then a new one may have the same handle. */
WEFT_API weft_status_t weft_comm_abort(weft_comm_t comm);

/* Aborts every communicator of this process, those that are starting too. */
WEFT_API weft_status_t weft_abort_all(void);

/* Waits for this rank's unfinished calls, tells the peers that it leaves, and frees the communicator, broken
 * or not, with its operators and registrations. Peers need not call it at the same time. No call on `comm`
 * but an abort may begin once this one has, and those that an open group has noted fail at its end. A process
 * that exits without it counts as dead. */
WEFT_API weft_status_t weft_comm_destroy(weft_comm_t comm);

/* These questions, and those that follow, have their answers on a broken communicator too. */
WEFT_API weft_status_t weft_comm_rank(weft_comm_t comm, int *rank);
WEFT_API weft_status_t weft_comm_count(weft_comm_t comm, int *nranks);

/* How many nodes the ranks are on. Ranks of one node share memory; the others use the network. */
WEFT_API weft_status_t weft_comm_node_count(weft_comm_t comm, int *nnodes);

/* Its GPU's ordinal, or WEFT_ON_HOST. */
WEFT_API weft_status_t weft_comm_device(weft_comm_t comm, int *device);

/* What it holds on its GPU and in pinned host memory, from its start to its end. Both are 0 on the host. */
WEFT_API weft_status_t weft_comm_gpu_memory(weft_comm_t comm, size_t *device_bytes, size_t *pinned_bytes);

/* The bytes of all messages that this rank has sent to other nodes so far, without the network's headers. */
WEFT_API weft_status_t weft_comm_network_bytes(weft_comm_t comm, size_t *sent);

/* WEFT_OK while the communicator works; else the first cause, with its message in weft_last_error(). */
WEFT_API weft_status_t weft_comm_check(weft_comm_t comm);

/* The same, once its GPU has ended the calls that this rank has enqueued, on whichever streams. On the host
 * it waits for nothing. */
WEFT_API weft_status_t weft_comm_synchronize(weft_comm_t comm);

/* The static name of the algorithm that this rank's latest collective ran, or "" if it needed none. */
WEFT_API weft_status_t weft_comm_last_algorithm(weft_comm_t comm, const char **name);

#define WEFT_MAX_NAME_BYTES 127

/* The name by which `weft status`, traces and metrics show the communicator, of up to so many bytes. It is
 * copied. Not collective, and from one thread at a time. */
WEFT_API weft_status_t weft_comm_set_name(weft_comm_t comm, const char *name);

/* Writes this rank's last calls to a file in `directory`, for `weft trace`. NULL means where they go after a
 * failure. Not collective; calls may go on meanwhile, and the communicator may be broken. A failure to write
 * is WEFT_SYSTEM_ERROR, and leaves the communicator as it was. */
WEFT_API weft_status_t weft_comm_write_trace(weft_comm_t comm, const char *directory);

/* ---- Memory ---- */

/* Page-aligned, zeroed memory that ranks on the same node read in place, which saves a copy. It serves
 * every communicator and holds a file descriptor: allocate few large buffers. It is the caller's until
 * weft_mem_free(). 0 bytes give NULL, and so does a failure: WEFT_OUT_OF_MEMORY, or WEFT_SYSTEM_ERROR
 * for a lack of descriptors. A forked child shares the pages with its parent. */
WEFT_API weft_status_t weft_mem_alloc(void **pointer, size_t bytes);

/* The same on the host, or else memory of the GPU with this ordinal, which is not zeroed, comes in pieces of
 * 2 MiB, and suits weft_comm_register(). */
WEFT_API weft_status_t weft_mem_alloc_on(void **pointer, size_t bytes, int device);

/* Frees what one of those returned, once no call uses it and it is not registered. NULL is accepted,
 * and any other pointer is WEFT_INVALID_ARGUMENT. A GPU's memory that is still registered stays, with
 * WEFT_INVALID_USAGE. */
WEFT_API weft_status_t weft_mem_free(void *pointer);

/* Lets NICs, and the GPUs of the other ranks, use this buffer in place, which saves a copy in every call that
 * uses a part of it. Collective, never deferred, and waits for this rank's earlier calls. Each rank gives a
 * buffer of its own choice, or 0 bytes. Memory that is not within one allocation of weft_mem_alloc_on() or
 * cuMemCreate() goes on being copied, with a warning. A communicator holds up to 128 registrations: one more
 * is WEFT_INVALID_USAGE, and ranks that differ in these calls break it with WEFT_MISMATCH. On the host it is
 * local and serves only the network: any memory will do, there is no limit, and within one node it gives
 * NULL. The buffer stays the caller's, and must outlive the registration, which is NULL on failure. */
WEFT_API weft_status_t weft_comm_register(weft_comm_t comm, const void *buffer, size_t bytes,
                                          weft_registration_t *registration);

/* Collective likewise: all ranks give what the same call gave them. The buffer may be freed after this, even
 * if it fails, or after weft_comm_destroy(). NULL is accepted. */
WEFT_API weft_status_t weft_comm_deregister(weft_comm_t comm, weft_registration_t registration);

/* The same on this rank alone, and with no wait for a peer or a kernel, so it suits a communicator that hangs
 * or is broken. It does wait for another thread's launch or registration there, which an abort ends. Every
 * rank is to use this form then. The buffer may be freed once its calls are done, but other GPUs hold on to
 * its memory until all ranks have let go and make the next registration, or until the communicator ends. */
WEFT_API weft_status_t weft_comm_deregister_locally(weft_comm_t comm, weft_registration_t registration);

/* ---- Pre-multiplied sums ---- */

typedef enum {
    WEFT_SCALAR_DEFERRED = 0,  /* read when each collective starts */
    WEFT_SCALAR_IMMEDIATE = 1, /* copied now */
} weft_scalar_residence_t;

/* A sum in which this rank's input is first multiplied by *scalar, of `type`. Local: each rank has its own
 * scalar. The operator serves only this communicator and type. A deferred scalar is in the communicator's
 * kind of memory, and must last until the calls that use it are done; an immediate one is in host memory. The
 * operator lasts until weft_op_destroy() or the communicator's end. */
WEFT_API weft_status_t weft_op_create_premul_sum(weft_op_t *op, const void *scalar, weft_type_t type,
                                                 weft_scalar_residence_t residence, weft_comm_t comm);

/* Calls already issued with the operator, even in an open group, are not affected. In later ones it is
 * WEFT_INVALID_ARGUMENT. */
WEFT_API weft_status_t weft_op_destroy(weft_op_t op, weft_comm_t comm);

/* ---- Collectives ----
 *
 * Counts and offsets are in elements. All ranks give the same count, type, operator and root; each may
 * choose for itself to work in place. A buffer that a rank does not use, or that is empty, may be NULL.
 * Arrays have one entry for each rank and are copied by the call. Ranks that are found to differ get
 * WEFT_MISMATCH. */

/* output = op over every rank's input. In place: input == output. */
WEFT_API weft_status_t weft_all_reduce(const void *input, void *output, size_t count, weft_type_t type,
                                       weft_op_t op, weft_comm_t comm, void *stream);

/* The same, with output on the root alone. */
WEFT_API weft_status_t weft_reduce(const void *input, void *output, size_t count, weft_type_t type,
                                   weft_op_t op, int root, weft_comm_t comm, void *stream);

/* output = the root's input. In place: input == output. */
WEFT_API weft_status_t weft_broadcast(const void *input, void *output, size_t count, weft_type_t type,
                                      int root, weft_comm_t comm, void *stream);

/* Input is one block of `count` for each rank; rank r's output = op over every rank's block r.
 * In place: output is block `rank` of input. */
WEFT_API weft_status_t weft_reduce_scatter(const void *input, void *output, size_t count, weft_type_t type,
                                           weft_op_t op, weft_comm_t comm, void *stream);

/* The same with blocks of counts[r], packed in rank order. */
WEFT_API weft_status_t weft_reduce_scatter_v(const void *input, void *output, const size_t *counts,
                                             weft_type_t type, weft_op_t op, weft_comm_t comm, void *stream);

/* Block r of output = rank r's input of `count`. In place: input is block `rank` of output. */
WEFT_API weft_status_t weft_all_gather(const void *input, void *output, size_t count, weft_type_t type,
                                       weft_comm_t comm, void *stream);

/* The same with blocks of counts[r], packed in rank order. */
WEFT_API weft_status_t weft_all_gather_v(const void *input, void *output, const size_t *counts,
                                         weft_type_t type, weft_comm_t comm, void *stream);

/* As weft_all_gather(), with output on the root alone. */
WEFT_API weft_status_t weft_gather(const void *input, void *output, size_t count, weft_type_t type, int root,
                                   weft_comm_t comm, void *stream);

/* Rank r's output = block r of the root's input. In place: output is block `root` of input. */
WEFT_API weft_status_t weft_scatter(const void *input, void *output, size_t count, weft_type_t type, int root,
                                    weft_comm_t comm, void *stream);

/* Block r of output = block `rank` of rank r's input; blocks hold `count`. In place: input == output. */
WEFT_API weft_status_t weft_all_to_all(const void *input, void *output, size_t count, weft_type_t type,
                                       weft_comm_t comm, void *stream);

/* The same with a count and an offset for each block. NULL offsets mean packed in rank order. What one rank
 * sends must be as long as what the other expects, and output blocks must not overlap.
 * In place: input == output, with the same counts and offsets on both sides. */
WEFT_API weft_status_t weft_all_to_all_v(const void *input, const size_t *input_counts,
                                         const size_t *input_offsets, void *output,
                                         const size_t *output_counts, const size_t *output_offsets,
                                         weft_type_t type, weft_comm_t comm, void *stream);

/* Done once every rank has entered it. */
WEFT_API weft_status_t weft_barrier(weft_comm_t comm, void *stream);

/* ---- Send and receive ----
 *
 * These are outside the order of collectives. Messages from one rank with one tag are received in the order
 * sent. A small send may be done before its receive is issued; a large one is not, so ranks that send to
 * each other, or to themselves, put the send and the receive in one group. On a GPU, a tag other than 0, a
 * wildcard and an envelope are WEFT_INVALID_ARGUMENT. */

#define WEFT_ANY_SOURCE (-1)
#define WEFT_ANY_TAG (-1)

typedef struct {
    size_t size; /* the caller sets this to sizeof(weft_envelope_t) */
    int source;
    int tag;
    size_t bytes;
} weft_envelope_t;

/* These two use tag 0. The lengths in bytes must be equal, or the result is WEFT_MISMATCH. */
WEFT_API weft_status_t weft_send(const void *input, size_t count, weft_type_t type, int peer,
                                 weft_comm_t comm, void *stream);
WEFT_API weft_status_t weft_recv(void *output, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                                 void *stream);

/* A tag is 0 or more. */
WEFT_API weft_status_t weft_send_tagged(const void *input, size_t count, weft_type_t type, int peer, int tag,
                                        weft_comm_t comm, void *stream);

/* Takes WEFT_ANY_SOURCE and WEFT_ANY_TAG too. With an envelope, which is filled when the call is done, the
 * message may be shorter than `count`; with NULL it must be as long. Any other length is WEFT_MISMATCH. */
WEFT_API weft_status_t weft_recv_tagged(void *output, size_t count, weft_type_t type, int peer, int tag,
                                        weft_envelope_t *envelope, weft_comm_t comm, void *stream);

/* ---- Groups and asynchronous calls ----
 *
 * Between start and end, this thread's collectives, sends and receives are only checked and noted. The
 * outermost end runs them: a communicator's collectives in order, everything else at once. A group may span
 * communicators, so one thread can drive several ranks. If a call in it was refused, the end runs nothing and
 * returns that error. Creating, splitting and destroying communicators are never deferred.
 *
 * An end without an open group is WEFT_INVALID_USAGE, and so is one with a request in an inner group. Such
 * an end, or one whose own arguments are refused, ends nothing. After any other failure the group is closed.
 */

/* Groups nest, and each start needs an end in the same thread. */
WEFT_API weft_status_t weft_group_start(void);

/* The outermost one returns when all of the group is done, with the first failure. */
WEFT_API weft_status_t weft_group_end(void);

/* Ends the outermost group and returns at once; the calls proceed in the background. The request must go to
 * weft_wait() exactly once, even if its communicators are destroyed first. On failure *request is NULL. */
WEFT_API weft_status_t weft_group_end_async(weft_request_t *request);

/* Ends the outermost group and runs it as weft_group_end() does, with *request set to NULL. But once nothing
 * has moved for `seconds`, or if the group cannot run in this thread, it goes on as after
 * weft_group_end_async(). So a program can stay responsive, and yet pay no wake-ups for a quick call. */
WEFT_API weft_status_t weft_group_end_within(double seconds, weft_request_t *request);

/* Has notify(context) called once, as soon as weft_wait() would not block: now, or in the thread that
 * finishes the request. It must be brief, and make no call of Weft's. weft_wait() returns only after it has.
 * A request takes one such function, and a second is WEFT_INVALID_USAGE. */
WEFT_API weft_status_t weft_on_done(weft_request_t request, void (*notify)(void *context), void *context);

/* Sets *done to 1 if weft_wait() would not block, else to 0. Only weft_wait() tells how the request ended. */
WEFT_API weft_status_t weft_test(weft_request_t request, int *done);

/* The same, but first waits up to so long for it to be done. */
WEFT_API weft_status_t weft_test_within(weft_request_t request, double seconds, int *done);

/* Waits until all of the request is done, frees it, and returns its first failure. Any one thread may
 * do so, once no other will use the request. */
WEFT_API weft_status_t weft_wait(weft_request_t request);

#ifdef __cplusplus
}
#endif

#endif
