/* Small messages. Each stays in the sender's mirror until its cells are freed, and can be sent again from
 * there. */
#include "channel/net/connection.h"

enum {
    CELL_BYTES = 1024,
    LONGEST_CELLS = WEFT_SMALL_BYTES / CELL_BYTES + 1,
    RING_BYTES =
        (WEFT_CELLS + LONGEST_CELLS) * CELL_BYTES, /* a message runs past the end instead of wrapping */
    REPORT_CELLS = WEFT_CELLS - 2 * LONGEST_CELLS, /* freed but unreported, which leaves room for two */
    UNSENT = -1,
};

_Static_assert(WEFT_SMALL_BYTES <= UINT16_MAX, "a length is kept in 16 bits");

static struct weft_label *label_at(char *ring, uint64_t position) {
    return (struct weft_label *)(ring + position % WEFT_CELLS * CELL_BYTES);
}

static size_t cells_for(size_t bytes, uint32_t least) {
    size_t cells = (sizeof(struct weft_label) + bytes + CELL_BYTES - 1) / CELL_BYTES;
    return cells > least ? cells : least;
}

/* All that peers may write at once must fit a completion queue, so late connections get fewer messages. */
static weft_status_t promise_arrivals(struct weft_net *net, uint32_t *least_cells) {
    size_t most = net->most_arrivals, promised = net->arrivals_promised;
    *least_cells = most == 0 || promised + WEFT_CELLS < most / 4 ? 1
                   : promised + WEFT_CELLS < most / 2            ? 8
                                                                 : WEFT_WIDEST_LEAST_CELLS;
    promised += WEFT_CELLS / *least_cells + (size_t)(net->nrails < WEFT_STRIPES ? net->nrails : WEFT_STRIPES);
    if (most > 0 && promised > most)
        return weft_fail(WEFT_OUT_OF_MEMORY,
                         "rank %d needs more than the %u channels that its NIC's completion queue can serve; "
                         "exchange with fewer peers in one communicator, or lower WEFT_LANES",
                         weft_net_rank(net), net->nconnections);
    net->arrivals_promised = promised;
    return WEFT_OK;
}

weft_status_t weft_rings_open(struct weft_connection *connection) {
    struct weft_rings *rings = &connection->rings;
    weft_status_t status = promise_arrivals(connection->net, &rings->least_cells);
    if (status != WEFT_OK) return status;
    rings->memory = weft_pool_map_rings(connection->net, 2 * RING_BYTES);
    if (!rings->memory) return WEFT_OUT_OF_MEMORY;
    rings->incoming = rings->memory->buffer.start;
    rings->mirror = rings->incoming + RING_BYTES;
    return WEFT_OK;
}

/* ---- Receiving ---- */

bool weft_rings_peek(const struct weft_connection *connection, struct weft_header *found) {
    const struct weft_rings *rings = &connection->rings;
    const struct weft_label *label = label_at(rings->incoming, rings->freed);
    if (!rings->arrived[rings->freed % WEFT_CELLS] || label->number != connection->received + 1) return false;
    *found = (struct weft_header){label->signature, rings->lengths[rings->freed % WEFT_CELLS]};
    return true;
}

const void *weft_rings_read(const struct weft_connection *connection) {
    return label_at(connection->rings.incoming, connection->rings.freed) + 1;
}

/* Before it there can be a small message in each other cell, and large ones between them. */
static bool is_sound(const struct weft_connection *connection, uint32_t cell, uint64_t number,
                     uint64_t bytes) {
    if (connection->rings.arrived[cell]) return weft_connection_reject(connection, "a message's cell", cell);
    if (number - (connection->received + 1) >= 2 * WEFT_CELLS)
        return weft_connection_reject(connection, "a message's number", number);
    return bytes <= WEFT_SMALL_BYTES || weft_connection_reject(connection, "a message's length", bytes);
}

void weft_rings_written(struct weft_connection *connection, uint32_t cell) {
    struct weft_rings *rings = &connection->rings;
    /* Volatile, since the peer can write it again. */
    const volatile struct weft_label *label = label_at(rings->incoming, cell);
    uint64_t bytes = label->bytes;
    if (!is_sound(connection, cell, label->number, bytes)) return;
    rings->arrived[cell] = true;
    rings->lengths[cell] = (uint16_t)bytes;
    weft_rings_learn_freed(connection, label->freed);
    weft_parting_count_message(connection->net, connection->remote);
}

void weft_rings_release(struct weft_connection *connection) {
    struct weft_rings *rings = &connection->rings;
    rings->arrived[rings->freed % WEFT_CELLS] = false;
    rings->freed += cells_for(rings->lengths[rings->freed % WEFT_CELLS], rings->least_cells);
    if (rings->freed - rings->reported > REPORT_CELLS)
        weft_connection_note(connection, -1, (struct weft_note){.kind = WEFT_NOTE_CREDIT});
}

