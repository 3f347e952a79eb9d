/* What Weft makes of an environment. */
#include "control/launcher.h"

#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TORCH "RANK=5 WORLD_SIZE=8 MASTER_ADDR=master MASTER_PORT=29500 "
#define TORCHRUN TORCH "LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none "
#define BATCH "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=6 "
#define SRUN                                                                       \
    BATCH "SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1 " \
          "SLURM_STEP_NODELIST=n[07-08] "
#define MPIRUN                                                                    \
    "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=0 " \
    "OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_NAMESPACE=a "
#define HYDRA "PMI_RANK=6 PMI_SIZE=7 PMI_FD=9 MPI_LOCALRANKID=2 "
#define PYTORCH_JOB "RANK=1 WORLD_SIZE=16 MASTER_ADDR=master MASTER_PORT=23456 PET_NODE_RANK=1 PET_NNODES=2 "
#define INDEXED_JOB "JOB_COMPLETION_INDEX=3 WEFT_WORLD_SIZE=4 WEFT_ROOT=job-0.job:29500 "

static struct weft_settings settings;
static struct weft_launcher launcher;

/* Of two assignments to a variable, the later counts. */
static weft_status_t detect(const char *assignments) {
    char copy[2048], *rest = copy;
    snprintf(copy, sizeof copy, "%s", assignments);
    clearenv();
    for (char *each; (each = strtok_r(rest, " ", &rest));) {
        const char *name = strsep(&each, "=");
        assert_int_equal(setenv(name, each, 1), 0);
    }
    assert_ok(weft_settings_read(&settings));
    return weft_launcher_detect(&settings, &launcher);
}

static void expect_found(const char *assignments, const char *words) {
    assert_ok(detect(assignments));
    assert_true(weft_launcher_is_present(&settings));
    struct weft_launcher_text found = weft_launcher_text(&launcher);
    if (!strstr(found.text, words))
        fail_msg("%s\ngives \"%s\", which lacks \"%s\"", assignments, found.text, words);
}

static void each_family(void **state) {
    (void)state;
    expect_found(TORCHRUN, "torchrun: rank 5 of 8, local rank 1, meeting at master:");
    expect_found(TORCH, "PyTorch's variables: rank 5 of 8, meeting at master:");
    expect_found(SRUN, "Slurm: rank 3 of 4, local rank 1, meeting at n07:");
    expect_found(MPIRUN, "Open MPI: rank 2 of 3, local rank 0, meeting by an id");
    expect_found(HYDRA, "Hydra: rank 6 of 7, local rank 2, meeting by an id");
    expect_found(PYTORCH_JOB, "Kubeflow: rank 1 of 2, meeting at master:");
    expect_found(
        "PET_NODE_RANK=2 PET_NNODES=3 PET_MASTER_ADDR=pod PET_MASTER_PORT=29500 JOB_COMPLETION_INDEX=2",
        "Kubeflow: rank 2 of 3, meeting at pod:");
    expect_found(INDEXED_JOB, "an Indexed Job: rank 3 of 4, meeting at job-0.job:29500");
    expect_found(TORCH "MASTER_ADDR=fd00::1", "at [fd00::1]:");
}

static void one_node_meets_on_loopback(void **state) {
    (void)state;
    expect_found(TORCHRUN "LOCAL_WORLD_SIZE=8", "at 127.0.0.1:");
    expect_found(SRUN "SLURM_STEP_NODELIST=n07", "at 127.0.0.1:");
    expect_found(MPIRUN "OMPI_COMM_WORLD_LOCAL_SIZE=3", "at 127.0.0.1:");
}

