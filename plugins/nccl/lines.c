#include "lines.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct nccl_line {
    struct nccl_line *next;
    struct nccl_task *first, *last;
    bool blocks; /* if any of its tasks does */
    bool has_thread, is_in_background;
    pthread_t thread;
    struct nccl_failure veto, failure;
};

ncclResult_t nccl_lines_add(struct nccl_line **lines, const struct nccl_task *draft) {
    while (*lines && (!draft->comm || (*lines)->first->comm != draft->comm)) lines = &(*lines)->next;
    struct nccl_line *line = *lines ? *lines : calloc(1, sizeof *line);
    if (!line) {
        nccl_task_drop(draft);
        return nccl_fail_memory(draft->function);
    }
    struct nccl_task *task = NULL;
    ncclResult_t result = nccl_task_new(draft, &task);
    if (result != ncclSuccess) {
        if (!*lines) free(line);
        return result;
    }
    *(line->first ? &line->last->next_in_line : &line->first) = task;
    line->last = task;
    line->blocks |= task->blocks;
    *lines = line;
    return ncclSuccess;
}

static void run_line(struct nccl_line *line) {
    for (struct nccl_task *task = line->first, *next; task; task = next) {
        next = task->next_in_line;
        ncclResult_t result = task->ends_comm ? ncclSuccess : nccl_failure_report(&line->veto);
        if (result == ncclSuccess) result = task->run(task);
        nccl_failure_keep(&line->failure, result);
        nccl_task_finish(task, result, line->is_in_background);
    }
}

/* ---- Threads ---- */

static void *serve_line(void *argument) {
    struct nccl_line *line = argument;
    /* Ranks that began while another's thread could not start would wait for it until the timeout. */
    nccl_lock();
    nccl_unlock();
    run_line(line);
    if (line->is_in_background) free(line);
    return NULL;
}

static ncclResult_t start_thread(struct nccl_line *line) {
    sigset_t all, before; /* the program's signals are not for this thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&line->thread, NULL, serve_line, line);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    line->has_thread = error == 0;
    if (line->has_thread) return ncclSuccess;
    return nccl_fail(ncclSystemError, "%s: cannot start a thread for each communicator: %s",
                     line->first->function, strerror(error));
}

static void put_in_background(struct nccl_line *line) {
    line->is_in_background = true;
    for (struct nccl_task *task = line->first; task; task = task->next_in_line)
        nccl_task_put_in_background(task);
    pthread_detach(line->thread);
}

/* Leaves in the list those that are to be waited for, and returns whether there were others. */
static bool start_lines(struct nccl_line **lines, struct nccl_failure *veto) {
    bool needs_threads = (*lines)->next || !(*lines)->blocks, any_in_background = false;
    nccl_lock();
    for (struct nccl_line *line = *lines; line && needs_threads && veto->result == ncclSuccess;
         line = line->next)
        nccl_failure_keep(veto, start_thread(line));
    for (struct nccl_line *line; (line = *lines);) {
        line->veto = *veto;
        if (line->blocks || veto->result != ncclSuccess) {
            lines = &line->next;
            continue;
        }
        *lines = line->next;
        put_in_background(line);
        any_in_background = true;
    }
    nccl_unlock();
    return any_in_background;
}

ncclResult_t nccl_lines_run(struct nccl_line *lines, const struct nccl_failure *earlier) {
    struct nccl_failure failure = *earlier;
    bool any_in_background = lines && start_lines(&lines, &failure);
    for (struct nccl_line *line = lines, *next; line; line = next) {
        next = line->next;
        if (line->has_thread)
            pthread_join(line->thread, NULL);
        else
            run_line(line);
        nccl_failure_keep(&failure, nccl_failure_report(&line->failure));
        free(line);
    }
    if (failure.result != ncclSuccess) return nccl_failure_report(&failure);
    return any_in_background ? ncclInProgress : ncclSuccess;
}