/* ---- Sending ---- */

void weft_rings_learn_freed(struct weft_connection *connection, uint64_t freed) {
    struct weft_rings *rings = &connection->rings;
    if (freed <= rings->peer_freed) return;
    /* From the middle of a message, its data would be taken for a label. */
    if (freed != rings->used && rings->passages[freed % WEFT_CELLS].position != freed) {
        weft_connection_reject(connection, "the count of freed cells", freed);
        return;
    }
    rings->peer_freed = freed;
    connection->remote->strikes = 0;
}

bool weft_rings_have_room(const struct weft_connection *connection, size_t bytes) {
    const struct weft_rings *rings = &connection->rings;
    return rings->used + cells_for(bytes, rings->peer_least_cells) - rings->peer_freed <= WEFT_CELLS;
}

void *weft_rings_claim(const struct weft_connection *connection) {
    return label_at(connection->rings.mirror, connection->rings.used) + 1;
}

static int next_rail(struct weft_connection *connection) {
    for (int tried = 0; tried < connection->net->nrails; tried++) {
        int rail = weft_remote_next_rail(connection->net, connection->remote, &connection->next_rail);
        if (rail < 0 || connection->peer_rings[rail].is_usable) return rail;
    }
    return UNSENT;
}

static void send_message(struct weft_connection *connection, uint64_t position) {
    struct weft_rings *rings = &connection->rings;
    uint32_t cell = position % WEFT_CELLS;
    int rail = rings->passages[cell].rail = next_rail(connection);
    if (rail == UNSENT) return;
    const struct weft_label *label = label_at(rings->mirror, position);
    const struct weft_peer_ring *ring = &connection->peer_rings[rail];
    rings->passages[cell].epoch = connection->net->rails[rail].epoch;
    rings->unsent--;
    weft_connection_write(connection, rail,
                          (weft_write_t){.source = label,
                                         .region = &rings->memory->rails[rail].region,
                                         .bytes = sizeof *label + label->bytes,
                                         .address = ring->address + (uint64_t)cell * CELL_BYTES,
                                         .key = ring->key,
                                         .immediate = cell},
                          &rings->unended);
}

void weft_rings_post(struct weft_connection *connection, struct weft_header header) {
    struct weft_rings *rings = &connection->rings;
    uint64_t position = rings->passages[rings->used % WEFT_CELLS].position = rings->used;
    *label_at(rings->mirror, position) =
        (struct weft_label){connection->sent, header.signature, header.bytes, rings->reported = rings->freed};
    rings->used += cells_for(header.bytes, rings->peer_least_cells);
    rings->unsent++;
    connection->remote->sent++;
    send_message(connection, position);
}

/* ---- Failing over ---- */

static uint64_t after(const struct weft_rings *rings, uint64_t position) {
    return position + cells_for(label_at(rings->mirror, position)->bytes, rings->peer_least_cells);
}

void weft_rings_send_unsent(struct weft_connection *connection) {
    const struct weft_rings *rings = &connection->rings;
    for (uint64_t at = rings->peer_freed; at < rings->used && rings->unsent > 0; at = after(rings, at))
        if (rings->passages[at % WEFT_CELLS].rail == UNSENT) send_message(connection, at);
}

void weft_rings_report(const struct weft_connection *connection, int rail) {
    struct weft_letter letter = {WEFT_LETTER_FENCED, (uint16_t)connection->common.number, (uint16_t)rail,
                                 .epoch = connection->net->rails[rail].epoch,
                                 .cells.freed = connection->rings.freed};
    for (int cell = 0; cell < WEFT_CELLS; cell++)
        letter.cells.arrived[cell / 64] |= (uint64_t)connection->rings.arrived[cell] << cell % 64;
    weft_send_letter(connection->net->mesh, connection->common.peer, letter);
}

/* Credit may have overtaken the letter, and then a cell's bit is that of an earlier message. */
static bool has_arrived(const struct weft_letter *letter, uint64_t position) {
    return position < letter->cells.freed + WEFT_CELLS &&
           letter->cells.arrived[position % WEFT_CELLS / 64] >> position % 64 & 1;
}

void weft_rings_hear_report(struct weft_connection *connection, const struct weft_letter *letter) {
    struct weft_rings *rings = &connection->rings;
    weft_rings_learn_freed(connection, letter->cells.freed);
    for (uint64_t at = rings->peer_freed; at < rings->used; at = after(rings, at)) {
        struct weft_passage *passage = &rings->passages[at % WEFT_CELLS];
        if (passage->rail != letter->rail || passage->epoch >= letter->epoch) continue;
        if (has_arrived(letter, at)) continue;
        passage->rail = UNSENT;
        rings->unsent++;
    }
    weft_rings_send_unsent(connection);
}
