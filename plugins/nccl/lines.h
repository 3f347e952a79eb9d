/* Running a group's tasks. Those of one communicator form a line, which keeps their order. The lines run side
 * by side. */
#ifndef WEFT_NCCL_LINES_H
#define WEFT_NCCL_LINES_H

#include "task.h"

struct nccl_line;

/* Makes a task as nccl_task_new() does, and adds it. *lines starts as NULL. */
ncclResult_t nccl_lines_add(struct nccl_line **lines, const struct nccl_task *draft);

/* Runs and frees them, and returns their first failure, or else ncclInProgress if some go on in the
 * background. If `earlier` is a failure, all tasks but the endings fail with it instead. */
ncclResult_t nccl_lines_run(struct nccl_line *lines, const struct nccl_failure *earlier);

#endif
