#include "fuzz/script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint8_t *next, *end;

void script_open(const uint8_t *data, size_t bytes) {
    next = data;
    end = data + bytes;
}

bool script_is_over(void) {
    return next == end;
}

int choose(int limit) {
    return script_is_over() ? 0 : *next++ % limit;
}

void choose_bytes(void *into, size_t bytes) {
    size_t left = (size_t)(end - next), taken = bytes < left ? bytes : left;
    memcpy(into, next, taken);
    memset((char *)into + taken, 0, bytes - taken);
    next += taken;
}

static void damage_one_place(char *data, size_t bytes) {
    enum { TO_THE_END = 4 };
    int shape = choose(TO_THE_END + 1);
    size_t width = (size_t)1 << shape % TO_THE_END, at = (size_t)choose(256) * width % bytes;
    if (shape == TO_THE_END)
        memset(data + at, choose(256), bytes - at); /* so that a text has no end */
    else
        choose_bytes(data + at, width < bytes - at ? width : bytes - at);
}

/* Most messages stay sound, or few inputs would get far. */
void damage(char *data, size_t bytes) {
    for (int places = choose(16) - 12; places > 0; places--) damage_one_place(data, bytes);
}

/* Standard error is closed, for Weft's warnings. */
void require(bool condition, const char *what) {
    if (condition) return;
    printf("it should hold that %s\n", what);
    fflush(stdout);
    abort();
}
