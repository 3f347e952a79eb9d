/* How ranks first meet: each hands the root its card, and gets its neighbours' back.
 *
 *     root                            guest
 *     greeting, with a challenge  ->
 *                                 <-  arrival, with a proof and a challenge
 *     notices: admitted, with a proof; waiting, now and then; welcome, and the cards  ->
 *
 * Either side may end it with a notice of failure. Greetings, notices and the start of an arrival are the
 * same in every version, so that a difference of versions can be reported. */
#ifndef WEFT_CONTROL_RENDEZVOUS_H
#define WEFT_CONTROL_RENDEZVOUS_H

#include "base/wait.h"
#include "control/control.h"
#include "control/proof.h"
#include "control/socket.h"

#define WEFT_MAGIC UINT32_C(0x54464557)

/* Changes with anything that ranks send each other or share. */
enum { WEFT_PROTOCOL = 5 };

/* ---- id.c ---- */

enum weft_id_kind {
    WEFT_ID_SERVED,  /* by the process that made it, already */
    WEFT_ID_ADDRESS, /* in these three, rank 0 will serve: at the first address alone, */
    WEFT_ID_HOST,    /* or at all addresses of a host, */
    WEFT_ID_NAME,    /* or at those of a host whose name has to be looked up again and again */
};

enum { WEFT_MOST_ROOT_PORTS = 64 };

struct weft_id {
    uint32_t magic;
    uint16_t protocol;
    uint8_t kind, has_secret;
    struct weft_key key;
    struct weft_ports ports;
    union {
        struct weft_ips ips;
        char name[sizeof(struct weft_ips)];
    };
};

weft_status_t weft_id_read(const weft_unique_id_t *unique, struct weft_id *id);

/* One that is served, though it has no address yet. */
static inline struct weft_id weft_id_with_key(struct weft_key key) {
    return (struct weft_id){WEFT_MAGIC, WEFT_PROTOCOL, WEFT_ID_SERVED, true, .key = key};
}

/* Gives such an id its addresses, or the one `only` unless that is NULL, and its port. */
weft_status_t weft_id_listen(const struct weft_settings *settings, const union weft_address *only,
                             struct weft_id *id, int *listener);

/* As weft_id_create(), at one address `only` unless that is NULL. */
weft_status_t weft_id_serve(const struct weft_settings *settings, const union weft_address *only,
                            weft_unique_id_t *id);

/* As weft_ips_of_host(), but where a real name leads to loopback, as /etc/hosts often has it on the host
 * itself, the addresses by which other hosts can reach this one. */
weft_status_t weft_ips_of_root(const struct weft_settings *settings, const char *host,
                               const struct weft_fault *cancel, struct weft_ips *ips);

/* ---- What is sent ---- */

struct weft_card {
    union weft_address address; /* of its control plane */
    int32_t pid;
    uint64_t desk; /* the name of the socket at which it hands out shared memory */
    char host[64];
};

struct weft_greeting {
    uint32_t magic, protocol;
    uint64_t challenge;
};

struct weft_arrival {
    uint32_t magic, protocol;
    uint64_t proof, challenge;

    int32_t rank, nranks;
    int64_t patience; /* how much longer it will wait; 0 is for ever */
    int64_t beat;     /* how often it wants to hear from those that it depends on */
    struct weft_card card;
    union weft_address twin; /* where it listens in the other family, or none */
    uint16_t follows_route;  /* its address is just the one by which it came */
    uint16_t is_unready;     /* a notice of failure will follow */
};

enum weft_notice_kind { WEFT_REFUSED, WEFT_ADMITTED, WEFT_WAITING, WEFT_FAILED, WEFT_WELCOME };

struct weft_notice {
    uint32_t kind, status;
    uint64_t proof;
    char message[WEFT_MESSAGE_BYTES];
};

/* A card follows for each of weft_neighbours(). */
struct weft_welcome {
    struct weft_key salt; /* of the job's key */
    int64_t beat;         /* the shortest that any rank wants */
};

enum { WEFT_MOST_NEIGHBOURS = 41 };

