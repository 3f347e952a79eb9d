/* Writing SVG. */
#ifndef WEFT_CLI_SVG_H
#define WEFT_CLI_SVG_H

#include <stdio.h>

#define WEFT_SVG_INK "#222222"
#define WEFT_SVG_FAINT "#c8c8c8"
#define WEFT_SVG_GRID "#ebebeb"

/* Colours that people with any common colour blindness can tell apart. They repeat after the seventh. */
const char *weft_svg_colour(int index);

void weft_svg_open(FILE *out, int width, int height, const char *title);
void weft_svg_close(FILE *out);

/* `anchor` is "start", "middle" or "end". */
void weft_svg_text(FILE *out, double x, double y, const char *anchor, const char *text);
void weft_svg_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour);

#endif
