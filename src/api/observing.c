/* What a program can do for those who watch it. */
#include "api/comm.h"

#include "observe/trace_file.h"

#include <stdlib.h>

weft_status_t weft_comm_set_name(weft_comm_t comm, const char *name) {
    if (!comm || !name) return weft_refuse_null(comm ? "the name" : "the communicator");
    if (strnlen(name, WEFT_NAME_BYTES) == WEFT_NAME_BYTES)
        return weft_refuse("%s: the name is longer than %d bytes", __func__, WEFT_NAME_BYTES - 1);
    weft_status_t status = weft_comm_check_process(comm);
    if (status == WEFT_OK) weft_set_text(comm->progress.engine.recorder.ledger->head.name, name);
    return status;
}

weft_status_t weft_comm_write_trace(weft_comm_t comm, const char *directory) {
    if (!comm) return weft_refuse_null("the communicator");
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_INVALID_USAGE;
    const char *setting = weft_trace_is_off(comm->settings.trace_dir) ? "" : comm->settings.trace_dir;
    struct weft_report *report =
        weft_report_take(comm->progress.engine.recorder.ledger, comm->nranks, WEFT_LEDGER_CALLS);
    weft_status_t status =
        report ? weft_trace_save(report, directory ? directory : setting) : weft_fail_memory("a trace");
    free(report);
    return status;
}
