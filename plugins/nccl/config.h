/* The structs that clients fill in. Each begins with its size, which depends on the client's version. */
#ifndef WEFT_NCCL_CONFIG_H
#define WEFT_NCCL_CONFIG_H

#include "errors.h"

#define NCCL_END_OF(pointer, field) \
    (offsetof(__typeof__(*(pointer)), field) + sizeof(__typeof__((pointer)->field)))
#define NCCL_HAS_FIELD(pointer, field) ((pointer)->size >= NCCL_END_OF(pointer, field))

/* Refuses one that is NULL, lacks the field, or did not come from the macro of that name. */
#define NCCL_CHECK_STRUCT(function, pointer, field, initializer) \
    nccl_check_struct(function, pointer, NCCL_END_OF(pointer, field), initializer)
ncclResult_t nccl_check_struct(const char *function, const void *given, size_t least_bytes,
                               const char *initializer);

/* Whether a new communicator's calls block. Without a config, and unless NCCL_COMM_BLOCKING says otherwise,
 * *blocks stays as it is. */
ncclResult_t nccl_read_blocking(const char *function, const ncclConfig_t *config, bool *blocks);

struct nccl_name {
    char text[WEFT_MAX_NAME_BYTES + 1];
};

/* The commName of a config that has passed the above, cut between two characters to fit. Empty if it has
 * none, or is NULL. */
struct nccl_name nccl_read_name(const ncclConfig_t *config);

/* Refuses a collective's config if it asks for more than a hint can. NULL is accepted. */
ncclResult_t nccl_check_call_config(const char *function, const ncclCollConfig_t *config);

#endif
