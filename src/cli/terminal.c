#include "cli/terminal.h"

#include "cli/json.h"

#include <stdbool.h>

int weft_terminal_text(FILE *out, const char *text) {
    int width = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = weft_utf8_length((const char *)at);
        bool is_control = *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0);
        if (length == 0 || is_control)
            width += fprintf(out, "\\x%02x", *at++);
        else
            at += length, width += fwrite(at - length, 1, length, out) > 0;
    }
    return width;
}
