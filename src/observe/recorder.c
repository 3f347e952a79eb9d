#include "observe/recorder.h"

#include "base/process.h"
#include "observe/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_STRIDE = 64 };

static const int64_t between_samples = WEFT_MILLISECOND;

/* ---- Words ---- */

void weft_set_words(weft_word *words, size_t count, const char *text) {
    size_t length = strnlen(text, count * sizeof *words - 1);
    for (size_t i = 0, at = 0; i < count; i++, at += sizeof *words) {
        int64_t word = 0;
        if (at < length) memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        weft_set(&words[i], word);
    }
}

void weft_copy_words(void *to, const void *from, size_t bytes) {
    /* Acquire: what was set before a word is seen if it lies after that word. */
    for (size_t i = 0; i < bytes / sizeof(weft_word); i++)
        atomic_init((weft_word *)to + i,
                    atomic_load_explicit((const weft_word *)from + i, memory_order_acquire));
}

bool weft_entry_copy(const struct weft_entry ring[WEFT_LEDGER_CALLS], int64_t number,
                     struct weft_entry *copy) {
    const struct weft_entry *entry = &ring[(uint64_t)number % WEFT_LEDGER_CALLS];
    weft_copy_words(copy, entry, sizeof *copy);
    if (number <= 0 || copy->number != number) return false;
    /* A wait may have timed it, and it may have ended, between the reads of those two. */
    if (copy->ended > 0) copy->began = entry->began;
    return weft_get(&entry->number) == number;
}

/* ---- Opening and closing ---- */

