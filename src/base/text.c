#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool is_quoted(struct weft_text text) {
    return text.length >= 2 && (text.start[0] == '"' || text.start[0] == '\'') &&
           text.start[text.length - 1] == text.start[0];
}

struct weft_text weft_text_trim(const char *string) {
    if (!string) return (struct weft_text){"", 0};
    struct weft_text text = {string, strlen(string)};
    for (;;) {
        while (text.length > 0 && weft_is_space(text.start[0])) text.start++, text.length--;
        while (text.length > 0 && weft_is_space(text.start[text.length - 1])) text.length--;
        if (!is_quoted(text)) return text;
        text = (struct weft_text){text.start + 1, text.length - 2};
    }
}

bool weft_text_is(struct weft_text text, const char *words) {
    for (;;) {
        size_t length = strcspn(words, "|");
        size_t same = 0;
        while (same < length && same < text.length && weft_lower(text.start[same]) == words[same]) same++;
        if (same == length && same == text.length) return true;
        if (words[length] == '\0') return false;
        words += length + 1;
    }
}

size_t weft_text_escape(struct weft_text text, char *out, size_t bytes) {
    static const char ellipsis[] = "...";
    size_t used = 0;
    size_t cut = 0; /* the last boundary between characters that leaves room for the ellipsis */
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.start[i];
        bool control = c < ' ' || c == 0x7f;
        bool continues_utf8 = (c & 0xc0) == 0x80;
        size_t width = control ? strlen("\\xNN") : 1;
        if (!continues_utf8 && used + sizeof ellipsis <= bytes) cut = used;
        if (used + width >= bytes) {
            memcpy(out + cut, ellipsis, sizeof ellipsis);
            return cut + strlen(ellipsis);
        }
        snprintf(out + used, bytes - used, control ? "\\x%02x" : "%c", c);
        used += width;
    }
    out[used] = '\0';
    return used;
}

void weft_append(char *text, size_t bytes, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, bytes - used, format, arguments);
    va_end(arguments);
}

/* The longest common subsequence, against the mean length. Unlike edit distance, it favours the name that a
 * short form abbreviates. */
double weft_text_likeness(struct weft_text a, struct weft_text b) {
    enum { COMPARED = 64 };
    size_t columns = b.length < COMPARED ? b.length : COMPARED;
    int common[COMPARED + 1] = {0};
    for (size_t i = 0; i < a.length && i < COMPARED; i++) {
        int diagonal = 0;
        for (size_t j = 1; j <= columns; j++) {
            int above = common[j];
            if (weft_lower(a.start[i]) == weft_lower(b.start[j - 1])) common[j] = diagonal + 1;
            if (common[j - 1] > common[j]) common[j] = common[j - 1];
            diagonal = above;
        }
    }
    return a.length + b.length == 0 ? 1 : 2.0 * common[columns] / (double)(a.length + b.length);
}
