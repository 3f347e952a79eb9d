/* What NCCL's groups add to Weft's: communicators are created at the group's end too, all at once, so that
 * one thread can start several ranks. */
#ifndef WEFT_NCCL_GROUP_H
#define WEFT_NCCL_GROUP_H

#include "abi.h"

/* A call that creates a communicator: a split if it has a parent, else an init. */
struct nccl_creation {
    weft_comm_t *comm;
    weft_comm_t parent;
    int color, key;
    int nranks, rank, device;
    weft_unique_id_t id;
};

/* Runs it now, or at the end of this thread's open group. */
ncclResult_t nccl_group_create(const struct nccl_creation *creation);

/* Takes the failure of a call that a group would defer, and returns it. An open group then runs nothing. */
__attribute__((cold)) ncclResult_t nccl_group_spoil(ncclResult_t failure);

#endif
