/* All-to-all that gathers within a domain first. In the grid of ranks, one rank of each row collects all that
 * the row has for a column, and sends each rank of that column one message, along its rail. A row of g ranks
 * thus sends g times fewer messages over the network. A short row takes the columns in several passes. */
#include "plan/registry.h"

struct grid {
    const struct weft_layout *layout;
    int rows, pitch;
    int row, size, own; /* this rank's row, its ranks, and this one's index among them */
};

static struct weft_set column_of(const struct grid *grid, int column) {
    return every(column, grid->rows, grid->pitch);
}

/* Scratch has a run of blocks for each row that they go to, in the order of the ranks that they come from. */
static struct weft_operand from_neighbour(const struct grid *grid, int index) {
    return scratch(every(index, grid->rows, grid->size));
}

static void collect(struct weft_builder *b, const struct grid *grid, int first_column) {
    int start = grid->row * grid->pitch;
    for (int i = 1; i < grid->size; i++) {
        int to = (grid->own + i) % grid->size;
        if (first_column + to < grid->pitch)
            STEP(b, .sources = {input(column_of(grid, first_column + to))},
                 .destinations = {peers(one(start + to))});
    }
    if (first_column + grid->own >= grid->pitch) return;
    struct weft_set column = column_of(grid, first_column + grid->own);
    for (int i = 0; i < grid->size; i++) {
        int from = weft_wrap(grid->own - i, grid->size);
        STEP(b, .sources = {i == 0 ? input(column) : peers(one(start + from))},
             .destinations = {from_neighbour(grid, from)}, .blocks = column);
    }
}

static void forward(struct weft_builder *b, const struct grid *grid, int column) {
    struct weft_set blocks = range(grid->row * grid->pitch, grid->size);
    for (int i = 1; i <= grid->rows; i++) {
        int to = (grid->row + i) % grid->rows;
        if (column >= weft_domain_size(grid->layout, to)) continue;
        STEP(b, .sources = {scratch(range(to * grid->size, grid->size))},
             .destinations = {to == grid->row ? output(blocks) : peers(one(to * grid->pitch + column))},
             .blocks = blocks);
    }
}

static void build(struct weft_builder *b) {
    const struct weft_layout *layout = &b->cluster->layout;
    weft_use_grid(b);
    int row = b->rank / layout->largest;
    struct grid grid = {layout,
                        layout->ndomains,
                        layout->largest,
                        row,
                        weft_domain_size(layout, row),
                        b->rank % layout->largest};
    b->schedule->scratch_blocks = grid.rows * grid.size;
    b->schedule->widest_message = grid.rows > grid.pitch ? grid.rows : grid.pitch;

    /* The rank's own column is last, since in place it overwrites what the others are made from. */
    for (int first = (grid.pitch - 1) / grid.size * grid.size; first >= 0; first -= grid.size) {
        collect(b, &grid, first);
        forward(b, &grid, first + grid.own);
    }
    for (int i = 1; i < grid.rows; i++) {
        int from = weft_wrap(row - i, grid.rows), size = weft_domain_size(layout, from);
        STEP(b, .sources = {peers(one(from * grid.pitch + grid.own % size))},
             .destinations = {output(range(from * grid.pitch, size))});
    }
}

static void cost(struct weft_cost *cost, int n) {
    const struct weft_layout *layout = cost->layout;
    int passes = (layout->largest + layout->smallest - 1) / layout->smallest;
    ROUND(cost, WEFT_WITHIN_DOMAIN, .messages = layout->largest - 1, .share = (double)layout->ndomains / n);
    ROUND(cost, WEFT_ALONG_RAILS, .messages = (layout->ndomains - 1) * passes,
          .share = (double)layout->smallest / n);
    cost->handled = 1.0 / layout->largest + 1.0 / layout->ndomains;
    cost->fan_in = layout->ndomains + layout->largest - 2;
}

const struct weft_algorithm weft_all_to_all_rail_direct = {"rail_direct",
                                                           WEFT_ALL_TO_ALL,
                                                           build,
                                                           cost,
                                                           .most_ranks = 2 * WEFT_MOST_PACKED_BLOCKS,
                                                           .needs = WEFT_NEEDS_RAILS};
