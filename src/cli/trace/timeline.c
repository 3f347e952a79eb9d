/* A communicator is a process of the timeline, so that its ranks lie under each other, as its threads. */
#include "cli/json.h"
#include "cli/trace/track.h"

#include <inttypes.h>
#include <string.h>

struct pen {
    FILE *out;
    int64_t origin;
    const struct weft_track *track;
    size_t process, thread; /* from 1 */
    bool has_written;
};

static double microseconds(int64_t time) {
    return (double)time / (double)WEFT_MICROSECOND;
}

static void open_event(struct pen *pen, char phase, const char *name, int64_t time) {
    fprintf(pen->out, "%s\n{\"ph\":\"%c\",\"pid\":%zu,\"tid\":%zu,", pen->has_written ? "," : "", phase,
            pen->process, pen->thread);
    if (phase != 'M')
        fprintf(pen->out, "\"ts\":%.3f,", microseconds(time + pen->track->offset - pen->origin));
    fputs("\"name\":", pen->out);
    weft_json_text(pen->out, name);
    pen->has_written = true;
}

static void print_name(struct pen *pen, const char *what, const char *name) {
    open_event(pen, 'M', what, 0);
    fputs(",\"args\":{\"name\":", pen->out);
    weft_json_text(pen->out, name);
    fputs("}}", pen->out);
}

static void print_names(struct pen *pen, bool opens_communicator) {
    const struct weft_track *track = pen->track;
    char name[256];
    snprintf(name, sizeof name, "%s (%016" PRIx64 ", %" PRId64 " ranks)",
             *track->name ? track->name : "communicator", track->id, track->nranks);
    if (opens_communicator) print_name(pen, "process_name", name);
    snprintf(name, sizeof name, "rank %" PRId64 " (host %s, pid %" PRId64 ")", track->rank, track->host,
             track->pid);
    print_name(pen, "thread_name", name);
    open_event(pen, 'M', "thread_sort_index", 0);
    fprintf(pen->out, ",\"args\":{\"sort_index\":%" PRId64 "}}", track->rank);
}

/* Transfers may overlap, which only asynchronous events can. */
static void print_call(struct pen *pen, const struct weft_traced_call *call, int64_t began, int64_t ended) {
    FILE *out = pen->out;
    char name[sizeof call->call.text + 32];
    int length = (int)strcspn(call->call.text, "(");
    if (call->is_collective)
        snprintf(name, sizeof name, "%.*s", length, call->call.text);
    else
        snprintf(name, sizeof name, "rank %" PRId64 " %.*s", pen->track->rank, length, call->call.text);
    open_event(pen, call->is_collective ? 'X' : 'b', name, began);
    if (call->is_collective)
        fprintf(out, ",\"cat\":\"collective\",\"dur\":%.3f", microseconds(ended - began));
    else
        fprintf(out, ",\"cat\":\"transfer\",\"id2\":{\"local\":\"%zu.%" PRId64 "\"}", pen->thread,
                call->number);
    fprintf(out,
            ",\"args\":{\"rank\":%" PRId64 ",\"number\":%" PRId64 ",\"timed\":%s,\"finished\":%s,\"call\":",
            pen->track->rank, call->number, call->began > 0 ? "true" : "false",
            call->ended == WEFT_UNFINISHED ? "false" : "true");
    weft_json_text(out, call->call.text);
    if (*call->algorithm) fputs(",\"algorithm\":", out), weft_json_text(out, call->algorithm);
    fputs("}}", out);
    if (call->is_collective) return;
    open_event(pen, 'e', name, ended);
    fprintf(out, ",\"cat\":\"transfer\",\"id2\":{\"local\":\"%zu.%" PRId64 "\"}}", pen->thread, call->number);
}

static int64_t end_of(const struct weft_track *track, const struct weft_traced_call *call) {
    int64_t end = call->ended > 0 ? call->ended : call->ended == WEFT_UNFINISHED ? track->written : 0;
    return end > call->began ? end : call->began;
}

/* An untimed call has no length. Between two timed ones such calls are spread evenly, and otherwise they keep
 * close to the one that there is. */
static void print_calls(struct pen *pen, const struct weft_traced_call *call,
                        const struct weft_traced_call *end) {
    for (int64_t last = 0; call < end;) {
        const struct weft_traced_call *timed = call;
        while (timed < end && timed->began == 0) timed++;
        int64_t next = timed < end ? timed->began : pen->track->written, count = timed - call;
        int64_t step = last && next > last ? (next - last) / (count + 1) : 0;
        if (timed == end && step > WEFT_MICROSECOND) step = WEFT_MICROSECOND;
        for (int64_t time = last && next > last ? last : next; call < timed; call++)
            time += step, print_call(pen, call, time, time);
        if (call < end) print_call(pen, call, call->began, last = end_of(pen->track, call)), call++;
    }
}

static void print_track(struct pen *pen) {
    const struct weft_track *track = pen->track;
    size_t ncollectives = 0;
    while (ncollectives < track->ncalls && track->calls[ncollectives].is_collective) ncollectives++;
    if (track->ncalls > 0) {
        print_calls(pen, track->calls, track->calls + ncollectives);
        print_calls(pen, track->calls + ncollectives, track->calls + track->ncalls);
    }
    open_event(pen, 'i', "written", track->written);
    fputs(",\"s\":\"t\",\"args\":{\"clock_uncertainty_us\":", pen->out);
    track->uncertainty >= 0 ? fprintf(pen->out, "%.3f}}", microseconds(track->uncertainty))
                            : fputs("null}}", pen->out);
    if (!track->failed) return;
    open_event(pen, 'i', "failure", track->failed);
    fputs(",\"s\":\"t\",\"args\":{\"cause\":", pen->out);
    weft_json_text(pen->out, track->failure);
    fputs("}}", pen->out);
}

static int64_t find_origin(const struct weft_tracks *tracks) {
    int64_t origin = WEFT_NEVER;
    for (const struct weft_track *track = tracks->each; track < tracks->each + tracks->count; track++) {
        int64_t first = track->failed && track->failed < track->written ? track->failed : track->written;
        for (size_t i = 0; i < track->ncalls; i++)
            if (track->calls[i].began > 0 && track->calls[i].began < first) first = track->calls[i].began;
        if (first + track->offset < origin) origin = first + track->offset;
    }
    return origin;
}

void weft_timeline_print(FILE *out, const struct weft_tracks *tracks) {
    struct pen pen = {out, find_origin(tracks), .has_written = false};
    fprintf(out, "{\"baseTimeNanoseconds\":%" PRId64 ",\"displayTimeUnit\":\"ns\",\"traceEvents\":[",
            pen.origin);
    for (size_t i = 0; i < tracks->count; i++) {
        bool opens_communicator = i == 0 || tracks->each[i].id != tracks->each[i - 1].id;
        pen.track = &tracks->each[i];
        pen.process += opens_communicator;
        pen.thread =
            tracks->count + i + 1; /* a viewer takes a thread with its process's number for the main one */
        print_names(&pen, opens_communicator);
        print_track(&pen);
    }
    fputs("\n]}\n", out);
}
