#include "bench.h"

static weft_status_t all_reduce(const struct call *c) {
    return weft_all_reduce(c->input, c->output, c->count, c->type, c->op, c->comm, c->stream);
}

static weft_status_t reduce_scatter(const struct call *c) {
    return weft_reduce_scatter(c->input, c->output, c->count, c->type, c->op, c->comm, c->stream);
}

static weft_status_t all_gather(const struct call *c) {
    return weft_all_gather(c->input, c->output, c->count, c->type, c->comm, c->stream);
}

static weft_status_t broadcast(const struct call *c) {
    return weft_broadcast(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static weft_status_t reduce(const struct call *c) {
    return weft_reduce(c->input, c->output, c->count, c->type, c->op, c->root, c->comm, c->stream);
}

static weft_status_t gather(const struct call *c) {
    return weft_gather(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static weft_status_t scatter(const struct call *c) {
    return weft_scatter(c->input, c->output, c->count, c->type, c->root, c->comm, c->stream);
}

static weft_status_t all_to_all(const struct call *c) {
    return weft_all_to_all(c->input, c->output, c->count, c->type, c->comm, c->stream);
}

static weft_status_t all_to_all_v(const struct call *c) {
    return weft_all_to_all_v(c->input, c->counts, NULL, c->output, c->counts, NULL, c->type, c->comm,
                             c->stream);
}

/* The group's end returns any failure within it. */
static weft_status_t send_recv(const struct call *c) {
    weft_group_start();
    weft_send(c->input, c->count, c->type, (c->rank + 1) % c->nranks, c->comm, c->stream);
    weft_recv(c->output, c->count, c->type, (c->rank + c->nranks - 1) % c->nranks, c->comm, c->stream);
    return weft_group_end();
}

static weft_status_t barrier(const struct call *c) {
    return weft_barrier(c->comm, c->stream);
}

static double whole(double nranks) {
    (void)nranks;
    return 1;
}

static double others_share(double nranks) {
    return (nranks - 1) / nranks;
}

static double twice_others_share(double nranks) {
    return 2 * others_share(nranks);
}

const struct benchmark benchmarks[] = {
    {"all_reduce", "allreduce", all_reduce, twice_others_share, .reduces = true},
    {"reduce_scatter", "reducescatter", reduce_scatter, others_share, .split_input = true, .reduces = true},
    {"all_gather", "allgather", all_gather, others_share, .split_output = true},
    {"broadcast", "broadcast|bcast", broadcast, whole, FROM_ROOT, .has_root = true},
    {"reduce", "reduce", reduce, whole, .reduces = true, .has_root = true, .root_output = true},
    {"gather", "gather", gather, others_share, .split_output = true, .has_root = true, .root_output = true},
    {"scatter", "scatter", scatter, others_share, FROM_ROOT, .split_input = true, .has_root = true},
    {"all_to_all", "alltoall", all_to_all, others_share, .split_input = true, .split_output = true},
    {"all_to_all_v", "alltoallv", all_to_all_v, others_share, .split_input = true, .split_output = true},
    {"send_recv", "sendrecv", send_recv, whole, FROM_PREVIOUS, .never_in_place = true, .unplanned = true},
    {"barrier", "barrier", barrier, whole, .never_in_place = true, .moves_nothing = true},
    {0},
};
