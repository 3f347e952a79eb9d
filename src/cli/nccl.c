#include "cli/nccl.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libnccl.so.2"

/* The loader splits LD_PRELOAD at spaces, so in such a folder it has to search by name. A program's own RPATH
 * comes first then, and must not have this one. */
#define OWN_NAME "libnccl-weft.so"

/* From PREFIX/bin/weft to PREFIX/lib/weft. */
static weft_status_t find_folder(char folder[PATH_MAX]) {
    if (!realpath("/proc/self/exe", folder)) return weft_fail_errno("cannot tell where the weft command is");
    for (int level = 0; level < 2 && strrchr(folder, '/'); level++) *strrchr(folder, '/') = '\0';
    snprintf(folder + strlen(folder), PATH_MAX - strlen(folder), "/lib/weft");
    const char *special = strpbrk(folder, ":;$");
    if (!special) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "the loader cannot be given %.500s, since it reads the \"%c\" as its own; move Weft to "
                     "another folder",
                     folder, *special);
}

static weft_status_t find_file(const char *folder, const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return access(path, R_OK) == 0 ? WEFT_OK : weft_fail_errno("--nccl needs %.500s", path);
}

static const char *value_of(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

/* `at` is the start of an entry, or the end. */
static weft_status_t insert_entry(const char *variable, size_t at, const char *entry) {
    const char *list = value_of(variable);
    char *longer = NULL;
    bool follows = at > 0 && list[at - 1] != ':';
    if (asprintf(&longer, "%.*s%s%s%s%s", (int)at, list, follows ? ":" : "", entry, list[at] ? ":" : "",
                 list + at) < 0)
        return weft_fail_memory(variable);
    int result = setenv(variable, longer, 1);
    free(longer);
    return result == 0 ? WEFT_OK : weft_fail_memory(variable);
}

/* After sanitizers and profilers, which must come first, but before any other NCCL. */
static size_t place_among_preloads(const char *list) {
    size_t at = 0;
    while (list[at += strspn(list + at, ": ")]) {
        size_t length = strcspn(list + at, ": ");
        const char *slash = memrchr(list + at, '/', length);
        if (strncmp(slash ? slash + 1 : list + at, "libnccl.so", strlen("libnccl.so")) == 0) break;
        at += length;
    }
    return at;
}

weft_status_t weft_preload_nccl(void) {
    char folder[PATH_MAX], library[PATH_MAX], link[PATH_MAX];
    weft_status_t status = find_folder(folder);
    if (status == WEFT_OK) status = find_file(folder, LIBRARY, library);
    if (status != WEFT_OK) return status;
    bool has_space = strchr(folder, ' ') != NULL;
    if (has_space) status = find_file(folder, OWN_NAME, link);
    if (status == WEFT_OK)
        status = insert_entry("LD_PRELOAD", place_among_preloads(value_of("LD_PRELOAD")),
                              has_space ? OWN_NAME : library);

    /* These are for clients that open it as libnccl.so, or by a path. */
    if (status == WEFT_OK) status = insert_entry("LD_LIBRARY_PATH", 0, folder);
    if (status == WEFT_OK &&
        (setenv("VLLM_NCCL_SO_PATH", library, 1) != 0 || setenv("SGLANG_NCCL_SO_PATH", library, 1) != 0))
        status = weft_fail_memory("the environment");
    return status;
}
