/* The parts of the conformance suite. Each runs its cases, and returns how many failed. */
#ifndef TESTS_TRANSPORT_CONFORMANCE_H
#define TESTS_TRANSPORT_CONFORMANCE_H

#include "site.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CASE(name) static void name(__attribute__((unused)) void **state)
#define ON_BENCH(name) cmocka_unit_test_teardown(name, clear_bench)

int test_traffic(void);
int test_closing(void);

#endif
