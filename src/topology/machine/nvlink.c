/* Each GPU's NVLinks: those that a source gave, or else those usual for its model. */
#include "topology/machine/catalog.h"
#include "topology/machine/stages.h"

enum { HOPPER = 90, CUBE_GPUS = 8, FEWEST_SWITCH_LINKS = 6 };

/* The GPUs of one model. */
struct board {
    const struct weft_gpu_model *model;
    int ngpus, gpus[WEFT_MOST_GPUS];
};

static struct board board_of(const struct weft_draft *draft, const struct weft_item *gpu) {
    struct board board = {.model = weft_gpu_model(gpu)};
    for (int i = 0; i < draft->nitems; i++)
        if (draft->items[i].part.kind == WEFT_GPU && draft->items[i].device == gpu->device)
            board.gpus[board.ngpus++] = i;
    return board;
}

static bool shows_switches(const struct weft_draft *draft) {
    for (int i = 0; i < draft->nnvlinks; i++)
        if (draft->nvlinks[i].to == WEFT_HIDDEN_SWITCH) return true;
    return weft_draft_count(draft, WEFT_NVSWITCH) > 0;
}

/* Eight GPUs have too few links for a full mesh. They form two meshes of four, joined at like corners. */
static int mesh_links(const struct board *board, int a, int b) {
    if (board->ngpus != CUBE_GPUS) return board->model->nvlinks / (board->ngpus - 1);
    int apart = a ^ b;
    if (apart > CUBE_GPUS / 2) return 0;
    return apart >= 3 && board->model->nvlinks >= 6 ? 2 : 1;
}

static weft_status_t guess_mesh(struct weft_draft *draft, const struct board *board, int gpu) {
    int place = 0;
    while (board->gpus[place] != gpu) place++;
    weft_status_t status = WEFT_OK;
    for (int peer = 0; status == WEFT_OK && peer < board->ngpus; peer++) {
        if (peer == place) continue;
        double rate = mesh_links(board, place, peer) * weft_nvlink_rate(&draft->items[gpu]);
        status = weft_draft_add_nvlink(draft, gpu, board->gpus[peer], rate);
    }
    return status;
}

static weft_status_t guess_links(struct weft_draft *draft, int gpu, bool has_switches) {
    struct board board = board_of(draft, &draft->items[gpu]);
    const struct weft_gpu_model *model = board.model;
    if (has_switches && !*model->name) {
        double least = FEWEST_SWITCH_LINKS * weft_nvlink_rate(&draft->items[gpu]);
        weft_draft_guess(draft, "Unrecognised GPUs beside NVSwitches are given %g GB/s to them.", least);
        return weft_draft_add_nvlink(draft, gpu, WEFT_HIDDEN_SWITCH, least);
    }
    bool switched = model->nvlinks > 0 && (has_switches || board.ngpus >= model->switched_from);
    if (!switched && (model->nvlinks == 0 || board.ngpus == 1)) {
        weft_draft_guess(draft, "No NVLink is given for %s GPUs, and they are taken to have none.",
                         *model->name ? model->name : "unrecognised");
        return WEFT_OK;
    }
    double rate = model->nvlinks * weft_nvlink_rate(&draft->items[gpu]);
    weft_draft_guess(draft, "No NVLink is given for %s GPUs; by their device id, each has %g GB/s to %s.",
                     model->name, rate, switched ? "NVSwitches" : "a mesh of its peers");
    return switched ? weft_draft_add_nvlink(draft, gpu, WEFT_HIDDEN_SWITCH, rate)
                    : guess_mesh(draft, &board, gpu);
}

weft_status_t weft_guess_nvlinks(struct weft_draft *draft) {
    bool has_switches = shows_switches(draft);
    weft_status_t status = WEFT_OK;
    for (int i = 0; status == WEFT_OK && i < draft->nitems; i++)
        if (draft->items[i].part.kind == WEFT_GPU && !draft->items[i].nvlinks_are_known)
            status = guess_links(draft, i, has_switches);
    return status;
}

static int gpu_of_item(const struct weft_assembly *assembly, int item) {
    for (int gpu = 0; gpu < assembly->machine->ngpus; gpu++)
        if (assembly->item_of[assembly->machine->gpus[gpu].part] == item) return gpu;
    return WEFT_NOWHERE;
}

