/* Bad arguments and settings are refused by name, touch no buffer, and leave the communicator working. */
#include "api/trial.h"
#include "support/job.h"

#define REFUSED(call, words) EXPECT_ERROR(call, WEFT_INVALID_ARGUMENT, words)
#define SIZES(...) ((const size_t[]){__VA_ARGS__})

/* Only rank 0 makes the calls, so any that began would hang or break what follows. */
static void with_buffer(struct rank *self,
                        void (*refusals)(weft_comm_t comm, unsigned char *a, unsigned char *b)) {
    struct buffer buffer = buffer_open(512, (struct buffer_source){0});
    if (self->rank == 0) refusals(self->comm, buffer.data, buffer.data + 256);
    buffer_check(&buffer, "buffer");
    buffer_close(&buffer);
    check_collectives(self->comm, 10, 0);
}

static void refuse_collectives(weft_comm_t comm, unsigned char *a, unsigned char *b) {
    REFUSED(weft_all_reduce(a, b, 4, WEFT_INT32, WEFT_SUM, NULL, NULL),
            "weft_all_reduce: the communicator is NULL");
    REFUSED(weft_barrier(NULL, NULL), "communicator is NULL");
    REFUSED(weft_all_reduce(NULL, b, 4, WEFT_INT32, WEFT_SUM, comm, NULL), "input is NULL");
    REFUSED(weft_gather(a, NULL, 4, WEFT_INT32, 0, comm, NULL), "output is NULL");
    REFUSED(weft_all_reduce(a, b, 4, (weft_type_t)12, WEFT_SUM, comm, NULL), "type 12");
    REFUSED(weft_all_to_all(a, b, 4, (weft_type_t)263, comm, NULL), "type 263");
    REFUSED(weft_all_reduce(a, b, 4, WEFT_INT32, (weft_op_t)8, comm, NULL), "operator 8");
    REFUSED(weft_all_reduce(a, b, 4, WEFT_FLOAT32, WEFT_BXOR, comm, NULL), "integer types");
    REFUSED(weft_reduce(a, b, 4, WEFT_INT32, WEFT_SUM, 2, comm, NULL), "root is 2");
    REFUSED(weft_broadcast(a, b, 4, WEFT_INT32, -1, comm, NULL), "root is -1");
    REFUSED(weft_all_reduce(a, b, SIZE_MAX / 4 + 2, WEFT_INT32, WEFT_SUM, comm, NULL), "overflows");
    REFUSED(weft_all_gather(a, b, SIZE_MAX / 2 + 2, WEFT_INT8, comm, NULL), "overflows");
    REFUSED(weft_all_reduce(a, a + 15, 4, WEFT_INT32, WEFT_SUM, comm, NULL), "overlap");
    REFUSED(weft_all_to_all(a + 16, a, 4, WEFT_INT32, comm, NULL), "overlap");
    REFUSED(weft_all_gather(a + 16, a, 4, WEFT_INT32, comm, NULL), "overlap");
    REFUSED(weft_reduce_scatter(a, a + 16, 4, WEFT_INT32, WEFT_SUM, comm, NULL), "overlap");
}

static void refuse_uneven(weft_comm_t comm, unsigned char *a, unsigned char *b) {
    const size_t *four = SIZES(4, 4);
    REFUSED(weft_all_gather_v(a, b, NULL, WEFT_INT8, comm, NULL), "counts is NULL");
    REFUSED(weft_all_gather_v(a, b, SIZES(2, SIZE_MAX), WEFT_INT8, comm, NULL), "block 1 overflows");
    REFUSED(weft_reduce_scatter_v(a, a + 1, four, WEFT_INT8, WEFT_SUM, comm, NULL), "overlap");
    REFUSED(weft_all_to_all_v(a, four, NULL, b, four, SIZES(0, SIZE_MAX), WEFT_INT8, comm, NULL),
            "overflows");
    REFUSED(weft_all_to_all_v(a, four, NULL, b, four, SIZES(3, 0), WEFT_INT8, comm, NULL),
            "output block 1 and output block 0 overlap");
    REFUSED(weft_all_to_all_v(a, four, NULL, a, SIZES(4, 5), NULL, WEFT_INT8, comm, NULL), "overlap");
    REFUSED(weft_all_to_all_v(a, four, NULL, b, SIZES(3, 4), NULL, WEFT_INT8, comm, NULL), "sends itself");
    REFUSED(weft_all_to_all_v(a, four, NULL, NULL, four, NULL, WEFT_INT8, comm, NULL), "output is NULL");
}

