/* Where a test program's communicators and buffers are. That is host.c, unless it has cuda/gpu.c among its
 * own sources. */
#ifndef TESTS_SUPPORT_MEMORY_H
#define TESTS_SUPPORT_MEMORY_H

#include "support/rank.h"

bool on_gpu(void);

/* Readies the calling thread for a rank, and returns its device. */
int device_for(const struct rank *self);

/* This thread's stream, or NULL. */
void *own_stream(void);
void wait_for_stream(void);

/* A place on the device for a copy of host memory, as oddly aligned. On the host it is that memory itself. */
void *mirror_open(void *memory, size_t bytes);
void mirror_close(void *mirror);

/* These are ordered on the thread's stream, and wait for it. */
void mirror_write(void *mirror, const void *memory, size_t bytes);
void mirror_read(void *memory, const void *mirror, size_t bytes);

/* Settings that every job of the program starts from. */
const char *basic_settings(void);

#endif
