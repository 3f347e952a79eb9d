#include "model.h"

#include "base/clock.h"
#include "base/parse.h"
#include "cli/command_line.h"
#include "cli/svg.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define GIB ((size_t)1 << 30)

static const char usage[] =
    "Usage: weft-model regret MACHINE NODES...   the cost model's choices in the simulator\n"
    "       weft-model published CSV [SVG]       the simulator beside NCCL's published times\n"
    "       weft-model scale MACHINE NODES       the time and memory of one rank's plan";

static const enum weft_collective with_choices[] = {WEFT_ALL_REDUCE, WEFT_REDUCE_SCATTER, WEFT_ALL_GATHER,
                                                    WEFT_BROADCAST,  WEFT_REDUCE,         WEFT_ALL_TO_ALL};

static weft_status_t open_site(struct weft_site *site, const char *machine, const char *nodes) {
    int nnodes = 0;
    *site = (struct weft_site){0};
    weft_status_t status = weft_parse_int("NODES", nodes, 1, WEFT_MAX_RANKS, &nnodes);
    return status == WEFT_OK ? weft_site_open(site, machine, nnodes) : status;
}

/* ---- regret ---- */

static weft_status_t show_regret(const char *machine, const char *nodes) {
    struct weft_site site;
    weft_status_t status = open_site(&site, machine, nodes);
    int cases = 0, missed = 0;
    double worst = 1, least_error = 1, most_error = 1;
    for (size_t i = 0; i < WEFT_LENGTH(with_choices); i++)
        for (size_t bytes = 16; bytes <= 16 * GIB && status == WEFT_OK; bytes *= 4, cases++) {
            struct weft_question question = weft_plain_question(with_choices[i], bytes);
            struct weft_regret regret;
            if ((status = weft_find_regret(&site, &question, &regret)) != WEFT_OK) break;
            worst = fmax(worst, regret.ratio);
            least_error = fmin(least_error, regret.error);
            most_error = fmax(most_error, regret.error);
            if (regret.ratio <= 1.1) continue;
            missed++;
            printf("  %s of %s: %s takes %.2f times as long as %s\n",
                   weft_collective_name(question.collective), weft_size_text(bytes).text, regret.chosen,
                   regret.ratio, regret.fastest);
        }
    if (status == WEFT_OK)
        printf("%s x %s: %d of %d choices within 10%%, the worst at %.3f; predicted over simulated %.2f to "
               "%.2f\n",
               machine, nodes, cases - missed, cases, worst, least_error, most_error);
    weft_site_close(&site);
    return status;
}

/* ---- published ---- */

enum { LEFT = 290, RIGHT = 760, TOP = 84, ROW = 26 };

static double x_of(double ratio) {
    return LEFT + (ratio - 0.5) * (RIGHT - LEFT);
}

static bool starts_row(const struct weft_point *points, int i) {
    return i == 0 || strcmp(points[i - 1].system, points[i].system) != 0 ||
           points[i - 1].nnodes != points[i].nnodes || points[i - 1].collective != points[i].collective;
}

static void draw_dot(FILE *out, double x, double y, size_t bytes) {
    fprintf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\" fill=\"%s\" fill-opacity=\"0.85\"/>\n", x, y,
            weft_svg_colour((int)log2((double)bytes) - 32));
}

