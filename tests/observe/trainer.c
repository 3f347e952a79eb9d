/* A job to watch: trainer NAME BYTES all-reduces until it is killed, and stays after a failure. Signals make
 * a rank misbehave: USR1 switches a delay of 20 ms a step, USR2 makes its next call differ, HUP switches a
 * pause between calls, ALRM makes it receive from the next rank, and URG makes it start such a receive and
 * go on. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/weft.h>

enum { STEP_US = 2000, DELAY_US = 20000, WARM_STEPS = 20 };

static volatile sig_atomic_t switched[NSIG];

static void flip(int number) {
    switched[number] = !switched[number];
}

static void start_receive(weft_comm_t comm, int peer) {
    static float word;
    weft_request_t request;
    weft_group_start();
    weft_recv(&word, 1, WEFT_FLOAT32, peer, comm, NULL);
    if (weft_group_end_async(&request) == WEFT_OK) puts("listening"), fflush(stdout);
}

static weft_status_t step(weft_comm_t comm, int next, float *data, size_t count) {
    usleep(STEP_US + (switched[SIGUSR1] ? DELAY_US : 0));
    if (switched[SIGURG]) flip(SIGURG), start_receive(comm, next);
    while (switched[SIGHUP]) usleep(STEP_US);
    if (switched[SIGALRM]) return weft_recv(data, 1, WEFT_FLOAT32, next, comm, NULL);
    return weft_all_reduce(data, data, count - (size_t)switched[SIGUSR2], WEFT_FLOAT32, WEFT_SUM, comm, NULL);
}

int main(int argc, char **argv) {
    static const int numbers[] = {SIGUSR1, SIGUSR2, SIGHUP, SIGALRM, SIGURG};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) signal(numbers[i], flip);
    if (argc != 3) return 2;
    size_t count = strtoul(argv[2], NULL, 10) / sizeof(float);
    float *data = calloc(count, sizeof *data);
    weft_comm_t comm = NULL;
    int rank = 0, nranks = 1;
    weft_status_t status = weft_comm_init_from_env(&comm);
    if (status == WEFT_OK) status = weft_comm_set_name(comm, argv[1]);
    if (status == WEFT_OK) weft_comm_rank(comm, &rank), weft_comm_count(comm, &nranks);
    for (long steps = 0; status == WEFT_OK; steps++) {
        status = step(comm, (rank + 1) % nranks, data, count);
        if (steps == WARM_STEPS) puts("running"), fflush(stdout);
    }
    printf("failed: %s\n", weft_last_error());
    fflush(stdout);
    for (;;) pause();
}
