/* One-sided transfers: reading and writing another process's memory, which makes no call for it.
 *
 * An agent registers memory as windows. A window's descriptor travels by any means, and lets its holder's
 * agent reach that window. Agents need no communicator: they meet at their first transfer, and part when
 * either ends. No call is collective, and weft.h's rules for arguments hold.
 *
 * Errors    As in weft.h, but a failure never breaks an agent. A refusal, as of a stale descriptor, ends one
 *           transfer. Any other failure, such as the peer's, the link's or a stream's, also ends the others
 *           that are then unfinished with that peer. A later transfer starts afresh.
 * Memory    The pieces of a transfer are Weft's from the call until its request is done. After
 *           WEFT_INVALID_ARGUMENT or WEFT_INVALID_USAGE none was touched. After another failure the
 *           destination's are undefined.
 * Threads   Any thread may make any call. Groups defer none of them. In a forked child, work with the
 *           parent's handles is WEFT_INVALID_USAGE, and weft_agent_destroy() does nothing.
 */
#ifndef WEFT_ONE_SIDED_H
#define WEFT_ONE_SIDED_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_agent *weft_agent_t;
typedef struct weft_window *weft_window_t;

/* It holds a secret: whoever has it can do what the window allows. */
typedef struct {
    char bytes[160];
} weft_descriptor_t;

/* ---- Agents ---- */

typedef struct {
    size_t size; /* the caller sets this to sizeof(weft_agent_options_t), as the initializer does */
    int device;  /* whose memory it takes besides the host's: as for weft_comm_init_rank_on() */
} weft_agent_options_t;

#define WEFT_AGENT_OPTIONS_INITIALIZER \
    { sizeof(weft_agent_options_t), WEFT_ON_HOST }

/* Reads the settings, and opens a port and a thread. NULL options mean the initializer's. The agent is the
 * caller's until weft_agent_destroy(). On failure *agent is NULL. */
WEFT_API weft_status_t weft_agent_create(weft_agent_t *agent, const weft_agent_options_t *options);

/* Waits for its own transfers and for those that peers have under way, takes leave of the peers, and frees
 * the agent and its windows. No other call on those may be running, or begin. Requests stay to be waited
 * for. */
WEFT_API weft_status_t weft_agent_destroy(weft_agent_t agent);

/* Makes its unfinished transfers with the agent of this descriptor fail with WEFT_ABORTED, and lets go of
 * what it holds for them. With NULL it does so for all peers, and for their transfers too. It waits for
 * nothing. */
WEFT_API weft_status_t weft_agent_disconnect(weft_agent_t agent, const weft_descriptor_t *descriptor);

/* ---- Windows ---- */

/* What peers may do. With neither, a window serves only its own agent's transfers. */
enum { WEFT_PEERS_READ = 1, WEFT_PEERS_WRITE = 2 };

/* Any memory of the host or of the agent's GPU will do, and windows may overlap. Within a node, a source from
 * weft_mem_alloc_on() is read in place. The memory stays the caller's, and must outlive the window. Other
 * memory, or read-only memory with WEFT_PEERS_WRITE, is WEFT_INVALID_ARGUMENT. On failure *window is NULL. */
WEFT_API weft_status_t weft_window_register(weft_agent_t agent, void *buffer, size_t bytes, unsigned access,
                                            weft_window_t *window);

/* Makes its descriptor stale, waits for the transfers that have begun to use it, and frees the handle. From
 * then on no peer writes the memory, and none succeeds in reading it. No other call on the window may be
 * running, or begin. NULL is accepted. */
WEFT_API weft_status_t weft_window_deregister(weft_window_t window);

/* A descriptor is plain bytes, to be copied at will and never freed. It serves until the window ends. */
WEFT_API weft_status_t weft_window_export(weft_window_t window, weft_descriptor_t *descriptor);

/* The length of its window. It needs no agent, and so tells nothing of whether the window still exists.
 * Here and elsewhere, bytes that are no descriptor are WEFT_INVALID_ARGUMENT, and one from another version of
 * Weft is WEFT_MISMATCH. */
WEFT_API weft_status_t weft_descriptor_bytes(const weft_descriptor_t *descriptor, size_t *bytes);

/* ---- Transfers ---- */

#define WEFT_MAX_PIECES (1 << 22)
#define WEFT_MAX_NOTIFICATION_BYTES 1024

typedef struct {
    size_t local, remote; /* offsets in bytes, into this agent's window and into the peer's */
    size_t bytes;
} weft_piece_t;

typedef struct {
    size_t size; /* the caller sets this to sizeof(weft_transfer_options_t), as the initializer does */

    /* For the peer's weft_agent_receive(), which gets it only once all pieces have been written or read. */
    const void *notification;
    size_t notification_bytes; /* 0 for none */

    /* For a window on a GPU: the transfer begins once this cudaStream_t's present work is done. */
    void *stream;
} weft_transfer_options_t;

#define WEFT_TRANSFER_OPTIONS_INITIALIZER \
    { sizeof(weft_transfer_options_t), NULL, 0, NULL }

/* These start to copy the pieces to the peer's window, or from it, and return at once. All that they are
 * given is copied, and the options may be NULL. The request must go to weft_wait() exactly once, and is NULL
 * on failure. When it succeeds, the data is in place, for any stream too, and the peer has the notification.
 *
 * A piece outside either window is WEFT_INVALID_ARGUMENT at once. The rest comes from weft_wait(): the same
 * for a stale descriptor or a direction that the window forbids, WEFT_INVALID_USAGE if the peer has no room
 * for the notification, and WEFT_PEER_FAILED or WEFT_TIMED_OUT if it is lost or stuck.
 *
 * One agent's transfers with one peer run in the order of their calls. Within a transfer no order holds, so
 * its destinations should not overlap. One without pieces only notifies, or meets the peer ahead of time. */
WEFT_API weft_status_t weft_write(weft_window_t local, const weft_descriptor_t *remote,
                                  const weft_piece_t *pieces, size_t count,
                                  const weft_transfer_options_t *options, weft_request_t *request);
WEFT_API weft_status_t weft_read(weft_window_t local, const weft_descriptor_t *remote,
                                 const weft_piece_t *pieces, size_t count,
                                 const weft_transfer_options_t *options, weft_request_t *request);

/* Takes the oldest notification, waiting up to so long for one. `buffer` has room for
 * WEFT_MAX_NOTIFICATION_BYTES. If none came, *bytes is 0, which is no failure. Each goes to one thread. */
WEFT_API weft_status_t weft_agent_receive(weft_agent_t agent, double seconds, void *buffer, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
