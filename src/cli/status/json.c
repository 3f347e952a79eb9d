#include "cli/json.h"
#include "cli/status/views.h"

#include <inttypes.h>

static void print_text(FILE *out, const char *key, const char *text) {
    fprintf(out, ",\"%s\":", key);
    weft_json_text_or_null(out, text);
}

/* One below 0 is unknown. */
static void print_time(FILE *out, const char *key, int64_t time) {
    fprintf(out, ",\"%s\":", key);
    time >= 0 ? fprintf(out, "%.6f", weft_seconds(time)) : fputs("null", out);
}

static void print_activity(FILE *out, const struct weft_report *report) {
    struct weft_activity activity = weft_activity_of(report);
    fprintf(out, ",\"collectives\":%" PRId64 ",\"transfers\":%" PRId64, activity.reached,
            weft_get(&report->head.transfers));
    print_text(out, "call", activity.call ? weft_activity_text(&activity).text : NULL);
    print_text(out, "algorithm", activity.call ? weft_kind_of(report, activity.call)->algorithm.text : NULL);
    print_time(out, "seconds", activity.lasted);
    print_time(out, "waiting_seconds", activity.waited);
    fputs(",\"waits_for\":", out);
    activity.awaited >= 0 ? fprintf(out, "%d", activity.awaited) : fputs("null", out);
    print_time(out, "waited_seconds", weft_time_waited(&report->head, report->now));
    print_time(out, "kept_waiting_seconds", report->head.kept_waiting);
    print_text(out, "gpu", report->head.gpu_uuid.text);
}

static void print_rank(FILE *out, const struct weft_seen_comm *comm, int rank) {
    const struct weft_seen_rank *seen = &comm->ranks[rank];
    const struct weft_report *report = seen->latest.report;
    fprintf(out, "%s{\"rank\":%d,\"pid\":%d", rank ? "," : "", report ? (int)report->head.rank : rank,
            report ? (int)report->head.pid : seen->member.pid);
    print_text(out, "host", report ? report->head.host.text : seen->member.host);
    print_text(out, "state", weft_state_of(comm, seen));
    if (report) print_activity(out, report);
    fputc('}', out);
}

static void print_verdict(FILE *out, const struct weft_verdict *verdict) {
    fprintf(out, ",\"verdict\":{\"kind\":\"%s\",\"ranks\":[", weft_verdict_name(verdict->kind));
    for (size_t i = 0; i < WEFT_LENGTH(verdict->ranks) && verdict->ranks[i] >= 0; i++)
        fprintf(out, "%s%d", i ? "," : "", verdict->ranks[i]);
    fputc(']', out);
    print_text(out, "text", verdict->text);
    fputc('}', out);
}

static void print_case(FILE *out, const struct weft_case *one) {
    const struct weft_seen_comm *comm = one->comm;
    const struct weft_ledger_head *head = weft_any_head(comm);
    char id[24] = "";
    if (comm->id) snprintf(id, sizeof id, "%016" PRIx64, (uint64_t)comm->id);
    fprintf(out, "{\"size\":%d,\"nodes\":%d,\"uid\":%u", comm->nranks, (int)head->nnodes,
            comm->witness->user);
    print_text(out, "id", id);
    print_text(out, "name", head->name.text);
    print_text(out, "program", head->program.text);
    print_text(out, "job", head->job.text);
    print_verdict(out, &one->verdict);
    fputs(",\"ranks\":[", out);
    for (int rank = 0; rank < weft_count_seen(comm); rank++) print_rank(out, comm, rank);
    fputs("]}", out);
}

void weft_status_as_json(FILE *out, const struct weft_case *cases, size_t count) {
    fputs("{\"communicators\":[", out);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) fputc(',', out);
        print_case(out, &cases[i]);
    }
    fputs("]}\n", out);
}