static void the_inner_launcher_wins(void **state) {
    (void)state;
    expect_found(SRUN TORCHRUN, "torchrun: rank 5 of 8, local rank 1,");
    expect_found(SRUN TORCHRUN "SLURM_STEP_NUM_TASKS=8", "torchrun: rank 5 of 8");
    expect_found(MPIRUN TORCHRUN, "torchrun");
    expect_found(PYTORCH_JOB TORCHRUN, "torchrun: rank 5 of 8");
    expect_found(SRUN MPIRUN, "Open MPI");
    expect_found(SRUN HYDRA, "Hydra");
    expect_found(PYTORCH_JOB MPIRUN, "Open MPI");
    expect_found(SRUN TORCH, "PyTorch's variables: rank 5 of 8, meeting");
    expect_found(PYTORCH_JOB "RANK=11 LOCAL_RANK=3", "PyTorch's variables: rank 11 of 16, local rank 3");
}

static void lookalikes_do_not_count(void **state) {
    (void)state;
    expect_found(SRUN TORCH "RANK=0 WORLD_SIZE=4", "Slurm: rank 3 of 4");
    expect_found(SRUN "MASTER_ADDR=master MASTER_PORT=1 WORLD_SIZE=32", "Slurm: rank 3 of 4");
    expect_found(SRUN "PMI_RANK=3 PMI_SIZE=4 PMI_FD=9 PMIX_RANK=3", "Slurm");
    static const char *const shells[] = {BATCH, SRUN "SLURM_STEP_ID=4294967290",
                                         SRUN "SLURM_PTY_PORT=9 SLURM_TASK_PID=0"};
    for (size_t i = 0; i < LENGTH(shells); i++) {
        assert_refused(detect(shells[i]), "start the program with srun");
        assert_false(weft_launcher_is_present(&settings));
    }
    assert_refused(detect("RANK=1 WORLD_SIZE=2"), "WEFT_ROOT is not set");
    assert_false(weft_launcher_is_present(&settings));

    char on_a_terminal[512];
    snprintf(on_a_terminal, sizeof on_a_terminal, SRUN "SLURM_PTY_PORT=9 SLURM_TASK_PID=%d", getpid());
    expect_found(on_a_terminal, "Slurm");
}

static void settings_override_piece_by_piece(void **state) {
    (void)state;
    expect_found(HYDRA "WEFT_ROOT=root:5", "Hydra: rank 6 of 7, local rank 2, meeting at root:5");
    expect_found(SRUN "SLURM_STEP_NODELIST=[ WEFT_ROOT=root:5",
                 "rank 3 of 4, local rank 1, meeting at root:5");
    assert_string_equal(launcher.job, "");
    expect_found(SRUN "WEFT_RANK=1", "Slurm: rank 1 of 4, meeting at n07:");
    expect_found(SRUN "WEFT_WORLD_SIZE=9", "Slurm: rank 3 of 9,");
    expect_found("RANK=1 WORLD_SIZE=2 WEFT_ROOT=root:5", "rank 1 of 2, meeting at root:5");
    expect_found(TORCHRUN "RANK=x WEFT_RANK=0 WEFT_WORLD_SIZE=2 WEFT_ROOT=root:5",
                 "Weft's settings: rank 0 of 2,");
    expect_found(SRUN "WEFT_PORT_RANGE=50000-50009", "n07:50000-50009");
    expect_found(SRUN "WEFT_PORT_RANGE=50000-50999", "n07:50000-50063");
}

static void lists_of_hosts(void **state) {
    (void)state;
    expect_found(SRUN "SLURM_STEP_NODELIST=a,b", "at a:");
    expect_found(SRUN "SLURM_STEP_NODELIST=n[001,007-015],m3", "at n001:");
    expect_found(SRUN "SLURM_STEP_NODELIST=login.x,n[1-2]", "at login.x:");
    expect_found(SRUN "SLURM_STEP_NODELIST=rack[2-3]-n[07,11-15]-ib,z", "at rack2-n07-ib:");
    expect_found(SRUN "SLURM_DISTRIBUTION=arbitrary SLURM_HOSTFILE=/no/such", "at n07:");
    static const char *const bad[] = {"", ",a", "n[", "n[]", "n[1-2", "n[a-b]", "n]", "n[1[2]]"};
    char text[1024];
    for (size_t i = 0; i < LENGTH(bad); i++) {
        snprintf(text, sizeof text, SRUN "SLURM_STEP_NODELIST=%s", bad[i]);
        assert_refused(detect(text), "SLURM_STEP_NODELIST");
    }
    snprintf(text, sizeof text, SRUN "SLURM_STEP_NODELIST=%0250d[1234567-1234568]", 0);
    assert_refused(detect(text), "SLURM_STEP_NODELIST");
}

