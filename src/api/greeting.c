#include "api/greeting.h"

#include <stdio.h>
#include <stdlib.h>

struct version_text {
    char text[24];
};

static struct version_text spell(uint32_t version) {
    struct version_text spelt;
    snprintf(spelt.text, sizeof spelt.text, "%u.%u.%u", version / 10000, version / 100 % 100, version % 100);
    return spelt;
}

weft_status_t weft_agree_on_version(struct weft_control *control, int nranks, uint32_t version) {
    uint32_t *all = calloc((size_t)nranks, sizeof version);
    weft_status_t status = all ? weft_control_all_gather(control, &version, all, sizeof version)
                               : weft_fail_memory("the ranks' versions");
    for (int rank = 1; rank < nranks && status == WEFT_OK; rank++)
        if (all[rank] != all[0])
            status = weft_fail(WEFT_MISMATCH, "%s has Weft %s, but %s has %s: all ranks need one version",
                               weft_control_name(control, 0).text, spell(all[0]).text,
                               weft_control_name(control, rank).text, spell(all[rank]).text);
    free(all);
    return status;
}

weft_status_t weft_gather_places(struct weft_control *control, const struct weft_place *own,
                                 struct weft_place *all, int nranks) {
    weft_status_t status = weft_control_all_gather(control, own, all, sizeof *own);
    for (int rank = 0; rank < nranks && status == WEFT_OK; rank++)
        if (!weft_place_is_sound(&all[rank]))
            status = weft_fail(WEFT_PEER_FAILED, "%s sent a malformed account of its machine",
                               weft_control_name(control, rank).text);
    return status;
}