static void draw_published(FILE *out, const struct weft_point *points, int count) {
    int rows = 0;
    char label[128];
    for (int i = 0; i < count; i++) rows += starts_row(points, i);
    int bottom = TOP + rows * ROW;
    weft_svg_open(out, RIGHT + 40, bottom + 34, "Simulated time over NCCL's published time");
    fprintf(out, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"#f1f6f1\"/>\n", x_of(0.75),
            TOP, x_of(1.25) - x_of(0.75), bottom - TOP);
    for (int i = 0; i <= 4; i++) {
        double ratio = 0.5 + i / 4.0;
        snprintf(label, sizeof label, "%g", ratio);
        weft_svg_line(out, x_of(ratio), TOP, x_of(ratio), bottom, i == 2 ? WEFT_SVG_INK : WEFT_SVG_FAINT);
        weft_svg_text(out, x_of(ratio), bottom + 18, "middle", label);
        if (i == 4) continue;
        snprintf(label, sizeof label, "%d GiB", 4 << i);
        draw_dot(out, LEFT + 6 + 90 * i, TOP - 24, 4 * GIB << i);
        weft_svg_text(out, LEFT + 16 + 90 * i, TOP - 20, "start", label);
    }
    for (int i = 0, y = TOP - ROW / 2; i < count; i++) {
        const struct weft_point *point = &points[i];
        snprintf(label, sizeof label, "%s x %d, %s", point->system, point->nnodes,
                 weft_collective_name(point->collective));
        if (starts_row(points, i)) weft_svg_text(out, LEFT - 10, (y += ROW) + 4, "end", label);
        draw_dot(out, x_of(point->simulated_us / point->published_us), y, point->bytes);
    }
    weft_svg_close(out);
}

static weft_status_t show_published(const char *csv, const char *svg) {
    static struct weft_point points[WEFT_MOST_POINTS];
    int count = 0;
    weft_status_t status = weft_compare_published(csv, 4 * GIB, points, &count);
    if (status != WEFT_OK) return status;
    printf("%-24s %5s %-12s %5s %12s %12s %12s %6s\n", "system", "nodes", "collective", "size",
           "published us", "simulated us", "wires us", "ratio");
    for (const struct weft_point *point = points; point < points + count; point++)
        printf("%-24s %5d %-12s %5s %12.0f %12.0f %12.0f %6.2f\n", point->system, point->nnodes,
               weft_collective_name(point->collective), weft_size_text(point->bytes).text,
               point->published_us, point->simulated_us, point->wire_bound_us,
               point->simulated_us / point->published_us);
    if (!svg) return WEFT_OK;
    FILE *out = fopen(svg, "we");
    if (out) draw_published(out, points, count);
    return out && fclose(out) == 0 ? WEFT_OK : weft_fail_errno("cannot write %s", svg);
}

/* ---- scale ---- */

static double milliseconds_since(int64_t start) {
    return (double)(weft_now() - start) / WEFT_MILLISECOND;
}

static weft_status_t show_scale(const char *machine, const char *nodes) {
    struct weft_site site;
    int64_t start = weft_now();
    weft_status_t status = open_site(&site, machine, nodes);
    double set_up = milliseconds_since(start), slowest = 0;
    for (size_t i = 0; i < WEFT_LENGTH(with_choices); i++)
        for (size_t bytes = 16; bytes <= 16 * GIB && status == WEFT_OK; bytes *= 4) {
            struct weft_question question = weft_plain_question(with_choices[i], bytes);
            struct weft_schedule schedule;
            start = weft_now();
            status = weft_schedule_build(weft_planner_choose(site.planner, &question).algorithm,
                                         &site.cluster, site.cluster.nranks / 3, 0, &schedule);
            slowest = fmax(slowest, milliseconds_since(start));
            weft_schedule_free(&schedule);
        }
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    if (status == WEFT_OK)
        printf("%d ranks: %.1f ms for places, layout and survey; at most %.1f ms for a choice and its "
               "schedule; %.0f MB at "
               "the peak\n",
               site.cluster.nranks, set_up, slowest, (double)used.ru_maxrss * 1024 / 1e6);
    weft_site_close(&site);
    return status;
}

int main(int argc, char **argv) {
    weft_status_t status = WEFT_OK;
    if (argc >= 4 && strcmp(argv[1], "regret") == 0) {
        for (int i = 3; i < argc && status == WEFT_OK; i++) status = show_regret(argv[2], argv[i]);
    } else if ((argc == 3 || argc == 4) && strcmp(argv[1], "published") == 0) {
        status = show_published(argv[2], argv[3]);
    } else if (argc == 4 && strcmp(argv[1], "scale") == 0) {
        status = show_scale(argv[2], argv[3]);
    } else {
        fprintf(stderr, "%s\n", usage);
        return WEFT_EXIT_USAGE;
    }
    return status == WEFT_OK ? EXIT_SUCCESS : weft_complain("weft-model", EXIT_FAILURE);
}