static void add_link(const struct weft_assembly *assembly, const struct weft_nvlink *link) {
    int from = gpu_of_item(assembly, link->gpu), peer = gpu_of_item(assembly, link->to);
    if (from == WEFT_NOWHERE || from == peer) return;
    struct weft_gpu *gpu = &assembly->machine->gpus[from];
    if (peer != WEFT_NOWHERE)
        gpu->peer_rates[peer] += link->rate;
    else if (link->to == WEFT_THE_CPU)
        gpu->cpu_rate += link->rate;
    else
        gpu->switch_rate += link->rate;
}

/* Some versions of hwloc count both directions of a link. */
static void limit_to_model(const struct weft_assembly *assembly, struct weft_gpu *gpu) {
    const struct weft_item *item = weft_item_of(assembly, gpu->part);
    const struct weft_gpu_model *model = weft_gpu_model(item);
    double most = model->nvlinks * weft_nvlink_rate(item), total = gpu->switch_rate;
    for (int peer = 0; peer < WEFT_MOST_GPUS; peer++) total += gpu->peer_rates[peer];
    if (most == 0 || total < 1.5 * most) return;

    gpu->switch_rate *= most / total;
    for (int peer = 0; peer < WEFT_MOST_GPUS; peer++) gpu->peer_rates[peer] *= most / total;
    weft_draft_guess(assembly->draft, "NVLinks of %g GB/s are scaled down to the %g GB/s that %s GPUs have.",
                     total, most, model->name);
}

/* A link may be given from one end only. If the ends disagree, the slower is believed. */
static void make_symmetric(struct weft_machine *machine) {
    for (int a = 0; a < machine->ngpus; a++) {
        for (int b = 0; b < a; b++) {
            double *there = &machine->gpus[a].peer_rates[b], *back = &machine->gpus[b].peer_rates[a];
            *there = *back = *there > 0 && *back > 0 ? weft_least(*there, *back) : *there + *back;
        }
    }
}

static void guess_cpu_rate(struct weft_draft *draft, const struct weft_gpu_model *model,
                           struct weft_gpu *gpu) {
    gpu->cpu_rate = model->cpu_rate;
    if (gpu->cpu_rate > 0)
        weft_draft_guess(draft, "By its device id, each %s has %g GB/s to its CPU.", model->name,
                         gpu->cpu_rate);
}

/* One machine cannot see how many others share its clique. */
static int guess_domain_nodes(const struct weft_assembly *assembly) {
    const struct weft_machine *machine = assembly->machine;
    if (machine->ngpus == 0) return 1;
    const struct weft_item *gpu = weft_item_of(assembly, machine->gpus[0].part);
    int nodes = weft_gpu_model(gpu)->domain_gpus / machine->ngpus;
    if (nodes <= 1) return 1;
    if (gpu->clique == 0) {
        weft_draft_guess(assembly->draft, "No clique is given, so NVLink is taken to end at this machine.");
        return 1;
    }
    weft_draft_guess(assembly->draft, "The NVLink domain is taken to be a full rack of %d machines.", nodes);
    return nodes;
}

void weft_connect_nvlinks(const struct weft_assembly *assembly) {
    const struct weft_draft *draft = assembly->draft;
    struct weft_machine *machine = assembly->machine;
    for (int i = 0; i < draft->nnvlinks; i++) add_link(assembly, &draft->nvlinks[i]);
    for (int i = 0; i < machine->ngpus; i++) {
        struct weft_gpu *gpu = &machine->gpus[i];
        const struct weft_item *item = weft_item_of(assembly, gpu->part);
        limit_to_model(assembly, gpu);
        gpu->reduces_in_switch = gpu->switch_rate > 0 && weft_gpu_sm(item) >= HOPPER;
        gpu->link_rate = weft_nvlink_rate(item);
        gpu->clique = item->clique;
        if (gpu->cpu_rate == 0) guess_cpu_rate(assembly->draft, weft_gpu_model(item), gpu);
    }
    make_symmetric(machine);
    machine->domain_nodes = draft->domain_nodes > 0 ? draft->domain_nodes : guess_domain_nodes(assembly);
}
