/* Exchanges of set-up that need only the control plane. Both are collective. */
#ifndef WEFT_API_GREETING_H
#define WEFT_API_GREETING_H

#include "control/control.h"
#include "topology/topology.h"

/* It comes first and keeps its form, since all that follows may differ between versions. */
weft_status_t weft_agree_on_version(struct weft_control *control, int nranks, uint32_t version);

/* Fails unless all the places are sound. */
weft_status_t weft_gather_places(struct weft_control *control, const struct weft_place *own,
                                 struct weft_place *all, int nranks);

#endif
