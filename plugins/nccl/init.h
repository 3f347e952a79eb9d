#ifndef WEFT_NCCL_INIT_H
#define WEFT_NCCL_INIT_H

#include "abi.h"

/* ncclCommInitRankConfig(), under the name of another call. */
ncclResult_t nccl_init_rank(const char *function, ncclComm_t *comm, int nranks, const ncclUniqueId *id,
                            int rank, const ncclConfig_t *config);

#endif
