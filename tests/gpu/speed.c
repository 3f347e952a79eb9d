/* Times one kind of call, with a thread for each rank, and checks its output. */
#include "speed.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 64, MOST_ROUNDS = 99, LONG_BYTES = 16 << 20 };

static const char usage[] =
    "Usage: gpu_speed [-r RANKS] [-g GPUS] [-n CALLS] [-m ROUNDS] [-l] [-R] LIBNCCL WORK BYTES...\n"
    "WORK is copy, scale, all_reduce, reduce_scatter or all_to_all. -R registers the buffers as windows.\n"
    "The first line is the library's version. Each other has the input's BYTES, and the microseconds\n"
    "of a call among CALLS that run back to back. With -l follow those of a call in a graph, of a call\n"
    "and the wait for it, and of the host to enqueue it.\n";

static struct {
    int nranks, gpus, calls, rounds;
    bool latencies, registers;
    const struct work *work;
    char **sizes; /* ends with NULL */
    weft_unique_id_t id;
    pthread_barrier_t barrier;
} job = {.nranks = 1, .gpus = 1, .calls = 100, .rounds = 5};

/* Before and after whatever may wait for all kernels on a GPU: it must not hold up a rank that they wait for.
 */
static void meet(void) {
    pthread_barrier_wait(&job.barrier);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void enqueue(const struct rank *self, int calls) {
    for (int i = 0; i < calls; i++) job.work->enqueue(self);
}

static void finish(const struct rank *self) {
    ncclResult_t error = ncclSuccess;
    CUDA(cudaStreamSynchronize(self->stream));
    NCCL(CommGetAsyncError(self->comm, &error));
    require_nccl(job.work->name, error);
}

/* ---- Timers. Each returns the microseconds of `calls` calls. ---- */

typedef double timer(const struct rank *self, int calls);

/* By the GPU's clock. One call comes first, to bring the ranks into step. */
static double time_on_gpu(const struct rank *self, int calls, cudaGraphExec_t graph) {
    cudaEvent_t start, end;
    float milliseconds = 0;
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&end));
    meet();
    enqueue(self, 1);
    CUDA(cudaEventRecord(start, self->stream));
    graph ? CUDA(cudaGraphLaunch(graph, self->stream)) : enqueue(self, calls);
    CUDA(cudaEventRecord(end, self->stream));
    finish(self);
    meet();
    CUDA(cudaEventElapsedTime(&milliseconds, start, end));
    CUDA(cudaEventDestroy(start));
    CUDA(cudaEventDestroy(end));
    return 1e3 * milliseconds;
}

static double time_stream(const struct rank *self, int calls) {
    return time_on_gpu(self, calls, NULL);
}

static double time_graph(const struct rank *self, int calls) {
    cudaGraph_t captured;
    cudaGraphExec_t graph;
    CUDA(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeThreadLocal));
    enqueue(self, calls);
    CUDA(cudaStreamEndCapture(self->stream, &captured));
    CUDA(cudaGraphInstantiate(&graph, captured, 0));
    time_on_gpu(self, calls, graph); /* the first launch uploads it */
    double elapsed = time_on_gpu(self, calls, graph);
    CUDA(cudaGraphExecDestroy(graph));
    CUDA(cudaGraphDestroy(captured));
    return elapsed;
}

static double time_waits(const struct rank *self, int calls) {
    double start = now();
    for (int i = 0; i < calls; i++) enqueue(self, 1), finish(self);
    return now() - start;
}

static double time_host(const struct rank *self, int calls) {
    double start = now();
    enqueue(self, calls);
    double elapsed = now() - start;
    finish(self);
    return elapsed;
}

/* ---- Ranks ---- */

