/* The one lock, chance, time, memory, and the end of a program that broke a rule. */
#ifndef STRICT_SUPPORT_H
#define STRICT_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000000)

/* Guards every record but the carrier's. */
void lock(void);
void unlock(void);

/* These need the lock. With STRICT_ORDERLY they give 0 and false. */
size_t random_below(size_t bound);
bool one_in(size_t many);

int64_t now_ns(void);
void *zeroed(size_t size);
void *resized(void *memory, size_t size);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define DEMAND(condition, ...) ((condition) ? (void)0 : die(__VA_ARGS__))

/* Takes an item out of a list that is linked by `next`. */
#define UNLINK(first, item)                            \
    do {                                               \
        __typeof__(item) *link = &(first);             \
        while (*link != (item)) link = &(*link)->next; \
        *link = (item)->next;                          \
    } while (0)

#endif
