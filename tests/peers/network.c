/* A rank's plugin damages what passes through it, or the rank sends letters that make no sense. */
#include "channel/net/connection.h"
#include "peers/inside.h"

/* Sets some bytes of a struct. */
struct damage {
    enum { TO_LABEL, TO_SMALL_IMMEDIATE, TO_LARGE_IMMEDIATE, TO_GRANT } target;
    size_t offset, bytes;
    uint64_t value;
    const char *words;
};

#define FIELD(type, member) offsetof(struct type, member), sizeof(((struct type *)0)->member)

static weft_transport_t sound;
static const struct damage *damage;

static void apply(void *to) {
    memcpy((char *)to + damage->offset, &damage->value, damage->bytes);
}

static weft_transport_result_t write_badly(weft_endpoint_t *endpoint, const weft_write_t *write) {
    weft_write_t damaged = *write;
    bool is_small = write->immediate % (1U << WEFT_IMMEDIATE_BITS) < WEFT_CELLS;
    if (is_small && damage->target == TO_LABEL) apply((void *)write->source);
    if (damage->target == (is_small ? TO_SMALL_IMMEDIATE : TO_LARGE_IMMEDIATE)) apply(&damaged.immediate);
    return sound.write(endpoint, &damaged);
}

static weft_transport_result_t send_badly(weft_endpoint_t *endpoint, uint64_t peer, const void *message,
                                          size_t bytes, void *context) {
    struct weft_note note;
    memcpy(&note, message, sizeof note);
    if (note.kind == WEFT_NOTE_GRANT && damage->target == TO_GRANT) apply(&note);
    return sound.send(endpoint, peer, &note, bytes, context);
}

static void swap_plugin(struct weft_mesh *mesh, void *argument) {
    damage = argument;
    sound = mesh->net->plugin;
    mesh->net->plugin.write = write_badly;
    mesh->net->plugin.send = send_badly;
}

/* As a chore, since the progress thread may own the network. */
static void start_damaging(const struct rank *self, const struct damage *what) {
    struct weft_operation chore = {.chore = swap_plugin, .argument = (void *)what};
    if (self->rank == FORGER)
        EXPECT(weft_progress_run(&self->comm->progress, &(struct weft_queue){&chore, &chore}, 1) == WEFT_OK);
    meet(self);
}

/* The victim's first message takes five cells. */
static weft_status_t talk_until_failure(const struct rank *self) {
    weft_status_t status = WEFT_OK;
    for (int i = 0; i < 2 && status == WEFT_OK; i++)
        status = try_call(self->comm, plain_call(ALL_GATHER, i ? 50000 : 1200, 0));
    return status == WEFT_OK && self->rank == FORGER ? await_fault(self) : status;
}

static void writes_and_notes_are_checked(struct rank *self) {
    static const struct damage damages[] = {
        {TO_LABEL, FIELD(weft_label, bytes), WEFT_SMALL_BYTES + 1, "a message's length"},
        {TO_LABEL, FIELD(weft_label, number), 1000, "a message's number"},
        {TO_LABEL, FIELD(weft_label, freed), 1000, "freed cells"},
        {TO_SMALL_IMMEDIATE, 0, 1, 77, "a message's number"},
        {TO_SMALL_IMMEDIATE, 1, 1, 77, "a write's channel"},
        {TO_LARGE_IMMEDIATE, 0, 1, WEFT_CELLS + 1, "a write's stripe"},
        {TO_LARGE_IMMEDIATE, 0, 1, 255, "a write's stripe"},
        {TO_GRANT, FIELD(weft_note, connection), 77, "a note's channel"},
        {TO_GRANT, FIELD(weft_note, kind), 77, "a note's kind"},
        {TO_GRANT, FIELD(weft_note, freed), 2, "freed cells"},
        {TO_GRANT, FIELD(weft_note, landed), 77, "landed messages"},
        {TO_GRANT, FIELD(weft_note, stripe), WEFT_STRIPES, "a grant's stripe"},
        {TO_GRANT, FIELD(weft_note, number), 77, "a grant's number"},
        {TO_GRANT, FIELD(weft_note, offset), UINT32_MAX, "a grant's end"},
        {TO_GRANT, FIELD(weft_note, length), 200001, "a grant's end"},
        {TO_GRANT, FIELD(weft_note, length), 0, "a grant's end"},
    };
    for (const struct damage *each = damages; each < damages + LENGTH(damages); each++) {
        rejoin(self, NULL);
        start_damaging(self, each);
        expect_rejection(talk_until_failure(self), each->words);
    }
}

