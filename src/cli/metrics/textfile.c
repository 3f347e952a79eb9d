#include "cli/metrics/textfile.h"

#include "base/process.h"
#include "base/wait.h"
#include "cli/command_line.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".prom"

static weft_status_t choose_path(const char *place, char path[PATH_MAX]) {
    struct stat file;
    bool is_directory = place[strlen(place) - 1] == '/' || (stat(place, &file) == 0 && S_ISDIR(file.st_mode));
    int length = snprintf(path, PATH_MAX, "%s%s", place, is_directory ? "/weft" SUFFIX : "");
    if (length >= PATH_MAX) return weft_fail(WEFT_INVALID_ARGUMENT, "the file's path is too long");
    if (lstat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s is not a plain file, and would be replaced", path);
    const char *suffix = strrchr(path, '.');
    if (!suffix || strcmp(suffix, SUFFIX) != 0)
        fputs("weft metrics: node_exporter reads only files whose names end in " SUFFIX "\n", stderr);
    return WEFT_OK;
}

/* The draft's suffix hides it from node_exporter. */
static weft_status_t replace(const char *path, const struct weft_scrape *scrape) {
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%016" PRIx64, path, weft_random());
    FILE *out = fopen(draft, "wxe");
    if (!out) return weft_fail_errno("cannot write %s", path);
    bool is_written = fwrite(scrape->text, 1, scrape->bytes, out) == scrape->bytes;
    is_written &= fclose(out) == 0;
    if (is_written && rename(draft, path) == 0) return WEFT_OK;
    weft_status_t status = weft_fail_errno("cannot write %s", path);
    unlink(draft);
    return status;
}

static weft_status_t refresh(const char *path, const struct weft_sources *sources) {
    struct weft_scrape scrape;
    weft_status_t status = weft_scrape(sources, &scrape);
    if (status == WEFT_OK) status = replace(path, &scrape);
    free(scrape.text);
    return status;
}

weft_status_t weft_write_textfile(const char *place, const struct weft_sources *sources) {
    char path[PATH_MAX];
    weft_status_t status = choose_path(place, path);
    return status == WEFT_OK ? refresh(path, sources) : status;
}

weft_status_t weft_keep_textfile(const char *place, const struct weft_sources *sources, int64_t interval,
                                 int stop) {
    char path[PATH_MAX];
    weft_status_t status = choose_path(place, path);
    if (status == WEFT_OK) status = refresh(path, sources);
    if (status != WEFT_OK) return status;
    while (!weft_poll_until(&(struct pollfd){stop, POLLIN, 0}, 1, weft_deadline(weft_now(), interval))) {
        bool has_complained = status != WEFT_OK;
        status = refresh(path, sources);
        if (status != WEFT_OK && !has_complained) weft_complain("weft metrics", EXIT_FAILURE);
    }
    unlink(path);
    return WEFT_OK;
}
