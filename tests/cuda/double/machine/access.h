/* The steps of an access to memory, which ordinary and multimem instructions have in common. */
#ifndef DOUBLE_MACHINE_ACCESS_H
#define DOUBLE_MACHINE_ACCESS_H

#include "machine/grid.h"
#include "machine/space.h"

/* The mapping behind a global address. Faults unless the thread may make that access. */
const struct mapping *access_check(struct thread *thread, u64 address, u32 size, bool writes);
/* The sanitizer's reports name `caller`. */
void access_read(struct thread *thread, union ptx_vector *value, void *bytes, u32 manner, void *caller);
void access_write(struct thread *thread, const union ptx_vector *value, void *bytes, u32 manner,
                  void *caller);

#endif
