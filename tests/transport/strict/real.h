/* The real libfabric. */
#ifndef STRICT_REAL_H
#define STRICT_REAL_H

#include <rdma/fabric.h>

/* Loads it, and opens its TCP provider's fabric for connections on loopback. */
struct fid_fabric *real_open_fabric(struct fi_info **info);
void real_free_info(struct fi_info *info);

#endif
