/* Writing a table. A rank stages its own choices, and all ranks gather them. A counting sort, in which each
 * thread has a run of entries, then numbers the rows: tally, sum up, and enter. */
#ifndef WEFT_KERNELS_ROUTING_TABLE_H
#define WEFT_KERNELS_ROUTING_TABLE_H

#include "kernels/routing/routing.h"

WEFT_ANYWHERE uint32_t weft_entries_of_a_rank(const struct weft_table *table) {
    return table->most_tokens * table->top_k;
}

WEFT_ANYWHERE bool weft_is_choice(const struct weft_table *table, int64_t choice) {
    return choice >= WEFT_NO_ENTRY && choice < (int64_t)table->experts;
}

/* ---- Staging. Tokens that a rank does not have count as dropped. ---- */

WEFT_ANYWHERE struct weft_complaint weft_stage_choices(const struct weft_table *table,
                                                       const struct weft_choices *choices, uint32_t first,
                                                       uint32_t stride) {
    uint32_t each = weft_entries_of_a_rank(table), given = table->tokens * table->top_k;
    if (first == 0) table->head->stamp = table->head->digest = 0;
    for (uint32_t rank = first; rank < table->nranks; rank += stride) table->ways[rank] = choices->ways[rank];
    for (uint32_t i = first; i < each; i += stride) {
        int64_t choice = i >= given          ? (int64_t)WEFT_NO_ENTRY
                         : choices->are_wide ? ((const int64_t *)choices->experts)[i]
                                             : ((const int32_t *)choices->experts)[i];
        if (!weft_is_choice(table, choice))
            return weft_complaint_of(WEFT_BAD_CHOICE, choice, table->experts, i / table->top_k);
        table->entries[table->rank * each + i] = (int32_t)choice;
    }
    return weft_no_complaint();
}

WEFT_ANYWHERE void weft_stage_weights(const struct weft_table *table, const struct weft_weights *weights,
                                      uint32_t first, uint32_t stride) {
    uint32_t each = weft_entries_of_a_rank(table), given = weights->given ? table->tokens * table->top_k : 0;
    for (uint32_t i = first, entry = table->rank * each + first; i < each; i += stride, entry += stride) {
        if (weights->are_wide)
            ((double *)table->weights)[entry] = i < given ? ((const double *)weights->given)[i] : 1;
        else
            ((float *)table->weights)[entry] = i < given ? ((const float *)weights->given)[i] : 1;
    }
}

/* ---- Sorting ---- */

WEFT_ANYWHERE uint32_t weft_start_of_run(const struct weft_table *table, uint32_t run) {
    return (uint32_t)((uint64_t)table->nranks * weft_entries_of_a_rank(table) * run / table->runs);
}

/* NULL unless the choice is one of this rank's experts. */
WEFT_ANYWHERE uint32_t *weft_tally_of(const struct weft_table *table, int32_t choice, uint32_t run) {
    uint32_t own = (uint32_t)choice - table->rank * table->own_experts;
    return own < table->own_experts ? &table->tallies[(uint64_t)own * table->runs + run] : NULL;
}

/* Adds to *digest, in a way that does not depend on how the entries are cut into runs. */
WEFT_ANYWHERE struct weft_complaint weft_tally_run(const struct weft_table *table, uint32_t run,
                                                   uint64_t *digest) {
    for (uint64_t own = 0; own < table->own_experts; own++) table->tallies[own * table->runs + run] = 0;
    for (uint32_t i = weft_start_of_run(table, run), end = weft_start_of_run(table, run + 1); i < end; i++) {
        int32_t choice = table->entries[i];
        if (!weft_is_choice(table, choice))
            return weft_complaint_of(WEFT_BAD_PEERS_CHOICE, choice, 0, i / weft_entries_of_a_rank(table));
        uint64_t mixed = ((uint64_t)i << 32 | (uint32_t)choice) * UINT64_C(0x9e3779b97f4a7c15);
        *digest += mixed * (mixed >> 32 | 1);
        uint32_t *tally = weft_tally_of(table, choice, run);
        if (tally) ++*tally;
    }
    return weft_no_complaint();
}

/* Turns some tallies into the numbers of their first rows, from `row` on. Returns the next. */
WEFT_ANYWHERE uint32_t weft_sum_up_tallies(const struct weft_table *table, uint64_t start, uint64_t end,
                                           uint32_t row) {
    for (uint64_t i = start; i < end; i++) {
        uint32_t tally = table->tallies[i];
        table->tallies[i] = row;
        row += tally;
    }
    return row;
}

/* Once all tallies are summed up, to `rows`. */
WEFT_ANYWHERE void weft_count_rows(const struct weft_table *table, int64_t *counts, uint32_t rows,
                                   uint32_t first, uint32_t stride) {
    for (uint64_t own = first; own < table->own_experts; own += stride)
        counts[own] = (own + 1 < table->own_experts ? table->tallies[(own + 1) * table->runs] : rows) -
                      table->tallies[own * table->runs];
    if (first == 0) table->head->rows = rows, table->head->stamp = table->stamp;
}

/* For a choice, by `source`, of another rank's expert. */
WEFT_ANYWHERE int32_t weft_entry_to_pass(const struct weft_table *table, uint32_t source, int32_t choice) {
    if ((uint32_t)choice >= table->experts) return WEFT_NO_ENTRY;
    const struct weft_way *way = &table->ways[(uint32_t)choice / table->own_experts];
    bool passes = source == table->rank || (table->ways[source].is_served && way->is_near);
    return passes ? weft_entry_for_peer(way->next) : (int32_t)WEFT_NO_ENTRY;
}

WEFT_ANYWHERE void weft_enter_run(const struct weft_table *table, uint32_t run) {
    for (uint32_t i = weft_start_of_run(table, run), end = weft_start_of_run(table, run + 1); i < end; i++) {
        int32_t choice = table->entries[i];
        uint32_t *next_row = weft_tally_of(table, choice, run);
        table->entries[i] = next_row ? (int32_t)(*next_row)++
                                     : weft_entry_to_pass(table, i / weft_entries_of_a_rank(table), choice);
    }
}

#endif
