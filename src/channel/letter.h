/* What meshes tell each other by the control plane's mail. */
#ifndef WEFT_CHANNEL_LETTER_H
#define WEFT_CHANNEL_LETTER_H

#include "channel/mesh.h"

enum weft_letter_kind {
    WEFT_LETTER_KNOCK,   /* I have opened our word channel */
    WEFT_LETTER_RING,    /* write to my eager ring for `channel` at `address`, as `connection` */
    WEFT_LETTER_LEAVING, /* after `writes` in all */
    WEFT_LETTER_CONFIRM, /* those have all arrived */
};

struct weft_letter {
    uint16_t kind, channel;
    uint32_t connection;
    uint64_t address, key, writes;
};

_Static_assert(sizeof(struct weft_letter) <= WEFT_MAIL_BYTES, "a letter must fit");

/* A failure is a fault, which whoever waits for the answer will see. */
static inline void weft_send_letter(const struct weft_mesh *mesh, int peer, struct weft_letter letter) {
    weft_control_post(mesh->options.control, peer, &letter, sizeof letter);
}

#endif
