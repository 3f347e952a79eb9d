#include "sweep/trap.h"

#include "support/rank.h"

#include <err.h>
#include <execinfo.h>
#include <sanitizer/common_interface_defs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { OWN_FRAMES = 3, MOST_FRAMES = 20, MOST_PLACES = 1 << 17 };

struct stack {
    int count;
    void *frames[MOST_FRAMES];
};

/* The library is loaded before any fork, so an address means the same in each process. */
static struct {
    struct aim aim;
    atomic_int calls;
    atomic_bool has_sprung;
    const char *function;
    struct stack stack;
    _Atomic uint64_t places[MOST_PLACES]; /* a hash table */
} * trap;

static atomic_bool is_set;

void trap_create(void) {
    trap = mmap(NULL, sizeof *trap, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trap == MAP_FAILED) err(EXIT_FAILURE, "mmap");
    backtrace(trap->stack.frames, MOST_FRAMES); /* its first call loads a library */
}

void trap_set(struct aim aim) {
    trap->aim = aim;
    trap->calls = 0;
    trap->has_sprung = false;
    is_set = true;
}

void trap_lift(void) {
    is_set = false;
}

static uint64_t place_of(const struct stack *stack) {
    uint64_t place = trap->aim.salt;
    for (int i = OWN_FRAMES; i < stack->count && i < OWN_FRAMES + trap->aim.depth; i++)
        place = derive(place, (uintptr_t)stack->frames[i]);
    return place | 1;
}

/* It holds 0 if the place is new. */
static _Atomic uint64_t *entry_for(uint64_t place) {
    size_t index = place / 2 % MOST_PLACES;
    while (trap->places[index] != 0 && trap->places[index] != place) index = (index + 1) % MOST_PLACES;
    return &trap->places[index];
}

bool trap_springs(const char *function) {
    if (!is_set) return false;
    int call = ++trap->calls;
    if (trap->aim.nth != 0 && call != trap->aim.nth) return false;
    struct stack stack;
    stack.count = backtrace(stack.frames, MOST_FRAMES);
    uint64_t place = place_of(&stack);
    if ((trap->aim.nth == 0 && *entry_for(place) != 0) || !atomic_exchange(&is_set, false)) return false;
    *entry_for(place) = place;
    trap->function = function;
    trap->stack = stack;
    trap->has_sprung = true;
    describe("after call %d, of %s, has failed", call, function);
    return true;
}

bool trap_has_sprung(void) {
    return trap->has_sprung;
}

void trap_explain(void) {
    if (!trap->has_sprung) return;
    fprintf(stderr, "  after a failure of %s\n", trap->function);
    for (int i = OWN_FRAMES; i < trap->stack.count; i++) {
        char text[256];
        __sanitizer_symbolize_pc(trap->stack.frames[i], "%f %s:%l", text, sizeof text);
        if (strstr(text, "/tests/")) break;
        fprintf(stderr, "    in %s\n", text);
    }
}
