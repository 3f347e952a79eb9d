#ifndef WEFT_NCCL_END_H
#define WEFT_NCCL_END_H

#include "abi.h"

/* Ends the calls of a communicator that has started, waits until its GPU has left them, and refuses more. */
void nccl_revoke(ncclComm_t comm);
bool nccl_is_revoked(ncclComm_t comm);

#endif
