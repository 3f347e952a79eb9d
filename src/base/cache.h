#ifndef WEFT_BASE_CACHE_H
#define WEFT_BASE_CACHE_H

enum { WEFT_LINE_BYTES = 64 };

/* Starts to take the line from other cores. Compilers have that instruction on x86 only for named CPUs, but
 * those that lack it ignore it. */
static inline void weft_prefetch_to_write(const void *address) {
#ifdef __x86_64__
    __asm__("prefetchw (%0)" ::"r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
