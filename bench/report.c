/* The table, in nccl-tests' columns with the algorithm last, and the same as JSON. */
#include "bench.h"

#include "cli/text.h"

#include <inttypes.h>

weft_status_t report_open(struct report *report, int nranks, int nnodes, bool on_gpu) {
    const struct options *options = report->options;
    const char *memory = on_gpu                    ? (options->registered ? "registered" : "gpu")
                         : options->library_memory ? "library"
                                                   : "malloc";
    if (options->json_path && !(report->json = fopen(options->json_path, "we")))
        return weft_fail_errno("cannot write %s", options->json_path);
    if (!options->json)
        report->table = stdout;
    else if (!report->json)
        report->json = stdout;
    if (report->json)
        fprintf(report->json,
                "{\"format\": 1, \"collective\": \"%s\", \"ranks\": %d, \"nodes\": %d, \"alloc\": \"%s\", "
                "\"results\": [",
                options->benchmark->name, nranks, nnodes, memory);
    if (!report->table) return WEFT_OK;
    printf("# weft-bench %s: %d rank%s on %d node%s, %s buffers\n", options->benchmark->name, nranks,
           weft_plural(nranks), nnodes, weft_plural(nnodes), memory);
    printf("#%67s%32s\n", "out-of-place", "in-place");
    printf("#%11s %11s %11s %6s %5s", "size", "count", "type", "redop", "root");
    for (int i = 0; i < 2; i++) printf(" %10s %7s %7s %6s", "time", "algbw", "busbw", "#wrong");
    printf("  algorithm\n#%11s %11s %24s", "(B)", "(elements)", "");
    printf(" %10s %7s %7s %6s %10s %7s %7s\n", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)");
    fflush(stdout);
    return WEFT_OK;
}

static void report_measurement(struct report *report, const struct call *call, size_t bytes, const char *key,
                               const struct measurement *measured) {
    if (!measured->taken) {
        if (report->table) printf(" %10s %7s %7s %6s", "N/A", "N/A", "N/A", "N/A");
        if (report->json) fprintf(report->json, ", \"%s\": null", key);
        return;
    }
    double time = measured->microseconds, bandwidth = time > 0 ? (double)bytes / time / 1e3 : 0;
    double bus = bandwidth * call->benchmark->bus_factor(call->nranks);
    char wrong[24] = "";
    if (measured->wrong >= 0) snprintf(wrong, sizeof wrong, "%" PRId64, measured->wrong);
    if (measured->wrong > 0) report->wrong += measured->wrong;
    report->bus_total += bus;
    report->measurements++;
    if (report->table) printf(" %10.2f %7.2f %7.2f %6s", time, bandwidth, bus, *wrong ? wrong : "N/A");
    if (report->json)
        fprintf(report->json,
                ", \"%s\": {\"time_us\": %.6g, \"algbw\": %.6g, \"busbw\": %.6g, \"wrong\": %s}", key, time,
                bandwidth, bus, *wrong ? wrong : "null");
}

void report_row(struct report *report, const struct call *call, const char *algorithm,
                const struct measurement measured[2]) {
    size_t bytes = bytes_of(call);
    const char *type = weft_type_name(call->type),
               *op = call->benchmark->reduces ? weft_op_name(call->op) : "none";
    int root = call->benchmark->has_root ? call->root : -1;
    if (!*algorithm) algorithm = "none";
    if (report->table) printf("%12zu %11zu %11s %6s %5d", bytes, call->count, type, op, root);
    if (report->json)
        fprintf(report->json,
                "%s\n  {\"size\": %zu, \"count\": %zu, \"type\": \"%s\", \"op\": \"%s\", \"root\": %d, "
                "\"algorithm\": \"%s\"",
                report->rows++ ? "," : "", bytes, call->count, type, op, root, algorithm);
    report_measurement(report, call, bytes, "out_of_place", &measured[0]);
    report_measurement(report, call, bytes, "in_place", &measured[1]);
    if (report->table) printf("  %s\n", algorithm);
    if (report->json) fputc('}', report->json);
    fflush(NULL);
}

weft_status_t report_close(struct report *report, bool complete) {
    double average = report->measurements ? report->bus_total / report->measurements : 0;
    if (report->table && complete)
        printf("# Out of bounds values : %" PRId64 " %s\n# Avg bus bandwidth    : %g\n", report->wrong,
               report->wrong             ? "FAILED"
               : report->options->checks ? "OK"
                                         : "(not checked)",
               average);
    if (report->json)
        fprintf(report->json, "\n], \"complete\": %s, \"wrong\": %" PRId64 ", \"average_busbw\": %.6g}\n",
                complete ? "true" : "false", report->wrong, average);
    bool written = fflush(NULL) == 0 && !ferror(stdout) && !(report->json && ferror(report->json));
    if (report->json && report->json != stdout) fclose(report->json);
    return written || !complete ? WEFT_OK : weft_fail(WEFT_SYSTEM_ERROR, "cannot write the results");
}
