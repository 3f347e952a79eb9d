/* Machines that can be planned for from afar. Their PCI addresses are made up. */
#include "base/text.h"
#include "topology/machine/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NUMA_NODES = 2,
    A100 = 0x20b0,
    H100 = 0x2330,
    H200 = 0x2335,
    B200 = 0x2901,
    GB200 = 0x2941,
    B300 = 0x3182
};

struct nic_model {
    unsigned pci_class, vendor, device;
    double gigabits, pcie_rate;
};

static const struct nic_model efa0 = {WEFT_CLASS_ETHERNET, WEFT_VENDOR_AMAZON, 0xefa0, 100, WEFT_PCIE_GEN3};
static const struct nic_model efa1 = {WEFT_CLASS_ETHERNET, WEFT_VENDOR_AMAZON, 0xefa1, 100, WEFT_PCIE_GEN3};
static const struct nic_model efa2 = {WEFT_CLASS_ETHERNET, WEFT_VENDOR_AMAZON, 0xefa2, 200, WEFT_PCIE_GEN4};
static const struct nic_model efa3 = {WEFT_CLASS_ETHERNET, WEFT_VENDOR_AMAZON, 0xefa3, 400, WEFT_PCIE_GEN5};
static const struct nic_model cx7 = {WEFT_CLASS_INFINIBAND, WEFT_VENDOR_MELLANOX, 0x1021, 400,
                                     WEFT_PCIE_GEN5};

static const struct description {
    const char *name;
    const char *spellings; /* as simplify() leaves them */
    unsigned gpu;
    int switches; /* PCIe switches with GPUs, over both NUMA nodes */
    int gpus_per_switch, nics_per_switch;
    const struct nic_model *nic;
    int switches_without_gpus;
    int nvswitches; /* the whole domain's */
    int domain_nodes;
} descriptions[] = {
    {"p4d", "p4d|p4de", A100, 4, 2, 1, &efa0, 0, 6, 1},
    {"p5", "p5|p5e", H100, 8, 1, 4, &efa1, 0, 4, 1},
    {"p5en", "p5en", H200, 4, 2, 4, &efa2, 0, 4, 1},
    {"p6-b200", "p6b200", B200, 4, 2, 2, &efa3, 0, 2, 1},
    {"p6-b300", "p6b300", B300, 8, 1, 2, &efa3, 0, 2, 1},
    {"p6e-gb200", "p6egb200", GB200, 4, 1, 2, &efa3, 4, 18, 18},
    {"dgx-h100", "dgxh100", H100, 8, 1, 1, &cx7, 0, 4, 1},
    {"dgx-b200", "dgxb200", B200, 8, 1, 1, &cx7, 0, 2, 1},
    {"gb200-nvl72", "gb200nvl72|nvl72|dgxgb200", GB200, 4, 1, 1, &cx7, 0, 18, 18},
};

const char *weft_machine_builtin(int index) {
    return index >= 0 && index < (int)WEFT_LENGTH(descriptions) ? descriptions[index].name : NULL;
}

static struct weft_item item_at(enum weft_part_kind kind, int parent, int bus, double uplink) {
    struct weft_item item = {.part = {.kind = kind, .parent = parent, .uplink = uplink}};
    snprintf(item.part.pci, sizeof item.part.pci, "0000:%02x:00.0", (unsigned)bus);
    return item;
}

static weft_status_t add_gpu(struct weft_draft *draft, const struct description *machine, int parent,
                             int bus) {
    struct weft_item gpu = item_at(WEFT_GPU, parent, bus, draft->items[parent].part.uplink);
    gpu.device = machine->gpu;
    gpu.clique = machine->domain_nodes > 1;
    double rate = weft_gpu_model(&gpu)->nvlinks * weft_nvlink_rate(&gpu);
    int index;
    weft_status_t status = weft_draft_add(draft, &gpu, &index);
    return status == WEFT_OK ? weft_draft_add_nvlink(draft, index, WEFT_HIDDEN_SWITCH, rate) : status;
}

static weft_status_t add_nic(struct weft_draft *draft, const struct nic_model *model, int parent, int bus) {
    struct weft_item nic = item_at(WEFT_NIC, parent, bus, model->pcie_rate);
    nic.pci_class = model->pci_class;
    nic.vendor = model->vendor;
    nic.device = model->device;
    nic.line_rate = weft_from_gigabits(model->gigabits);
    return weft_draft_add(draft, &nic, NULL);
}

