/* The ways to show a machine on standard output, and the words that they share. */
#ifndef WEFT_CLI_TOPO_VIEWS_H
#define WEFT_CLI_TOPO_VIEWS_H

#include "topology/machine.h"

void weft_show_text(const struct weft_machine *machine);
void weft_show_json(const struct weft_machine *machine);
void weft_show_dot(const struct weft_machine *machine);

struct weft_vertex_label {
    char text[256];
};

/* "GPU 3 H100", "NIC 5 efa rdmap79s0", "PCIe switch". */
struct weft_vertex_label weft_part_label(const struct weft_machine *machine, int part);

/* "rail of GPU 0,1", or empty. */
struct weft_vertex_label weft_rail_label(const struct weft_machine *machine, int nic);

/* As nvidia-smi has it: "NV18", "PIX", "SYS". `gpu` is one end of the path. */
struct weft_vertex_label weft_path_label(struct weft_path path, const struct weft_gpu *gpu);

/* Prints "0-47,96-143", or nothing if the nearest CPUs are unknown. */
void weft_print_nearest_cpus(const struct weft_machine *machine, int part);
bool weft_knows_nearest_cpus(const struct weft_machine *machine, int part);

/* A part's place in `gpus` or `nics`, or -1. */
int weft_gpu_at(const struct weft_machine *machine, int part);
int weft_nic_at(const struct weft_machine *machine, int part);

int weft_count_parts(const struct weft_machine *machine, enum weft_part_kind kind);

#endif
