/* An agent's side of a pair. Its thread does all of the work, one transfer at a time, so its functions simply
 * wait. Those that return false have raised a fault or a suspicion, and their callers have only to stop. */
#ifndef WEFT_AGENT_PAIR_H
#define WEFT_AGENT_PAIR_H

#include "agent/agent.h"
#include "channel/channel.h"

/* The ranks. */
enum { WEFT_OWNER, WEFT_CALLER };

/* A channel of the network has one large message under way at a time, so several take turns. */
enum { WEFT_PAIR_LANES = 4 };

struct weft_pair {
    struct weft_agent *agent;
    int rank, peer;
    uint64_t peer_name;    /* as an owner or as a caller, whichever it is */
    struct weft_pass pass; /* the caller's */
    weft_unique_id_t id;

    /* Under the agent's lock. */
    struct weft_pair *next;
    struct weft_transfer *first, *last; /* that have not begun */
    bool is_open, is_retired;           /* one that is retired takes no more transfers */

    /* Any thread may use these. */
    atomic_bool has_news, has_work, must_tidy;
    struct weft_bell bell;
    struct weft_fault fault;
    struct weft_control *control;

    struct weft_settings settings;
    struct weft_cluster cluster;
    struct weft_mesh mesh;
    struct weft_recorder recorder;
    struct weft_channel *words;                  /* orders and answers */
    struct weft_channel *recalls;                /* of loans; NULL on the network */
    struct weft_channel *lanes[WEFT_PAIR_LANES]; /* data */
    int nlanes;
    struct weft_mover *mover; /* NULL on the host */
    struct weft_binding *bindings;
    struct weft_window *window; /* of the transfer under way, or NULL */
    struct weft_order *order;   /* of that transfer, on the owner's side */
    uint64_t serial;            /* of that transfer */
    int64_t quiet_since;
};

/* Sets one of its flags, and wakes its thread. */
static inline void weft_pair_alert(struct weft_pair *pair, atomic_bool *flag) {
    *flag = true;
    weft_bell_ring(&pair->bell, pair->bell.name);
}

/* These two raise a fault and return false. The first takes this thread's message. */
static inline bool weft_pair_fail(struct weft_pair *pair, weft_status_t status) {
    return weft_mesh_fail(&pair->mesh, status), false;
}

static inline bool weft_pair_reject(struct weft_pair *pair, const char *what, uint64_t value) {
    return weft_mesh_reject(&pair->mesh, pair->peer, what, value), false;
}

static inline bool weft_pair_is_well(const struct weft_pair *pair) {
    return pair->mesh.suspicion.status == WEFT_OK && weft_fault_status(&pair->fault) == WEFT_OK;
}

/* ---- agent.c: for a pair's thread ---- */

/* The oldest that has not begun, or NULL. */
struct weft_transfer *weft_agent_next_transfer(struct weft_pair *pair);

/* With this thread's message, if it has failed. */
void weft_agent_finish_transfer(const struct weft_pair *pair, struct weft_transfer *transfer,
                                weft_status_t status);

/* Once the two have met. It waits until earlier pairs with the same caller have ended. */
void weft_agent_open_pair(struct weft_pair *pair);

/* From now on, transfers go to a new pair. */
void weft_agent_retire_pair(struct weft_pair *pair);

/* The last that the thread does. It frees the pair. */
void weft_agent_end_pair(struct weft_pair *pair);

/* ---- pair.c ---- */

/* Waits for nothing. */
weft_status_t weft_pair_create(struct weft_agent *agent, int rank, struct weft_pair **created);
void weft_pair_free(struct weft_pair *pair);
void *weft_pair_run(void *argument);

/* ---- waiting.c ---- */

enum weft_awaited {
    WEFT_AWAITS_PEER,
    WEFT_AWAITS_STREAM,
    WEFT_AWAITS_WORK, /* which has no deadline */
};

/* It starts zeroed, but for what is awaited. */
struct weft_lull {
    enum weft_awaited awaited;
    struct weft_wait wait;
    int64_t waited;
    bool is_announced, saw_peer_leave;
};

/* Does the pair's chores, and passes a moment unless something has moved. The caller then looks again. */
bool weft_pair_wait(struct weft_pair *pair, struct weft_lull *lull);

/* Waits for the channel's next message, which must be the `wanted` one. Returns its bytes, or NULL. */
const void *weft_pair_await(struct weft_pair *pair, struct weft_channel *channel, struct weft_header wanted);

/* Before an order, since an owner that has had none for a while polls the network seldom. */
void weft_pair_rouse_peer(struct weft_pair *pair);

/* After a failure: waits until it is a fault. */
void weft_pair_await_cause(struct weft_pair *pair);

/* ---- dialogue.c ---- */

/* The caller's side. A refusal is no failure of the pair's, and shows in *status with a message. */
bool weft_pair_ask(struct weft_pair *pair, const struct weft_transfer *transfer, weft_status_t *status);

/* The owner's side of the next order, whose first message has come. */
bool weft_pair_serve(struct weft_pair *pair, struct weft_header first);

/* ---- ways.c: how a transfer's bytes travel. The source offers, and the destination chooses. ---- */

enum weft_way_kind {
    WEFT_PACKED,    /* copied into messages, and out of them */
    WEFT_SCATTERED, /* written by NICs from one window to the other */
    WEFT_MAPPED,    /* copied by the destination, from a mapping of the source */
};

/* Both sides cut the extents into slices by these limits. */
struct weft_pair_way {
    uint32_t kind, slice_bytes;
    uint64_t slice_extents;
};

/* One side's view of a transfer, in the pair's window. */
struct weft_pair_cargo {
    const struct weft_extent *extents;
    size_t count;
    uint64_t bytes;
    struct weft_pair_way way;
    uintptr_t buffer;   /* the NICs' number for the window, if it is scattered */
    const char *mapped; /* the source's window, at the destination */
};

bool weft_way_offer(struct weft_pair *pair, struct weft_pair_cargo *cargo, struct weft_offer *offer);
bool weft_way_choose(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_offer *offer);
bool weft_way_accept(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_offer *offer,
                     struct weft_pair_way chosen);

/* Lets go of windows that are closed, and of mappings that the peer has recalled. */
void weft_ways_tidy(struct weft_pair *pair);

/* Ends the transfer's use of the pair's window, which the caller still holds. */
void weft_pair_leave_window(struct weft_pair *pair);

/* Lets go of all, once the mesh is withdrawn. */
void weft_ways_close(struct weft_pair *pair);

/* ---- carry.c ---- */

/* When the first has returned, the window may still be in use until the peer says that it has all, and the
 * lanes have settled. */
bool weft_carry_send(struct weft_pair *pair, const struct weft_pair_cargo *cargo);
bool weft_carry_settle(struct weft_pair *pair);
bool weft_carry_receive(struct weft_pair *pair, const struct weft_pair_cargo *cargo);

#endif
