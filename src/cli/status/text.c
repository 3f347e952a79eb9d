#include "cli/text.h"
#include "cli/status/views.h"

#include <inttypes.h>
#include <string.h>

const char *weft_state_of(const struct weft_seen_comm *comm, const struct weft_seen_rank *seen) {
    static const char *const absences[] = {[WEFT_UNREACHED] = "unreachable",
                                           [WEFT_SILENT] = "stopped",
                                           [WEFT_STOPPED] = "stopped",
                                           [WEFT_GONE] = "gone"};
    if (seen->presence != WEFT_PRESENT) return absences[seen->presence];
    if (!seen->latest.report) return absences[WEFT_UNREACHED];
    struct weft_activity activity = weft_activity_of(seen->latest.report);
    if (seen->latest.report->head.failure.status != WEFT_OK) return "failed";
    if (comm->id == 0) return "starting";
    return activity.waited > 0  ? "waiting"
           : activity.is_queued ? "enqueued"
           : activity.call      ? "working"
                                : "outside";
}

static void print_heading(FILE *out, const struct weft_seen_comm *comm) {
    const struct weft_ledger_head *head = weft_any_head(comm);
    weft_terminal_text(out, head->program.text);
    if (*head->job.text) fputs(", job ", out), weft_terminal_text(out, head->job.text);
    fputs(": communicator", out);
    if (*head->name.text) fputs(" \"", out), weft_terminal_text(out, head->name.text), fputc('"', out);
    if (comm->id) fprintf(out, " %016" PRIx64, (uint64_t)comm->id);
    fprintf(out, " of %d rank%s", comm->nranks, weft_plural(comm->nranks));
    if (comm->id)
        fprintf(out, " on %d node%s, %s", (int)head->nnodes, weft_plural(head->nnodes),
                head->device == WEFT_ON_HOST ? "in host memory" : "on GPUs");
    fputc('\n', out);
}

static void print_activity(FILE *out, const struct weft_report *report) {
    struct weft_activity activity = weft_activity_of(report);
    fprintf(out, " %11" PRId64 " %9s", activity.reached,
            activity.lasted >= 0 ? weft_duration_text(activity.lasted).text : "-");
    if (activity.call) fprintf(out, "  %s", weft_activity_text(&activity).text);
    if (activity.awaited >= 0) fprintf(out, ", for rank %d", activity.awaited);
}

static void print_rank(FILE *out, const struct weft_seen_comm *comm, int rank, int host_width) {
    const struct weft_seen_rank *seen = &comm->ranks[rank];
    const struct weft_report *report = seen->latest.report;
    fprintf(out, "  %5d  ", report ? (int)report->head.rank : rank);
    int width = weft_terminal_text(out, report ? report->head.host.text : seen->member.host);
    fprintf(out, "%*s %8d  %-*s", width < host_width ? host_width - width : 0, "",
            report ? (int)report->head.pid : seen->member.pid, report ? 9 : 0, weft_state_of(comm, seen));
    if (report) print_activity(out, report);
    fputc('\n', out);
}

static void print_case(FILE *out, const struct weft_case *one) {
    const struct weft_seen_comm *comm = one->comm;
    size_t host_width = strlen("HOST");
    for (int rank = 0; rank < weft_count_seen(comm); rank++)
        if (strlen(comm->ranks[rank].member.host) > host_width)
            host_width = strlen(comm->ranks[rank].member.host);
    print_heading(out, comm);
    fprintf(out, "  %5s  %-*s %8s  %-9s %11s %9s  %s\n", "RANK", (int)host_width, "HOST", "PID", "STATE",
            "COLLECTIVES", "FOR", "CALL");
    for (int rank = 0; rank < weft_count_seen(comm); rank++) print_rank(out, comm, rank, (int)host_width);
    fputs("  Verdict: ", out);
    weft_terminal_text(out, one->verdict.text);
    fputc('\n', out);
}

void weft_status_as_text(FILE *out, const struct weft_case *cases, size_t count) {
    if (count == 0) fputs("No job that you may read has a rank on this node.\n", out);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) fputc('\n', out);
        print_case(out, &cases[i]);
    }
}
