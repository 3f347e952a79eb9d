/* The matrix, for a terminal: in figures if it is small, and otherwise as a map. */
#include "cli/doctor/report.h"

#include <stdio.h>

enum { MOST_IN_FIGURES = 12, MOST_COLUMNS = 64, TICK = 8 };

static void print_figure(const struct weft_matrix *matrix, int from, int to, enum weft_flaw shown) {
    const struct weft_node_pair *pair = from == to ? NULL : weft_pair_of(matrix, from, to);
    if (!pair || pair->rates[0] == 0) {
        printf("%7s ", !pair ? "-" : weft_flaw_of(matrix, from, to) == WEFT_DEAD ? "dead" : "?");
        return;
    }
    double value = shown == WEFT_SLOW ? weft_rate(matrix, from, to) : pair->latency;
    printf("%7.*f%c",
           value < 1     ? 3
           : value < 100 ? 1
                         : 0,
           value, weft_flaw_of(matrix, from, to) == shown ? '!' : ' ');
}

/* Rates for WEFT_SLOW, and latencies for WEFT_LAGGING. */
static void print_figures(const struct weft_doctor_report *report, const char *title, enum weft_flaw shown) {
    printf("%s\n    ", title);
    for (int to = 0; to < report->nnodes; to++) printf("%7d ", to);
    for (int from = 0; from < report->nnodes; from++) {
        printf("\n%4d", from);
        for (int to = 0; to < report->nnodes; to++) print_figure(&report->matrix, from, to, shown);
        printf("  ");
        weft_terminal_text(stdout, report->nodes[from].host);
    }
    printf("\n\n");
}

/* From the best to the worst. */
static const char marks[] = " .L9876543210X";
enum { UNTRIED, SOUND, LAGGING, NINE_TENTHS, NO_TENTH = NINE_TENTHS + 9, DEAD };

static int mark_of(const struct weft_matrix *matrix, int from, int to) {
    if (from == to) return UNTRIED;
    if (matrix->is_lost[from] || matrix->is_lost[to]) return DEAD;
    if (weft_pair_of(matrix, from, to)->tries == 0) return UNTRIED;
    enum weft_flaw flaw = weft_flaw_of(matrix, from, to);
    if (flaw != WEFT_SLOW) return flaw == WEFT_DEAD ? DEAD : flaw == WEFT_LAGGING ? LAGGING : SOUND;
    double tenths = 10 * weft_rate(matrix, from, to) / matrix->typical_rate;
    return tenths >= 9 ? NINE_TENTHS : NO_TENTH - (int)tenths;
}

static char worst_mark(const struct weft_matrix *matrix, int row, int column, int side) {
    int worst = UNTRIED;
    for (int from = row; from < row + side && from < matrix->nnodes; from++)
        for (int to = column; to < column + side && to < matrix->nnodes; to++)
            if (mark_of(matrix, from, to) > worst) worst = mark_of(matrix, from, to);
    return marks[worst];
}

static void print_map(const struct weft_matrix *matrix) {
    int side = (matrix->nnodes + MOST_COLUMNS - 1) / MOST_COLUMNS;
    printf("From the row's node to the column's");
    if (side > 1) printf(", as the worst of %d by %d nodes", side, side);
    printf(".\n. is sound, a digit is tenths of the typical rate, L lags, and X is dead.\n      ");
    for (int column = 0; column < matrix->nnodes; column += TICK * side) printf("%-*d", TICK, column);
    for (int row = 0; row < matrix->nnodes; row += side) {
        printf("\n%5d ", row);
        for (int column = 0; column < matrix->nnodes; column += side)
            putchar(worst_mark(matrix, row, column, side));
    }
    printf("\n\n");
}

void weft_print_matrix(const struct weft_doctor_report *report) {
    if (report->nnodes > MOST_IN_FIGURES) {
        print_map(&report->matrix);
        return;
    }
    print_figures(report, "Gb/s, from the row's node to the column's", WEFT_SLOW);
    print_figures(report, "Latency, one way, in us", WEFT_LAGGING);
}
