/* The calls that can be timed, and what each must leave in the output. */
#include "speed.h"

#include <stdlib.h>
#include <string.h>

/* Small integers, whose sums are exact in any order. */
static float input_of(int rank, size_t index) {
    return (float)((index + 17 * (size_t)rank) % 251 + 1);
}

static void copy(const struct rank *self) {
    CUDA(cudaMemcpyAsync(self->output, self->input, self->count * sizeof(float), cudaMemcpyDeviceToDevice,
                         self->stream));
}

static float copied(const struct rank *self, size_t index) {
    return input_of(self->rank, index);
}

static void sum(const struct rank *self) {
    NCCL(AllReduce(self->input, self->output, self->count, WEFT_FLOAT32, WEFT_SUM, self->comm, self->stream));
}

static float summed(const struct rank *self, size_t index) {
    float total = 0;
    for (int rank = 0; rank < self->nranks; rank++) total += input_of(rank, index);
    return total;
}

/* A lone rank's plain sum would be a copy. This one goes through the arithmetic. */
static void scale(const struct rank *self) {
    NCCL(AllReduce(self->input, self->output, self->count, WEFT_FLOAT32, self->doubling, self->comm,
                   self->stream));
}

static float scaled(const struct rank *self, size_t index) {
    return 2 * summed(self, index);
}

static void sum_block(const struct rank *self) {
    NCCL(ReduceScatter(self->input, self->output, self->count / (size_t)self->nranks, WEFT_FLOAT32, WEFT_SUM,
                       self->comm, self->stream));
}

static float summed_block(const struct rank *self, size_t index) {
    size_t block = self->count / (size_t)self->nranks;
    return index < block ? summed(self, (size_t)self->rank * block + index) : 0;
}

/* As sends and receives, which every version of NCCL has. */
static void exchange(const struct rank *self) {
    size_t block = self->count / (size_t)self->nranks;
    NCCL(GroupStart());
    for (int peer = 0; peer < self->nranks; peer++) {
        size_t start = (size_t)peer * block;
        NCCL(Send((float *)self->input + start, block, WEFT_FLOAT32, peer, self->comm, self->stream));
        NCCL(Recv((float *)self->output + start, block, WEFT_FLOAT32, peer, self->comm, self->stream));
    }
    NCCL(GroupEnd());
}

static float exchanged(const struct rank *self, size_t index) {
    size_t block = self->count / (size_t)self->nranks;
    if (index >= block * (size_t)self->nranks) return 0;
    return input_of((int)(index / block), (size_t)self->rank * block + index % block);
}

const struct work *find_work(const char *name) {
    static const struct work works[] = {{"copy", copy, copied},
                                        {"scale", scale, scaled},
                                        {"all_reduce", sum, summed},
                                        {"reduce_scatter", sum_block, summed_block},
                                        {"all_to_all", exchange, exchanged}};
    for (size_t i = 0; i < sizeof works / sizeof *works; i++)
        if (strcmp(works[i].name, name) == 0) return &works[i];
    return NULL;
}

static float *host_buffer(const struct rank *self) {
    float *values = malloc(self->count * sizeof *values);
    if (!values) give_up("a host buffer", "out of memory");
    return values;
}

void write_buffers(const struct rank *self) {
    float *values = host_buffer(self);
    size_t bytes = self->count * sizeof *values;
    for (size_t i = 0; i < self->count; i++) values[i] = input_of(self->rank, i);
    CUDA(cudaMemcpyAsync(self->input, values, bytes, cudaMemcpyHostToDevice, self->stream));
    CUDA(cudaMemsetAsync(self->output, 0, bytes, self->stream));
    CUDA(cudaStreamSynchronize(self->stream));
    free(values);
}

void check_output(const struct rank *self, const struct work *work) {
    float *values = host_buffer(self);
    CUDA(cudaMemcpyAsync(values, self->output, self->count * sizeof *values, cudaMemcpyDeviceToHost,
                         self->stream));
    CUDA(cudaStreamSynchronize(self->stream));
    for (size_t i = 0; i < self->count; i++)
        if (values[i] != work->expected(self, i)) give_up(work->name, "the output is wrong");
    free(values);
}
