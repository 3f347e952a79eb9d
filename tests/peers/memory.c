/* A rank scribbles on its node's segment, or says words that sends and receives do not have. */
#include "channel/cells.h"
#include "channel/channel.h"
#include "channel/mapping.h"
#include "executor/host/correspondent.h"
#include "peers/inside.h"

enum { LENT_BYTES = 64 << 10 };

static struct ring *map_rings(const struct rank *self, int channel) {
    void *region = NULL;
    EXPECT(weft_node_map_region(mesh_of(self)->node, !self->rank, channel, &region) == WEFT_OK);
    return region;
}

/* ---- Cells ---- */

struct scribble {
    size_t bytes; /* of a broadcast from library memory */
    uint32_t place, length;
    uint64_t offset;
    enum { KEEPS_KEY, NO_KEY, WRONG_KEY } key;
    const char *words;
};

static void scribble_on_first_cell(const struct rank *self, const struct scribble *scribble) {
    struct ring *rings = map_rings(self, 0);
    struct cell *cell = rings[FORGER].cells;
    while (cell->number == 0) sleep_us(100);
    cell->place_and_length = scribble->place << LENGTH_BITS | scribble->length;
    if (scribble->offset) cell->loan.address = scribble->offset;
    if (scribble->key != KEEPS_KEY) cell->loan.key = scribble->key == WRONG_KEY;
    weft_mapping_close(rings);
}

static void cells_are_checked(struct rank *self) {
    static const struct scribble scribbles[] = {
        {100, ON_LOAN + 1, 100, .words = "place and length"},
        {200, IN_CELL, 200, .words = "place and length"},
        {200, ON_LOAN + 1, 200, .words = "place and length"},
        {200, 255, 200, .words = "place and length"},
        {200, 7, WEFT_SLOT_BYTES + 1, .words = "place and length"},
        {LENT_BYTES, ON_LOAN, LENT_BYTES, 2 * GUARD_BYTES + 1, .words = "a loan's offset"},
        {LENT_BYTES, ON_LOAN, LENT_BYTES, UINT64_MAX - 8, .words = "a loan's offset"},
        {LENT_BYTES, ON_LOAN, LENT_BYTES, .key = NO_KEY, .words = "a loan's key"},
        {LENT_BYTES, ON_LOAN, LENT_BYTES, .key = WRONG_KEY},
    };
    for (const struct scribble *each = scribbles; each < scribbles + LENGTH(scribbles); each++) {
        struct call call = {BROADCAST,
                            WEFT_INT8,
                            .count = each->bytes,
                            .root = FORGER,
                            .shared_input = ALL_RANKS,
                            .shared_output = ALL_RANKS};
        rejoin(self, "WEFT_SINGLE_COPY=off WEFT_LANES=1 WEFT_SLICE_BYTES=1M");
        if (self->rank == VICTIM) scribble_on_first_cell(self, each);
        weft_status_t status = try_call(self->comm, call);
        if (status == WEFT_OK && self->rank == FORGER) status = await_fault(self);
        if (each->words)
            expect_rejection(status, each->words);
        else
            EXPECT_ERROR(status, WEFT_SYSTEM_ERROR, "cannot get shared memory from rank 1 (host");
    }
}

/* The victim sends until it has to look at what the forger has released. */
static void releases_are_checked(struct rank *self) {
    static const struct {
        uint64_t released;
        uint8_t exchanged;
        const char *words;
    } scribbles[] = {{CELLS + 1, 0, "released messages"}, {1, IN_CELL, "a buffer's number"}};
    for (size_t i = 0; i < LENGTH(scribbles); i++) {
        rejoin(self, "WEFT_LANES=1");
        if (self->rank == FORGER) {
            struct ring *rings = map_rings(self, 0);
            rings[VICTIM].exchanged[0] = scribbles[i].exchanged;
            rings[VICTIM].released = scribbles[i].released;
            weft_mapping_close(rings);
        }
        meet(self);
        weft_status_t status = WEFT_OK;
        for (int call = 0; self->rank == VICTIM && call < 2 * CELLS && status == WEFT_OK; call++)
            status = try_call(self->comm, plain_call(BROADCAST, 100, 0));
        expect_rejection(self->rank == VICTIM ? status : await_fault(self), scribbles[i].words);
    }
}

