/* A topology file, in whichever format. */
#include "base/wait.h"
#include "topology/machine/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_MIB = 64, MOST_BYTES = MOST_MIB << 20, PIPE_SECONDS = 10 };

/* It may be a pipe, which has no size to ask for and may never end. */
static weft_status_t read_all(const char *file, int fd, char *text, size_t *length) {
    int64_t deadline = weft_now() + PIPE_SECONDS * WEFT_SECOND;
    while (*length <= MOST_BYTES) {
        if (!weft_poll_until(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, deadline))
            return weft_fail(WEFT_INVALID_ARGUMENT, "%s: it did not end within %d seconds", file,
                             PIPE_SECONDS);
        ssize_t got = read(fd, text + *length, MOST_BYTES + 1 - *length);
        if (got == 0)
            return *length > 0 ? WEFT_OK : weft_fail(WEFT_INVALID_ARGUMENT, "%s: it is empty", file);
        if (got < 0 && errno != EINTR && errno != EAGAIN) return weft_fail_errno("cannot read %s", file);
        if (got > 0) *length += (size_t)got;
    }
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s: it is too large, at over %d MiB", file, MOST_MIB);
}

static weft_status_t read_document(const struct weft_xml *xml, struct weft_draft *draft) {
    if (weft_xml_is(xml, 0, "topology")) return weft_read_hwloc(xml, draft);
    if (weft_xml_is(xml, 0, "system")) return weft_read_nccl(xml, draft);
    weft_set_error("it is not a topology: its root is <%.40s>, and not hwloc's <topology> or NCCL's <system>",
                   weft_xml_name(xml, 0));
    return weft_xml_locate(xml, 0, WEFT_INVALID_ARGUMENT);
}

weft_status_t weft_read_text(const char *origin, char *text, size_t length, struct weft_draft *draft) {
    struct weft_xml xml;
    weft_status_t status = weft_xml_parse(origin, text, length, &xml);
    if (status == WEFT_OK) status = read_document(&xml, draft);
    weft_xml_free(&xml);
    return status;
}

weft_status_t weft_read_file(const char *file, struct weft_draft *draft) {
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return weft_fail_errno("cannot open %s", file);
    char *text = malloc(MOST_BYTES + 1); /* only the pages that are used take memory */
    size_t length = 0;
    weft_status_t status = text ? read_all(file, fd, text, &length) : weft_fail_memory(file);
    close(fd);
    if (status == WEFT_OK) status = weft_read_text(file, text, length, draft);
    free(text);
    return status;
}

weft_status_t weft_machine_read(const char *file, struct weft_machine *machine) {
    *machine = (struct weft_machine){0};
    struct weft_draft *draft;
    weft_status_t status = weft_draft_create(&draft);
    if (status != WEFT_OK) return status;
    weft_copy_name(draft->name, sizeof draft->name, "unnamed machine");
    status = weft_read_file(file, draft);
    if (status == WEFT_OK && (status = weft_draft_finish(draft, machine)) != WEFT_OK)
        weft_set_error("%s: %s", file, weft_error_text());
    free(draft);
    return status;
}
