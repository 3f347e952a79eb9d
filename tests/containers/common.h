/* What the tests of containers have in common. */
#ifndef TESTS_CONTAINERS_COMMON_H
#define TESTS_CONTAINERS_COMMON_H

#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"
#include "support/log.h"

#include <sys/types.h>

/* Collective: messages of every kind that a channel has, from plain memory and from the library's. */
void check_traffic(const struct rank *self, unsigned ranks_with_library_memory);

void expect_nodes(const struct rank *self, int nnodes);

/* Without "." and "..". */
int count_entries(const char *directory);

/* A child that dies with its parent. */
pid_t start_child(void);

/* Waits for it, and returns its status as waitpid() gives it. */
int reap(pid_t child);

/* Whether a child process can do this. */
bool is_possible(bool (*attempt)(void));

/* Prints the reason, and returns the exit status of a skipped test. */
int skip_because(const char *reason);

#endif
