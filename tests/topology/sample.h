/* Small machines written in place, and checks on the result. */
#ifndef TESTS_TOPOLOGY_SAMPLE_H
#define TESTS_TOPOLOGY_SAMPLE_H

#include "topology/machine.h"

#include "support/unit.h"

/* NCCL's XML. An address is "bus:device.function", and a link has 16 lanes of so many GT/s. */
#define SYSTEM(cpus) "<system version='1'>" cpus "</system>"
#define CPU(numa, inside) "<cpu numaid='" #numa "'>" inside "</cpu>"
#define PCI(address, ids, speed, inside) \
    "<pci busid='0000:" address "' " ids " link_speed='" #speed " GT/s' link_width='16'>" inside "</pci>"
#define SWITCH(address, speed, inside) PCI(address, "class='0x060400'", speed, inside)
#define GPU_WITH(address, id, inside) \
    PCI(address, "class='0x030200' vendor='0x10de' device='" #id "'", 32, inside)
#define GPU(address) GPU_WITH(address, 0x2330, "")
#define EFA(address, id) PCI(address, "class='0x020000' vendor='0x1d0f' device='" #id "'", 32, "")
#define INFINIBAND(address, speed) PCI(address, "class='0x020700'", speed, "")

#define assert_rate(rate, wanted) assert_float_equal(rate, wanted, 0.06)

/* The name of a file that holds `text` until the next call. */
const char *sample_file(const char *text);

/* This is kept until the next call. */
struct weft_machine *read_sample(const char *text);

bool guessed(const struct weft_machine *machine, const char *words);

/* Each GPU's rails, as places in `nics`: "0,1 2,3". */
void assert_rails(const struct weft_machine *machine, const char *wanted);

/* Those that it picks from the first 64 CPUs. */
uint64_t nearest_cpus(const struct weft_machine *machine, int gpu, uint64_t allowed);

#endif
