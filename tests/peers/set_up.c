/* Ranks that differ as they set up. Most of these run a step of that again, over a live control plane. */
#include "channel/memory.h"
#include "channel/net/state.h"
#include "channel/sharing.h"
#include "peers/inside.h"

#include <math.h>
#include <stdlib.h>

static void tell(const struct rank *self, const void *own, size_t bytes) {
    void *all = allocate((size_t)self->nranks * bytes);
    EXPECT(weft_control_all_gather(self->comm->control, own, all, bytes) == WEFT_OK);
    free(all);
}

static void both_versions_are_named(struct rank *self) {
    weft_status_t status = weft_control_compare_versions(self->comm->control, self->rank == 2 ? 10203 : 100);
    expect_inner_error(status, WEFT_MISMATCH, "has Weft 0.1.0, but rank 2 (host");
    expect_inner_error(status, WEFT_MISMATCH, "has 1.2.3");
}

/* Its NIC is of another speed than the others take theirs for, which would move their choices. */
static void one_rank_has_another_topology_file(struct rank *self) {
    rejoin(self, self->rank == 1 ? "WEFT_TOPO_FILE=" SOURCE_DIRECTORY "/tests/cuda/rails.xml" : NULL);
    const struct weft_rank_place *ranks = self->comm->cluster.ranks;
    EXPECT(ranks[0].attachment->rail_rate != ranks[1].attachment->rail_rate);
    for (size_t bytes = 8; bytes <= MIB; bytes *= 16) check_collectives(self->comm, bytes, 0);
}

static void places_are_checked(struct rank *self) {
    static const struct weft_attachment unsound[] = {{.nuplinks = WEFT_MOST_UPLINKS + 1},
                                                     {.nuplinks = -1},
                                                     {.nuplinks = 1, .uplinks_to_rail = 2},
                                                     {.uplinks_to_rail = -1},
                                                     {.gpu = INT32_MIN},
                                                     {.uplinks[5].part = INT32_MAX},
                                                     {.rail_rate = NAN},
                                                     {.peer_rates[3] = -1}};
    for (size_t i = 0; i < LENGTH(unsound); i++) {
        struct weft_place own = {.l2_bytes = 1, .l3_bytes = 1}, all[2];
        if (self->rank == FORGER) own.attachment = unsound[i];
        expect_inner_error(weft_gather_places(self->comm->control, &own, all, 2), WEFT_PEER_FAILED,
                           "rank 1 (host");
    }
}

static void verdicts_are_checked(struct rank *self) {
    static const int32_t verdicts[][2] = {{2}, {-1}, {INT32_MAX}};
    for (size_t i = 0; i < LENGTH(verdicts); i++) {
        struct weft_place places[2] = {{0}};
        if (self->rank == VICTIM) {
            expect_inner_error(weft_prove_sharing(self->comm->control, VICTIM, places, 2), WEFT_PEER_FAILED,
                               "rank 1 (host");
        } else {
            tell(self, (uint64_t[2]){0}, 2 * sizeof(uint64_t));
            tell(self, verdicts[i], sizeof *verdicts);
        }
    }
}

/* The key of some memory that the library exports, from a loan that it has made of that. */
static uint64_t key_of_a_loan(struct rank *self, struct pool *memory) {
    struct trial trial;
    struct call call = {BROADCAST, WEFT_INT8, .count = 64 * KIB, .root = 0};
    uint64_t key = 0;
    EXPECT_OK(weft_mem_alloc((void **)&memory->memory, memory->bytes));
    trial_prepare(&trial, self->comm, call, memory);
    EXPECT_OK(trial_issue(&trial));
    trial_finish(&trial);
    if (self->rank == 1) key = mesh_of(self)->node->neighbours->views->key;
    share(self, 1, &key, sizeof key);
    return key;
}

static void the_nonce_is_compared(struct rank *self) {
    struct pool memory = {.bytes = MIB};
    struct weft_place places[2] = {{0}};
    uint64_t key = key_of_a_loan(self, &memory);
    if (self->rank == 0) {
        tell(self, (uint64_t[]){key, 1}, 2 * sizeof key);
        tell(self, (int32_t[2]){0}, 2 * sizeof(int32_t));
    } else {
        EXPECT(weft_prove_sharing(self->comm->control, 1, places, 2) == WEFT_OK);
        EXPECT(places[0].node != places[1].node && places[0].machine != places[1].machine);
    }
    EXPECT_OK(weft_mem_free(memory.memory));
}

static void a_short_segment_is_refused(struct rank *self) {
    struct pool memory = {.bytes = MIB};
    struct weft_mesh mesh = {.options = mesh_of(self)->options};
    struct weft_contact contact = {.segment = key_of_a_loan(self, &memory)};
    if (self->rank == 0)
        tell(self, &contact, sizeof contact);
    else
        expect_inner_error(weft_node_open(&mesh), WEFT_PEER_FAILED, "malformed segment");
    weft_node_close(mesh.node);
    meet(self);
    EXPECT_OK(weft_mem_free(memory.memory));
}

static void swap_cards(const struct rank *self, struct weft_net_card forged, weft_status_t wanted,
                       const char *words) {
    struct weft_mesh mesh = {.options = mesh_of(self)->options};
    if (self->rank == FORGER)
        tell(self, &forged, sizeof forged);
    else
        expect_inner_error(weft_net_open(&mesh), wanted, words);
    weft_net_close(&mesh);
}

static void networks_are_compared(struct rank *self) {
    static const int32_t counts[] = {0, -5, WEFT_MOST_RAILS + 1};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        struct weft_net_card card = {.nrails = counts[i]};
        memcpy(card.fabric, mesh_of(self)->net->info.fabric, sizeof card.fabric);
        swap_cards(self, card, WEFT_PEER_FAILED, "rank 1 (host");
    }
    swap_cards(self, (struct weft_net_card){"pigeons", .nrails = 1}, WEFT_MISMATCH, "pigeons");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(both_versions_are_named, "aaa"),
        JOB(one_rank_has_another_topology_file, "abc", .unjoined = true),
        JOB(places_are_checked, "aa"),
        JOB(verdicts_are_checked, "aa"),
        JOB(the_nonce_is_compared, "aa"),
        JOB(a_short_segment_is_refused, "aa"),
        JOB(networks_are_compared, "ab", .settings = "WEFT_PLUGIN_PATH=" BUILD_DIRECTORY "/lib/weft"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