/* The seals spare a tool from a mapping that shrinks under it. Past ulimit -f, ftruncate raises a signal. */
static int open_memfd(size_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes) return -1;
    int fd = weft_fd_adopt(memfd_create(WEFT_LEDGER_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd >= 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0 && ftruncate(fd, (off_t)bytes) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        return fd;
    weft_fd_close(fd);
    return -1;
}

static const char *name_of_job(void) {
    static const char *const variables[] = {"SLURM_JOB_ID", "JOBSET_NAME", "TORCHELASTIC_RUN_ID"};
    for (size_t i = 0; i < WEFT_LENGTH(variables); i++) {
        const char *name = getenv(variables[i]);
        if (name && *name && strcmp(name, "none") != 0) return name;
    }
    return "";
}

static void write_head(struct weft_ledger_head *head, int rank, int nranks) {
    char host[sizeof head->host] = "";
    gethostname(host, sizeof host - 1);
    weft_set_text(head->host, host);
    weft_set_text(head->program, program_invocation_short_name);
    weft_set_text(head->job, name_of_job());
    weft_set(&head->rank, rank);
    weft_set(&head->nranks, nranks);
    weft_set(&head->pid, getpid());
    weft_set(&head->opened, weft_now());
    weft_set(&head->device, WEFT_ON_HOST);
    weft_set(&head->mark, WEFT_LEDGER_MARK);
}

weft_status_t weft_recorder_open(struct weft_recorder *recorder, int rank, int nranks, bool is_public) {
    size_t bytes = weft_ledger_bytes(nranks);
    int fd = is_public ? open_memfd(bytes) : -1;
    void *start =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    if (start == MAP_FAILED) {
        weft_fd_close(fd);
        return weft_fail_memory("the record of calls");
    }
    madvise(start, bytes, MADV_DONTFORK); /* a child would keep the pages after the job */
    *recorder = (struct weft_recorder){start, .stride = 1, .nranks = nranks, .fd = fd};
    weft_recorder_kind(recorder, "unplanned", "");
    weft_recorder_kind(recorder, "send", "");
    weft_recorder_kind(recorder, "recv", "");
    write_head(&recorder->ledger->head, rank, nranks);
    return WEFT_OK;
}

void weft_recorder_close(struct weft_recorder *recorder) {
    if (!recorder->ledger) return;
    weft_trace_writer_dismiss(recorder);
    weft_fd_close(recorder->fd);
    munmap(recorder->ledger, weft_ledger_bytes(recorder->nranks));
    recorder->ledger = NULL;
}

int weft_recorder_kind(struct weft_recorder *recorder, const char *collective, const char *algorithm) {
    struct weft_ledger *ledger = recorder->ledger;
    int count = (int)weft_get(&ledger->head.nkinds);
    for (int kind = 0; kind < count; kind++)
        if (strcmp(ledger->kinds[kind].algorithm.text, algorithm) == 0 &&
            strcmp(ledger->kinds[kind].collective.text, collective) == 0)
            return kind;
    if (count == WEFT_LEDGER_KINDS) return WEFT_KIND_UNPLANNED;
    weft_set_text(ledger->kinds[count].collective, collective);
    weft_set_text(ledger->kinds[count].algorithm, algorithm);
    weft_set(&ledger->head.nkinds, count + 1);
    return count;
}

struct weft_tally *weft_recorder_tally(struct weft_recorder *recorder, int peer) {
    struct weft_ledger *ledger = recorder->ledger;
    int64_t count = weft_get(&ledger->head.ntallies);
    weft_set(&ledger->tallies[count].peer, peer);
    weft_set(&ledger->head.ntallies, count + 1);
    return &ledger->tallies[count];
}

/* ---- Timing ---- */

static void set_weight(struct weft_entry *entry, int64_t calls) {
    weft_set(&entry->kind, weft_get(&entry->kind) % WEFT_LEDGER_KINDS + calls * WEFT_LEDGER_KINDS);
}

void weft_sample_call(struct weft_recorder *recorder, struct weft_entry *entry) {
    int64_t now = weft_now();
    weft_set(&entry->began, now);
    set_weight(entry, recorder->countdown > 0 ? 1 : recorder->stride);
    if (recorder->countdown > 0) return;

    int64_t stride = between_samples * recorder->stride / (now - recorder->sampled_at + 1);
    stride = stride < 1 ? 1 : stride < LONGEST_STRIDE ? stride : LONGEST_STRIDE;
    /* Uneven, or it could fall on the same call of each step. */
    recorder->countdown = recorder->stride = (int)(stride - now % (stride / 4 + 1));
    recorder->sampled_at = now;
}

/* Every call that waits is timed, so a sampled one that does stands for no others. */
void weft_time_call(struct weft_entry *entry, int64_t began) {
    if (weft_get(&entry->began) == 0) weft_set(&entry->began, began);
    set_weight(entry, 1);
}

void weft_count_duration(struct weft_recorder *recorder, int kind, int64_t duration, int64_t calls) {
    struct weft_kind *counters = &recorder->ledger->kinds[kind];
    int bucket =
        duration <= WEFT_MICROSECOND ? 0 : 64 - __builtin_clzll((uint64_t)(duration - 1) / WEFT_MICROSECOND);
    weft_add(&counters->buckets[bucket < WEFT_BUCKETS ? bucket : WEFT_BUCKETS - 1], calls);
    weft_add(&counters->time, calls * duration);
}

void weft_end_call_at(struct weft_recorder *recorder, struct weft_entry *entry, int64_t time) {
    int64_t kind = weft_get(&entry->kind);
    weft_count_duration(recorder, (int)(kind % WEFT_LEDGER_KINDS), time - weft_get(&entry->began),
                        kind / WEFT_LEDGER_KINDS);
    weft_set(&entry->ended, time);
}

/* ---- Waits ---- */

void weft_begin_wait(struct weft_recorder *recorder, struct weft_entry *collective, int64_t since) {
    struct weft_ledger *ledger = recorder->ledger;
    int64_t latest = weft_get(&ledger->head.transfers);
    for (int64_t number = latest; number > recorder->transfers_marked && number > latest - WEFT_LEDGER_CALLS;
         number--) {
        struct weft_entry *entry = &ledger->transfers[(uint64_t)number % WEFT_LEDGER_CALLS];
        if (weft_get(&entry->ended) == WEFT_UNFINISHED) weft_time_call(entry, since);
    }
    recorder->transfers_marked = latest;
    if (collective) weft_time_call(collective, since), weft_add(&ledger->head.waited, -since);
    weft_set(&ledger->head.waiting_since, since);
}

void weft_end_wait(struct weft_recorder *recorder, int64_t now) {
    struct weft_ledger_head *head = &recorder->ledger->head;
    weft_set(&head->waited, weft_time_waited(head, now));
    weft_set(&head->waiting_since, 0);
    weft_set(&head->awaited, 0);
    weft_set(&head->is_in_background, false);
}

bool weft_has_open_call(const struct weft_recorder *recorder) {
    int64_t latest = weft_latest_collective(recorder);
    const struct weft_ledger_head *head = &recorder->ledger->head;
    return weft_get(&head->waiting_since) != 0 ||
           (weft_get(&head->device) == WEFT_ON_HOST && latest > 0 &&
            weft_get(&weft_collective_entry(recorder, latest)->ended) == WEFT_UNFINISHED);
}
