/* cmocka, with what it needs before it and two checks of Weft's errors. */
#ifndef TESTS_SUPPORT_UNIT_H
#define TESTS_SUPPORT_UNIT_H

#include "base/status.h"
#include "support/rank.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define assert_ok(call)                                                      \
    do {                                                                     \
        if ((call) != WEFT_OK) fail_msg("%s: %s", #call, weft_error_text()); \
    } while (0)

/* The call fails, with `words` in its message. */
#define assert_refused(call, words)                                                                       \
    do {                                                                                                  \
        assert_int_not_equal(call, WEFT_OK);                                                              \
        if (!strstr(weft_error_text(), words)) fail_msg("\"%s\" lacks \"%s\"", weft_error_text(), words); \
    } while (0)

#endif
