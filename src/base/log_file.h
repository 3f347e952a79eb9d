/* WEFT_DEBUG_FILE. The file is opened for each line, and no lock is taken, so a fork, a rotation of the file
 * or a program that closes descriptors finds nothing to disturb. Any thread may call these. */
#ifndef WEFT_BASE_LOG_FILE_H
#define WEFT_BASE_LOG_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* For the whole process; "" is none. A relative name stays in the directory that is current when it is first
 * given. */
void weft_log_file_set(const char *pattern);

/* What %r stands for where no launcher tells. The process's first offer counts. */
void weft_log_file_offer_rank(int rank);

struct weft_log_trouble {
    char text[1024]; /* for the user, or empty */
};

/* Returns whether the line is in the file. It changes errno. */
bool weft_log_file_append(const char *line, size_t length, struct weft_log_trouble *trouble);

#endif
