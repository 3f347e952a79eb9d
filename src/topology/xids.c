/* XID events in words. */
#include "base/text.h"
#include "topology/health.h"

enum { FELL_OFF_THE_BUS = 79, MOST_DESCRIBED = 3 };

/* NULL for a number that is not well known. */
static const char *meaning_of(int number) {
    switch (number) {
    case 8: return "the GPU stopped processing";
    case 13: return "a kernel faulted, most often by an access out of bounds";
    case 31: return "a page fault, most often from a kernel's illegal address";
    case 32: return "a corrupt stream of commands, most often from a bad PCIe link";
    case 43: return "a program was stopped after its own fault";
    case 45: return "a program's work was cancelled, after another error or a signal";
    case 48: return "an uncorrectable ECC error: reset the GPU";
    case 61:
    case 62: return "the GPU's microcontroller has halted: reset the GPU";
    case 63: return "bad memory was marked for remapping, which needs a reset of the GPU";
    case 64: return "bad memory could not be remapped: reset the GPU, and replace it if that recurs";
    case 74: return "an NVLink error";
    case FELL_OFF_THE_BUS: return "the GPU has fallen off the bus";
    case 92: return "a high rate of single-bit ECC errors";
    case 94: return "an uncorrectable ECC error, contained to one program: restart that";
    case 95: return "an uncorrectable ECC error that was not contained: reset the GPU";
    case 109: return "a switch between contexts timed out";
    case 119: return "the GPU's system processor does not answer: reset the GPU";
    case 120: return "the GPU's system processor has failed: reset the GPU";
    case 121: return "corrected errors on the C2C link";
    case 140: return "an ECC error that the driver could not recover from: reset the GPU";
    case 143: return "the GPU failed to initialize";
    case 154: return "the driver asks for a reset or a reboot, after another error";
    default: return number >= 144 && number <= 150 ? "an NVLink error" : NULL;
    }
}

bool weft_xids_describe(const struct weft_xids *xids, int64_t since, char *text, size_t bytes) {
    *text = '\0';
    bool loss_is_untold = xids->is_lost;
    for (int i = xids->length - 1, described = 0; i >= 0 && described < MOST_DESCRIBED; i--) {
        const struct weft_xid *xid = &xids->latest_first[i];
        if (xid->seen < since) continue;
        const char *meaning = meaning_of(xid->number);
        weft_append(text, bytes, "%sXID %d", *text ? ", then " : "", xid->number);
        if (meaning) weft_append(text, bytes, " (%s)", meaning);
        described++;
        if (xid->number == FELL_OFF_THE_BUS) loss_is_untold = false;
    }
    if (loss_is_untold)
        weft_append(text, bytes, "%s%s", *text ? ", then " : "", meaning_of(FELL_OFF_THE_BUS));
    return *text != '\0';
}