/* Both messages claim the first cell, and the victim has read neither. */
static void a_cell_is_written_once(struct rank *self) {
    static const struct damage first_cell = {TO_SMALL_IMMEDIATE, .bytes = 1, .value = 0};
    struct call call = {BROADCAST, WEFT_INT8, .count = 8, .root = FORGER};
    start_damaging(self, &first_cell);
    for (int i = 0; i < 2 && self->rank == FORGER; i++) (void)try_call(self->comm, call);
    expect_rejection(await_fault(self), "a message's cell");
}

/* Such a grant would let the victim's call end. */
static void another_jobs_note_is_dropped(struct rank *self) {
    static const struct damage strangers[] = {{TO_GRANT, FIELD(weft_note, job), .value = 0},
                                              {TO_GRANT, FIELD(weft_note, sender), .value = UINT32_MAX}};
    for (size_t i = 0; i < LENGTH(strangers); i++) {
        rejoin(self, "WEFT_TIMEOUT=60 WEFT_PEER_TIMEOUT=2");
        start_damaging(self, &strangers[i]);
        EXPECT_ERROR(talk_until_failure(self), WEFT_SYSTEM_ERROR, "cannot exchange data with rank 1 (host");
    }
}

static void letters_are_checked(struct rank *self) {
    static const struct {
        struct weft_letter letter;
        const char *words;
    } forgeries[] = {
        {{.kind = WEFT_LETTER_TALLY + 1}, "a letter's kind"},
        {{WEFT_LETTER_TALLY, .rail = 1}, "a letter's rail"},
        {{WEFT_LETTER_RING, .channel = WEFT_CHANNELS}, "a letter's channel"},
        {{WEFT_LETTER_RING, .ring.least_cells = 8}, "a ring's grain"},
        {{WEFT_LETTER_RING, .channel = 5, .ring.least_cells = 1000}, "a ring's grain cannot be 1000"},
        {{WEFT_LETTER_RING, .ring = {.connection = 1 << 24, .least_cells = 1}}, "a ring's number"},
        {{WEFT_LETTER_FENCED, .cells.freed = 1000}, "freed cells"},
    };
    for (size_t i = 0; i < LENGTH(forgeries); i++) {
        rejoin(self, NULL);
        check_call(self->comm, plain_call(ALL_GATHER, 1, 0));
        meet(self);
        if (self->rank == FORGER) weft_send_letter(mesh_of(self), VICTIM, forgeries[i].letter);
        expect_rejection(await_fault(self), forgeries[i].words);
    }
}

/* Its channel through shared memory would be taken for one of the network's. */
static void a_neighbour_has_no_rings(struct rank *self) {
    check_call(self->comm, plain_call(ALL_GATHER, 1, 0));
    meet(self);
    if (self->rank == FORGER)
        weft_send_letter(mesh_of(self), VICTIM, (struct weft_letter){WEFT_LETTER_FENCED, .cells.freed = 1});
    expect_rejection(await_fault(self), "a letter's kind");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(writes_and_notes_are_checked, "ab", .unjoined = true,
            .settings = "WEFT_LANES=1 WEFT_SLICE_BYTES=1M"),
        JOB(a_cell_is_written_once, "ab"),
        JOB(another_jobs_note_is_dropped, "ab", .unjoined = true, .long_only = true),
        JOB(letters_are_checked, "ab", .unjoined = true),
        JOB(a_neighbour_has_no_rings, "aab"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
