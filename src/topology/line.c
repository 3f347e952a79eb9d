#include "topology/line.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct weft_line weft_read_line(const char *directory, const char *name) {
    struct weft_line line = {""};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return line;
    if (read(fd, line.text, sizeof line.text - 1) > 0) line.text[strcspn(line.text, "\n")] = '\0';
    close(fd);
    return line;
}
