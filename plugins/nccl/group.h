/* What NCCL's groups add to Weft's: the calls that make, change or end communicators are deferred too. */
#ifndef WEFT_NCCL_GROUP_H
#define WEFT_NCCL_GROUP_H

#include "task.h"

/* Makes a task as nccl_task_new() does, and starts it now, or at the end of this thread's open group. */
ncclResult_t nccl_group_submit(const struct nccl_task *draft);

/* Takes the failure of a call that a group would defer, and returns it. An open group then runs nothing but
 * its destroys and aborts. */
__attribute__((cold)) ncclResult_t nccl_group_spoil(ncclResult_t failure);

#endif
