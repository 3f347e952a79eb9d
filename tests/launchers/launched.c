/* A user's program, whose arguments are its steps:
 *   weft                     makes a communicator from the environment, and checks it
 *   regrow                   the same, after replacing its last rank
 *   mpi_init, mpi_finalize   call the library that TEST_MPI_LIBRARY names
 *   child_exits, child_weft  fork a child that does nothing, or the first step
 * Any other step fails. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

/* The last rank leaves, and comes back as a newcomer. */
static bool regrow(weft_comm_t *comm) {
    weft_comm_t rest = NULL;
    int rank = 0, nranks = 0;
    if (weft_comm_rank(*comm, &rank) != WEFT_OK || weft_comm_count(*comm, &nranks) != WEFT_OK ||
        weft_comm_split(*comm, rank < nranks - 1 ? 0 : WEFT_SPLIT_NO_COLOR, rank, &rest) != WEFT_OK)
        return false;
    weft_comm_destroy(*comm);
    if (!rest) return weft_comm_init_from_env(comm) == WEFT_OK;
    weft_status_t status = weft_comm_grow(rest, nranks, NULL, WEFT_SAME_RANK, comm);
    weft_comm_destroy(rest);
    return status == WEFT_OK;
}

static bool use_weft(bool regrows) {
    weft_comm_t comm = NULL;
    int rank = 0, nranks = 0, nnodes = 0, sum = 0;
    bool worked = weft_comm_init_from_env(&comm) == WEFT_OK && (!regrows || regrow(&comm)) &&
                  weft_comm_rank(comm, &rank) == WEFT_OK && weft_comm_count(comm, &nranks) == WEFT_OK &&
                  weft_comm_node_count(comm, &nnodes) == WEFT_OK &&
                  weft_all_reduce(&rank, &sum, 1, WEFT_INT32, WEFT_SUM, comm, NULL) == WEFT_OK;
    if (worked)
        printf("rank %d of %d on %d nodes has the sum %d\n", rank, nranks, nnodes, sum);
    else
        fprintf(stderr, "%s\n", weft_last_error());
    fflush(stdout);
    if (comm) weft_comm_destroy(comm);
    return worked;
}

/* MPI_Finalize takes no arguments, and ignores these. */
static bool call_mpi(const char *name) {
    const char *path = getenv("TEST_MPI_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    int (*function)(void *, void *) = NULL;
    if (library) *(void **)&function = dlsym(library, name);
    if (!function) fprintf(stderr, "TEST_MPI_LIBRARY has no %s\n", name);
    return function && function(NULL, NULL) == 0;
}

static bool run_child(bool uses_weft) {
    pid_t child = fork();
    if (child == 0) exit(!uses_weft || use_weft(false) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool take_step(const char *step) {
    if (strcmp(step, "child_exits") == 0) return run_child(false);
    if (strcmp(step, "child_weft") == 0) return run_child(true);
    if (strcmp(step, "mpi_init") == 0) return call_mpi("MPI_Init");
    if (strcmp(step, "mpi_finalize") == 0) return call_mpi("MPI_Finalize");
    if (strcmp(step, "regrow") == 0) return use_weft(true);
    return strcmp(step, "weft") == 0 && use_weft(false);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (!take_step(argv[i])) return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
