/* What a descriptor holds. */
#ifndef WEFT_AGENT_DESCRIPTOR_H
#define WEFT_AGENT_DESCRIPTOR_H

#include "control/door.h"

#include <weft/one_sided.h>

struct weft_target {
    uint32_t magic, version;
    uint64_t agent;
    uint64_t bytes;
    struct weft_pass pass; /* whose number is the window's */
    uint64_t checksum;
};

/* Sets the magic, the version and the checksum. */
weft_descriptor_t weft_descriptor_seal(struct weft_target target);

weft_status_t weft_descriptor_open(const weft_descriptor_t *descriptor, struct weft_target *target);

#endif
