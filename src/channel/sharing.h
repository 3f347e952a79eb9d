/* Which ranks share memory, found by trying. */
#ifndef WEFT_CHANNEL_SHARING_H
#define WEFT_CHANNEL_SHARING_H

#include "control/control.h"
#include "topology/topology.h"

/* Collective. It fails unless all the places are sound. */
weft_status_t weft_gather_places(struct weft_control *control, const struct weft_place *own,
                                 struct weft_place *all, int nranks);

/* Collective. The places' nodes come as hints of whom to try, and leave equal only for ranks that have passed
 * memory. It takes no all-gather if all hints differ, and otherwise two. */
weft_status_t weft_prove_sharing(struct weft_control *control, int rank, struct weft_place *places,
                                 int nranks);

#endif
