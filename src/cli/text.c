#include "cli/text.h"

size_t weft_utf8_length(const char *text) {
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned code = (unsigned char)*text;
    if (code < 0x80) return 1;
    if (code < 0xc0 || code >= 0xf8) return 0;
    size_t length = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;
    code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

bool weft_is_control(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    return *bytes < ' ' || *bytes == 0x7f || (*bytes == 0xc2 && bytes[1] >= 0x80 && bytes[1] < 0xa0);
}

int weft_terminal_text(FILE *out, const char *text) {
    int width = 0;
    while (*text) {
        size_t length = weft_is_control(text) ? 0 : weft_utf8_length(text);
        width += length ? fwrite(text, 1, length, out) > 0 : fprintf(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    return width;
}
