/* Training that outlives a rank, with no checkpoint. The survivors shrink the communicator and grow it again;
 * a replacement starts as any rank does, and gets the state from a peer.
 *
 * Start each rank so that it is replaced when it dies. With the arguments "2 40", rank 2 is killed at step
 * 40:
 *
 *     export WEFT_ROOT=localhost:29500 WEFT_WORLD_SIZE=4
 *     for rank in 0 1 2 3; do until WEFT_RANK=$rank ./recover 2 40; do :; done & done; wait
 */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

enum { WEIGHTS = 4, STEPS = 100, BATCH = 16 };

/* All ranks hold the same, so any can hand it on. */
struct state {
    int step;
    float weights[WEIGHTS], momentum[WEIGHTS];
};

struct job {
    weft_comm_t comm;
    int rank, nranks;
    int fatal_step; /* or -1 */
    struct state state;
};

static float draw(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (float)(*seed >> 40) / (1 << 23) - 1;
}

/* Least squares for the weights 1, 2, 3, 4. Step and rank fix the batch, so a replacement draws the same. */
static void find_gradient(const struct job *job, float gradient[WEIGHTS]) {
    uint64_t seed = (uint64_t)job->state.step << 32 | (uint64_t)job->rank;
    for (int sample = 0; sample < BATCH; sample++) {
        float inputs[WEIGHTS], error = draw(&seed);
        for (int i = 0; i < WEIGHTS; i++) {
            inputs[i] = draw(&seed);
            error += (job->state.weights[i] - (float)(i + 1)) * inputs[i];
        }
        for (int i = 0; i < WEIGHTS; i++) gradient[i] += error * inputs[i] / BATCH;
    }
}

/* The state changes only after the call has succeeded. */
static weft_status_t take_step(struct job *job) {
    struct state *state = &job->state;
    float gradient[WEIGHTS] = {0};
    find_gradient(job, gradient);
    if (state->step == job->fatal_step) raise(SIGKILL);
    weft_status_t status =
        weft_all_reduce(gradient, gradient, WEIGHTS, WEFT_FLOAT32, WEFT_AVG, job->comm, NULL);
    if (status != WEFT_OK) return status;
    for (int i = 0; i < WEIGHTS; i++) {
        state->momentum[i] = 0.5F * state->momentum[i] + gradient[i];
        state->weights[i] -= 0.2F * state->momentum[i];
    }
    state->step++;
    return WEFT_OK;
}

/* A call may succeed on some ranks and fail on others, so even survivors can be a step apart. */
static weft_status_t catch_up(struct job *job) {
    int64_t furthest = (int64_t)job->state.step * job->nranks + job->rank;
    struct state newest = job->state;
    weft_status_t status = weft_all_reduce(&furthest, &furthest, 1, WEFT_INT64, WEFT_MAX, job->comm, NULL);
    if (status != WEFT_OK) return status;
    int source = (int)(furthest % job->nranks);
    status = weft_broadcast(&newest, &newest, sizeof newest, WEFT_UINT8, source, job->comm, NULL);
    if (status != WEFT_OK) return status;
    if (job->state.step == 0 && newest.step > 0) {
        printf("rank %d: got step %d from rank %d\n", job->rank, newest.step, source);
        job->fatal_step = -1;
    }
    job->state = newest;
    return WEFT_OK;
}

static weft_status_t train(struct job *job) {
    weft_status_t status = catch_up(job);
    while (status == WEFT_OK && job->state.step < STEPS) status = take_step(job);
    return status;
}

/* With no id, the grow meets at the job's own address, which is where a new process goes. */
static weft_status_t replace_the_lost(struct job *job) {
    weft_comm_t next = NULL;
    weft_status_t status = weft_comm_shrink(job->comm, NULL, 0, &next);
    if (status != WEFT_OK) return status;
    weft_comm_destroy(job->comm);
    job->comm = next;

    status = weft_comm_grow(job->comm, job->nranks, NULL, job->rank, &next);
    if (status != WEFT_OK) return status;
    weft_comm_destroy(job->comm);
    job->comm = next;
    return WEFT_OK;
}

static weft_status_t run(struct job *job) {
    weft_status_t status = train(job);
    while (status == WEFT_PEER_FAILED) {
        printf("rank %d: %s\n", job->rank, weft_last_error());
        status = replace_the_lost(job);
        if (status == WEFT_OK) status = train(job);
    }
    return status;
}

int main(int argc, char **argv) {
    struct job job = {.fatal_step = -1};
    setvbuf(stdout, NULL, _IOLBF, 0);
    weft_status_t status = weft_comm_init_from_env(&job.comm);
    if (status == WEFT_OK) {
        weft_comm_rank(job.comm, &job.rank);
        weft_comm_count(job.comm, &job.nranks);
        if (argc == 3 && strtol(argv[1], NULL, 10) == job.rank)
            job.fatal_step = (int)strtol(argv[2], NULL, 10);
        status = run(&job);
    }

    const float *weights = job.state.weights;
    if (status == WEFT_OK)
        printf("rank %d: weights %.9g %.9g %.9g %.9g\n", job.rank, weights[0], weights[1], weights[2],
               weights[3]);
    else
        fprintf(stderr, "%s\n", weft_last_error());
    if (job.comm) weft_comm_destroy(job.comm);
    return status != WEFT_OK;
}
