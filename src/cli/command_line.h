/* Reading a tool's flags, and complaining of what goes wrong. */
#ifndef WEFT_CLI_COMMAND_LINE_H
#define WEFT_CLI_COMMAND_LINE_H

#include "base/status.h"

#include <stdbool.h>

enum { WEFT_EXIT_USAGE = 2, WEFT_MOST_FLAGS = 32 };

/* A table of these ends with {0}. A flag takes a value if it has a place for one. */
struct weft_flag {
    const char *name;  /* "-n" or "--ranks"; messages use this one */
    const char *alias; /* the other of those two forms, or NULL */
    bool *is_given;

    const char **text;
    int *number;
    size_t *size;
    size_t least, most; /* of the number or the size */
    weft_status_t (*parse)(const char *name, const char *text, void *into);
    void *into;

    bool may_lack_value; /* its text is then NULL; one is given as --flag=VALUE */
    bool is_final;       /* nothing after it is looked at */
};

/* Arguments that are no flags. */
enum weft_words { WEFT_NO_WORDS, WEFT_WORDS_ANYWHERE, WEFT_WORDS_AFTER_FLAGS };

/* Once in a process. It skips argv[0], and leaves the words from argv[optind] on. */
weft_status_t weft_parse_flags(int argc, char **argv, const struct weft_flag *flags, enum weft_words words);

/* Fails if any of standard output has been lost. `what` is as in "the plan". */
weft_status_t weft_flush_output(const char *what);

/* Prints "tool: " and this thread's message on standard error, and returns `exit_status`. */
int weft_complain(const char *tool, int exit_status);

#endif
