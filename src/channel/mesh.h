/* One rank's channels to all of its peers, and what they share. One thread at a time may use a mesh. */
#ifndef WEFT_CHANNEL_MESH_H
#define WEFT_CHANNEL_MESH_H

#include "base/wait.h"
#include "control/control.h"
#include "topology/topology.h"

#include <weft/transport.h>

/* Between two ranks: 32 for collectives, then the two of sends and receives. */
enum { WEFT_COLLECTIVE_CHANNELS = 32, WEFT_WORD_CHANNEL = 32, WEFT_STREAM_CHANNEL = 33, WEFT_CHANNELS = 34 };

struct weft_mesh_options {
    int rank;
    const struct weft_cluster *cluster; /* all of these outlive the mesh */
    const struct weft_settings *settings;
    struct weft_control *control;
    struct weft_fault *fault;
    const struct weft_bell *bell; /* this rank's */
    struct weft_recorder *recorder;
};

/* Memory for NICs to reach. */
struct weft_buffer {
    void *start;
    size_t bytes;
    int gpu, dmabuf;  /* as in weft_memory_t */
    bool needs_flush; /* before its GPU sees what a NIC has written */
};

static inline struct weft_buffer weft_host_buffer(const void *start, size_t bytes) {
    return (struct weft_buffer){(void *)start, bytes, -1, -1, false};
}

/* A failure that may only be the echo of another. It waits a moment for the control plane to bring the cause.
 */
struct weft_suspicion {
    weft_status_t status; /* WEFT_OK if there is none */
    int peer;
    struct weft_hearing hearing;
    char message[WEFT_MESSAGE_BYTES];
};

struct weft_mesh {
    struct weft_mesh_options options;
    atomic_size_t network_bytes;                     /* posted so far; any thread may read it */
    struct weft_channel *(*channels)[WEFT_CHANNELS]; /* by peer; NULL until opened */
    struct weft_channel *correspondents;             /* the word channels that either side has opened */
    struct weft_node *node;                          /* NULL if no peer shares this rank's node */
    struct weft_net *net;                            /* NULL if all do, or after a failure */
    bool is_crowded;                                 /* a peer may need this rank's CPU */
    struct weft_suspicion suspicion;
};

/* Collective. The mesh starts zeroed, and is to be closed after a failure too. */
weft_status_t weft_mesh_open(struct weft_mesh *mesh, const struct weft_mesh_options *options);
void weft_mesh_close(struct weft_mesh *mesh);

/* Opens the channel on first use, without waiting for the peer. */
weft_status_t weft_mesh_channel(struct weft_mesh *mesh, int peer, int number, struct weft_channel **channel);

/* Wakes the peers whose channels have changed, and polls the network. Returns whether anything arrived. */
bool weft_mesh_progress(struct weft_mesh *mesh);

/* Only the waking, for a rank that has nothing left to wait for. */
void weft_mesh_wake_peers(struct weft_mesh *mesh);

/* Handles the control plane's letters. Returns whether any may let a call go on. */
bool weft_mesh_read_mail(struct weft_mesh *mesh);

/* Asks peers to ring the bell. Look at the channels once more after this, and then sleep. */
void weft_mesh_announce_sleep(struct weft_mesh *mesh);
void weft_mesh_sleep(struct weft_mesh *mesh, struct weft_wait *wait, int64_t until);
void weft_mesh_cancel_sleep(struct weft_mesh *mesh);

/* Starts an orderly end, in which each network peer confirms that it has all that this rank wrote. */
void weft_mesh_start_leaving(struct weft_mesh *mesh);

/* A peer with which such a confirmation, in either direction, is outstanding, or -1. */
int weft_mesh_unconfirmed_peer(const struct weft_mesh *mesh);

/* Whether the network must be polled even if no call waits. */
bool weft_mesh_needs_polling(const struct weft_mesh *mesh);

/* After a fault: takes back everything that peers could still read or write. No channel may be used again. */
void weft_mesh_withdraw(struct weft_mesh *mesh);

/* Raises a fault for a value that no sound peer gives. `what` is such as "a message's length". */
__attribute__((cold)) void weft_mesh_reject(struct weft_mesh *mesh, int peer, const char *what,
                                            uint64_t value);

/* These two take the message from this thread's last error. */
void weft_mesh_fail(struct weft_mesh *mesh, weft_status_t status);
void weft_mesh_suspect(struct weft_mesh *mesh, int peer, weft_status_t status);

/* Raises the suspicion as a fault, once no other cause is to be expected. Returns when to call again. */
int64_t weft_mesh_examine_suspicion(struct weft_mesh *mesh, int64_t now);

#endif