static void refuse_the_rest(weft_comm_t comm, unsigned char *a, unsigned char *b) {
    weft_comm_t child;
    weft_op_t op;
    void *memory;
    REFUSED(weft_send(a, 1, WEFT_INT8, 2, comm, NULL), "peer is 2");
    REFUSED(weft_recv(b, 1, WEFT_INT8, -1, comm, NULL), "peer is -1");
    REFUSED(weft_send_tagged(a, 1, WEFT_INT8, 1, WEFT_ANY_TAG, comm, NULL), "tag is -1");
    REFUSED(weft_recv_tagged(b, 1, WEFT_INT8, 1, 0, &(weft_envelope_t){0}, comm, NULL), "envelope's size");
    REFUSED(weft_send(NULL, 1, WEFT_INT8, 1, comm, NULL), "input is NULL");
    REFUSED(weft_comm_split(comm, -2, 0, &child), "color is -2");
    REFUSED(weft_comm_rank(comm, NULL), "NULL");
    REFUSED(weft_comm_abort(NULL), "NULL");
    REFUSED(weft_comm_destroy(NULL), "NULL");
    REFUSED(weft_wait(NULL), "NULL");
    REFUSED(weft_mem_free(a), "not from weft_mem_alloc");
    EXPECT_ERROR(weft_mem_alloc(&memory, SIZE_MAX - 5), WEFT_OUT_OF_MEMORY, "more memory");
    REFUSED(weft_mem_alloc_on(&memory, 1, -7), "the device is -7");

    /* As a GPU's memory is to the host. */
    const void *unreadable = (void *)4096;
    REFUSED(weft_op_create_premul_sum(&op, unreadable, WEFT_INT32, WEFT_SCALAR_DEFERRED, comm),
            "not host memory");
    REFUSED(weft_op_create_premul_sum(&op, unreadable, WEFT_INT32, WEFT_SCALAR_IMMEDIATE, comm),
            "not host memory");
    EXPECT_OK(weft_op_create_premul_sum(&op, a, WEFT_INT32, WEFT_SCALAR_IMMEDIATE, comm));
    REFUSED(weft_all_reduce(a, b, 1, WEFT_FLOAT32, op, comm, NULL), "created for int32");
    EXPECT_OK(weft_op_destroy(op, comm));
    REFUSED(weft_all_reduce(a, b, 1, WEFT_INT32, op, comm, NULL), "destroyed");
    REFUSED(weft_op_destroy(op, comm), "destroyed");
}

static void bad_arguments(struct rank *self) {
    with_buffer(self, refuse_collectives);
    with_buffer(self, refuse_uneven);
    with_buffer(self, refuse_the_rest);
}

static void bad_starts(struct rank *self) {
    static const char *const cases[][2] = {{"WEFT_LANES=many", "WEFT_LANES"},
                                           {"WEFT_ALGO=rign", "rign"},
                                           {"WEFT_ROOT=127.0.0.1", "host:port"},
                                           {"WEFT_ROOT=127.0.0.1:70000", "port"},
                                           {"WEFT_RANK=1", "WEFT_WORLD_SIZE is only 1"},
                                           {"WEFT_ROOT=", "WEFT_ROOT is not set"}};
    weft_comm_t comm = (weft_comm_t)self;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        configure(self, cases[i][0]);
        REFUSED(weft_comm_init_from_env(&comm), cases[i][1]);
        EXPECT(!comm);
    }
    weft_unique_id_t id;
    configure(self, "WEFT_ROOT= WEFT_SOCKET_IFNAME==l");
    REFUSED(weft_get_unique_id(&id), "matches no interface; this host has");
    configure(self, NULL);
    id = share_id(self);
    REFUSED(weft_comm_init_rank(&comm, 2, id, 2), "rank is 2");
    REFUSED(weft_comm_init_rank(&comm, WEFT_MAX_RANKS + 1, id, 0), "rank count");
    REFUSED(weft_comm_init_rank(&comm, 2, (weft_unique_id_t){{0}}, 0), "unique id");
    REFUSED(weft_comm_init_rank(NULL, 1, id, 0), "NULL");
    EXPECT_OK(weft_comm_init_rank(&self->comm, 1, id, 0));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(bad_arguments, "aa"),
        JOB(bad_starts, "a", .unjoined = true,
            .settings = "WEFT_ROOT=127.0.0.1:9 WEFT_RANK=0 WEFT_WORLD_SIZE=1"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
