/* Starting a job's ranks on this machine. */
#ifndef WEFT_CLI_LAUNCH_H
#define WEFT_CLI_LAUNCH_H

#include "cli/command_line.h"

#include <stdbool.h>

enum { WEFT_MOST_LOCAL_RANKS = 1024 };

struct weft_launch {
    const char *tool; /* for messages */
    int nranks;
    int nnodes; /* simulated; 0 leaves WEFT_HOSTID alone */
    bool bind;  /* each rank to a CPU of its own, if there are enough */

    /* Runs in each new process, and returns its exit status. */
    int (*run)(void *argument);
    void *argument;

    bool joins; /* the ranks take this process's place in the job that started it */
};

/* Waits for all ranks, and ends the rest soon after one fails. Returns the first failure's exit status. */
int weft_launch(const struct weft_launch *launch);

/* For a tool that times collectives on two buffers of this size. Given neither ranks nor nodes, it runs as
 * one rank of the job that started it, if one did. Otherwise it launches its own, two by default. */
int weft_join_or_launch(struct weft_launch launch, size_t buffer_bytes);

#endif
