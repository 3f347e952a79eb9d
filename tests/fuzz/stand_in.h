#ifndef TESTS_FUZZ_STAND_IN_H
#define TESTS_FUZZ_STAND_IN_H

/* Defines what all other files get in place of `name`. The script `run` looks for this macro, and tells the
 * linker. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STAND_IN(name, result, parameters)         \
    __typeof__(name) __real_##name, __wrap_##name; \
    result __wrap_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

#endif
