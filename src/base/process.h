/* Being a good guest in the user's process: descriptors, threads, memory and randomness. */
#ifndef WEFT_BASE_PROCESS_H
#define WEFT_BASE_PROCESS_H

#include "base/status.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Notes a new close-on-exec descriptor, so that a forked child closes it: a child that kept a socket open
 * would hide its parent's death. Returns its argument, and passes -1 and errno through. If memory
 * runs out it closes the descriptor and returns -1 with ENOMEM.
 *
 * The argument should be the call that opens the descriptor, which must not block, adopt or close: other
 * threads' forks wait meanwhile, so that none comes between the opening and the note. */
#define weft_fd_adopt(opening) (weft_hold_forks(), weft_fd_note_and_allow_forks(opening))
void weft_hold_forks(void);
int weft_fd_note_and_allow_forks(int fd);

/* Closes an adopted descriptor; -1 is accepted. In a forked child the parent's are closed already, and their
 * numbers are left alone. errno is kept. */
void weft_fd_close(int fd);

/* To any descriptor, through signals. Returns false with errno set on failure. */
bool weft_write_whole(int fd, const char *bytes, size_t length);

/* Whether the process could open this many more, up to 16. Other libraries seldom say so when it cannot. */
bool weft_has_descriptors(int count);

/* Raises the soft limit on descriptors by that many, or as far as it can. Returns whether it rose. errno is
 * kept. */
bool weft_allow_more_descriptors(int count);

/* How many forks lie between the first process and this one. */
unsigned weft_generation(void);

/* Starts a joinable thread that takes no signals but its own faults. `name` has at most 15 characters. */
weft_status_t weft_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Whether the CPU could read this byte, found without a fault. */
bool weft_is_readable(const void *address);

/* The same for writing. It changes no bit, but makes a private page the process's own. */
bool weft_is_writable(void *address);

/* Unpredictable, and never 0. */
uint64_t weft_random(void);

#endif
