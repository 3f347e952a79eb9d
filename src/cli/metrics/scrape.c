#include "cli/metrics/scrape.h"

#include "cli/metrics/efa.h"
#include "cli/metrics/gpus.h"
#include "cli/metrics/ranks.h"

static void write_gpus(FILE *out, const struct weft_sources *sources) {
    struct weft_node_survey survey;
    weft_survey_gpus(sources->gpus, &survey);
    weft_write_gpus(out, &survey, sources->is_lasting);
}

static weft_status_t write_all(FILE *out, const struct weft_sources *sources) {
    struct weft_census census;
    weft_status_t status = weft_census_take(&sources->filter, &census);
    if (status == WEFT_OK) {
        weft_write_ranks(out, &census);
        weft_write_efa(out, sources->sysfs);
        if (sources->gpus) write_gpus(out, sources);
    }
    weft_census_free(&census);
    return status;
}

weft_status_t weft_scrape(const struct weft_sources *sources, struct weft_scrape *scrape) {
    *scrape = (struct weft_scrape){0};
    FILE *out = open_memstream(&scrape->text, &scrape->bytes);
    if (!out) return weft_fail_memory("the metrics");
    weft_status_t status = write_all(out, sources);
    bool is_whole = !ferror(out);
    is_whole &= fclose(out) == 0;
    return status == WEFT_OK && !is_whole ? weft_fail_memory("the metrics") : status;
}
