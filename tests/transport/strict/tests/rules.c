/* What the strict fabric offers, and the mistakes that it stops. */
#include "rig.h"

#include <pthread.h>
#include <signal.h>

static void it_offers_efa_direct_first(void) {
    struct fi_info *info;
    assert_int_equal(count_offers(usual_hints(), &info), 4);
    assert_string_equal(info->fabric_attr->name, "efa-direct");
    assert_int_equal(info->mode, FI_CONTEXT2);
    assert_string_equal(info->next->nic->device_attr->name, "rdmap1s0");
    assert_int_equal(info->next->nic->bus_attr->attr.pci.bus_id, 0x4f);
    assert_string_equal(info->next->next->fabric_attr->name, "efa");
}

static void hints_rule_efa_direct_out(void) {
    struct fi_info *hints[] = {usual_hints(), usual_hints(), usual_hints(), usual_hints(), usual_hints()};
    hints[0]->caps |= FI_TAGGED;
    hints[1]->tx_attr->msg_order = FI_ORDER_SAS;
    hints[2]->mode = FI_CONTEXT;
    hints[3]->domain_attr->mr_mode &= ~FI_MR_LOCAL;
    hints[4]->domain_attr->cq_data_size = 8;
    for (int i = 0; i < 5; i++) {
        hints[i]->fabric_attr->name = "efa-direct";
        assert_int_equal(count_offers(hints[i], NULL), 0);
    }
}

static void it_offers_nothing(void) {
    assert_int_equal(count_offers(usual_hints(), NULL), 0);
}

static void signal_handlers_stay(void) {
    open_pair();
    assert_true(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    assert_string_equal(getenv("FI_PROVIDER"), "efa");
}

static ssize_t send_bytes(size_t size, void *descriptor, void *context) {
    return fi_send(a.ep, a.bytes, size, descriptor, 0, context);
}

static void queues_have_limits(void) {
    open_pair();
    struct fid_cq *cq;
    assert_int_equal(fi_cq_open(a.domain, &(struct fi_cq_attr){.size = 9}, &cq, NULL), -FI_EINVAL);
    assert_int_equal(fi_cq_open(a.domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_FD}, &cq, NULL),
                     -FI_ENOSYS);
    OK(send_bytes(8192, fi_mr_desc(a.mr), new_context()));
    assert_int_equal(send_bytes(8, fi_mr_desc(a.mr), new_context()), -FI_EAGAIN);
    OK(fi_recv(b.ep, b.bytes, 8192, fi_mr_desc(b.mr), 0, new_context()));
    assert_int_equal(fi_recv(b.ep, b.bytes, 8, fi_mr_desc(b.mr), 0, new_context()), -FI_EAGAIN);
    OK(next_entry(&a).err);
    OK(send_bytes(8, fi_mr_desc(a.mr), new_context()));
}

static void no_descriptor(void) {
    open_pair();
    send_bytes(8, NULL, new_context());
}

static void foreign_descriptor(void) {
    open_pair();
    send_bytes(8, fi_mr_desc(b.mr), new_context());
}

static void short_descriptor(void) {
    open_pair();
    send_bytes(8, fi_mr_desc(register_bytes(&a, 7, FI_SEND)), new_context());
}

static void wrong_access(void) {
    open_pair();
    send_bytes(8, fi_mr_desc(register_bytes(&a, 8, FI_RECV)), new_context());
}

static void unreadable_source(void) {
    open_pair();
    a.mr = register_bytes(&a, BYTES, FI_WRITE);
    write_to_b(0, BYTES, 0);
}

static void no_context(void) {
    open_pair();
    POST(send_bytes(8, fi_mr_desc(a.mr), NULL));
}

/* Leaves a send waiting for a receive. */
static struct fi_context2 *start_send(size_t size) {
    open_pair();
    struct fi_context2 *context = new_context();
    POST(send_bytes(size, fi_mr_desc(a.mr), context));
    return context;
}

static void reused_context(void) {
    void *context = start_send(8);
    POST(send_bytes(8, fi_mr_desc(a.mr), context));
}

static void changed_context(void) {
    start_send(8)->internal[7] = NULL;
    OK(fi_recv(b.ep, b.bytes, 8, fi_mr_desc(b.mr), 0, new_context()));
    next_entry(&a);
}

