/* What the parts of the network share. Private to it.
 *
 * All ranks have the same number of rails, and rail k of one talks to rail k of another: that is a path. With
 * several rails, a sender keeps each message until the receiver has it, so that a path can be given up. */
#ifndef WEFT_CHANNEL_NET_STATE_H
#define WEFT_CHANNEL_NET_STATE_H

#include "channel/net.h"

/* An immediate is a connection's number above this many bits of the connection's own. */
enum { WEFT_IMMEDIATE_BITS = 8 };

enum weft_note_kind {
    WEFT_NOTE_CREDIT,  /* only what every note about a connection has */
    WEFT_NOTE_GRANT,   /* write this stripe, on the rail that this came by */
    WEFT_NOTE_WAITING, /* this large message waits for its grants */
    WEFT_NOTE_PING,    /* these two prove a path, and concern no connection */
    WEFT_NOTE_PONG,
};

/* A small message. One that is lost is made good by a later one. */
struct weft_note {
    uint32_t job; /* an endpoint may have the port of an earlier communicator's */
    uint32_t sender;
    uint32_t connection; /* the receiver's number for it */
    uint32_t epoch;
    uint32_t kind, stripe;
    uint64_t freed, landed; /* cells of the note's sender's ring, and its latest large message */
    uint64_t number, signature, bytes;
    uint64_t serial; /* a later grant has a higher one */
    uint32_t offset, length;
    uint64_t address, key;
};

/* What each rank tells all others at the start. */
struct weft_net_card {
    char fabric[64];
    int32_t nrails;
    uint32_t job; /* rank 0's counts */
};

struct weft_rail {
    weft_device_t device; /* an interface, if there is an IP address */
    char ip_address[48];
    weft_endpoint_t *endpoint; /* NULL while it cannot be opened */
    weft_endpoint_info_t info;
    uint32_t epoch; /* each failure of this rail, anywhere in the job, starts a new one */
    uint32_t life;  /* counts the endpoints that it has had */
    int64_t reopen_at;
    int setbacks; /* in opening it, connecting or registering */
    struct weft_net_operation *refused, *last_refused;
    char error[WEFT_TRANSPORT_TEXT_BYTES];
    char report[WEFT_TRANSPORT_TEXT_BYTES]; /* the latest error in this epoch that named no operation */
};

struct weft_net_path {
    /* Of this epoch. */
    struct weft_path_state {
        uint64_t handle;
        bool connected; /* this rank has the peer's address */
        bool known;     /* and the peer has this rank's */
        bool up;
        bool doubted; /* an operation failed, perhaps only because the peer did */
        bool accused; /* and a check has gone out since */
        bool owes_pong;
        int unended, pings;       /* operations that the plugin has, or will have */
        uint64_t posted, arrived; /* writes and notes, but not pings */
        uint64_t events;
        uint64_t events_when_stuck;
        int64_t stuck_since, ping_at;
    } now;

    bool blamed; /* by this rank, and not back yet */
    int failures;
    int64_t rest_until;
};

/* A peer with which this rank has a channel. */
struct weft_remote {
    struct weft_remote *next;
    int rank;
    struct weft_connection *connections;
    struct weft_tally *tally; /* in the ledger */

    /* parting.c */
    bool leaving;            /* it takes no more messages, and failures to reach it do not matter */
    uint64_t sent, received; /* messages */
    uint64_t its_sent;       /* in all, once it is leaving */
    bool to_confirm;         /* it awaits this rank's confirmation of those */
    bool unconfirmed;        /* this rank awaits its */

    /* watch.c */
    bool awaited, heard; /* since the last round */
    bool was_awaited;
    bool owes_tallies;
    int64_t checked_at, between_checks, cut_off_since;
    int strikes; /* paths that were given up since a message last got through */
    char cause[WEFT_TRANSPORT_TEXT_BYTES + 128];

    struct weft_net_path paths[];
};

/* Memory that each rail registers when it first needs it. */
struct weft_net_memory {
    struct weft_net_memory *next, **place, *next_free;
    enum weft_memory_use { WEFT_FOR_RINGS, WEFT_FOR_SLOT, WEFT_FOR_BUFFER, WEFT_FOR_NOW } use;
    struct weft_buffer buffer;
    uintptr_t number; /* of a registered buffer */
    int users;
    struct {
        uint32_t life; /* of the endpoint that has it */
        weft_region_t region;
    } rails[];
};

struct weft_net {
    struct weft_mesh *mesh;
    weft_transport_t plugin;
    uint32_t job;
    int nrails;
    struct weft_rail rails[WEFT_MOST_RAILS];
    weft_endpoint_info_t info; /* of the first that opened */
    bool writes_from_any_memory, takes_gpu_memory;
    size_t most_arrivals, arrivals_promised;
    unsigned next_for_stripe, next_for_note;

    struct weft_remote **by_rank, *remotes;
    int parting;                          /* confirmations that are outstanding, in either direction */
    struct weft_connection **connections; /* by number */
    uint32_t nconnections;

    /* operations.c */
    struct weft_net_operation *operations, *free_operations;
    int nrefused;
    bool queue_moved; /* that of the refused, since the last round */

    /* pool.c */
    struct weft_net_memory *buffers, *own_memory, *free_slots;
    int nslots;
    uintptr_t buffers_registered;

    /* watch.c */
    int polls_to_clock;
    int64_t last_round, next_round, attend_until;
    bool weary; /* of refused operations */
};

static inline bool weft_net_fails_over(const struct weft_net *net) {
    return net->nrails > 1;
}

static inline int weft_net_rank(const struct weft_net *net) {
    return net->mesh->options.rank;
}

