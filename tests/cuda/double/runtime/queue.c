#include "runtime/queue.h"

#include <signal.h>
#include <string.h>

cudaStream_t all_streams;
static pthread_cond_t task_done = PTHREAD_COND_INITIALIZER;

/* Keys for the work of streams that are gone, which still comes before a later wait for the device, and if
 * they were blocking, before the legacy stream's. */
static char gone[MOST_DEVICES], gone_blocking[MOST_DEVICES];

void task_hold(struct task **holder, struct task *task) {
    struct task *old = *holder;
    if (task) task->users++;
    *holder = task;
    if (old && --old->users == 0) free(old);
}

cudaError_t task_query(struct task *task) {
    if (!task) return cudaSuccess;
    if (!task->done) return cudaErrorNotReady;
    sanitizer_acquire(&task->done_key);
    return (cudaError_t)devices[task->device].fault;
}

cudaError_t task_await(struct task *task) {
    if (!task) return cudaSuccess;
    task->users++;
    while (!task->done) runtime_wait(&task_done);
    cudaError_t error = task_query(task);
    if (--task->users == 0) free(task);
    return error;
}

static void add_awaited(struct task *task, struct task *awaited) {
    if (!awaited) return;
    task->awaited = resized(task->awaited, (task->awaited_count + 1) * sizeof(struct task *));
    task->awaited[task->awaited_count++] = awaited;
    awaited->users++;
}

static void await_all(struct task *task, bool tell_sanitizer) {
    for (size_t i = 0; i < task->awaited_count; i++) {
        while (!task->awaited[i]->done) runtime_wait(&task_done);
        if (tell_sanitizer) sanitizer_acquire(&task->awaited[i]->done_key);
        task_hold(&task->awaited[i], NULL);
    }
    free(task->awaited);
}

static void run_first(cudaStream_t stream, struct fibers *fibers) {
    struct task *task = stream->first;
    await_all(task, true);
    sanitizer_acquire(&task->submit_key);
    if (stream->legacy) sanitizer_acquire(&gone_blocking[stream->device]);
    runtime_unlock();
    sanitizer_hide_accesses(true);
    work_run(&task->work, stream->device, fibers);
    sanitizer_hide_accesses(false);
    runtime_lock();
    sanitizer_release(&task->done_key);
    free(task->work.held);
    stream->unfinished_kernels -= task->work.kind == WORK_KERNEL;
    task->done = true;
    task->done_at = ptx_nanoseconds();
    stream->first = task->next;
    task_hold(&task, NULL);
    pthread_cond_broadcast(&task_done);
}

static void forget(cudaStream_t stream) {
    cudaStream_t *link = &all_streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    task_hold(&stream->last, NULL);
    pthread_cond_destroy(&stream->has_work);
    free(stream);
}

static void *serve(void *argument) {
    cudaStream_t stream = argument;
    struct fibers fibers = {0};
    runtime_lock();
    while (stream->first || !stream->closed) {
        if (stream->first)
            run_first(stream, &fibers);
        else
            runtime_wait(&stream->has_work);
    }
    sanitizer_release(&gone[stream->device]);
    if (stream->blocking) sanitizer_release(&gone_blocking[stream->device]);
    forget(stream);
    fibers_shrink(&fibers, 0);
    free(fibers.all);
    runtime_unlock();
    return NULL;
}

static void start_thread(cudaStream_t stream) {
    sigset_t blocked, before; /* the program's signals are for its own threads */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, stream) != 0) give_up("cannot start a stream's thread");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    stream->has_thread = true;
}

cudaStream_t queue_open(int device, bool blocking) {
    static unsigned long long opened;
    cudaStream_t stream = zeroed(sizeof *stream);
    *stream =
        (struct CUstream_st){.next = all_streams, .id = ++opened, .device = device, .blocking = blocking};
    pthread_cond_init(&stream->has_work, NULL);
    return all_streams = stream;
}

void queue_close(cudaStream_t stream) {
    stream->closed = true;
    if (stream->has_thread)
        pthread_cond_signal(&stream->has_work);
    else
        forget(stream);
}

static void close_at_thread_exit(void *per_thread) {
    cudaStream_t *streams = per_thread;
    runtime_lock();
    for (int device = 0; device < MOST_DEVICES; device++)
        if (streams[device]) queue_close(streams[device]);
    memset(streams, 0, MOST_DEVICES * sizeof(cudaStream_t));
    runtime_unlock();
}

static cudaStream_t per_thread_stream(void) {
    static _Thread_local cudaStream_t streams[MOST_DEVICES];
    static pthread_key_t key;
    static bool has_key;
    if (!has_key) has_key = pthread_key_create(&key, close_at_thread_exit) == 0;
    if (has_key) pthread_setspecific(key, streams);
    if (!streams[current_device]) streams[current_device] = queue_open(current_device, true);
    return streams[current_device];
}

static cudaStream_t legacy_stream(void) {
    static cudaStream_t streams[MOST_DEVICES];
    if (!streams[current_device]) streams[current_device] = queue_open(current_device, true);
    streams[current_device]->legacy = true;
    return streams[current_device];
}

cudaError_t queue_find(cudaStream_t handle, cudaStream_t *stream) {
    if (!handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
        *stream = handle == cudaStreamPerThread ? per_thread_stream() : legacy_stream();
        return cudaSuccess;
    }
    for (*stream = all_streams; *stream; *stream = (*stream)->next)
        if ((*stream)->handle == handle && !(*stream)->closed) return cudaSuccess;
    return cudaErrorInvalidResourceHandle;
}

static bool implicitly_ordered(cudaStream_t one, cudaStream_t other) {
    return one->device == other->device && one->blocking && other->blocking && one->legacy != other->legacy;
}

struct task *queue_push(cudaStream_t stream, const struct work *work, struct task *after) {
    struct task *task = zeroed(sizeof *task);
    *task = (struct task){.users = 1, .device = stream->device};
    if (work) task->work = work_copy(work);
    stream->unfinished_kernels += task->work.kind == WORK_KERNEL;
    add_awaited(task, after);
    for (cudaStream_t other = all_streams; other; other = other->next)
        if (implicitly_ordered(stream, other)) add_awaited(task, other->last);
    sanitizer_release(&task->submit_key);
    *(stream->first ? &stream->last->next : &stream->first) = task;
    task_hold(&stream->last, task);
    if (!stream->has_thread) start_thread(stream);
    pthread_cond_signal(&stream->has_work);
    return task;
}

void queue_await_room(cudaStream_t stream) {
    while (stream->unfinished_kernels >= settings.queue_depth) runtime_wait(&task_done);
}

void queue_drain_device(int device, bool tell_sanitizer) {
    struct task drain = {0};
    for (cudaStream_t stream = all_streams; stream; stream = stream->next)
        if (stream->device == device) add_awaited(&drain, stream->last);
    await_all(&drain, tell_sanitizer);
    if (tell_sanitizer) sanitizer_acquire(&gone[device]);
}
