/* What libfabric needs from the process, and what it must not do to it. */
#ifndef WEFT_OFI_PROCESS_H
#define WEFT_OFI_PROCESS_H

#include <stdbool.h>
#include <weft/transport.h>

/* ---- manners.c ---- */

/* Bracket the calls that start libfabric or a provider, one thread at a time. Leaving puts the signal
 * handlers and the thread's CPU mask back as they were. Entering fails in a process that was forked
 * meanwhile. */
bool ofi_enter(char *error);
void ofi_leave(void);

/* Differs between processes. */
uint32_t ofi_random(void);

/* ---- environment.c ---- */

/* Adds the variables that libfabric reads when it starts, where they are unset. */
void ofi_set_defaults(const weft_endpoint_options_t *options, bool libfabric_may_have_started);

bool ofi_tcp_staging_is_off(void);

#endif
