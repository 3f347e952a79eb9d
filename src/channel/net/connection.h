/* One channel over the network, on writes that may arrive in any order.
 *
 * A small message is written at once, behind its label, into the next cells of the receiver's ring. A large
 * one waits at the sender until the receiver wants it, and grants a place for each of its stripes. Labels and
 * notes bring back the count of freed cells.
 *
 * Nothing is ever sent twice unless the receiver has fenced the rail that it went by, and lacks it. */
#ifndef WEFT_CHANNEL_NET_CONNECTION_H
#define WEFT_CHANNEL_NET_CONNECTION_H

#include "channel/net/state.h"

enum {
    WEFT_CELLS = 128, /* an immediate has a cell, or this plus a stripe */
    WEFT_STRIPES = 8,
    WEFT_WIDEST_LEAST_CELLS = 32,
    WEFT_LARGE_MESSAGES =
        3, /* that a sender holds: room for two, while the end of a third is not yet known */
};

struct weft_label {
    uint64_t number, signature, bytes;
    uint64_t freed;
};

struct weft_rings {
    struct weft_net_memory
        *memory; /* the ring that the peer writes, and a mirror of the peer's to send from */
    char *incoming, *mirror;

    uint32_t least_cells; /* that a message takes, which bounds how many can be on their way */
    uint64_t freed, reported;
    bool arrived[WEFT_CELLS];
    uint16_t lengths[WEFT_CELLS]; /* as they were checked, whatever the labels say later */

    uint32_t peer_least_cells;
    uint64_t used, peer_freed;
    int unended, unsent;
    struct weft_passage {
        int rail; /* -1 while it is unsent */
        uint32_t epoch;
        uint64_t position;
    } passages[WEFT_CELLS]; /* of the messages that start at each cell */
};

/* The large message that the receiver awaits. */
struct weft_landing {
    char *start; /* NULL if there is none */
    struct weft_net_memory *memory;
    struct weft_header header;
    int nstripes, missing;
    struct weft_stripe {
        enum { WEFT_UNGRANTED, WEFT_GRANTED, WEFT_FLUSHING, WEFT_LANDED } state;
        int rail;
        size_t writes; /* that are yet to come */
    } stripes[WEFT_STRIPES];
    struct weft_scattering scattering; /* zeroed unless this message, or the next, is scattered */
};

struct weft_large_message {
    uint64_t number;
    struct weft_header header;
    const char *source;
    struct weft_trail extents;      /* from `source` on, or zeroed if it is in one piece */
    struct weft_net_memory *memory; /* NULL where the plugin writes from any */
    bool started, shown;
    int unended;
};

struct weft_bulk {
    struct weft_landing landing;
    uint64_t landed, grants;
    struct weft_note unwanted; /* the latest large message that the peer says is waiting */

    uint64_t posted, ended, peer_landed;
    struct weft_large_message messages[WEFT_LARGE_MESSAGES];
    struct weft_early_grant {
        struct weft_note note; /* whose number is 0 if there is none */
        int rail;
    } early[WEFT_STRIPES];
};

struct weft_connection {
    struct weft_channel common;
    struct weft_net *net;
    struct weft_remote *remote;
    struct weft_connection *next; /* of that remote */
    uint32_t number, peer_number;
    bool is_open; /* the peer's number is known */
    unsigned next_rail;
    uint64_t sent, received; /* messages */
    struct weft_rings rings;
    struct weft_bulk bulk;
    struct weft_peer_ring {
        bool is_usable; /* known in this epoch, and the mirror is registered */
        uint64_t address, key;
    } peer_rings[]; /* by rail */
};

/* ---- connection.c ---- */

/* weft_mesh_reject(), for its peer. Returns false. */
__attribute__((cold)) bool weft_connection_reject(const struct weft_connection *connection, const char *what,
                                                  uint64_t value);

/* On the given rail, or on any if that is -1. It is dropped if there is none. */
void weft_connection_note(struct weft_connection *connection, int rail, struct weft_note note);

/* Fills in the write's peer and context, and the connection's part of the immediate. */
void weft_connection_write(struct weft_connection *connection, int rail, weft_write_t write, int *unended);

void weft_connection_offer_ring(struct weft_connection *connection, int rail);
void weft_connection_learn_ring(struct weft_connection *connection, const struct weft_letter *letter);

/* Returns whether the note frees room or starts a write. */
bool weft_connection_hear(struct weft_connection *connection, int rail, const struct weft_note *note);

/* Forgets all that was under way on a rail whose endpoint is closed, and tells the peer what it has. */
void weft_connection_fence(struct weft_connection *connection, int rail);

/* After paths have come or gone: says and sends again what may have been lost. */
void weft_connection_repair(struct weft_connection *connection);

/* ---- rings.c: small messages ---- */

weft_status_t weft_rings_open(struct weft_connection *connection);

/* Whether the next message is a small one that has come. */
bool weft_rings_peek(const struct weft_connection *connection, struct weft_header *found);
const void *weft_rings_read(const struct weft_connection *connection);
void weft_rings_written(struct weft_connection *connection, uint32_t cell);
void weft_rings_release(struct weft_connection *connection);

bool weft_rings_have_room(const struct weft_connection *connection, size_t bytes);
void *weft_rings_claim(const struct weft_connection *connection);
void weft_rings_post(struct weft_connection *connection, struct weft_header header);
void weft_rings_learn_freed(struct weft_connection *connection, uint64_t freed);

void weft_rings_report(const struct weft_connection *connection, int rail);
void weft_rings_hear_report(struct weft_connection *connection, const struct weft_letter *letter);
void weft_rings_send_unsent(struct weft_connection *connection);

/* ---- landing.c: receiving large messages ---- */

/* Grants the message its place, at the first call. Returns whether it has all come. */
bool weft_landing_await(struct weft_connection *connection, struct weft_header wanted, void *place);
void weft_landing_grant(struct weft_connection *connection); /* the stripes that have no rail */
void weft_landing_written(struct weft_connection *connection, int rail, uint32_t stripe);
void weft_landing_flushed(struct weft_connection *connection, uint32_t stripe);
void weft_landing_fence(struct weft_connection *connection, int rail);
void weft_landing_release(struct weft_connection *connection);

/* ---- bulk.c: sending large messages ---- */

bool weft_bulk_has_room(const struct weft_connection *connection);
void *weft_bulk_claim(struct weft_connection *connection);
bool weft_bulk_borrow(struct weft_connection *connection, const void *data, size_t bytes);
void weft_bulk_post(struct weft_connection *connection, struct weft_header header);
void weft_bulk_hear_grant(struct weft_connection *connection, int rail, const struct weft_note *grant);
void weft_bulk_retire(struct weft_connection *connection); /* the messages that have ended */
bool weft_bulk_settled(const struct weft_connection *connection);
void weft_bulk_show_waiting(struct weft_connection *connection, bool again);
void weft_bulk_fence(struct weft_connection *connection, int rail);

#endif
