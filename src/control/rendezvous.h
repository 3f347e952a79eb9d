/* How ranks first meet: each hands the root its card, and gets everyone's back. */
#ifndef WEFT_CONTROL_RENDEZVOUS_H
#define WEFT_CONTROL_RENDEZVOUS_H

#include "control/control.h"
#include "control/socket.h"

#define WEFT_MAGIC UINT32_C(0x54464557)

/* Changes with anything that ranks send each other or share. */
enum { WEFT_PROTOCOL = 2 };

struct weft_card {
    union weft_address address; /* of its control plane */
    int32_t pid;
    uint64_t desk; /* the name of the socket at which it hands out shared memory */
    int64_t peer_timeout;
    char host[64];
};

struct weft_arrival {
    uint32_t magic, protocol;
    uint64_t token; /* the id's */
    int32_t rank, nranks;
    int64_t patience; /* how much longer it will wait */
    struct weft_card card;
};

/* All ranks' cards follow if the status is WEFT_OK. */
struct weft_welcome {
    uint32_t magic, status;
    uint64_t job; /* a secret by which the ranks know each other */
    char message[WEFT_MESSAGE_BYTES];
};

struct weft_roster {
    uint64_t job;
    int listener; /* at this rank's address; the caller closes it, after a failure too */
    struct weft_card *cards;
};

/* As weft_id_create(), on a free port of this address. */
weft_status_t weft_id_create_at(union weft_address address, weft_unique_id_t *id);

/* Serves one rendezvous on a thread of its own, which takes the listener over even on failure. */
weft_status_t weft_rendezvous_serve(int listener, uint64_t token);

/* Fills the roster, whose `cards` has room for all ranks. */
weft_status_t weft_rendezvous_join(const struct weft_control_options *options, uint64_t desk,
                                   struct weft_roster *roster);

#endif
