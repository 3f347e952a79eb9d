/* What WEFT_DEBUG=info says of a new communicator. The ranks have no word with each other for it, since their
 * levels may differ. A process speaks for the job, or for its node, if it came first there in its first
 * communicator. */
#ifndef WEFT_API_SUMMARY_H
#define WEFT_API_SUMMARY_H

#include "api/comm.h"

/* Whether this rank is the one to say what its node has, and the communicator has links of a kind that it has
 * not described yet. To be asked once, before the links are opened. */
bool weft_summary_claim_node(weft_comm_t comm);

/* Whether the process has yet to start a communicator that it could describe. */
bool weft_summary_is_first(void);

/* Once the communicator's links are open, and before its first call. `for_node` is the answer above. */
void weft_summary_log(weft_comm_t comm, bool for_node);

#endif
