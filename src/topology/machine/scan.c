#include "topology/machine/scan.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const char *skip_spaces(const char *text) {
    while (weft_is_space(*text)) text++;
    return text;
}

bool weft_is_blank(const char *text) {
    return *skip_spaces(text) == '\0';
}

bool weft_scan_char(const char **text, char wanted) {
    const char *next = skip_spaces(*text);
    if (*next != wanted) return false;
    *text = next + 1;
    return true;
}

/* Above every base for a character that is no digit. */
static unsigned digit_value(char c) {
    if (c >= '0' && c <= '9') return (unsigned)(c - '0');
    return weft_lower(c) >= 'a' && weft_lower(c) <= 'f' ? (unsigned)(weft_lower(c) - 'a' + 10) : 16;
}

static bool scan_digits(const char **text, unsigned base, uint64_t most, uint64_t *value) {
    const char *start = *text;
    for (*value = 0; digit_value(**text) < base; ++*text) {
        if (*value > (most - digit_value(**text)) / base) return false;
        *value = *value * base + digit_value(**text);
    }
    return *text != start;
}

bool weft_scan_hex(const char **text, unsigned *value) {
    *text = skip_spaces(*text);
    if (**text == '0' && weft_lower((*text)[1]) == 'x') *text += 2;
    uint64_t wide;
    bool found = scan_digits(text, 16, UINT32_MAX, &wide);
    *value = (unsigned)wide;
    return found;
}

bool weft_scan_whole(const char **text, uint64_t *value) {
    *text = skip_spaces(*text);
    return scan_digits(text, 10, UINT64_MAX, value);
}

double weft_leading_number(const char *text) {
    uint64_t whole;
    if (!weft_scan_whole(&text, &whole) || whole > UINT32_MAX) return 0;
    double number = (double)whole, scale = 1;

    /* Old versions of hwloc write their locale's decimal comma. */
    if (*text != '.' && *text != ',') return number;
    for (text++; digit_value(*text) < 10 && scale < 1e6; text++) {
        number = number * 10 + digit_value(*text);
        scale *= 10;
    }
    return number / scale;
}

bool weft_read_address(const char *text, char pci[WEFT_PCI_BYTES]) {
    unsigned domain, bus, device, function;
    *pci = '\0';
    if (!weft_scan_hex(&text, &domain) || !weft_scan_char(&text, ':') || !weft_scan_hex(&text, &bus) ||
        !weft_scan_char(&text, ':') || !weft_scan_hex(&text, &device) || !weft_scan_char(&text, '.') ||
        !weft_scan_hex(&text, &function) || !weft_is_blank(text))
        return false;
    if (bus > 0xff || device > 0xff || function > 0xf) return false;
    if (domain > 0xffff && bus == 0xff && device == 0xff) return false; /* NVML's word for a hidden device */
    snprintf(pci, WEFT_PCI_BYTES, "%04x:%02x:%02x.%x", domain, bus, device, function);
    return true;
}

bool weft_read_mask(const char *text, uint64_t mask[WEFT_CPU_MASK_WORDS]) {
    static const char endless[] = "0xf...f";
    memset(mask, 0, WEFT_CPU_MASK_WORDS * sizeof *mask);
    text = skip_spaces(text);
    if (strncmp(text, endless, strlen(endless)) == 0) {
        memset(mask, 0xff, WEFT_CPU_MASK_WORDS * sizeof *mask);
        return true;
    }
    size_t place = 0;
    for (const char *c = text; *c; c++) place += *c == ',';
    for (;; place--) {
        unsigned word = 0; /* hwloc leaves out a word of zeros */
        if (!weft_is_blank(text) && *skip_spaces(text) != ',' && !weft_scan_hex(&text, &word)) return false;
        mask[place / 2 % WEFT_CPU_MASK_WORDS] |= (uint64_t)word << (place % 2 * 32);
        if (!weft_scan_char(&text, ',')) return weft_is_blank(text);
    }
}
