/* NVTX ranges, as the tool in profiler.c sees them. */
#include "cuda/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void expect_ranges(const char *wanted) {
    void *profiler = dlopen(PROFILER, RTLD_NOW | RTLD_NOLOAD);
    char *transcript = profiler ? dlsym(profiler, "transcript") : NULL;
    if (!transcript || strcmp(transcript, wanted) != 0)
        FAIL("got %s", transcript ? transcript : "no profiler");
    *transcript = '\0';
    dlclose(profiler);
}

static void each_launch_is_in_a_range(struct rank *self) {
    char *buffer = mirror_open(NULL, 64);
    int peer = 1 - self->rank;
    EXPECT_OK((self->rank ? weft_recv(buffer, 2, WEFT_INT32, 0, self->comm, own_stream())
                          : weft_send(buffer, 2, WEFT_INT32, 1, self->comm, own_stream())));
    expect_ranges(self->rank ? "[Weft: recv(8 bytes, from rank 0)]" : "[Weft: send(8 bytes, to rank 1)]");
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_send(buffer, 8, WEFT_INT8, peer, self->comm, own_stream()));
    EXPECT_OK(weft_all_reduce(buffer + 32, buffer + 32, 8, WEFT_FLOAT32, WEFT_SUM, self->comm, own_stream()));
    EXPECT_OK(weft_recv(buffer + 8, 8, WEFT_INT8, peer, self->comm, own_stream()));
    EXPECT_OK(weft_group_end());
    expect_ranges("[Weft: all_reduce(count 8, float32, sum)][Weft: send_recv(2 calls, 16 bytes)]");
    wait_for_stream();
    meet(self);

    /* A call that fails must close its range too. */
    if (self->rank == 1) return;
    EXPECT_ERROR(weft_send(buffer, 1, WEFT_INT8, 0, self->comm, own_stream()), WEFT_MISMATCH, "pair up");
    expect_ranges("[Weft: send(1 bytes, to rank 0)]");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {JOB(each_launch_is_in_a_range, "aa")};
    setenv("NVTX_INJECTION64_PATH", PROFILER, 1);
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
