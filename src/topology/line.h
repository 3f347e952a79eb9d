/* The files of /sys and /proc that hold one value. */
#ifndef WEFT_TOPOLOGY_LINE_H
#define WEFT_TOPOLOGY_LINE_H

struct weft_line {
    char text[128];
};

/* Without its newline. It is empty if the file cannot be read, as an interface's speed cannot while it is
 * down. */
struct weft_line weft_read_line(const char *directory, const char *name);

#endif
