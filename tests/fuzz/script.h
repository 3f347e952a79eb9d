/* The fuzzer's input, read as a series of choices. Past its end, each is 0. */
#ifndef TESTS_FUZZ_SCRIPT_H
#define TESTS_FUZZ_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void script_open(const uint8_t *data, size_t bytes);
bool script_is_over(void);

/* From 0 to `limit` - 1, which is at most 255. */
int choose(int limit);
void choose_bytes(void *into, size_t bytes);

/* Overwrites a few places, or none. */
void damage(char *data, size_t bytes);

/* Unless it holds, ends the process, and libFuzzer keeps the input. */
void require(bool condition, const char *what);

#endif
