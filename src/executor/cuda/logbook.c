/* From what the kernels post to the ledger: when each call began and ended on the GPU, and how it waits.
 *
 * Whoever enqueues a call enters it, and the proxy does the rest here. */
#include "executor/cuda/state.h"

static struct weft_recorder *recorder_of(const struct weft_gpu_executor *gpu) {
    return &gpu->host->engine.recorder;
}

static int64_t within(int64_t value, int64_t least, int64_t most) {
    return value > most ? most : value < least ? least : value;
}

/* ---- Entries ---- */

/* A host that is far ahead may take the entry for a later call at any moment, and that must not inherit the
 * value. If the exchange comes after the clearing of the word, it also comes after that of the number. */
static void fill_in(struct weft_entry *entry, int64_t number, weft_word *word, int64_t value) {
    int64_t blank = 0;
    if (entry->number == number && atomic_compare_exchange_strong(word, &blank, value) &&
        entry->number != number)
        atomic_compare_exchange_strong(word, &value, 0);
}

/* Returns its kind, or -1 unless it is there and unfinished. An end of WEFT_UNFINISHED leaves it so. */
static int time_entry(struct weft_entry *ring, int64_t number, int64_t began, int64_t ended) {
    struct weft_entry copy, *entry = &ring[(uint64_t)number % WEFT_LEDGER_CALLS];
    if (!weft_entry_copy(ring, number, &copy) || copy.ended != WEFT_UNFINISHED) return -1;
    fill_in(entry, number, &entry->began, began);
    fill_in(entry, number, &entry->ended, ended);
    return (int)(copy.kind % WEFT_LEDGER_KINDS);
}

static int64_t oldest_kept(int64_t after, int64_t latest) {
    return 1 + (after > latest - WEFT_LEDGER_CALLS ? after : latest - WEFT_LEDGER_CALLS);
}

static void write_off(struct weft_entry *ring, int64_t after, int64_t latest) {
    for (int64_t number = oldest_kept(after, latest); number <= latest; number++)
        time_entry(ring, number, 0, WEFT_UNTIMED);
}

static bool is_unfinished(const struct weft_entry *ring, int64_t number) {
    struct weft_entry copy;
    return weft_entry_copy(ring, number, &copy) && copy.ended == WEFT_UNFINISHED;
}

/* ---- Calls ---- */

static void count_replayed_transfers(const struct weft_gpu_executor *gpu, size_t place, int64_t duration) {
    const struct weft_transfer_sums *sums =
        (const struct weft_transfer_sums *)(gpu->programs_on_host + place);
    for (int sends = 0; sends < 2; sends++) {
        int kind = sends ? WEFT_KIND_SEND : WEFT_KIND_RECEIVE;
        int64_t calls = weft_get(&sums->calls[sends]);
        weft_count_gpu_calls(recorder_of(gpu)->ledger, kind, calls, weft_get(&sums->bytes[sends]));
        weft_count_duration(recorder_of(gpu), kind, duration, calls);
    }
}

static void begin_call(const struct weft_gpu_executor *gpu, const struct weft_logbook *book) {
    struct weft_ledger *ledger = recorder_of(gpu)->ledger;
    int64_t value = (int64_t)book->ticket.value;
    if (book->ticket.sort == WEFT_COLLECTIVE)
        time_entry(ledger->collectives, value, book->call_began, WEFT_UNFINISHED);
    if (book->ticket.sort == WEFT_REPLAYED_COLLECTIVE)
        weft_count_gpu_calls(ledger, book->ticket.kind, 1, value);
    if (book->ticket.sort == WEFT_TRANSFERS)
        for (int64_t number = oldest_kept(book->transfers, value); number <= value; number++)
            time_entry(ledger->transfers, number, book->call_began, WEFT_UNFINISHED);
}

static void end_transfers(struct weft_recorder *recorder, struct weft_logbook *book) {
    int64_t last = (int64_t)book->ticket.value;
    for (int64_t number = oldest_kept(book->transfers, last); number <= last; number++) {
        int kind = time_entry(recorder->ledger->transfers, number, book->call_began, book->latest);
        if (kind >= 0) weft_count_duration(recorder, kind, book->latest - book->call_began, 1);
    }
    book->transfers = last;
}

static void end_call(const struct weft_gpu_executor *gpu, struct weft_logbook *book) {
    struct weft_recorder *recorder = recorder_of(gpu);
    union weft_gpu_ticket ticket = book->ticket;
    int64_t duration = book->latest - book->call_began;
    if (ticket.sort == WEFT_COLLECTIVE)
        time_entry(recorder->ledger->collectives, (int64_t)ticket.value, book->call_began, book->latest);
    if (ticket.sort == WEFT_COLLECTIVE || ticket.sort == WEFT_REPLAYED_COLLECTIVE)
        weft_count_duration(recorder, ticket.kind, duration, 1);
    if (ticket.sort == WEFT_TRANSFERS) end_transfers(recorder, book);
    if (ticket.sort == WEFT_REPLAYED_TRANSFERS) count_replayed_transfers(gpu, ticket.value, duration);
    book->call_began = 0;
}

/* ---- The GPU's clock ---- */

/* A time that is new to this look lies between the last look and now. The offset moves only as far as that
 * demands, and so follows both drift and jumps. Results never go back. */
static int64_t by_own_clock(struct weft_logbook *book, uint64_t posted) {
    int64_t now = weft_now();
    int64_t time = within((int64_t)(posted + book->offset), book->looked, now);
    book->offset = (uint64_t)time - posted;
    return book->latest = within(time, book->latest, now);
}

