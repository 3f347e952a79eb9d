#include "cli/command_line.h"

#include "base/parse.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

/* getopt answers with a short flag's letter, and with this plus a long one's place in the table. */
enum { FIRST_LONG = 256 };

/* A table as getopt takes it. */
struct syntax {
    char letters[2 * WEFT_MOST_FLAGS + sizeof "+:"];
    struct option names[WEFT_MOST_FLAGS + 1];
    const struct weft_flag *by_answer[FIRST_LONG + WEFT_MOST_FLAGS];
};

static void add_spelling(struct syntax *syntax, const struct weft_flag *flag, int place,
                         const char *spelling) {
    bool has_value = flag->text || flag->number || flag->size || flag->parse;
    bool is_long = spelling[1] == '-';
    int answer = is_long ? FIRST_LONG + place : spelling[1];
    syntax->by_answer[answer] = flag;
    if (!is_long) {
        size_t used = strlen(syntax->letters);
        snprintf(syntax->letters + used, sizeof syntax->letters - used, "%c%s", answer, has_value ? ":" : "");
        return;
    }
    struct option *name = syntax->names;
    while (name->name) name++;
    int argument = flag->may_lack_value ? optional_argument : has_value ? required_argument : no_argument;
    *name = (struct option){spelling + strlen("--"), argument, NULL, answer};
}

static weft_status_t take(const struct weft_flag *flag, const char *text) {
    if (flag->is_given) *flag->is_given = true;
    if (flag->text) *flag->text = text;
    if (flag->number)
        return weft_parse_int(flag->name, text, (int)flag->least, (int)flag->most, flag->number);
    if (flag->size) return weft_parse_size(flag->name, text, flag->least, flag->most, flag->size);
    return flag->parse ? flag->parse(flag->name, text, flag->into) : WEFT_OK;
}

/* For getopt's '?' or ':'. */
static weft_status_t refuse(int answer, char **argv) {
    const char *last = argv[optind - 1];
    if (answer == ':') return weft_fail(WEFT_INVALID_ARGUMENT, "%s needs a value; see --help", last);
    if (optopt > ' ' && optopt <= '~' && strncmp(last, "--", 2) != 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "-%c is not a flag; see --help", optopt);
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s is not a flag; see --help", last);
}

weft_status_t weft_parse_flags(int argc, char **argv, const struct weft_flag *flags, enum weft_words words) {
    struct syntax syntax = {0};
    snprintf(syntax.letters, sizeof syntax.letters, "%s", words == WEFT_WORDS_AFTER_FLAGS ? "+:" : ":");
    for (int i = 0; flags[i].name; i++) {
        assert(i < WEFT_MOST_FLAGS);
        add_spelling(&syntax, &flags[i], i, flags[i].name);
        if (flags[i].alias) add_spelling(&syntax, &flags[i], i, flags[i].alias);
    }
    for (int answer, before = optind;
         (answer = getopt_long(argc, argv, syntax.letters, syntax.names, NULL)) != -1; before = optind) {
        const struct weft_flag *flag = syntax.by_answer[answer];
        if (!flag) {
            optind += optind == before; /* getopt stays on a word such as -xy until its last letter */
            return refuse(answer, argv);
        }
        weft_status_t status = take(flag, optarg);
        if (status != WEFT_OK || flag->is_final) return status;
    }
    if (words != WEFT_NO_WORDS || optind >= argc) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a flag; see --help", argv[optind]);
}

weft_status_t weft_flush_output(const char *what) {
    return fflush(stdout) == 0 && !ferror(stdout) ? WEFT_OK : weft_fail_errno("cannot write %s", what);
}

int weft_complain(const char *tool, int exit_status) {
    char line[4 * WEFT_MESSAGE_BYTES];
    weft_text_escape((struct weft_text){weft_error_text(), strlen(weft_error_text())}, line, sizeof line);
    fprintf(stderr, "%s: %s\n", tool, line);
    return exit_status;
}