static double slowest(const struct rank *self, double own) {
    static double times[MOST_RANKS];
    times[self->rank] = own;
    meet();
    for (int rank = 0; rank < self->nranks; rank++)
        if (times[rank] > own) own = times[rank];
    meet();
    return own;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median round's slowest rank, after a round to warm up. */
static void report(const struct rank *self, timer *time_calls) {
    double rounds[1 + MOST_ROUNDS];
    int calls = self->count * sizeof(float) < LONG_BYTES ? job.calls : (job.calls + 4) / 5;
    write_buffers(self);
    meet();
    for (int i = 0; i <= job.rounds; i++) rounds[i] = slowest(self, time_calls(self, calls));
    check_output(self, job.work);
    qsort(rounds + 1, (size_t)job.rounds, sizeof *rounds, compare_times);
    if (self->rank == 0) printf(" %.3f", rounds[1 + job.rounds / 2] / calls);
}

static size_t parse_number(const char *text, size_t least, size_t most) {
    char *end = NULL;
    size_t number = strtoull(text, &end, 10);
    if (*end || number < least || number > most) give_up(text, "not a number, or out of range");
    return number;
}

static size_t parse_size(const char *text) {
    return parse_number(text, sizeof(float), (size_t)1 << 36);
}

/* The memory lasts until the process ends, and its registration as long as the communicator. */
static void *open_buffer(const struct rank *self) {
    size_t bytes = 0;
    void *buffer = NULL;
    ncclWindow_t window;
    for (char **size = job.sizes; *size; size++)
        if (parse_size(*size) > bytes) bytes = parse_size(*size);
    job.registers ? NCCL(MemAlloc(&buffer, bytes)) : CUDA(cudaMalloc(&buffer, bytes));
    meet();
    if (job.registers && !nccl.CommWindowRegister) give_up("-R", "the library has no windows");
    if (job.registers) NCCL(CommWindowRegister(self->comm, buffer, bytes, &window, 0));
    return buffer;
}

static void *run_rank(void *argument) {
    struct rank *self = argument;
    float two = 2;
    CUDA(cudaSetDevice(self->rank % job.gpus));
    CUDA(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
    NCCL(CommInitRank(&self->comm, self->nranks, job.id, self->rank));
    NCCL(RedOpCreatePreMulSum(&self->doubling, &two, WEFT_FLOAT32, WEFT_SCALAR_IMMEDIATE, self->comm));
    self->input = open_buffer(self);
    self->output = open_buffer(self);
    for (char **size = job.sizes; *size; size++) {
        self->count = parse_size(*size) / sizeof(float);
        if (self->rank == 0) printf("%s", *size);
        report(self, time_stream);
        if (job.latencies) report(self, time_graph), report(self, time_waits), report(self, time_host);
        if (self->rank == 0) puts("");
    }
    meet();
    NCCL(CommDestroy(self->comm));
    return NULL;
}

static bool parse_arguments(int argc, char **argv) {
    for (int flag; (flag = getopt(argc, argv, "r:g:n:m:lR")) != -1;) switch (flag) {
        case 'r': job.nranks = (int)parse_number(optarg, 1, MOST_RANKS); break;
        case 'g': job.gpus = (int)parse_number(optarg, 1, MOST_RANKS); break;
        case 'n': job.calls = (int)parse_number(optarg, 1, 1000000); break;
        case 'm': job.rounds = (int)parse_number(optarg, 1, MOST_ROUNDS); break;
        case 'l': job.latencies = true; break;
        case 'R': job.registers = true; break;
        default: return false;
        }
    if (argc - optind < 3) return false;
    job.work = find_work(argv[optind + 1]);
    job.sizes = argv + optind + 2;
    return job.work;
}

int main(int argc, char **argv) {
    static struct rank ranks[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    int version = 0;
    if (!parse_arguments(argc, argv)) return fputs(usage, stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    load_library(argv[optind]);
    NCCL(GetVersion(&version));
    printf("%d.%d.%d\n", version / 10000, version / 100 % 100, version % 100);
    NCCL(GetUniqueId(&job.id));
    int nranks = job.nranks;
    pthread_barrier_init(&job.barrier, NULL, (unsigned)nranks);
    for (int rank = 0; rank < nranks; rank++) {
        ranks[rank] = (struct rank){.rank = rank, .nranks = nranks};
        if (pthread_create(&threads[rank], NULL, run_rank, &ranks[rank]) != 0) give_up("a rank", "no thread");
    }
    for (int rank = 0; rank < nranks; rank++) pthread_join(threads[rank], NULL);
    return EXIT_SUCCESS;
}
