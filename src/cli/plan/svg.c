/* A sweep as two charts over one axis of sizes: time, which tells the small sizes apart, and bandwidth, which
 * tells the large. The algorithms that are ever chosen have colours, and a band shows where. */
#include "cli/svg.h"
#include "cli/plan/forecast.h"

#include <math.h>

enum {
    WIDTH = 900,
    HEIGHT = 640,
    LEFT = 70,
    RIGHT = 730,
    BAND_TOP = 48,
    BAND_HEIGHT = 14,
    PANEL_HEIGHT = 240
};

struct panel {
    const struct weft_forecast *forecast;
    FILE *out;
    int top;
    bool shows_time;
    double low, high; /* of the logarithm of microseconds, or of GB/s */
};

static double x_of(size_t bytes) {
    return LEFT + (log2((double)bytes) - 3) / (WEFT_SWEEP_SIZES - 1) * (RIGHT - LEFT);
}

static double value_of(const struct panel *panel, size_t bytes, double time) {
    time = fmax(time, 1e-6);
    return panel->shows_time ? log10(time) : (double)bytes / time / 1e3;
}

static double y_of(const struct panel *panel, double value) {
    return panel->top + PANEL_HEIGHT * (panel->high - value) / (panel->high - panel->low);
}

/* Lists the algorithms that are chosen, by the first size at which they are. */
static int list_winners(const struct weft_forecast *forecast, const struct weft_algorithm **winners) {
    int count = 0;
    winners[count++] = forecast->verdicts[0].choice.algorithm;
    for (int i = 1; i < forecast->nverdicts; i++) {
        int place = 0;
        while (place < count && winners[place] != forecast->verdicts[i].choice.algorithm) place++;
        if (place == count) winners[count++] = forecast->verdicts[i].choice.algorithm;
    }
    return count;
}

/* With no algorithm, it is the wire bound. */
static void draw_curve(const struct panel *panel, const struct weft_algorithm *algorithm, const char *colour,
                       double width) {
    fprintf(panel->out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%g\"%s points=\"", colour,
            width, algorithm ? "" : " stroke-dasharray=\"5 4\"");
    for (int i = 0; i < panel->forecast->nverdicts; i++) {
        const struct weft_plan_verdict *verdict = &panel->forecast->verdicts[i];
        double time = algorithm ? verdict->candidates[weft_verdict_find(verdict, algorithm)].predicted_us
                                : verdict->wire_bound_us;
        if (time > 0)
            fprintf(panel->out, "%.1f,%.1f ", x_of(verdict->bytes),
                    y_of(panel, value_of(panel, verdict->bytes, time)));
    }
    fputs("\"/>\n", panel->out);
}

static double round_step(double range) {
    double step = pow(10, floor(log10(range / 3)));
    return range / step > 15 ? 5 * step : range / step > 7 ? 2 * step : step;
}

static void draw_grid(struct panel *panel) {
    const struct weft_plan_verdict *first = panel->forecast->verdicts,
                                   *last = first + panel->forecast->nverdicts - 1;
    double most = value_of(panel, last->bytes,
                           panel->shows_time || last->wire_bound_us == 0 ? last->choice.predicted_us
                                                                         : last->wire_bound_us);
    double step = panel->shows_time ? 1 : round_step(most);
    panel->low = panel->shows_time ? floor(value_of(panel, first->bytes, first->choice.predicted_us)) : 0;
    panel->high = step * (floor(most / step) + 1);
    for (int tick = 0; panel->low + tick * step < panel->high + step / 2; tick++) {
        double value = panel->low + tick * step, y = y_of(panel, value);
        struct weft_phrase label = weft_time_phrase(pow(10, panel->shows_time ? value : 0));
        if (!panel->shows_time) snprintf(label.text, sizeof label.text, "%g", value);
        weft_svg_line(panel->out, LEFT, y, RIGHT, y, WEFT_SVG_GRID);
        weft_svg_text(panel->out, LEFT - 6, y + 4, "end", label.text);
    }
    for (const struct weft_plan_verdict *verdict = first + 1; verdict <= last; verdict += 3) {
        double x = x_of(verdict->bytes);
        weft_svg_line(panel->out, x, panel->top, x, panel->top + PANEL_HEIGHT, WEFT_SVG_GRID);
        if (!panel->shows_time)
            weft_svg_text(panel->out, x, panel->top + PANEL_HEIGHT + 18, "middle",
                          weft_size_phrase(verdict->bytes).text);
    }
    weft_svg_text(panel->out, LEFT, panel->top - 8, "start",
                  panel->shows_time ? "Predicted time" : "Size over predicted time, in GB/s");
}

