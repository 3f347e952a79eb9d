/* Where the log's lines go. */
#include "base/log.h"
#include "base/log_file.h"
#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* ---- Each test runs in a directory of its own, with standard error in the file "stderr" ---- */

static char directory[32], host[256];
static int real_stderr;
static bool is_on_nfs;

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's choice */
int __wrap_fstatfs(int fd, struct statfs *system);
int __wrap_fstatfs(int fd, struct statfs *system) {
    system->f_type = is_on_nfs ? NFS_SUPER_MAGIC : TMPFS_MAGIC;
    return fd < 0;
}

static void log_to(const char *variable, const char *name) {
    struct weft_settings settings;
    setenv(variable, name, 1);
    assert_int_equal(weft_settings_read(&settings), WEFT_OK);
}

static int enter(void **state) {
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/weft-test-XXXXXX");
    if (!mkdtemp(directory) || chdir(directory) != 0) return -1;
    clearenv();
    log_to("WEFT_DEBUG", "info");
    int file = open("stderr", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    real_stderr = dup(STDERR_FILENO);
    return dup2(file, STDERR_FILENO) < 0 || close(file) != 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

/* Ends the capture, so that a failure or a sanitizer can speak. */
static void restore_stderr(void) {
    dup2(real_stderr, STDERR_FILENO);
}

static int leave(void **state) {
    (void)state;
    restore_stderr();
    close(real_stderr);
    is_on_nfs = false;
    weft_log_set_callback(NULL, NULL);
    return chdir("/") != 0 || nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0;
}

/* Of the lines in a file, those that have `words`. Each line must be whole. */
WEFT_PRINTF(2, 3) static int count_in(const char *words, const char *format, ...) {
    char path[512], line[2 * WEFT_LOG_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    int count = 0;
    while (file && fgets(line, sizeof line, file)) {
        assert_true(strncmp(line, "weft ", 5) == 0 && strchr(line, '\n'));
        count += strstr(line, words) != NULL;
    }
    if (file) fclose(file);
    return count;
}

static void await_success(pid_t child) {
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* ---- Files ---- */

static void placeholders_name_the_file(void **state) {
    (void)state;
    setenv("SLURM_PROCID", "0", 1);
    setenv("RANK", "12", 1);
    setenv("WEFT_DEBGU", "info", 1);
    log_to("NCCL_DEBUG_FILE", "%h.%p.%r.%%p.%x%");
    assert_int_equal(mkdir("elsewhere", 0700) || chdir("elsewhere"), 0);
    log_to("WEFT_DEBUG", "info");
    weft_log(WEFT_LOG_INFO, "two\nlines");
    weft_log(WEFT_LOG_TRACE, "too fine");
    assert_int_equal(count_in("", "../%s.%d.12.%%p.%%x%%", host, getpid()), 2);
    assert_int_equal(count_in("warning: WEFT_DEBGU", "../%s.%d.12.%%p.%%x%%", host, getpid()), 1);
    assert_int_equal(count_in("info: two\\x0alines", "../%s.%d.12.%%p.%%x%%", host, getpid()), 1);
    assert_int_equal(count_in("", "../stderr"), 0);
}

static void a_forked_child_has_its_own_file_and_rank(void **state) {
    (void)state;
    log_to("WEFT_DEBUG_FILE", "%p-%r");
    weft_log(WEFT_LOG_INFO, "without a rank");
    weft_log_file_offer_rank(3);
    weft_log_file_offer_rank(0);
    weft_log(WEFT_LOG_INFO, "parent");
    pid_t child = fork();
    if (child == 0) {
        weft_log_file_offer_rank(4);
        weft_log(WEFT_LOG_INFO, "child");
        _exit(0);
    }
    await_success(child);
    weft_log(WEFT_LOG_INFO, "parent");
    assert_int_equal(count_in("without a rank", "stderr"), 1);
    assert_int_equal(count_in("parent", "%d-3", getpid()), 2);
    assert_int_equal(count_in("child", "%d-4", child), 1);
}

static void ranks_share_a_file(void **state) {
    enum { RANKS = 4, LINES = 200 };
    (void)state;
    pid_t ranks[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        if ((ranks[rank] = fork()) != 0) continue;
        log_to("WEFT_DEBUG_FILE", "all");
        for (int line = 0; line < LINES; line++) weft_log(WEFT_LOG_INFO, "%*d ends", 7 * line, rank);
        _exit(0);
    }
    for (int rank = 0; rank < RANKS; rank++) await_success(ranks[rank]);
    assert_int_equal(count_in(" ends\n", "all"), RANKS * LINES);
}

static void hosts_share_no_file_on_nfs(void **state) {
    (void)state;
    is_on_nfs = true;
    log_to("WEFT_DEBUG_FILE", "shared");
    for (int i = 0; i < 2; i++) weft_log(WEFT_LOG_INFO, "a line");
    log_to("WEFT_DEBUG_FILE", "own-%h");
    weft_log(WEFT_LOG_INFO, "a line");
    assert_int_equal(count_in("a line", "shared.%s", host), 2);
    assert_int_equal(count_in("a line", "own-%s", host), 1);
    assert_int_equal(count_in("is on NFS", "stderr"), 1);
}

static void a_file_that_fails_loses_no_line(void **state) {
    (void)state;
    assert_int_equal(mkfifo("unread", 0600), 0);
    const char *names[] = {"missing/log", "/dev/full", "unread", "/dev/stderr"};
    for (size_t i = 0; i < 2 * WEFT_LENGTH(names); i++) {
        log_to("WEFT_DEBUG_FILE", names[i / 2]);
        errno = EDOM;
        weft_log(WEFT_LOG_INFO, "a line");
        assert_int_equal(errno, EDOM);
    }
    assert_int_equal(count_in("a line", "stderr"), 2 * WEFT_LENGTH(names));
    assert_int_equal(count_in("WEFT_DEBUG_FILE: cannot write", "stderr"), 3);
    assert_int_equal(count_in("missing/log: No such file", "stderr"), 1);
    assert_int_equal(count_in("/dev/full: No space", "stderr"), 1);
}

/* ---- The callback ---- */

static void misbehave(void *context, weft_log_level_t level, const char *message) {
    snprintf(context, 64, "%d %s %d", (int)level, message, weft_log_set_callback(NULL, NULL));
    weft_set_error("the callback's");
    weft_log(WEFT_LOG_INFO, "from within");
}

static void a_callback_takes_the_lines_and_cannot_deadlock(void **state) {
    (void)state;
    char heard[64] = "";
    log_to("WEFT_DEBUG_FILE", "file");
    weft_set_error("the caller's");
    assert_true(weft_log_set_callback(misbehave, heard));
    weft_log(WEFT_LOG_INFO, "a\033b");
    assert_string_equal(heard, "1 a\\x1bb 0");
    assert_string_equal(weft_error_text(), "the caller's");
    assert_int_equal(count_in("", "file"), 1);
    assert_int_equal(count_in("from within", "file"), 1);
}

static atomic_bool is_over;
static atomic_int lines_heard;

static void count_line(void *context, weft_log_level_t level, const char *message) {
    (void)level, (void)message;
    ++*(int *)context;
    lines_heard++;
}

static void *chatter(void *context) {
    for (; !is_over; usleep(10)) {
        weft_log(WEFT_LOG_INFO, "chatter");
        ++*(int *)context;
    }
    return NULL;
}

/* Sanitizers see a context that is used after it is freed, or by two threads at once. */
static void callbacks_change_and_forks_come_while_threads_log(void **state) {
    (void)state;
    restore_stderr();
    log_to("WEFT_DEBUG_FILE", "one");
    pthread_t threads[2];
    int said[2] = {0}, heard = 0;
    for (int i = 0; i < 2; i++) assert_int_equal(pthread_create(&threads[i], NULL, chatter, &said[i]), 0);
    for (int round = 0; round < 20; round++) {
        int *count = calloc(1, sizeof *count), before = lines_heard;
        weft_log_set_callback(count_line, count);
        while (lines_heard < before + 10) usleep(100);
        pid_t child = fork();
        if (child == 0) weft_log(WEFT_LOG_INFO, "child"), _exit(0);
        await_success(child);
        weft_log_set_callback(NULL, NULL);
        heard += *count;
        free(count);
        weft_log_file_set(round % 2 ? "one" : "other");
    }
    is_over = true;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    assert_int_equal(heard + count_in("chatter", "one") + count_in("chatter", "other"), said[0] + said[1]);
    assert_int_equal(count_in("child", "one") + count_in("child", "other"), 20);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(placeholders_name_the_file),
        TEST(a_forked_child_has_its_own_file_and_rank),
        TEST(ranks_share_a_file),
        TEST(hosts_share_no_file_on_nfs),
        TEST(a_file_that_fails_loses_no_line),
        TEST(a_callback_takes_the_lines_and_cannot_deadlock),
        TEST(callbacks_change_and_forks_come_while_threads_log),
    };
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    return cmocka_run_group_tests(tests, NULL, NULL);
}
