#include "support.h"

#include "settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void lock(void) {
    pthread_mutex_lock(&mutex);
}

void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

size_t random_below(size_t bound) {
    static uint64_t draws;
    if (settings.orderly) return 0;
    uint64_t bits = (++draws + ((uint64_t)settings.seed << 32)) * 0x9e3779b97f4a7c15;
    for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return (bits >> 24) % bound;
}

bool one_in(size_t many) {
    return random_below(many) == 1;
}

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

void *zeroed(size_t size) {
    void *memory = calloc(1, size);
    DEMAND(memory, "out of memory");
    return memory;
}

void *resized(void *memory, size_t size) {
    void *moved = realloc(memory, size);
    DEMAND(moved, "out of memory");
    return moved;
}

void die(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "strict fabric: %s (STRICT_SEED=%d)\n", text, settings.seed);
    abort();
}