static void long_send(void) {
    start_send(8193);
}

static void short_receive(void) {
    start_send(8);
    OK(fi_recv(b.ep, b.bytes, 7, fi_mr_desc(b.mr), 0, new_context()));
    next_entry(&b);
}

static void long_immediate(void) {
    open_pair();
    write_to_b(0, 8, UINT64_C(1) << 32);
}

static void two_remote_iovs(void) {
    open_pair();
    struct fi_rma_iov targets[2] = {0};
    fi_writemsg(a.ep, &(struct fi_msg_rma){.rma_iov = targets, .rma_iov_count = 2}, 0);
}

static void overrun(void) {
    open_pair();
    for (int i = 0; i < 3; i++) {
        write_to_b(0, 8, 0);
        next_entry(&a);
    }
}

static void no_event_queue(void) {
    begin_side(&a, 0, 0);
    fi_enable(a.ep);
}

static void busy_registration(void) {
    start_send(8);
    fi_close(&a.mr->fid);
}

static void busy_queue(void) {
    open_pair();
    fi_close(&a.cq->fid);
}

static void busy_domain(void) {
    open_pair();
    fi_close(&a.domain->fid);
}

static void the_endpoint_closes_first(void) {
    start_send(8);
    OK(fi_close(&a.ep->fid));
    expect_silence(&a);
    struct fid *rest[] = {&a.mr->fid, &a.av->fid, &a.cq->fid, &a.eq->fid, &a.domain->fid, &a.fabric->fid};
    for (int i = 0; i < 6; i++) OK(fi_close(rest[i]));
    struct strict_counters counters = control(STRICT_COUNT, 0);
    assert_int_equal(counters.registrations[STRICT_HOST], 1);
    assert_int_equal(counters.open_registrations[STRICT_HOST], 0);
}

static void *poll_for_ever(void *unused) {
    while (fi_cq_read(a.cq, &(struct fi_cq_data_entry){0}, 1) == -FI_EAGAIN) continue;
    return unused;
}

static void two_threads(void) {
    open_pair();
    pthread_t other;
    OK(pthread_create(&other, NULL, poll_for_ever, NULL));
    poll_for_ever(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASSES(it_offers_efa_direct_first, "STRICT_PCI=0000:4e:00.0,0000:4f:00.0"),
        PASSES(hints_rule_efa_direct_out, ""),
        PASSES(it_offers_nothing, "FI_PROVIDER=tcp"),
        PASSES(it_offers_nothing, "FI_PROVIDER=^shm,efa"),
        ABORTS(it_offers_nothing, "STRICT_HMEM=yes", "STRICT_HMEM must be"),
        PASSES(signal_handlers_stay, "FI_PROVIDER=efa"),
        PASSES(queues_have_limits, "STRICT_TX=1 STRICT_RX=1 STRICT_CQ=8 STRICT_ORDERLY=on"),
        ABORTS(no_descriptor, "", "not of an open registration"),
        ABORTS(foreign_descriptor, "", "not of an open registration"),
        ABORTS(short_descriptor, "", "does not cover"),
        ABORTS(wrong_access, "", "without that access"),
        ABORTS(unreadable_source, "STRICT_GENERATION=p4d", "needs FI_REMOTE_READ"),
        ABORTS(no_context, "", "has no context"),
        ABORTS(reused_context, "", "is reused"),
        ABORTS(changed_context, "", "changed or freed"),
        ABORTS(long_send, "", "exceeds the limit of 8192"),
        ABORTS(short_receive, "", "met a receive of 7"),
        ABORTS(long_immediate, "", "more than 4 bytes"),
        ABORTS(two_remote_iovs, "", "one remote iov"),
        ABORTS(overrun, "STRICT_CQ=2", "is overrun"),
        ABORTS(no_event_queue, "", "no event queue"),
        ABORTS(busy_registration, "", "registration is closed while"),
        ABORTS(busy_queue, "", "completion queue is closed before"),
        ABORTS(busy_domain, "", "domain is closed before"),
        PASSES(the_endpoint_closes_first, ""),
        ABORTS(two_threads, "", "two threads"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
