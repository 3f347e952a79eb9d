/* For libFuzzer. Weft is a root, a rank that comes to one, or a rank that has met the others. The input
 * decides what its peers send, and what its own program calls meanwhile. */
#include "base/process.h"
#include "control/state.h"
#include "fuzz/messages.h"
#include "fuzz/peers.h"
#include "fuzz/script.h"
#include "fuzz/turns.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

enum { OWN_CALLS = 2 };

static const struct weft_settings settings = {
    .timeout = 2 * WEFT_SECOND, .peer_timeout = WEFT_SECOND, .trace_dir = "off"};

/* Returns whether it is a success. */
static bool check(weft_status_t status) {
    require((unsigned)status <= WEFT_NO_MAJORITY, "a status is one that weft.h names");
    return status == WEFT_OK;
}

/* ---- A rank's program ---- */

static void notify(void *context) {
    (void)context;
}

static int export_memory(void *context, uint64_t key) {
    (void)context;
    return key == 0 ? weft_fd_adopt(eventfd(0, 0)) : -1;
}

static struct weft_control *create(int rank, int nranks, struct weft_fault *fault) {
    struct weft_recorder *recorder = malloc(sizeof *recorder);
    if (!recorder) abort();
    require(check(weft_recorder_open(recorder, rank, nranks, false)), "a ledger can be made");
    for (uint64_t call = 1; call <= OWN_CALLS; call++)
        weft_enter_collective(recorder, &(struct weft_shape){.collective = WEFT_BARRIER}, call);
    struct weft_control_options options = {rank,  nranks,   &settings,
                                           fault, recorder, {NULL, notify, export_memory}};
    require(check(weft_control_create(&options, &stage.control)), "a control plane can be made");
    stage.nranks = nranks;
    return stage.control;
}

static void finish(struct weft_control *control) {
    const struct weft_fault *fault = control->options.fault;
    struct weft_recorder *recorder = control->options.recorder;
    weft_control_take_leave(control);
    weft_control_close(control);
    weft_recorder_close(recorder);
    free(recorder);
    check(weft_fault_report(fault));
}

static int choose_peer(const struct weft_control *control) {
    return (control->options.rank + 1 + choose(stage.nranks - 1)) % stage.nranks;
}

static void read_news(struct weft_control *control) {
    int laggard = weft_control_laggard(control, 0).rank;
    require(laggard >= -1 && laggard < stage.nranks, "a laggard is a rank");
    for (struct weft_mail mail; weft_control_collect(control, &mail);)
        require(mail.peer >= 0 && mail.peer < stage.nranks, "mail is from a rank");
    weft_control_peer(control, choose_peer(control));
}

/* NULL unless it has succeeded. */
static struct weft_survivors *shrink(struct weft_control *control) {
    struct weft_fault cancel = {0};
    int excluded = choose_peer(control), manner = choose(4);
    struct weft_shrinking how = {&excluded, manner % 2, manner / 2, settings.timeout, &cancel};
    struct weft_survivors *left = NULL;
    if (!check(weft_control_agree(control, &how, &left)) || !left) return NULL;
    require(left->nranks <= stage.nranks && left->rank >= 0 && left->rank < left->nranks &&
                left->origins[left->rank] == control->options.rank,
            "a rank that carries on is among the survivors");
    return left;
}

/* Returns the survivors of a shrink, or NULL at the end. */
static struct weft_survivors *make_calls(struct weft_control *control) {
    struct weft_survivors *survivors = NULL;
    while (!survivors && !script_is_over() && stage.nranks > 1) {
        switch (choose(32)) {
        case 1: check(weft_control_begin_use(control)); break;
        case 2: check(weft_control_post(control, choose_peer(control), "", 1)); break;
        case 3: weft_control_probe(control, choose_peer(control), true); break;
        case 4: read_news(control); break;
        case 5: weft_control_fail(control, WEFT_ABORTED, "our abort"); break;
        case 6: return NULL;
        case 7:
        case 8: survivors = shrink(control); break;
        default: turns_run_control(control);
        }
    }
    return survivors;
}

// NOLINTNEXTLINE(misc-no-recursion): each level takes a bell, of which there are few
static void live(struct weft_control *control) {
    struct weft_survivors *survivors = make_calls(control);
    if (!survivors) return;
    struct weft_fault fault = {0};
    struct weft_control *next = create(survivors->rank, survivors->nranks, &fault);
    if (check(weft_control_resume(next, survivors))) live(next);
    finish(next);
    weft_survivors_free(survivors);
    stage.control = control;
    stage.nranks = control->options.nranks;
}

/* ---- Roles ---- */

static void be_root(void) {
    weft_socket_listen_within((union weft_address){0}, settings.ports, &stage.listener, &(uint16_t){0});
    require(check(weft_root_serve(stage.listener, stage.key, 1)), "a root can start");
    turns_run_root();
}

static weft_status_t come_to_root(struct weft_control *control) {
    bool is_served = control->options.rank == 0 || choose(2);
    struct weft_id id = {WEFT_MAGIC, WEFT_PROTOCOL, is_served ? WEFT_ID_SERVED : WEFT_ID_ADDRESS,
                         true,       stage.key,     .ports = {ROOT_PORT, ROOT_PORT}};
    union weft_address root = address_of(1, AF_INET, 0);
    weft_unique_id_t unique;
    weft_ips_add(&id.ips, &root);
    memcpy(&unique, &id, sizeof unique);
    return weft_control_meet(control, &unique, NULL);
}

/* Most inputs that begin at the root end there. */
static weft_status_t skip_rendezvous(struct weft_control *control) {
    struct weft_roster *roster = &control->roster;
    for (int rank = 0; rank < stage.nranks; rank++) roster->cards[rank] = card_of(rank);
    roster->beat = WEFT_SECOND / 4;
    weft_bell_open(&roster->desk);
    weft_socket_listen_within((union weft_address){0}, settings.ports, &roster->listener, &(uint16_t){0});
    return weft_control_start(control);
}

static void be_rank(weft_status_t (*start)(struct weft_control *control)) {
    struct weft_fault fault = {0};
    struct weft_control *control = create(choose(stage.nranks), stage.nranks, &fault);
    if (check(start(control))) live(control);
    finish(control);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    script_open(data, bytes);
    turns_reset();
    int role = choose(4);
    stage = (struct stage){2 + choose(MOST_RANKS - 1), .key = {{1, 2}}};
    if (role == 0)
        be_root();
    else
        be_rank(role == 1 ? come_to_root : skip_rendezvous);
    wires_reset();
    return 0;
}
