#include "agent/descriptor.h"

#include <string.h>

_Static_assert(sizeof(struct weft_target) == sizeof(weft_descriptor_t), "a descriptor has no spare bytes");

static const uint32_t magic = 0x4e495757;

/* It tells damage from staleness. Forgeries are left to the pass, and to the owner's own checks. */
static uint64_t checksum_of(const struct weft_target *target) {
    return weft_siphash((struct weft_key){{0}}, target, offsetof(struct weft_target, checksum));
}

weft_descriptor_t weft_descriptor_seal(struct weft_target target) {
    weft_descriptor_t descriptor;
    target.magic = magic;
    target.version = WEFT_VERSION;
    target.checksum = checksum_of(&target);
    memcpy(&descriptor, &target, sizeof target);
    return descriptor;
}

weft_status_t weft_descriptor_open(const weft_descriptor_t *descriptor, struct weft_target *target) {
    memcpy(target, descriptor, sizeof *target);
    if (target->magic != magic || target->checksum != checksum_of(target))
        return weft_fail(WEFT_INVALID_ARGUMENT,
                         "the descriptor did not come from weft_window_export(), or not whole");
    weft_status_t status =
        target->version == WEFT_VERSION
            ? weft_pass_check(&target->pass)
            : weft_fail(WEFT_MISMATCH, "its maker runs another version of Weft, %u and not %d",
                        target->version, WEFT_VERSION);
    return status == WEFT_OK ? WEFT_OK
                             : weft_fail(status, "the descriptor is of no use: %s", weft_error_text());
}
