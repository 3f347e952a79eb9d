/* Each rank offers a file with a nonce in it, and follows the lowest rank of its hint whose nonce it can
 * read. Those that follow one rank are a node. Clones of a machine, and sandboxes, may have all that the hint
 * is made of in common. */
#include "channel/sharing.h"

#include "base/hash.h"
#include "base/index.h"
#include "base/log.h"
#include "base/process.h"
#include "channel/memory.h"
#include "channel/passing.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct offer {
    uint64_t key, nonce; /* the key is 0 from a rank that cannot share */
};

struct verdict {
    int32_t leader;
    int32_t is_elsewhere; /* it can share, but not with some below it, so it is not on their machine either */
};

struct trial {
    struct weft_control *control;
    int rank, nranks;
    struct weft_place *places;
    struct offer own, *offers;
    struct verdict *verdicts;
    char obstacle[WEFT_MESSAGE_BYTES]; /* the first that this rank met */
};

/* After a failure: a rule of the sandbox's, or a socket that is not on this machine, only sets ranks apart.
 * A shortage must not cost speed in silence, and is an error. */
static weft_status_t note_obstacle(struct trial *trial, weft_status_t status) {
    bool is_lasting = errno == ECONNREFUSED || errno == EPERM || errno == EACCES || errno == ENOSYS ||
                      errno == EOPNOTSUPP || errno == EINVAL || errno == ENODEV;
    if (!is_lasting) return status;
    if (!*trial->obstacle) snprintf(trial->obstacle, sizeof trial->obstacle, "%s", weft_error_text());
    return WEFT_OK;
}

/* ---- Offering ---- */

static weft_status_t write_nonce(struct offer offer) {
    int fd = weft_memory_export(NULL, offer.key);
    if (fd < 0) return weft_fail_errno("cannot open shared memory");
    uint64_t *word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    weft_status_t status = word == MAP_FAILED ? weft_fail_errno("cannot map shared memory") : WEFT_OK;
    if (status == WEFT_OK) {
        *word = offer.nonce;
        munmap(word, sizeof *word);
        status = weft_try_passing(fd);
    }
    weft_fd_close(fd);
    return status;
}

static weft_status_t make_offer(struct trial *trial) {
    struct offer offer = {.nonce = weft_random()};
    errno = 0;
    weft_status_t status = weft_memory_publish(sizeof offer.nonce, &offer.key);
    if (status == WEFT_OK) status = write_nonce(offer);
    if (status == WEFT_OK) return trial->own = offer, WEFT_OK;
    status = note_obstacle(trial, status);
    if (offer.key) weft_memory_withdraw(offer.key);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "rank %d %s", trial->rank, weft_error_text());
}

/* ---- Following ---- */

static weft_status_t read_nonce(const struct trial *trial, int peer) {
    int fd = -1;
    uint64_t nonce = 0;
    weft_status_t status = weft_import_memory(trial->control, peer, trial->offers[peer].key, &fd);
    if (status != WEFT_OK) return status;
    bool fits = pread(fd, &nonce, sizeof nonce, 0) == sizeof nonce && nonce == trial->offers[peer].nonce;
    weft_fd_close(fd);
    if (fits) return WEFT_OK;
    errno = EINVAL;
    return weft_fail(WEFT_SYSTEM_ERROR, "the memory from rank %d lacks what that rank wrote", peer);
}

static weft_status_t find_leader(struct trial *trial, int32_t *leader) {
    *leader = trial->rank;
    for (int peer = 0; peer < trial->rank && trial->own.key; peer++) {
        if (trial->places[peer].node != trial->places[trial->rank].node || !trial->offers[peer].key) continue;
        weft_status_t status = read_nonce(trial, peer);
        if (status == WEFT_OK) return *leader = peer, WEFT_OK;
        status = note_obstacle(trial, status);
        if (status != WEFT_OK) return status;
    }
    return WEFT_OK;
}

/* ---- Regrouping ---- */

