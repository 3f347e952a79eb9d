/* What `weft plan` shares with `weft topo`. */
#ifndef WEFT_CLI_TOPO_H
#define WEFT_CLI_TOPO_H

#include "topology/machine.h"

/* The machine of --input or of --machine, or this one if both are NULL. It stays zeroed on failure. With a
 * `name`, any failure is the command line's; without one, it is a file's or a setting's. */
weft_status_t weft_choose_machine(const char *input, const char *name, struct weft_machine *machine);

#endif