/* ---- Lines ---- */

static const struct weft_gpu_line *next_line(const struct weft_gpu_executor *gpu) {
    return &gpu->site.report->lines[gpu->logbook.launch % WEFT_GPU_LINES];
}

/* 0 for a word of the next launch to be read, -1 if that has yet to be posted, and more once it is lost. */
static int laps_ahead(const struct weft_logbook *book, uint64_t word) {
    return (int)((word - book->launch / WEFT_GPU_LINES) % WEFT_GPU_LAPS) - 1;
}

/* Nothing tells which calls the lost lines were of, and none may look unfinished for ever. */
static void skip_laps(struct weft_gpu_executor *gpu, int laps) {
    struct weft_ledger *ledger = recorder_of(gpu)->ledger;
    struct weft_logbook *book = &gpu->logbook;
    write_off(ledger->collectives, 0, ledger->head.collectives);
    write_off(ledger->transfers, book->transfers, ledger->head.transfers);
    book->launch += (uint64_t)laps * WEFT_GPU_LINES;
    book->is_in_launch = false;
    book->call_began = 0;
}

/* Returns whether there may be more to read. */
static bool read_on(struct weft_gpu_executor *gpu) {
    struct weft_logbook *book = &gpu->logbook;
    const struct weft_gpu_line *line = next_line(gpu);
    uint64_t ticket = weft_read_posted(&line->ticket),
             time = weft_read_posted(book->is_in_launch ? &line->ended : &line->began);
    if (laps_ahead(book, ticket) > 0) return skip_laps(gpu, laps_ahead(book, ticket)), true;
    if (laps_ahead(book, ticket) != 0 || laps_ahead(book, time) != 0) return false;

    by_own_clock(book, time);
    book->ticket.bits = ticket / WEFT_GPU_LAPS;
    if (book->is_in_launch && !book->ticket.has_sequel) end_call(gpu, book);
    if (!book->is_in_launch && book->call_began == 0) book->call_began = book->latest, begin_call(gpu, book);
    book->launch += book->is_in_launch;
    book->is_in_launch = !book->is_in_launch;
    return true;
}

/* ---- Waits ---- */

/* Returns the block that has waited longest, or NULL. */
static const struct weft_block_wait *look_at_waits(struct weft_gpu_executor *gpu) {
    struct weft_logbook *book = &gpu->logbook;
    const struct weft_block_wait *longest = NULL;
    int64_t earliest = book->looked > book->latest ? book->looked : book->latest;
    for (int i = 0; i < gpu->blocks; i++) {
        struct weft_block_wait *block = &book->blocks[i];
        uint64_t wait = book->is_in_launch ? weft_read_posted(&gpu->site.report->waits[i]) : 0;
        bool is_new = block->wait == 0 || block->wait >> WEFT_GPU_PEER_BITS != wait >> WEFT_GPU_PEER_BITS;
        *block = (struct weft_block_wait){wait, is_new ? earliest : block->since};
        if (wait != 0 && (!longest || block->since < longest->since)) longest = block;
    }
    return longest;
}

static void show_waits(struct weft_gpu_executor *gpu) {
    struct weft_ledger_head *head = &recorder_of(gpu)->ledger->head;
    const struct weft_block_wait *longest = look_at_waits(gpu);
    weft_set(&head->awaited, longest ? 1 + weft_awaited_peer(longest->wait) : 0);
    weft_set(&head->waiting_since, longest ? longest->since : 0);

    /* Threads may post their sums out of order. */
    int64_t waited = (int64_t)weft_read_posted(&gpu->site.report->waited);
    if (waited > weft_get(&head->waited)) weft_set(&head->waited, waited);
}

/* ---- For the executor ---- */

/* An empty launch shows the GPU's clock, to within the time that the launch takes. */
weft_status_t weft_logbook_open(struct weft_gpu_executor *gpu) {
    struct weft_gpu_stream stream = {.gpu = gpu, .stream = gpu->own_stream};
    struct weft_gpu_chores nothing = {gpu->site, .first = 0, .last = -1};
    gpu->logbook = (struct weft_logbook){.looked = weft_now()};
    weft_status_t status = weft_gpu_launch(&stream, weft_gpu_chores_kernel(), 1, &nothing.site);
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaStreamSynchronize(gpu->own_stream), "read the GPU's clock");
    gpu->logbook.offset = (uint64_t)weft_now() - weft_read_posted(&next_line(gpu)->ended);
    return status;
}

bool weft_logbook_read(struct weft_gpu_executor *gpu) {
    struct weft_logbook *book = &gpu->logbook;
    if (book->is_shut) return false;
    int64_t now = weft_now();
    while (read_on(gpu)) {
    }
    show_waits(gpu);
    book->looked = now;
    return book->is_in_launch;
}

bool weft_logbook_shut(struct weft_gpu_executor *gpu) {
    struct weft_recorder *recorder = recorder_of(gpu);
    const struct weft_ledger *ledger = recorder->ledger;
    weft_logbook_read(gpu);
    gpu->logbook.is_shut = true;
    weft_end_wait(recorder, weft_now());
    return gpu->logbook.call_began != 0 ||
           laps_ahead(&gpu->logbook, weft_read_posted(&next_line(gpu)->ticket)) >= 0 ||
           is_unfinished(ledger->collectives, ledger->head.collectives) ||
           is_unfinished(ledger->transfers, ledger->head.transfers);
}
