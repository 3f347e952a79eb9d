#include "cli/json.h"

#include "cli/text.h"

void weft_json_text(FILE *out, const char *text) {
    fputc('"', out);
    while (*text) {
        size_t length = weft_utf8_length(text);
        if (length == 0)
            fputs("\\ufffd", out);
        else if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else if (weft_is_control(text))
            fprintf(out, "\\u%04x", (unsigned char)text[length - 1]);
        else
            fwrite(text, 1, length, out);
        text += length > 0 ? length : 1;
    }
    fputc('"', out);
}

void weft_json_text_or_null(FILE *out, const char *text) {
    if (text && *text)
        weft_json_text(out, text);
    else
        fputs("null", out);
}
