/* Putting Weft in NCCL's place for the programs that this process starts. */
#ifndef WEFT_CLI_NCCL_H
#define WEFT_CLI_NCCL_H

#include "base/status.h"

/* Sets the variables that lead to the libnccl.so.2 of this program's own tree. */
weft_status_t weft_preload_nccl(void);

#endif
