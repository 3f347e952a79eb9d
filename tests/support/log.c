#include "support/log.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int kept = -1, original = -1;
static char text[1 << 16];

void keep_log(void) {
    kept = memfd_create("log", MFD_CLOEXEC);
    original = dup(STDERR_FILENO);
    EXPECT(kept >= 0 && original >= 0 && dup2(kept, STDERR_FILENO) >= 0);
}

bool any_has_logged(const struct rank *self, const char *words) {

    if (kept >= 0) {
        ssize_t bytes = pread(kept, text, sizeof text - 1, 0);
        EXPECT(bytes >= 0 && dup2(original, STDERR_FILENO) >= 0);
        text[bytes] = '\0';
        fputs(text, stderr);
        close(kept);
        close(original);
        kept = -1;
    }
    bool any = false;
    for (int rank = 0; rank < self->nranks; rank++) {
        bool has = strstr(text, words) != NULL;
        share(self, rank, &has, sizeof has);
        any |= has;
    }
    return any;
}

int times_logged(const char *words) {
    int count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++) count++;
    return count;
}
