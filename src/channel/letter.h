/* What meshes tell each other by the control plane's mail, which keeps their order. */
#ifndef WEFT_CHANNEL_LETTER_H
#define WEFT_CHANNEL_LETTER_H

#include "channel/mesh.h"

enum weft_letter_kind {
    WEFT_LETTER_KNOCK,   /* I have opened our word channel */
    WEFT_LETTER_LEAVING, /* after `count` messages in all */
    WEFT_LETTER_CONFIRM, /* those have all arrived */
    WEFT_LETTER_CHECK,   /* I am waiting: send me your tallies */

    /* These are about one `rail`, in one `epoch`. */
    WEFT_LETTER_ENDPOINT, /* I am at `endpoint`; if this `asks`, say again where you are */
    WEFT_LETTER_CLOSED,   /* I could not open it */
    WEFT_LETTER_RING,     /* I know your endpoint, and you may write to my `ring` for `channel` */
    WEFT_LETTER_FENCED, /* nothing of an earlier epoch can land now, and I have these `cells` of `channel` */
    WEFT_LETTER_TALLY,  /* I have sent you `count` writes and notes */
};

struct weft_letter {
    uint16_t kind, channel, rail, asks;
    uint32_t epoch, unused;
    union {
        uint8_t endpoint[WEFT_TRANSPORT_ADDRESS_BYTES];
        uint64_t count;
        struct {
            uint8_t is_stalled, needs_polls; /* of the peer's, to get its own traffic through */
        } check;
        struct {
            uint64_t address, key;
            uint32_t connection, least_cells;
        } ring;
        struct {
            uint64_t freed, arrived[2];
        } cells;
    };
};

_Static_assert(sizeof(struct weft_letter) <= WEFT_MAIL_BYTES, "a letter must fit");

/* A failure is a fault, which whoever waits for the answer will see. */
static inline void weft_send_letter(const struct weft_mesh *mesh, int peer, struct weft_letter letter) {
    weft_control_post(mesh->options.control, peer, &letter, sizeof letter);
}

#endif