static void draw_panel(struct panel panel, const struct weft_algorithm **winners, int nwinners) {
    const struct weft_plan_verdict *any = panel.forecast->verdicts;
    draw_grid(&panel);
    fprintf(panel.out,
            "<clipPath id=\"panel%d\"><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/></clipPath>\n"
            "<g clip-path=\"url(#panel%d)\">\n",
            panel.top, LEFT, panel.top, RIGHT - LEFT, PANEL_HEIGHT, panel.top);
    for (int i = 0; i < any->ncandidates; i++)
        draw_curve(&panel, any->candidates[i].algorithm, WEFT_SVG_FAINT, 1);
    draw_curve(&panel, NULL, WEFT_SVG_INK, 1);
    for (int i = 0; i < nwinners; i++) draw_curve(&panel, winners[i], weft_svg_colour(i), 2);
    fputs("</g>\n", panel.out);
}

static void draw_band(const struct weft_forecast *forecast, FILE *out, const struct weft_algorithm **winners,
                      int nwinners) {
    double x = LEFT;
    for (int i = 0; i <= forecast->ncrossovers; i++) {
        const struct weft_crossover *crossover = &forecast->crossovers[i];
        const char *name = i == 0 ? winners[0]->name : crossover[-1].to;
        double end = i < forecast->ncrossovers ? x_of(crossover->bytes) : RIGHT;
        int winner = 0;
        while (winner < nwinners - 1 && winners[winner]->name != name) winner++;
        fprintf(out, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x, BAND_TOP,
                end - x, BAND_HEIGHT, weft_svg_colour(winner));
        x = end;
    }
    weft_svg_text(out, LEFT - 6, BAND_TOP + 11, "end", "Choice");
}

static void draw_key(FILE *out, int row, const char *colour, const char *name, bool dashed) {
    int y = 100 + 20 * row;
    fprintf(out, "<path d=\"M%d %dh22\" stroke=\"%s\" stroke-width=\"%d\"%s/>\n", RIGHT + 16, y, colour,
            dashed ? 1 : 3, dashed ? " stroke-dasharray=\"5 4\"" : "");
    weft_svg_text(out, RIGHT + 44, y + 4, "start", name);
}

void weft_forecast_draw(const struct weft_forecast *forecast, FILE *out) {
    const struct weft_algorithm *winners[WEFT_SWEEP_SIZES];
    int nwinners = list_winners(forecast, winners);
    weft_svg_open(out, WIDTH, HEIGHT, weft_forecast_title(forecast).text);
    draw_band(forecast, out, winners, nwinners);
    draw_panel((struct panel){forecast, out, 92, .shows_time = true}, winners, nwinners);
    draw_panel((struct panel){forecast, out, 92 + PANEL_HEIGHT + 36, .shows_time = false}, winners, nwinners);
    for (int i = 0; i < nwinners; i++) draw_key(out, i, weft_svg_colour(i), winners[i]->name, false);
    draw_key(out, nwinners, WEFT_SVG_FAINT, "never chosen", false);
    draw_key(out, nwinners + 1, WEFT_SVG_INK, "wire bound", true);
    weft_svg_close(out);
}
