#include "topology/sample.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const char *sample_file(const char *text) {
    static char path[32];
    static int fd = -1;
    if (fd >= 0) close(fd);
    fd = memfd_create("sample", MFD_CLOEXEC);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

struct weft_machine *read_sample(const char *text) {
    static struct weft_machine machine;
    weft_machine_free(&machine);
    assert_ok(weft_machine_read(sample_file(text), &machine));
    return &machine;
}

bool guessed(const struct weft_machine *machine, const char *words) {
    for (int i = 0; i < machine->nguesses; i++)
        if (strstr(machine->guesses[i], words)) return true;
    return false;
}

void assert_rails(const struct weft_machine *machine, const char *wanted) {
    char rails[1024] = "";
    FILE *out = fmemopen(rails, sizeof rails, "w");
    for (int gpu = 0; gpu < machine->ngpus; gpu++)
        for (int i = 0; i < machine->gpus[gpu].nrails; i++)
            fprintf(out, "%s%d", i > 0 ? "," : gpu > 0 ? " " : "", machine->gpus[gpu].rails[i]);
    fclose(out);
    assert_string_equal(rails, wanted);
}

uint64_t nearest_cpus(const struct weft_machine *machine, int gpu, uint64_t allowed) {
    uint64_t cpus[WEFT_CPU_MASK_WORDS] = {allowed};
    weft_machine_nearest_cpus(machine, machine->gpus[gpu].part, cpus);
    return cpus[0];
}
