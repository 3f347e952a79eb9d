#include "topology/machine/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

weft_status_t weft_draft_create(struct weft_draft **draft) {
    *draft = calloc(1, sizeof **draft);
    return *draft ? WEFT_OK : weft_fail_memory("a machine's description");
}

weft_status_t weft_draft_add(struct weft_draft *draft, const struct weft_item *item, int *index) {
    if (draft->nitems == WEFT_MOST_ITEMS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d devices and bridges",
                         WEFT_MOST_ITEMS);
    if (weft_is_device(item->part.kind) && weft_draft_find_device(draft, item->part.pci) != WEFT_NOWHERE)
        return weft_fail(WEFT_INVALID_ARGUMENT, "two devices have the address %s", item->part.pci);
    if (item->part.kind == WEFT_GPU && weft_draft_count(draft, WEFT_GPU) == WEFT_MOST_GPUS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d GPUs", WEFT_MOST_GPUS);
    if (index) *index = draft->nitems;
    draft->items[draft->nitems++] = *item;
    return WEFT_OK;
}

weft_status_t weft_draft_add_nvlink(struct weft_draft *draft, int gpu, int to, double rate) {
    if (draft->nnvlinks == WEFT_MOST_NVLINKS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d NVLinks", WEFT_MOST_NVLINKS);
    draft->nvlinks[draft->nnvlinks++] = (struct weft_nvlink){gpu, to, rate};
    draft->items[gpu].nvlinks_are_known = true;
    return WEFT_OK;
}

weft_status_t weft_draft_add_switch_link(struct weft_draft *draft, int gpu, const char *pci, double rate) {
    int to = *pci ? weft_draft_find_device(draft, pci) : WEFT_HIDDEN_SWITCH;
    if (to == WEFT_NOWHERE) {
        struct weft_item nvswitch = {.part = {.kind = WEFT_NVSWITCH, .parent = WEFT_NOWHERE}};
        snprintf(nvswitch.part.pci, sizeof nvswitch.part.pci, "%s", pci);
        weft_status_t status = weft_draft_add(draft, &nvswitch, &to);
        if (status != WEFT_OK) return status;
    }
    if (to >= 0 && draft->items[to].part.kind == WEFT_UNIDENTIFIED)
        draft->items[to].part.kind = WEFT_NVSWITCH;
    return weft_draft_add_nvlink(draft, gpu, to, rate);
}

void weft_draft_forget_nvlinks(struct weft_draft *draft, int gpu) {
    int kept = 0;
    for (int i = 0; i < draft->nnvlinks; i++)
        if (draft->nvlinks[i].gpu != gpu) draft->nvlinks[kept++] = draft->nvlinks[i];
    draft->nnvlinks = kept;
}

int weft_draft_find_device(const struct weft_draft *draft, const char *pci) {
    for (int i = 0; *pci && i < draft->nitems; i++)
        if (weft_is_device(draft->items[i].part.kind) && strcmp(draft->items[i].part.pci, pci) == 0) return i;
    return WEFT_NOWHERE;
}

int weft_draft_find_numa(const struct weft_draft *draft, int numa) {
    for (int i = 0; i < draft->nitems; i++)
        if (draft->items[i].part.kind == WEFT_NUMA_NODE && draft->items[i].part.numa == numa) return i;
    return WEFT_NOWHERE;
}

int weft_draft_root(const struct weft_draft *draft, int item) {
    while (draft->items[item].part.parent != WEFT_NOWHERE) item = draft->items[item].part.parent;
    return item;
}

int weft_draft_count(const struct weft_draft *draft, enum weft_part_kind kind) {
    int count = 0;
    for (int i = 0; i < draft->nitems; i++) count += draft->items[i].part.kind == kind;
    return count;
}

void weft_draft_guess(struct weft_draft *draft, const char *format, ...) {
    if (draft->nguesses == WEFT_MOST_GUESSES) return;
    char *sentence = draft->guesses[draft->nguesses];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, WEFT_GUESS_BYTES, format, arguments);
    va_end(arguments);
    for (int i = 0; i < draft->nguesses; i++)
        if (strcmp(draft->guesses[i], sentence) == 0) return;
    draft->nguesses++;
}

void weft_copy_name(char *out, size_t bytes, const char *name) {
    size_t length = strnlen(name, bytes - 1);
    for (size_t i = 0; i < length; i++) out[i] = (char)(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
    out[length] = '\0';
}

bool weft_mask_is_empty(const uint64_t mask[WEFT_CPU_MASK_WORDS]) {
    for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++)
        if (mask[word]) return false;
    return true;
}
