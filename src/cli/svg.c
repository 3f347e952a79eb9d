#include "cli/svg.h"

#include "cli/text.h"

#include <string.h>

/* Okabe and Ito's. */
const char *weft_svg_colour(int index) {
    static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                          "#d55e00", "#56b4e9", "#8c8420"};
    return colours[(size_t)index % (sizeof colours / sizeof *colours)];
}

static void write_escaped(FILE *out, const char *text) {
    for (size_t length; *text; text += length ? length : 1) {
        length = weft_utf8_length(text);
        if (length == 0 || (unsigned char)*text < ' ')
            fputs("&#xfffd;", out);
        else if (strchr("<>&", *text))
            fprintf(out, "&#%d;", *text);
        else
            fwrite(text, 1, length, out);
    }
}

void weft_svg_open(FILE *out, int width, int height, const char *title) {
    fprintf(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
        "font-family=\"sans-serif\" font-size=\"12\" fill=\"%s\">\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"16\" y=\"26\" font-size=\"16\">",
        width, height, width, height, WEFT_SVG_INK);
    write_escaped(out, title);
    fputs("</text>\n", out);
}

void weft_svg_close(FILE *out) {
    fputs("</svg>\n", out);
}

void weft_svg_text(FILE *out, double x, double y, const char *anchor, const char *text) {
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    write_escaped(out, text);
    fputs("</text>\n", out);
}

void weft_svg_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour) {
    fprintf(out, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"/>\n", x1, y1, x2, y2, colour);
}
