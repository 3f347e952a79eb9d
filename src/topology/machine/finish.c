/* From a draft to a machine. */
#include "topology/machine/catalog.h"
#include "topology/machine/stages.h"

#include <stdlib.h>
#include <string.h>

static const double uplink_latencies[] = {
    [WEFT_NUMA_NODE] = 0.1, [WEFT_HOST_BRIDGE] = 0.1, [WEFT_PCIE_SWITCH] = 0.15, [WEFT_GPU] = 0.5,
    [WEFT_NVSWITCH] = 0.5,  [WEFT_NIC] = 0.5,         [WEFT_UNIDENTIFIED] = 0.5};

/* A longer domain is a greater one, and parts with no address come last. */
static int compare_addresses(const struct weft_part *a, const struct weft_part *b) {
    size_t a_length = *a->pci ? strlen(a->pci) : sizeof a->pci;
    size_t b_length = *b->pci ? strlen(b->pci) : sizeof b->pci;
    return a_length == b_length ? strcmp(a->pci, b->pci) : a_length < b_length ? -1 : 1;
}

static bool comes_before(const struct weft_part *a, const struct weft_part *b) {
    if (a->kind == WEFT_NUMA_NODE) return a->numa < b->numa;
    if (weft_is_device(a->kind) != weft_is_device(b->kind)) return weft_is_device(b->kind);
    return compare_addresses(a, b) < 0;
}

/* Bridges that lead to no device are left out. */
static void mark_wanted(const struct weft_draft *draft, bool *wanted) {
    for (int i = 0; i < draft->nitems; i++) {
        enum weft_part_kind kind = draft->items[i].part.kind;
        if (kind != WEFT_NUMA_NODE && !weft_is_device(kind)) continue;
        for (int up = i; up != WEFT_NOWHERE; up = draft->items[up].part.parent) wanted[up] = true;
    }
}

static int first_wanted_child(const struct weft_draft *draft, const bool *wanted, int parent) {
    int first = WEFT_NOWHERE;
    for (int i = 0; i < draft->nitems; i++) {
        const struct weft_part *part = &draft->items[i].part;
        if (!wanted[i] || part->parent != parent) continue;
        if (first == WEFT_NOWHERE || comes_before(part, &draft->items[first].part)) first = i;
    }
    return first;
}

static int add_part(struct weft_assembly *assembly, int item, int parent) {
    struct weft_machine *machine = assembly->machine;
    struct weft_part *part = &machine->parts[machine->nparts];
    *part = assembly->draft->items[item].part;
    part->parent = parent;
    part->latency = uplink_latencies[part->kind];
    if (parent != WEFT_NOWHERE) part->numa = machine->parts[parent].numa;
    assembly->item_of[machine->nparts] = item;
    return machine->nparts++;
}

static void lay_out_parts(struct weft_assembly *assembly) {
    bool wanted[WEFT_MOST_ITEMS] = {0};
    mark_wanted(assembly->draft, wanted);
    for (int part = WEFT_NOWHERE;;) {
        int item = part == WEFT_NOWHERE ? WEFT_NOWHERE : assembly->item_of[part];
        int child = first_wanted_child(assembly->draft, wanted, item);
        if (child != WEFT_NOWHERE) {
            wanted[child] = false;
            part = add_part(assembly, child, part);
        } else if (part != WEFT_NOWHERE) {
            part = assembly->machine->parts[part].parent;
        } else {
            return;
        }
    }
}

static int by_address(const void *left, const void *right, void *parts) {
    int a = *(const int *)left, b = *(const int *)right;
    int order = compare_addresses((struct weft_part *)parts + a, (struct weft_part *)parts + b);
    return order != 0 ? order : a - b;
}

static void list_devices(const struct weft_assembly *assembly) {
    struct weft_machine *machine = assembly->machine;
    int order[WEFT_MOST_ITEMS];
    for (int i = 0; i < machine->nparts; i++) order[i] = i;
    qsort_r(order, (size_t)machine->nparts, sizeof *order, by_address, machine->parts);
    for (int i = 0; i < machine->nparts; i++) {
        const struct weft_item *item = weft_item_of(assembly, order[i]);
        if (item->part.kind == WEFT_GPU) machine->gpus[machine->ngpus++].part = order[i];
        if (item->part.kind == WEFT_NIC)
            machine->nics[machine->nnics++] =
                (struct weft_nic){order[i], weft_nic_kind(item), item->line_rate, weft_nic_latency(item)};
    }
}

/* One more of each, since calloc() may refuse to give none. */
static weft_status_t allocate(const struct weft_draft *draft, struct weft_machine *machine) {
    machine->parts = calloc((size_t)draft->nitems + 1, sizeof *machine->parts);
    machine->gpus = calloc((size_t)weft_draft_count(draft, WEFT_GPU) + 1, sizeof *machine->gpus);
    machine->nics = calloc((size_t)weft_draft_count(draft, WEFT_NIC) + 1, sizeof *machine->nics);
    machine->guesses = calloc(WEFT_MOST_GUESSES, sizeof *machine->guesses);
    bool complete = machine->parts && machine->gpus && machine->nics && machine->guesses;
    return complete ? WEFT_OK : weft_fail_memory("a machine's graph");
}

static weft_status_t assemble(struct weft_draft *draft, struct weft_machine *machine) {
    struct weft_assembly assembly = {.draft = draft, .machine = machine};
    memcpy(machine->name, draft->name, sizeof machine->name);
    lay_out_parts(&assembly);
    list_devices(&assembly);
    weft_connect_nvlinks(&assembly);
    weft_assign_rails(&assembly);
    for (; machine->nguesses < draft->nguesses; machine->nguesses++)
        if (!(machine->guesses[machine->nguesses] = strdup(draft->guesses[machine->nguesses])))
            return weft_fail_memory("a machine's guesses");
    return WEFT_OK;
}

weft_status_t weft_draft_finish(struct weft_draft *draft, struct weft_machine *machine) {
    *machine = (struct weft_machine){0};
    weft_status_t status = weft_fill_gaps(draft);
    if (status == WEFT_OK) status = weft_guess_nvlinks(draft);
    if (status == WEFT_OK) status = allocate(draft, machine);
    if (status == WEFT_OK) status = assemble(draft, machine);
    if (status != WEFT_OK) weft_machine_free(machine);
    return status;
}

void weft_machine_free(struct weft_machine *machine) {
    for (int i = 0; i < machine->nguesses; i++) free(machine->guesses[i]);
    free(machine->guesses);
    free(machine->nics);
    free(machine->gpus);
    free(machine->parts);
    *machine = (struct weft_machine){0};
}
