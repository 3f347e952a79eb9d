/* A tuning table in memory. */
#include "plan/tuning.h"

#include "base/hash.h"
#include "base/parse.h"

#include <stdlib.h>
#include <string.h>

static int compare_jobs(struct weft_job a, struct weft_job b) {
    if (a.on_gpus != b.on_gpus) return a.on_gpus - b.on_gpus;
    return a.nranks != b.nranks ? a.nranks - b.nranks : a.nnodes - b.nnodes;
}

static int compare_entries(const struct weft_tuned *a, const struct weft_tuned *b) {
    int order = compare_jobs(a->job, b->job);
    if (order == 0) order = (int)a->collective - (int)b->collective;
    return order != 0 ? order : (a->from > b->from) - (a->from < b->from);
}

static const char *name_of(const struct weft_tuned *entry) {
    return entry->algorithm ? entry->algorithm->name : "auto";
}

weft_status_t weft_tuning_add(struct weft_tuning *tuning, struct weft_tuned entry) {
    int place = tuning->count;
    while (place > 0 && compare_entries(&tuning->entries[place - 1], &entry) > 0) place--;
    const struct weft_tuned *before = place > 0 ? &tuning->entries[place - 1] : NULL;
    if (before && compare_entries(before, &entry) == 0) {
        if (before->algorithm == entry.algorithm) return WEFT_OK;
        return weft_fail(WEFT_INVALID_ARGUMENT, "this job's %s from %s is %s already",
                         weft_collective_name(entry.collective), weft_size_text(entry.from).text,
                         name_of(before));
    }
    if (tuning->count == WEFT_MOST_TUNED)
        return weft_fail(WEFT_INVALID_ARGUMENT, "a table has at most %d entries", WEFT_MOST_TUNED);
    struct weft_tuned *entries = realloc(tuning->entries, ((size_t)tuning->count + 1) * sizeof entry);
    if (!entries) return weft_fail_memory("the tuning table");
    memmove(entries + place + 1, entries + place, (size_t)(tuning->count++ - place) * sizeof entry);
    entries[place] = entry;
    tuning->entries = entries;
    return WEFT_OK;
}

static bool is_for(const struct weft_tuned *entry, struct weft_job job, enum weft_collective collective) {
    return entry->collective == collective && compare_jobs(entry->job, job) == 0;
}

static weft_status_t lay_over(struct weft_tuning *tuning, const struct weft_tuned *first,
                              const struct weft_tuned *last) {
    struct weft_tuned resumed = *last;
    if (!last->algorithm)
        resumed.algorithm = weft_tuning_find(tuning, last->job, last->collective, last->from);
    int kept = 0;
    for (int i = 0; i < tuning->count; i++)
        if (compare_entries(&tuning->entries[i], first) < 0 || compare_entries(&tuning->entries[i], last) > 0)
            tuning->entries[kept++] = tuning->entries[i];
    tuning->count = kept;
    weft_status_t status = WEFT_OK;
    for (; first < last && status == WEFT_OK; first++) status = weft_tuning_add(tuning, *first);
    return status == WEFT_OK ? weft_tuning_add(tuning, resumed) : status;
}

weft_status_t weft_tuning_merge(struct weft_tuning *tuning, const struct weft_tuning *newer) {
    weft_status_t status = WEFT_OK;
    for (int first = 0, last = 0; first < newer->count && status == WEFT_OK; first = ++last) {
        const struct weft_tuned *entry = &newer->entries[first];
        while (last + 1 < newer->count && is_for(&newer->entries[last + 1], entry->job, entry->collective))
            last++;
        status = lay_over(tuning, entry, &newer->entries[last]);
    }
    return status;
}

const struct weft_algorithm *weft_tuning_find(const struct weft_tuning *tuning, struct weft_job job,
                                              enum weft_collective collective, size_t bytes) {
    for (int i = tuning->count - 1; i >= 0; i--)
        if (is_for(&tuning->entries[i], job, collective) && tuning->entries[i].from <= bytes)
            return tuning->entries[i].algorithm;
    return NULL;
}

uint64_t weft_tuning_hash(const struct weft_tuning *tuning, struct weft_job job) {
    uint64_t hash = 0;
    for (int i = 0; i < tuning->count; i++) {
        const struct weft_tuned *entry = &tuning->entries[i];
        if (compare_jobs(entry->job, job) == 0)
            hash = weft_hash_text(weft_hash(weft_hash(hash, entry->collective), entry->from), name_of(entry));
    }
    return hash;
}

void weft_tuning_print(const struct weft_tuning *tuning, FILE *out) {
    fprintf(out, "weft-tuning %d\n%s", WEFT_TUNING_FORMAT, tuning->comments ? tuning->comments : "");
    for (int i = 0; i < tuning->count; i++) {
        const struct weft_tuned *entry = &tuning->entries[i];
        if (i == 0 || compare_jobs(entry[-1].job, entry->job) != 0)
            fprintf(out, "\njob ranks=%d nodes=%d device=%s\n" WEFT_TUNING_COLUMNS "\n", entry->job.nranks,
                    entry->job.nnodes, entry->job.on_gpus ? "gpu" : "host");
        fprintf(out, "%-14s %-8s %s\n", weft_collective_name(entry->collective),
                weft_size_text(entry->from).text, name_of(entry));
    }
}

void weft_tuning_free(struct weft_tuning *tuning) {
    free(tuning->entries);
    free(tuning->comments);
    *tuning = (struct weft_tuning){0};
}
