#include "control/launcher.h"

weft_status_t weft_launcher_detect(const struct weft_settings *settings, struct weft_launcher *launcher) {
    const char *missing = !*settings->root           ? "WEFT_ROOT"
                          : settings->rank < 0       ? "WEFT_RANK"
                          : settings->world_size < 0 ? "WEFT_WORLD_SIZE"
                                                     : NULL;
    if (missing)
        return weft_fail(
            WEFT_INVALID_ARGUMENT,
            "%s is not set: set WEFT_ROOT, WEFT_RANK and WEFT_WORLD_SIZE, or start with `weft run`", missing);
    if (settings->rank >= settings->world_size)
        return weft_fail(WEFT_INVALID_ARGUMENT, "WEFT_RANK is %d, but WEFT_WORLD_SIZE is only %d",
                         settings->rank, settings->world_size);
    *launcher = (struct weft_launcher){settings->rank, settings->world_size};
    return WEFT_OK;
}

weft_status_t weft_launcher_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                               const struct weft_fault *cancel, weft_unique_id_t *id) {
    (void)launcher;
    return weft_id_for_venue(settings, &(struct weft_venue){settings->root, "WEFT_ROOT", .job = ""}, cancel,
                             id);
}
