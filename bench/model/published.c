#include "model.h"

#include "base/parse.h"
#include "plan/model/bound.h"
#include "plan/registry.h"
#include "plan/simulator/simulator.h"

#include <stdlib.h>
#include <string.h>

/* NCCL's times across NVL72 racks fit about this many rails of a domain, which is all that an HGX node has.
 */
enum { NCCL_RAILS = 8 };

enum { MACHINE, NODES, GPUS, COLLECTIVE, BYTES, TIME, COLUMNS };

/* Systems outside AWS are taken to have one 400 Gb/s NIC for each GPU. */
static const char *machine_for(const char *system) {
    static const char *const machines[][2] = {{"p6e", "p6e-gb200"},   {"gb200", "gb200-nvl72"},
                                              {"p6-b200", "p6-b200"}, {"b200", "dgx-b200"},
                                              {"p5en", "p5en"},       {"p5", "p5"},
                                              {"h100", "dgx-h100"},   {"h200", "dgx-h100"}};
    for (size_t i = 0; i < WEFT_LENGTH(machines); i++)
        if (strstr(system, machines[i][0])) return machines[i][1];
    return NULL;
}

static weft_status_t parse_row(char *line, struct weft_point *point) {
    char *fields[COLUMNS];
    for (int i = 0; i < COLUMNS; i++)
        if (!(fields[i] = strsep(&line, ",")))
            return weft_fail(WEFT_INVALID_ARGUMENT, "it has too few columns");
    *point = (struct weft_point){.machine = machine_for(fields[MACHINE]),
                                 .published_us = strtod(fields[TIME], NULL)};
    if (!point->machine) return WEFT_OK;
    snprintf(point->system, sizeof point->system, "%s", fields[MACHINE]);
    weft_status_t status = weft_parse_int("nodes", fields[NODES], 1, WEFT_MAX_RANKS, &point->nnodes);
    if (status == WEFT_OK) status = weft_find_collective(fields[COLLECTIVE], &point->collective);
    if (status == WEFT_OK) status = weft_parse_size("bytes", fields[BYTES], 0, SIZE_MAX, &point->bytes);
    if (status == WEFT_OK && !(point->published_us > 0))
        return weft_fail(WEFT_INVALID_ARGUMENT, "it has no time");
    return status;
}

static weft_status_t keep_best(struct weft_point point, struct weft_point *points, int *count) {
    int place = *count;
    for (int i = 0; i < *count; i++) {
        struct weft_point *known = &points[i];
        if (strcmp(known->system, point.system) != 0 || known->nnodes != point.nnodes ||
            known->collective != point.collective)
            continue;
        place = i + 1;
        if (known->bytes != point.bytes) continue;
        if (point.published_us < known->published_us) *known = point;
        return WEFT_OK;
    }
    if (*count == WEFT_MOST_POINTS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are over %d points", WEFT_MOST_POINTS);
    memmove(points + place + 1, points + place, (size_t)((*count)++ - place) * sizeof point);
    points[place] = point;
    return WEFT_OK;
}

static weft_status_t read_points(const char *path, size_t least_bytes, struct weft_point *points,
                                 int *count) {
    FILE *file = fopen(path, "re");
    if (!file) return weft_fail_errno("cannot open %s", path);
    weft_status_t status = WEFT_OK;
    char line[4096];
    for (int number = 1; status == WEFT_OK && fgets(line, sizeof line, file); number++) {
        struct weft_point point = {0};
        if (weft_text_trim(line).length > 0) status = parse_row(line, &point);
        if (status == WEFT_OK && point.machine && point.bytes >= least_bytes)
            status = keep_best(point, points, count);
        if (status != WEFT_OK) weft_set_error("%s, line %d: %s", path, number, weft_error_text());
    }
    fclose(file);
    return status;
}

/* NCCL's large all-reduces are NVLS within one domain and NVLSTree across several. Its all-to-all is direct,
 * and the rest are rings. */
static const struct weft_algorithm *shaped_like_nccls(enum weft_collective collective, bool one_domain) {
    if (collective == WEFT_ALL_REDUCE)
        return weft_find_algorithm(collective, one_domain ? "switch" : "switch_tree");
    if (collective == WEFT_ALL_TO_ALL || !weft_find_algorithm(collective, "rail_ring"))
        return weft_find_algorithm(collective, "direct");
    return weft_find_algorithm(collective, one_domain ? "ring" : "rail_ring");
}

static weft_status_t simulate_point(const struct weft_site *site, struct weft_point *point) {
    struct weft_question question = weft_plain_question(point->collective, point->bytes);
    struct weft_algorithm algorithm =
        *shaped_like_nccls(point->collective, site->cluster.layout.ndomains == 1);
    algorithm.most_heads = NCCL_RAILS;
    struct weft_simulation simulation = {0};
    weft_status_t status = weft_simulate(
        &site->cluster, &question, &(struct weft_choice){&algorithm, 512 << 10, .copies = 4}, &simulation);
    point->simulated_us = simulation.time_us;
    point->wire_bound_us = weft_wire_bound(&site->cluster, &question);
    return status;
}

weft_status_t weft_compare_published(const char *path, size_t least_bytes, struct weft_point *points,
                                     int *count) {
    *count = 0;
    weft_status_t status = read_points(path, least_bytes, points, count);
    for (struct weft_point *point = points; point < points + *count && status == WEFT_OK; point++) {
        struct weft_site site;
        status = weft_site_open(&site, point->machine, point->nnodes);
        if (status == WEFT_OK) status = simulate_point(&site, point);
        weft_site_close(&site);
    }
    return status;
}
