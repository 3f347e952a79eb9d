#include "rig.h"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define FABRIC(name, version) ((__typeof__(&(name)))look_up(#name, version))

enum { SECONDS_ALLOWED = 60, QUIET_MICROSECONDS = 30000, MOST_CONTEXTS = 4096 };

struct side a, b;

static void *look_up(const char *name, const char *version) {
    void *library = dlopen(STRICT_FABRIC, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    return dlvsym(library, name, version);
}

struct fi_info *usual_hints(void) {
    struct fi_info *hints = FABRIC(fi_dupinfo, "FABRIC_1.3")(NULL);
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT2;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    return hints;
}

int count_offers(const struct fi_info *hints, struct fi_info **found) {
    struct fi_info *first;
    int count = 0, code = FABRIC(fi_getinfo, "FABRIC_1.3")(FI_VERSION(1, 18), NULL, NULL, 0, hints, &first);
    for (const struct fi_info *info = first; info; info = info->next) count++;
    assert_int_equal(code, count ? 0 : -FI_ENODATA);
    if (found) *found = first;
    return count;
}

struct fid_mr *register_bytes(struct side *side, size_t size, uint64_t access) {
    struct fid_mr *mr;
    OK(fi_mr_reg(side->domain, side->bytes, size, access, 0, 0, 0, &mr, NULL));
    return mr;
}

void begin_side(struct side *side, int nic, uint64_t more_caps) {
    struct fi_info *hints = usual_hints(), *info;
    hints->caps |= more_caps;
    assert_true(asprintf(&hints->domain_attr->name, "rdmap%ds0-rdm", nic) > 0);
    assert_true(count_offers(hints, &info) > 0);
    OK(FABRIC(fi_fabric, "FABRIC_1.1")(info->fabric_attr, &side->fabric, NULL));
    OK(fi_domain(side->fabric, info, &side->domain, NULL));
    OK(fi_eq_open(side->fabric, &(struct fi_eq_attr){0}, &side->eq, NULL));
    OK(fi_cq_open(side->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_DATA}, &side->cq, NULL));
    OK(fi_av_open(side->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &side->av, NULL));
    OK(fi_endpoint(side->domain, info, &side->ep, NULL));
    OK(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_ep_bind(side->ep, &side->av->fid, 0));
    side->bytes = calloc(1, BYTES);
    side->mr = register_bytes(side, BYTES, ANY_ACCESS);
    FABRIC(fi_freeinfo, "FABRIC_1.3")(hints);
    FABRIC(fi_freeinfo, "FABRIC_1.3")(info);
}

void finish_side(struct side *side) {
    OK(fi_ep_bind(side->ep, &side->eq->fid, 0));
    OK(fi_enable(side->ep));
    OK(fi_getname(&side->ep->fid, side->address, &(size_t){ADDRESS_BYTES}));
}

void open_side(struct side *side, int nic) {
    begin_side(side, nic, 0);
    finish_side(side);
}

fi_addr_t introduce(struct side *to, const struct side *peer) {
    fi_addr_t number;
    assert_int_equal(fi_av_insert(to->av, peer->address, 1, &number, 0, NULL), 1);
    return number;
}

void open_pair(void) {
    open_side(&a, 0);
    open_side(&b, 1);
    introduce(&a, &b);
    introduce(&b, &a);
}

struct fi_context2 *new_context(void) {
    static struct fi_context2 contexts[MOST_CONTEXTS];
    static size_t taken;
    return &contexts[taken++ % MOST_CONTEXTS];
}

void write_to_b(size_t offset, size_t size, uint64_t data) {
    void *context = new_context();
    POST(fi_writedata(a.ep, a.bytes + offset, size, fi_mr_desc(a.mr), data, 0, (uintptr_t)b.bytes + offset,
                      fi_mr_key(b.mr), context));
}

struct fi_cq_err_entry next_entry(struct side *side) {
    struct fi_cq_err_entry entry = {0};
    ssize_t code;
    while ((code = fi_cq_read(side->cq, &entry, 1)) == -FI_EAGAIN) usleep(20);
    assert_int_equal(code == -FI_EAVAIL ? fi_cq_readerr(side->cq, &entry, 0) : code, 1);
    return entry;
}

void expect_error(struct side *side, int err, int prov_errno) {
    struct fi_cq_err_entry entry = next_entry(side);
    assert_int_equal(entry.err, err);
    assert_int_equal(entry.prov_errno, prov_errno);
}

void expect_silence(struct side *side) {
    usleep(QUIET_MICROSECONDS);
    assert_int_equal(fi_cq_read(side->cq, &(struct fi_cq_data_entry){0}, 1), -FI_EAGAIN);
}

struct strict_counters control(enum strict_action action, int nic) {
    struct strict_counters counters;
    OK(FABRIC(strict_control, "FABRIC_1.0")((struct strict_command){action, .nic = nic}, &counters));
    return counters;
}

void fail_every(int nic, int every, int err, int prov_errno) {
    struct strict_command command = {STRICT_FAIL, nic, every, err, prov_errno};
    OK(FABRIC(strict_control, "FABRIC_1.0")(command, NULL));
}

static _Noreturn void play(const struct scenario *scenario, int output) {
    dup2(output, STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    alarm(SECONDS_ALLOWED);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setenv("STRICT_NICS", "2", 1);
    char *rest = strdup(scenario->settings);
    for (char *setting; (setting = strsep(&rest, " ")) && *setting;) putenv(setting);
    scenario->run();
    _exit(0);
}

void run_scenario(void **state) {
    const struct scenario *scenario = *state;
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) play(scenario, fileno(output));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char words[8192] = "";
    assert_true(pread(fileno(output), words, sizeof words - 1, 0) >= 0);
    fclose(output);
    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (scenario->last_words ? !aborted || !strstr(words, scenario->last_words) : status != 0 || *words)
        fail_msg("it ended with status %#x, saying: %s", status, words);
}