/* ---- Words ---- */

struct forgery {
    uint64_t word;
    uint32_t tag;
    size_t bytes;
    struct terms terms;
    int times;
    const char *words;
};

static void say(const struct rank *self, int number, struct weft_header header, struct terms terms) {
    struct weft_channel *channel = NULL;
    EXPECT(weft_mesh_channel(mesh_of(self), VICTIM, number, &channel) == WEFT_OK);
    while (!weft_channel_has_room(channel, header.bytes))
        if (weft_comm_check(self->comm) != WEFT_OK) return;
    memcpy(weft_channel_claim(channel, header.bytes, false), &terms, sizeof terms);
    weft_channel_post(channel, header);
    weft_mesh_wake_peers(mesh_of(self));
}

/* The library opens both of its channels, so that it is the one to map and free them. */
static void rejoin_and_correspond(struct rank *self) {
    rejoin(self, NULL);
    (self->rank == VICTIM ? receive_message : send_message)(self->comm, !self->rank, 0, MIB, 0);
    meet(self);
}

static void expect_failed_receive(const struct rank *self, size_t bytes, const char *words) {
    struct buffer buffer = incoming(bytes, 0, 0);
    expect_rejection(
        self->rank == VICTIM ? receive_buffer(self->comm, &buffer, FORGER, 0) : await_fault(self), words);
    message_finish(&buffer);
}

static void words_are_checked(struct rank *self) {
    static const struct forgery forgeries[] = {
        {WORD_BUDGET + 1, 0, sizeof(struct terms), .words = "kind and tag"},
        {WORD_MESSAGE, UINT32_MAX, 8, .words = "kind and tag"},
        {WORD_MESSAGE, 0, 100 * KIB, .words = "a small message's length"},
        {WORD_MESSAGE, 1, WEFT_EAGER_BYTES, .times = WEFT_EAGER_BUDGET / WEFT_EAGER_BYTES,
         .words = "early messages"},
        {WORD_ANNOUNCE, 0, 8, .words = "a word's length"},
        {WORD_ANNOUNCE, 0, sizeof(struct terms), {100 * KIB, 0}, .words = "a large message's ticket"},
        {WORD_GRANT, 0, sizeof(struct terms), {0, 5}, .words = "a grant's ticket"},
        {WORD_BUDGET, 0, sizeof(struct terms), {1, 0}, .words = "the budget"},
    };
    for (const struct forgery *each = forgeries; each < forgeries + LENGTH(forgeries); each++) {
        rejoin_and_correspond(self);
        describe("forging %s", each->words);
        for (int i = 0; self->rank == FORGER && (i == 0 || i < each->times); i++)
            say(self, WEFT_WORD_CHANNEL,
                (struct weft_header){each->word << TAG_BITS | each->tag, each->bytes}, each->terms);
        expect_failed_receive(self, 100 * KIB, each->words);
    }
}

static void stream_apart(struct rank *self, struct terms terms, struct weft_header part, const char *words) {
    rejoin_and_correspond(self);
    if (self->rank == FORGER) {
        say(self, WEFT_WORD_CHANNEL, (struct weft_header){(uint64_t)WORD_ANNOUNCE << TAG_BITS, sizeof terms},
            terms);
        say(self, WEFT_STREAM_CHANNEL, part, terms);
    }
    expect_failed_receive(self, terms.bytes, words);
}

static void a_stream_keeps_to_its_grant(struct rank *self) {
    struct terms terms = {100 * KIB, .ticket = 9};
    stream_apart(self, terms, (struct weft_header){terms.ticket, terms.bytes + 1}, "a part's length");
    stream_apart(self, terms, (struct weft_header){terms.ticket + 1, terms.bytes}, "a part's ticket");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(cells_are_checked, "aa", .unjoined = true),
        JOB(releases_are_checked, "aa", .unjoined = true),
        JOB(words_are_checked, "aa", .unjoined = true),
        JOB(a_stream_keeps_to_its_grant, "aa", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
