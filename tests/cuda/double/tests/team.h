/* Multicast objects for the tests. */
#ifndef DOUBLE_TESTS_TEAM_H
#define DOUBLE_TESTS_TEAM_H

#include "virtual.h"

enum { MOST_MEMBERS = 3 };

/* The first devices, each with a page bound to the object and a mapping of its own. */
struct team {
    handle_t object;
    uint32_t *memory[MOST_MEMBERS], *multicast[MOST_MEMBERS];
};

/* Skips the test unless that many devices have multicast. */
void need_multicast(int members);
/* The size of an object, and of what a member binds. */
size_t page(void);
handle_t create_object(int members, unsigned types);
/* Binds the second page of new memory, and returns its address. */
uint32_t *bind_new_page(handle_t object, int device, unsigned types);
struct team form_team(int members);

/* Writes the word to the first 16 bytes. */
void fill_vector(uint32_t *vector, int device, uint32_t word);
/* Runs one thread of the kernel to its end. */
cudaError_t run_on(int device, void (*kernel)(void), struct job job);
/* The last word of the sum. */
uint32_t sum_on(int device, uint32_t *multicast, enum sum_kind kind);
void store_on(int device, uint32_t *multicast, uint32_t word);
uint32_t bits_of(float number);

#endif