static weft_status_t check_leaders(const struct trial *trial) {
    for (int rank = 0; rank < trial->nranks; rank++) {
        int leader = trial->verdicts[rank].leader;
        if (leader < 0 || leader > rank || trial->places[leader].node != trial->places[rank].node)
            return weft_fail(WEFT_PEER_FAILED, "%s sent a malformed account of its node",
                             weft_control_name(trial->control, rank).text);
    }
    return WEFT_OK;
}

/* A node's memory comes from its first rank, so one that has reached only a follower stays alone. */
static void regroup(struct trial *trial) {
    struct verdict *verdicts = trial->verdicts;
    for (int rank = 0; rank < trial->nranks; rank++) {
        struct weft_place *place = &trial->places[rank];
        int leader = verdicts[rank].leader;
        if (verdicts[leader].leader != leader) leader = verdicts[rank].leader = rank;
        place->node = weft_hash(place->node, (uint64_t)leader);
        if (verdicts[leader].is_elsewhere) place->machine = place->node;
    }
    if (verdicts[trial->rank].leader == trial->rank && *trial->obstacle)
        weft_warn_once(
            "rank %d does not share memory with all the ranks that seem to be on its node, and "
            "uses the network to the others: %s. If they are apart on purpose, give each group its "
            "own WEFT_HOSTID",
            trial->rank, trial->obstacle);
}

static weft_status_t hold_trial(struct trial *trial, bool has_company) {
    struct verdict own = {0};
    weft_status_t status = has_company ? make_offer(trial) : WEFT_OK;
    if (status == WEFT_OK)
        status = weft_control_all_gather(trial->control, &trial->own, trial->offers, sizeof trial->own);
    if (status == WEFT_OK) status = find_leader(trial, &own.leader);
    own.is_elsewhere = trial->own.key && *trial->obstacle;
    /* A peer that has died refuses too. This is where that shows, before anything is made of the refusal. */
    if (status == WEFT_OK)
        status = weft_control_all_gather(trial->control, &own, trial->verdicts, sizeof own);
    if (trial->own.key) weft_memory_withdraw(trial->own.key);
    if (status == WEFT_OK) status = check_leaders(trial);
    if (status == WEFT_OK) regroup(trial);
    return status;
}

/* Returns how many different hints there are, or -1 if memory runs out. */
static int count_hints(const struct weft_place *places, int nranks) {
    struct weft_index hints = {0};
    int rank = 0;
    while (rank < nranks && weft_index_number(&hints, places[rank].node) >= 0) rank++;
    int count = rank == nranks ? hints.count : -1;
    weft_index_free(&hints);
    return count;
}

weft_status_t weft_prove_sharing(struct weft_control *control, int rank, struct weft_place *places,
                                 int nranks) {
    int hints = count_hints(places, nranks), alike = 0;
    if (hints == nranks) return WEFT_OK;
    for (int other = 0; other < nranks; other++) alike += places[other].node == places[rank].node;
    struct trial trial = {control,
                          rank,
                          nranks,
                          places,
                          .offers = calloc((size_t)nranks, sizeof *trial.offers),
                          .verdicts = calloc((size_t)nranks, sizeof *trial.verdicts)};
    weft_status_t status = hints > 0 && trial.offers && trial.verdicts ? hold_trial(&trial, alike > 1)
                                                                       : weft_fail_memory("the ranks' nodes");
    free(trial.offers);
    free(trial.verdicts);
    return status;
}

weft_status_t weft_gather_places(struct weft_control *control, const struct weft_place *own,
                                 struct weft_place *all, int nranks) {
    weft_status_t status = weft_control_all_gather(control, own, all, sizeof *own);
    for (int rank = 0; rank < nranks && status == WEFT_OK; rank++)
        if (!weft_place_is_sound(&all[rank]))
            status = weft_fail(WEFT_PEER_FAILED, "%s sent a malformed account of its machine",
                               weft_control_name(control, rank).text);
    return status;
}
