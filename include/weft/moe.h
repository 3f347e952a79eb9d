/* Mixture of experts, and all-to-all with counts that only the device knows. The rules of weft.h hold, and
 * docs/moe.md has an example.
 *
 * Memory    Every array is in the communicator's kind of memory, and is a buffer in the sense of weft.h. It
 *           is read when the call runs, so on a GPU nothing waits for the host, and all can be captured in a
 *           graph. Tokens, rows and scales need no alignment, and other arrays have that of their type.
 *           Nothing that a call writes overlaps another of its buffers. The structs are in host memory, and
 *           the call copies them.
 * Bad data  A choice or a count that is out of range, rows that exceed a capacity, and a table that
 *           weft_moe_route() has not written for the handle, break the communicator on every rank with
 *           WEFT_MISMATCH. Nothing outside the buffers is touched.
 */
#ifndef WEFT_MOE_H
#define WEFT_MOE_H

#include <stdint.h>
#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_MOE_MOST_TOP_K 256
#define WEFT_MOE_DROPPED (-1)

/* The handle of one routing. The caller fills it in, gives it to weft_moe_route(), and then, unchanged, to
 * any number of dispatches and combines on that communicator. Nothing is to be freed, and the table may
 * be used for another routing once those calls are done. */
typedef struct {
    size_t size;        /* the caller sets this to sizeof(weft_moe_t) */
    int experts;        /* of all ranks, which have equally many: rank 0 the first, and so on */
    int top_k;          /* choices for each token, 1 to WEFT_MOE_MOST_TOP_K */
    size_t most_tokens; /* no rank has more; these three are the same on all ranks */
    size_t tokens;      /* this rank's, which may be 0 */
    void *table;        /* the caller's memory, aligned to 8 bytes, in which Weft keeps the routes */
    size_t table_bytes;
} weft_moe_t;

/* What `table_bytes` must be at least. Local. It does not look at the handle's table. Here and below, a
 * handle whose numbers break those rules, or make more than 2^31 - 1 choices in all, is
 * WEFT_INVALID_ARGUMENT. */
WEFT_API weft_status_t weft_moe_table_bytes(const weft_moe_t *moe, weft_comm_t comm, size_t *bytes);

/* Writes the table. Collective. choices[token][slot] is an expert or WEFT_MOE_DROPPED, as WEFT_INT32 or
 * WEFT_INT64.
 *
 * Each choice of one of this rank's experts, by any rank, gets a row here. Rows are packed in the order of
 * expert, rank, token and slot. counts[e] becomes the number of rows of this rank's e-th expert. */
WEFT_API weft_status_t weft_moe_route(const void *choices, weft_type_t type, int64_t *counts,
                                      const weft_moe_t *moe, weft_comm_t comm, void *stream);

typedef struct {
    size_t size;              /* the caller sets this to sizeof(weft_moe_extras_t) */
    size_t scale_bytes;       /* for each token, of any type, or 0; the same on all ranks */
    const void *token_scales; /* they travel with the tokens */
    void *row_scales;         /* with room for `capacity` rows */
    int32_t *origins;         /* NULL, or for each row: (rank * most_tokens + token) * top_k + slot */
} weft_moe_extras_t;

/* Copies each token, of `hidden` elements, to the rows of its choices. Collective: here and in a combine, all
 * ranks give the same `hidden` and type. `rows` has room for `capacity` rows, and those that no choice fills
 * stay as they were. `extras` may be NULL. */
WEFT_API weft_status_t weft_moe_dispatch(const void *tokens, void *rows, size_t capacity, size_t hidden,
                                         weft_type_t type, const weft_moe_extras_t *extras,
                                         const weft_moe_t *moe, weft_comm_t comm, void *stream);

/* sums[token] = the sum of weights[token][slot] * the row of that choice, over those that were not dropped.
 * Collective. The type is a floating one. Weights and sums in progress are floats, or doubles for
 * WEFT_FLOAT64, and the result is rounded once. NULL weights are all 1. */
WEFT_API weft_status_t weft_moe_combine(const void *rows, size_t capacity, const void *weights, void *sums,
                                        size_t hidden, weft_type_t type, const weft_moe_t *moe,
                                        weft_comm_t comm, void *stream);

/* Sends input_counts[r] rows to rank r, and sets output_counts[r] to the number that come from it.
 * Collective. A row has `width` elements, and blocks are packed in rank order. The input holds `input_rows`,
 * of which the last may go unsent, and the output has room for `capacity`. */
WEFT_API weft_status_t weft_all_to_all_v_deferred(const void *input, size_t input_rows,
                                                  const int64_t *input_counts, void *output, size_t capacity,
                                                  int64_t *output_counts, size_t width, weft_type_t type,
                                                  weft_comm_t comm, void *stream);

#ifdef __cplusplus
}
#endif

#endif