/* Stores the rank itself and those at distances of 2^k on either side, and returns their number. One may come
 * twice. */
static inline int weft_neighbours(int rank, int nranks, int neighbours[WEFT_MOST_NEIGHBOURS]) {
    int count = 0;
    neighbours[count++] = rank;
    for (int distance = 1; distance < nranks; distance *= 2) {
        neighbours[count++] = (rank + distance) % nranks;
        neighbours[count++] = (rank + nranks - distance) % nranks;
    }
    return count;
}

/* What a peer has sent as the status of a failure. */
static inline weft_status_t weft_foreign_failure(uint32_t status) {
    return status == WEFT_OK || status > WEFT_NO_MAJORITY ? WEFT_INTERNAL_ERROR : (weft_status_t)status;
}

static inline int64_t weft_sane_beat(int64_t beat) {
    const int64_t shortest = 5 * WEFT_MILLISECOND, longest = 2 * WEFT_SECOND;
    return beat <= 0 || beat > longest ? longest : beat < shortest ? shortest : beat;
}

/* ---- The root: root.c, register.c ---- */

/* Serves one rendezvous on a thread of its own, which takes the listener over even on failure. `handle` names
 * it in this process. */
weft_status_t weft_root_serve(int listener, struct weft_key key, uint64_t handle);

/* Waits until that rendezvous is over, if this process serves it. Unless `status` is WEFT_OK, it first makes
 * it fail with this thread's message. A fault in `cancel`, which may be NULL, ends its wait for latecomers.
 */
void weft_root_finish(uint64_t handle, weft_status_t status, const struct weft_fault *cancel);

/* The ranks that have come. It starts zeroed. */
struct weft_register {
    int nranks, present;
    int64_t deadline, beat;
    struct weft_booking {
        struct weft_arrival arrival; /* its nranks is 0 until it has come */
        union weft_address way_in;   /* the root's address by which it came from another host, or none */
    } * entries;
};

/* `arrival` is a peer's word, and is checked here. */
weft_status_t weft_register_add(struct weft_register *book, const struct weft_arrival *arrival,
                                union weft_address way_in);

/* "ranks 2-5, 9 (5 of 16) have not arrived" */
void weft_register_name_missing(const struct weft_register *book, char *text, size_t bytes);

/* Once all have come: gives each card an address that every rank can use. */
weft_status_t weft_register_settle_addresses(struct weft_register *book);

/* ---- A guest: search.c, guest.c ---- */

/* The communicator that a start comes of. */
struct weft_parent {
    const struct weft_fault *fault; /* NULL if there is none */
    int64_t failed;
};

/* Reports its fault, a moment after that first shows. */
weft_status_t weft_parent_check(struct weft_parent *parent);

struct weft_search {
    const struct weft_id *id;
    const struct weft_settings *settings;
    const struct weft_fault *cancel;
    struct weft_parent *parent;
    int64_t deadline;

    /* Called for each root that greets. It returns 0 if that one has admitted this rank, or else an errno:
     * EKEYREJECTED if it is another job's. */
    int (*knock)(void *context, int fd, const struct weft_greeting *greeting);
    void *context;
    bool is_for_door; /* and not for a root, which changes only the messages */
};

/* Tries all of an id's addresses and ports until a root admits this rank, and gives the connection to that
 * one. */
weft_status_t weft_search_for_root(const struct weft_search *search, int *fd);

/* What a control plane starts from. Its owner releases it, after a failure too. */
struct weft_roster {
    struct weft_key job;
    int64_t beat;
    int listener;
    struct weft_bell desk;
    bool has_arrived;        /* at the root, which will tell the others if this rank fails */
    struct weft_card *cards; /* by rank; a pid of 0 is unknown */
};

/* Fills the roster, whose desk is open and whose `cards` has this rank's. It adds those of its neighbours. */
weft_status_t weft_rendezvous_join(const struct weft_control_options *options, const weft_unique_id_t *unique,
                                   const struct weft_fault *parent_fault, struct weft_roster *roster);

#endif