static inline struct weft_rail_counters *weft_rail_counters(const struct weft_net *net, int rail) {
    _Static_assert((int)WEFT_MOST_RAILS <= WEFT_LEDGER_RAILS, "the ledger has every rail");
    return &net->mesh->options.recorder->ledger->head.rails[rail];
}

/* ---- devices.c ---- */

weft_endpoint_options_t weft_rail_options(const struct weft_net *net, struct weft_rail *rail);

/* Names the rails that this rank would like, and counts them. */
weft_status_t weft_choose_rails(struct weft_net *net);
void weft_warn_of_fallback(const struct weft_net *net);

/* ---- rails.c ---- */

bool weft_rail_open(struct weft_net *net, struct weft_rail *rail);
void weft_rail_close(struct weft_net *net, struct weft_rail *rail);

/* Closes the endpoint, so that nothing of an earlier epoch can land, and opens another. No event may be in
 * hand. */
void weft_rail_fence(struct weft_net *net, int rail, uint32_t epoch);
void weft_rail_retry(struct weft_net *net, int rail, int64_t now);

/* The NIC has refused memory or an address, as this thread's message says. With other rails, that is no
 * fault. */
void weft_rail_balks(struct weft_net *net, struct weft_remote *remote, int rail);

/* NULL after raising a fault. A new one is told of this rank's endpoints. */
struct weft_remote *weft_remote_of(struct weft_net *net, int peer);
void weft_remote_hear_endpoint(struct weft_net *net, struct weft_remote *remote,
                               const struct weft_letter *letter);

/* The first rail from *next on whose path is up, or -1. It moves *next past that one. */
int weft_remote_next_rail(const struct weft_net *net, const struct weft_remote *remote, unsigned *next);
void weft_remote_bring_up(struct weft_remote *remote, int rail);
int weft_remote_count_up(const struct weft_net *net, const struct weft_remote *remote);

/* ---- pool.c ---- */

/* These three return NULL on failure, with a message. Rings last as long as the network. */
struct weft_net_memory *weft_pool_map_rings(struct weft_net *net, size_t bytes);
struct weft_net_memory *weft_pool_take_slot(struct weft_net *net);
const weft_region_t *weft_pool_region(struct weft_net *net, struct weft_net_memory *memory, int rail);

bool weft_pool_is_on_rail(const struct weft_net *net, const struct weft_net_memory *memory, int rail);

/* A registered buffer that holds these bytes, or they themselves where that beats a slot; or NULL. */
struct weft_net_memory *weft_pool_take_in_place(struct weft_net *net, const void *start, size_t bytes);

/* The buffer that is registered under this number. */
struct weft_net_memory *weft_pool_take_buffer(struct weft_net *net, uintptr_t number);

/* Ends the use of what was taken. It accepts NULL. */
void weft_pool_give_back(struct weft_net *net, struct weft_net_memory *memory);
void weft_pool_free(struct weft_net *net); /* once the endpoints are closed */

static inline uint64_t weft_address_in(const struct weft_net_memory *memory, const weft_region_t *region,
                                       const void *byte) {
    return region->address + (uint64_t)((const char *)byte - (const char *)memory->buffer.start);
}

/* ---- operations.c. One that the plugin refuses is kept and tried again. ---- */

struct weft_net_operation {
    struct weft_net_operation *next, *next_made;
    enum { WEFT_UNUSED, WEFT_WRITE, WEFT_FLUSH, WEFT_NOTE, WEFT_PROBE } kind;
    int rail;
    struct weft_remote *remote;
    struct weft_connection *connection;
    int *unended; /* a write is counted here meanwhile */
    union {
        weft_write_t write; /* a flush has its region and address here, and its stripe as the immediate */
        struct weft_note note;
    };
};

/* The caller fills it in, except for a write's peer and context, and starts it. NULL after raising a fault.
 */
struct weft_net_operation *weft_operation_new(struct weft_net *net, struct weft_remote *remote, int rail);
void weft_operation_start(struct weft_net *net, struct weft_net_operation *operation);

/* Not kept if it is refused. Returns whether it has gone. */
bool weft_send_probe(struct weft_net *net, struct weft_remote *remote, int rail, enum weft_note_kind kind);

void weft_operation_end(struct weft_net *net, struct weft_net_operation *operation, bool failed);
void weft_operations_retry(struct weft_net *net);
void weft_operations_drop(struct weft_net *net, int rail); /* once its endpoint is closed */
void weft_operations_free(struct weft_net *net);

/* ---- watch.c ---- */

/* After a poll that brought nothing. */
void weft_watch_paths(struct weft_net *net);

/* This rank polls for a while, whether or not it is in a call. */
void weft_watch_attend(struct weft_net *net);

/* An operation has failed. The path is given up if the peer turns out to be well. */
void weft_watch_doubt(struct weft_net *net, struct weft_remote *remote, int rail, const char *cause);
void weft_watch_hear_check(struct weft_net *net, struct weft_remote *remote,
                           const struct weft_letter *letter);
void weft_watch_hear_tally(struct weft_net *net, struct weft_remote *remote,
                           const struct weft_letter *letter);
void weft_watch_hear_probe(struct weft_net *net, struct weft_remote *remote, int rail, uint32_t kind);

/* ---- parting.c ---- */

/* A call may end before its writes to a peer that is leaving do. Some providers never end those, so this
 * waits only a second. */
void weft_parting_await_writes(struct weft_net *net);

void weft_parting_count_message(struct weft_net *net, struct weft_remote *remote);
void weft_parting_hear(struct weft_net *net, struct weft_remote *remote, const struct weft_letter *letter);

#endif
