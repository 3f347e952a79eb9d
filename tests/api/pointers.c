/* What a host communicator remembers of the buffers that it has checked. */
#include "api/checks.h"
#include "support/job.h"

#include <sys/mman.h>

/* Or each call would ask the kernel again, which takes ten times as long as a small one. */
static void buffers_of_one_place_are_both_known(struct rank *self) {
    size_t apart = 2 * MIB * WEFT_KNOWN_GRANULES;
    char *input =
        mmap(NULL, apart + MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(input != MAP_FAILED && !weft_is_known_readable(self->comm, input));
    EXPECT_OK(weft_all_reduce(input, input + apart, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL));
    EXPECT(weft_is_known_readable(self->comm, input) && weft_is_known_readable(self->comm, input + apart));
    EXPECT(munmap(input, apart + MIB) == 0);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {JOB(buffers_of_one_place_are_both_known, "a")};
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
