#include "cli/json.h"

#include <stdbool.h>

static int decode(const unsigned char *text, unsigned *code) {
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *text;
    if (*text < 0x80) return 1;
    if (*text < 0xc0 || *text >= 0xf8) return 0;

    int length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[length] && *code <= 0x10ffff && !surrogate ? length : 0;
}

size_t weft_utf8_length(const char *text) {
    unsigned code;
    return (size_t)decode((const unsigned char *)text, &code);
}

void weft_json_text(FILE *out, const char *text) {
    fputc('"', out);
    while (*text) {
        unsigned code;
        int length = decode((const unsigned char *)text, &code);
        if (length == 0)
            fputs("\\ufffd", out);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *text);
        else if (code < ' ' || (code >= 0x7f && code <= 0x9f))
            fprintf(out, "\\u%04x", code);
        else
            fwrite(text, 1, (size_t)length, out);
        text += length > 0 ? length : 1;
    }
    fputc('"', out);
}