static weft_status_t add_switch(struct weft_draft *draft, const struct description *machine, int node,
                                int bus, int ngpus) {
    double rate = weft_gpu_model(&(struct weft_item){.device = machine->gpu})->pcie_rate;
    struct weft_item item = item_at(WEFT_PCIE_SWITCH, node, bus, rate);
    int index;
    weft_status_t status = weft_draft_add(draft, &item, &index);
    for (int i = 0; status == WEFT_OK && i < ngpus; i++) status = add_gpu(draft, machine, index, ++bus);
    for (int i = 0; status == WEFT_OK && i < machine->nics_per_switch; i++)
        status = add_nic(draft, machine->nic, index, ++bus);
    return status;
}

static weft_status_t add_numa_node(struct weft_draft *draft, const struct description *machine, int numa) {
    struct weft_item item = {.part = {.kind = WEFT_NUMA_NODE, .parent = WEFT_NOWHERE, .numa = numa}};
    int node, with_gpus = machine->switches / NUMA_NODES;
    weft_status_t status = weft_draft_add(draft, &item, &node);
    for (int i = 0; status == WEFT_OK && i < with_gpus + machine->switches_without_gpus / NUMA_NODES; i++)
        status = add_switch(draft, machine, node, 0x80 * numa + 0x10 * (i + 1),
                            i < with_gpus ? machine->gpus_per_switch : 0);
    return status;
}

static weft_status_t describe(const struct description *machine, struct weft_draft *draft) {
    weft_copy_name(draft->name, sizeof draft->name, machine->name);
    draft->domain_nodes = machine->domain_nodes;
    weft_status_t status = WEFT_OK;
    for (int numa = 0; status == WEFT_OK && numa < NUMA_NODES; numa++)
        status = add_numa_node(draft, machine, numa);
    for (int i = 0; status == WEFT_OK && i < machine->nvswitches; i++) {
        struct weft_item nvswitch = item_at(WEFT_NVSWITCH, WEFT_NOWHERE, i + 1, 0);
        if (machine->domain_nodes > 1) *nvswitch.part.pci = '\0'; /* it is elsewhere in the rack */
        status = weft_draft_add(draft, &nvswitch, NULL);
    }
    return status;
}

static void drop_prefix(struct weft_text *text, const char *prefix) {
    size_t length = strlen(prefix);
    if (text->length > length && weft_text_is((struct weft_text){text->start, length}, prefix))
        *text = (struct weft_text){text->start + length, text->length - length};
}

/* "AWS p6_b200.48xlarge" becomes "p6b200". Other sizes of an instance are other machines. */
static struct weft_text simplify(const char *name, char *buffer, size_t bytes) {
    static const char sizes[] = ".24xlarge|.24xl|.36xlarge|.36xl|.48xlarge|.48xl";
    struct weft_text typed = weft_text_trim(name), simple = {buffer, 0};
    for (size_t i = 0; i < typed.length && simple.length < bytes; i++) {
        if (weft_text_is((struct weft_text){typed.start + i, typed.length - i}, sizes)) break;
        if (!strchr("-_. ", typed.start[i])) buffer[simple.length++] = typed.start[i];
    }
    drop_prefix(&simple, "aws");
    drop_prefix(&simple, "ml");
    drop_prefix(&simple, "nvidia");
    return simple;
}

static const struct description *find(const char *name) {
    char buffer[64];
    struct weft_text simple = simplify(name, buffer, sizeof buffer);
    for (size_t i = 0; i < WEFT_LENGTH(descriptions); i++)
        if (weft_text_is(simple, descriptions[i].spellings)) return &descriptions[i];
    return NULL;
}

static weft_status_t refuse(const char *name) {
    weft_set_error("\"%.64s\" is not a built-in machine; use %s", name, descriptions[0].name);
    for (size_t i = 1; i < WEFT_LENGTH(descriptions); i++)
        weft_set_error("%s%s %s", weft_error_text(), i + 1 < WEFT_LENGTH(descriptions) ? "," : " or",
                       descriptions[i].name);
    return WEFT_INVALID_ARGUMENT;
}

weft_status_t weft_machine_recall(const char *name, struct weft_machine *machine) {
    *machine = (struct weft_machine){0};
    const struct description *description = find(name);
    if (!description) return refuse(name);

    struct weft_draft *draft;
    weft_status_t status = weft_draft_create(&draft);
    if (status == WEFT_OK) status = describe(description, draft);
    if (status == WEFT_OK) status = weft_draft_finish(draft, machine);
    free(draft);

    /* The defaults are part of the description, and no guess at a source. */
    while (machine->nguesses > 0) free(machine->guesses[--machine->nguesses]);
    return status;
}
