/* Tuning tables: what is read, what is refused, and what they do to the choice. */
#include "plan/tuning.h"

#include "plan/clusters.h"
#include "support/unit.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const char table[] = "weft-tuning 1\n"
                            "\n"
                            "job ranks=4 nodes=1 device=host\n"
                            "# collective   from     algorithm\n"
                            "all_reduce     0        halving\n"
                            "\n"
                            "job ranks=4 nodes=2 device=host\n"
                            "# collective   from     algorithm\n"
                            "all_reduce     1K       tree\n"
                            "all_reduce     1M       ring\n"
                            "all_reduce     4M       auto\n"
                            "all_to_all     0        ring\n";

static char path[64];

static const char *file_of(const char *text, size_t bytes) {
    static int fd = -1;
    if (fd >= 0) close(fd);
    fd = memfd_create("table", MFD_CLOEXEC);
    assert_int_equal(write(fd, text, bytes), bytes);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

static weft_status_t read_text(const char *text, size_t bytes, char **printed) {
    struct weft_tuning tuning = {0};
    size_t length = 0;
    weft_status_t status = weft_tuning_read(file_of(text, bytes), &tuning);
    FILE *out = printed ? open_memstream(printed, &length) : NULL;
    if (out) weft_tuning_print(&tuning, out);
    if (out) fclose(out);
    weft_tuning_free(&tuning);
    return status;
}

static void assert_reads_as_table(const char *text, const char *comments) {
    char wanted[512];
    snprintf(wanted, sizeof wanted, "weft-tuning 1\n%s%s", comments, strchr(table, '\n') + 1);
    char *printed = NULL;
    assert_ok(read_text(text, strlen(text), &printed));
    assert_string_equal(printed, wanted);
    free(printed);
}

static void a_table_reads_the_same_however_it_was_edited(void **state) {
    (void)state;
    assert_reads_as_table(table, "");
    assert_reads_as_table(
        "\xef\xbb\xbf# mine\r\nWeft-Tuning 1\r\nJOB nodes = 2, ranks = 4\r\nAllToAll\t0\tRing # why not\r\n"
        "all_reduce 4 MiB AUTO\rall-reduce,1024,tree\nall_reduce 1m ring\nall_reduce 1M ring\n"
        "weft-tuning 1\njob ranks=4 nodes=1\nall_reduce 0 halving",
        "# mine\n# why not\n");
}

#define assert_text_refused(text, words) assert_refused(read_text(text, sizeof(text) - 1, NULL), words)
#define HEAD "weft-tuning 1\njob ranks=4 nodes=2\n"

static void a_bad_table_names_its_fault(void **state) {
    (void)state;
    assert_text_refused("", "empty");
    assert_text_refused("<system/>", "line 1: this is not a tuning table");
    assert_text_refused("w\0e\0f\0t\0", "not plain text");
    assert_text_refused("weft-tuning 2\n", "the format is 2");
    assert_text_refused("weft-tuning 1\r\nall_reduce 0 ring", "line 2: a line such as \"job");
    assert_text_refused("weft-tuning 1\njob ranks=4\n", "a job needs");
    assert_text_refused("weft-tuning 1\njob ranks=4 nodes=2 gpus=8\n", "no \"gpus\"");
    assert_text_refused(HEAD "sum 0 ring", "\"sum\" is not a collective");
    assert_text_refused(HEAD "all_reduce 0", "line 3: an entry is");
    assert_text_refused(HEAD "all_reduce lots ring", "\"lots\"");
    assert_text_refused(HEAD "all_reduce 1,024 ring", "the size");
    assert_text_refused(HEAD "all_reduce 0 rin", "\"rin\" is not an algorithm of all_reduce");
    assert_text_refused(HEAD "all_reduce 1K ring\nall_reduce 1024 tree",
                        "line 4: this job's all_reduce from 1K is ring");
    struct weft_tuning tuning = {0};
    assert_refused(weft_tuning_read("/dev/zero", &tuning), "over 1 MiB");
    assert_refused(weft_tuning_read("/", &tuning), "Is a directory");
}

static struct weft_choice choose(struct weft_settings settings, const char *layout, size_t bytes) {
    snprintf(settings.tuning_file, sizeof settings.tuning_file, "%s", file_of(table, strlen(table)));
    struct weft_cluster cluster = lettered_cluster(layout, settings.deterministic);
    struct weft_planner *planner = planner_for(&cluster, &settings);
    struct weft_choice choice =
        weft_planner_choose(planner, &(struct weft_question){WEFT_ALL_REDUCE, bytes, 4, 4, false});
    weft_planner_destroy(planner);
    weft_cluster_free(&cluster);
    return choice;
}

#define WITH(...) ((struct weft_settings){__VA_ARGS__})

static void entries_hold_for_their_job_and_their_sizes(void **state) {
    (void)state;
    assert_string_equal(choose(WITH(0), "aabb", KIB - 1).reason, "cost");
    assert_string_equal(choose(WITH(0), "aabb", KIB).algorithm->name, "tree");
    assert_string_equal(choose(WITH(0), "aabb", MIB).algorithm->name, "ring");
    assert_string_equal(choose(WITH(0), "aabb", 4 * MIB).reason, "cost");
    assert_string_equal(choose(WITH(0), "aaaa", KIB).algorithm->name, "halving");
    assert_string_equal(choose(WITH(0), "aab", KIB).reason, "cost");
}

static void settings_overrule_the_table(void **state) {
    (void)state;
    assert_string_equal(choose(WITH(.algo = "doubling"), "aabb", KIB).algorithm->name, "doubling");
    assert_string_not_equal(choose(WITH(.nccl_algo = "^Tree"), "aabb", KIB).algorithm->name, "tree");
    assert_string_equal(choose(WITH(.deterministic = true), "aabb", KIB).reason, "cost");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_table_reads_the_same_however_it_was_edited),
                                       cmocka_unit_test(a_bad_table_names_its_fault),
                                       cmocka_unit_test(entries_hold_for_their_job_and_their_sizes),
                                       cmocka_unit_test(settings_overrule_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