static bool meet_each_other(const char *one, const char *other) {
    assert_ok(detect(one));
    struct weft_launcher first = launcher;
    assert_ok(detect(other));
    return strcmp(first.root, launcher.root) == 0 && strcmp(first.job, launcher.job) == 0;
}

static void jobs_stay_apart(void **state) {
    (void)state;
    assert_true(meet_each_other(SRUN, SRUN "SLURM_PROCID=0 SLURMD_NODENAME=n07"));
    assert_false(meet_each_other(SRUN, SRUN "SLURM_STEP_ID=3"));
    assert_false(meet_each_other(SRUN, SRUN "SLURM_JOB_ID=78"));
    assert_true(meet_each_other(TORCHRUN, TORCHRUN "RANK=0 TORCHELASTIC_RESTART_COUNT=1"));
    assert_false(meet_each_other(TORCHRUN, TORCHRUN "MASTER_PORT=29501"));
    assert_false(meet_each_other(TORCHRUN, TORCHRUN "TORCHELASTIC_RUN_ID=other"));
    assert_false(meet_each_other(MPIRUN, MPIRUN "PMIX_NAMESPACE=b"));
}

static void only_kubernetes_waits_for_names(void **state) {
    (void)state;
    assert_ok(detect(TORCH));
    assert_false(launcher.name_may_lag);
    assert_ok(detect(TORCH "KUBERNETES_SERVICE_HOST=api"));
    assert_true(launcher.name_may_lag);
    assert_ok(detect(INDEXED_JOB));
    assert_true(launcher.name_may_lag);
}

static void errors_name_the_variable(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {TORCHRUN "RANK=-1", "RANK \"-1\""},
        {TORCHRUN "RANK=8", "RANK is 8, but WORLD_SIZE is only 8"},
        {TORCHRUN "WORLD_SIZE=0", "WORLD_SIZE \"0\""},
        {TORCHRUN "LOCAL_RANK=first", "LOCAL_RANK \"first\""},
        {TORCHRUN "MASTER_ADDR=", "MASTER_ADDR is not set"},
        {TORCH "MASTER_PORT=70000", "MASTER_PORT \"70000\""},
        {SRUN "SLURM_PROCID=", "SLURM_PROCID is not set"},
        {SRUN "WEFT_WORLD_SIZE=2", "SLURM_PROCID is 3, but WEFT_WORLD_SIZE is only 2"},
        {SRUN "SLURM_PROCID=0 SLURMD_NODENAME=n08", "task 0 is on n08"},
        {MPIRUN "OMPI_COMM_WORLD_SIZE=99999999999", "OMPI_COMM_WORLD_SIZE"},
        {SRUN HYDRA "PMI_FD=", "PMI_FD is not set"},
        {PYTORCH_JOB "PET_NNODES=1:4", "PET_NNODES \"1:4\""},
        {INDEXED_JOB "WEFT_ROOT=", "WEFT_ROOT is not set, and an Indexed Job"},
        {INDEXED_JOB "WEFT_WORLD_SIZE=", "WEFT_WORLD_SIZE is not set"},
        {"WEFT_ROOT=root:5 WEFT_WORLD_SIZE=2", "WEFT_RANK is not set"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(detect(cases[i][0]), cases[i][1]);
        assert_true(weft_launcher_is_present(&settings));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_family),
        cmocka_unit_test(one_node_meets_on_loopback),
        cmocka_unit_test(the_inner_launcher_wins),
        cmocka_unit_test(lookalikes_do_not_count),
        cmocka_unit_test(settings_override_piece_by_piece),
        cmocka_unit_test(lists_of_hosts),
        cmocka_unit_test(jobs_stay_apart),
        cmocka_unit_test(only_kubernetes_waits_for_names),
        cmocka_unit_test(errors_name_the_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
