/* What both executors do alike for a call whose messages depend on data. */
#ifndef WEFT_EXECUTOR_ROUTING_H
#define WEFT_EXECUTOR_ROUTING_H

#include "channel/mesh.h"
#include "executor/call.h"
#include "kernels/routing/routing.h"

/* Cuts the cargoes into tiles, the same on every rank, and returns their number. Each of the lanes' copies
 * gets some, if there are enough tokens. */
size_t weft_cut_shipment(struct weft_routing *routing, size_t message_bytes, int copies);

/* The size of the input of an uneven all-to-all, a dispatch or a combine, as far as the host can tell. */
size_t weft_count_varying_bytes(const struct weft_collective_call *call);

/* WEFT_OK for no complaint. Else the failure for all ranks, with its message. */
weft_status_t weft_hear_complaint(const struct weft_mesh_options *options, struct weft_complaint complaint);

#endif
