/* This process's memory that other ranks on the node can map. Any thread may call these. */
#ifndef WEFT_CHANNEL_MEMORY_H
#define WEFT_CHANNEL_MEMORY_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* A sparse file of zeros, which peers can get by its key until it is withdrawn. */
weft_status_t weft_memory_publish(size_t bytes, uint64_t *key);

/* The same for an adopted descriptor of any kind, which it takes over even on failure. */
weft_status_t weft_memory_offer(int fd, uint64_t *key);

void weft_memory_withdraw(uint64_t key);

/* A new adopted descriptor, or -1. It has the signature of the control plane's hook. */
int weft_memory_export(void *unused, uint64_t key);

weft_status_t weft_memory_allocate(size_t bytes, void **pointer);
weft_status_t weft_memory_free(void *pointer);

/* Whether these bytes lie within one allocation, and where. */
bool weft_memory_locate(const void *data, size_t bytes, uint64_t *key, uint64_t *offset);

#endif
