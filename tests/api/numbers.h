/* The element types and the reductions, worked out from their definitions with none of the library's code.
 * An element travels here as its bits, in the low end of a word. */
#ifndef TESTS_API_NUMBERS_H
#define TESTS_API_NUMBERS_H

#include "support/rank.h"

enum { TYPES = WEFT_FLOAT8_E5M2 + 1, OPS = WEFT_BXOR + 1 };

const char *type_name(weft_type_t type);
size_t type_bytes(weft_type_t type);
bool is_integer(weft_type_t type);
bool is_signed(weft_type_t type);
bool op_suits(weft_op_t op, weft_type_t type);

uint64_t load_element(weft_type_t type, const void *array, size_t index);
void store_element(weft_type_t type, void *array, size_t index, uint64_t bits);

/* Rounds to nearest even; fp8 saturates. An integer type takes whole numbers, and wraps negative ones. */
uint64_t encode(weft_type_t type, double value);

/* These two are for floating types. */
double decode(weft_type_t type, uint64_t bits);
double largest_finite(weft_type_t type);

/* Reduces one element of each rank in deterministic mode's order, rounding once. */
uint64_t reduce_elements(weft_type_t type, weft_op_t op, const uint64_t *elements, int nranks);

#endif
