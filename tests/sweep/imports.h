/* The functions that a loaded library takes from others, as `nm -D` lists them. */
#ifndef TESTS_SWEEP_IMPORTS_H
#define TESTS_SWEEP_IMPORTS_H

typedef void any_function(void);

/* From now on, the library's own calls of each go to `substitute(name)`, unless that is NULL. Other
 * libraries' calls are left alone. `library` is from dlopen(). */
void divert_imports(void *library, any_function *(*substitute)(const char *name));

#endif
