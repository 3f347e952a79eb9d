/* What an owner does with strangers, and with callers that say what the library never would. The caller has
 * the test's own copy of the lower layers. */
#include "agent/pair.h"
#include "base/process.h"
#include "channel/memory.h"
#include "control/rendezvous.h"
#include "one_sided/post.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct weft_target target_of(const struct post *post) {
    struct weft_target target;
    EXPECT(weft_descriptor_open(&post->descriptors[OWNER], &target) == WEFT_OK);
    return target;
}

/* Collective: nothing has changed, and the owner still serves. */
static void expect_no_harm(struct post *post) {
    meet(post->self);
    expect_window(post, (uint64_t)post->self->rank);
    expect_no_notification(post);
    check_pieces(post, PAGE, PAGE, 0);
    close_post(post);
}

/* ---- Strangers ---- */

static int call_and_say(const struct weft_target *target, const void *words, size_t bytes) {
    union weft_address door = weft_address_unpack(target->pass.ips.each[0], target->pass.port);
    struct weft_greeting greeting;
    EXPECT(weft_address_is_loopback(&door));
    int fd = weft_socket_dial(&door);
    EXPECT(weft_socket_receive(fd, &greeting, sizeof greeting, WEFT_NEVER, NULL));
    EXPECT(weft_socket_send(fd, words, bytes, WEFT_NEVER, NULL));
    return fd;
}

static void expect_no_entry(int fd) {
    struct weft_notice notice;
    EXPECT(weft_socket_receive(fd, &notice, sizeof notice, WEFT_NEVER, NULL) && notice.kind == WEFT_REFUSED);
    weft_fd_close(fd);
}

static void strangers_harm_nobody(struct rank *self) {
    enum { SILENT = 100 };
    struct post post = open_post(self, 256 * KIB);
    struct weft_target target = target_of(&post);
    uint64_t junk[64], seed = 0, keyless[] = {WEFT_MAGIC | (uint64_t)WEFT_PROTOCOL << 32, 0, 0, 1, 0};
    int silent[SILENT], count = self->rank == CALLER ? SILENT : 0;
    for (int i = 0; i < count; i++) {
        for (size_t word = 0; word < LENGTH(junk); word++) junk[word] = draw(&seed);
        if (i % 2) junk[0] = keyless[0];
        weft_fd_close(call_and_say(&target, junk, (size_t)draw_below(&seed, sizeof junk)));
        silent[i] = call_and_say(&target, junk, (size_t)i % 4);
    }
    expect_no_entry(call_and_say(&target, keyless, sizeof keyless));
    expect_no_harm(&post);
    while (count > 0) weft_fd_close(silent[--count]);
}

/* ---- Descriptors that were altered ---- */

static weft_status_t write_with(const struct post *post, struct weft_target target, size_t offset) {
    weft_descriptor_t altered = weft_descriptor_seal(target);
    weft_piece_t pieces[] = {{0, 0, 8}, {0, offset, PAGE}};
    return weft_wait(start_transfer(post, WRITE, &altered, (struct list){pieces, 2}, "no"));
}

static void the_owner_checks_keys_and_ranges(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    weft_window_t second;
    EXPECT_OK(weft_window_register(post.agent, post.memory, post.bytes, BOTH_WAYS, &second));
    meet(self);
    struct weft_target wrong_key = target_of(&post), next_window = wrong_key, longer = wrong_key;
    wrong_key.pass.key.words[1]++;
    next_window.pass.number++;
    longer.bytes = UINT64_MAX;
    if (self->rank == CALLER) {
        EXPECT_ERROR(write_with(&post, wrong_key, 0), WEFT_PEER_FAILED, "another agent or job has the port");
        EXPECT_ERROR(write_with(&post, longer, post.bytes - PAGE + 1), WEFT_INVALID_ARGUMENT,
                     "window of 262144");
        EXPECT_ERROR(write_with(&post, longer, SIZE_MAX - PAGE), WEFT_INVALID_ARGUMENT, "window of 262144");
        /* By now the two are a pair, so the door has no say. */
        EXPECT_ERROR(write_with(&post, wrong_key, 0), WEFT_INVALID_ARGUMENT, "stale");
        EXPECT_ERROR(write_with(&post, next_window, 0), WEFT_INVALID_ARGUMENT, "stale");
    }
    expect_no_harm(&post);
}

/* ---- Orders ---- */

struct forgery {
    uint32_t nextents;
    uint64_t notification_bytes;
    struct weft_extent first;
    const char *words;
};

static weft_status_t send_order(struct weft_window *window, const struct weft_target *target,
                                struct forgery forgery) {
    struct weft_order head = {target->pass.number, .nextents = forgery.nextents,
                              .notification_bytes = forgery.notification_bytes};
    struct weft_transfer *transfer = allocate(sizeof *transfer);
    struct weft_request request;
    *transfer = (struct weft_transfer){.window = window,
                                       .key = target->pass.key,
                                       .request = &request,
                                       .order = calloc(1, weft_order_bytes(&head))};
    EXPECT(transfer->order);
    *transfer->order = head;
    transfer->order->extents[0] = forgery.first;
    weft_request_init(&request, 1);
    EXPECT(weft_agent_submit(target, transfer) == WEFT_OK);
    return weft_request_collect(&request);
}

static void send_forgeries(const struct weft_target *target) {
    static const struct forgery forgeries[] = {
        {1, 0, {0, 0, 0}, "a piece lies outside"},
        {1, 0, {PAGE, 0, 1}, "a piece's offset cannot be 16384"},
        {1, 0, {UINT64_MAX, 0, 2}, "a piece's offset cannot be"},
        {1, WEFT_MAX_NOTIFICATION_BYTES + 1, {0, 0, 1}, "a notification's length cannot be 1025"},
        {WEFT_MAX_PIECES + 1, 0, {0, 0, 1}, "a count of pieces cannot be"},
    };
    struct weft_agent *agent = NULL;
    struct weft_window *window = NULL;
    void *memory = NULL;
    EXPECT(weft_agent_open(WEFT_ON_HOST, &agent) == WEFT_OK &&
           weft_memory_allocate(PAGE, &memory) == WEFT_OK);
    EXPECT(weft_window_open(agent, memory, PAGE, 0, &window) == WEFT_OK);
    for (size_t i = 0; i < LENGTH(forgeries); i++)
        if (send_order(window, target, forgeries[i]) == WEFT_OK ||
            !strstr(weft_error_text(), forgeries[i].words))
            FAIL("\"%s\" lacks \"%s\"", weft_error_text(), forgeries[i].words);
    weft_agent_close(agent);
    weft_memory_free(memory);
}

static void malformed_orders_are_named(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    struct weft_target target = target_of(&post);
    if (self->rank == CALLER) send_forgeries(&target);
    expect_no_harm(&post);
}

static bool has_pairs(struct weft_agent *agent) {
    pthread_mutex_lock(&agent->lock);
    bool any = agent->pairs != NULL;
    pthread_mutex_unlock(&agent->lock);
    return any;
}

/* Two agents with one name stand for a caller whose giving up has not reached the owner. */
static void a_callers_new_pair_ends_its_old_one(struct rank *self) {
    struct post post = open_post(self, PAGE);
    struct weft_target target = target_of(&post);
    struct weft_agent *agents[2] = {0};
    for (int i = 0; i < 2 && self->rank == CALLER; i++) {
        struct weft_window *window = NULL;
        EXPECT(weft_agent_open(WEFT_ON_HOST, &agents[i]) == WEFT_OK);
        EXPECT(weft_window_open(agents[i], post.memory, PAGE, 0, &window) == WEFT_OK);
        agents[i]->caller_name = 1;
        EXPECT(send_order(window, &target, (struct forgery){1, .first.bytes = 1}) == WEFT_OK);
    }
    while (agents[0] && has_pairs(agents[0])) sleep_us(1000);
    for (int i = 0; i < 2 && agents[i]; i++) weft_agent_close(agents[i]);
    meet(self);
    close_post(&post);
}

/* The caller goes no further than the rendezvous. */
static void an_owner_leaves_amid_a_meeting(struct rank *self) {
    struct post post = open_post(self, PAGE);
    struct weft_target target = target_of(&post);
    struct weft_agent *agent = NULL;
    struct weft_pair *pair = NULL;
    if (self->rank == CALLER) {
        EXPECT(weft_agent_open(WEFT_ON_HOST, &agent) == WEFT_OK);
        EXPECT(weft_pair_create(agent, WEFT_CALLER, &pair) == WEFT_OK);
        EXPECT(weft_door_knock(&pair->settings, &target.pass, 1, &pair->fault, &pair->id) == WEFT_OK);
        EXPECT(weft_control_meet(pair->control, &pair->id, NULL) == WEFT_OK);
    }
    meet(self);
    close_post(&post);
    if (!pair) return;
    while (weft_fault_status(&pair->fault) == WEFT_OK) sleep_us(1000);
    EXPECT(weft_fault_status(&pair->fault) == WEFT_PEER_FAILED);
    weft_control_take_leave(pair->control);
    weft_pair_free(pair);
    weft_agent_close(agent);
}

static void notifications_are_bounded(struct rank *self) {
    struct post post = open_post(self, PAGE);
    struct list none = {0};
    for (int i = 0; i < WEFT_MOST_NOTIFICATIONS; i++)
        EXPECT_OK(weft_wait(start_transfer(&post, WRITE, post.descriptors, none, "one")));
    EXPECT_ERROR(weft_wait(start_transfer(&post, WRITE, post.descriptors, none, "two")), WEFT_INVALID_USAGE,
                 "no room for another notification");
    expect_notification(&post, "one");
    EXPECT_OK(weft_wait(start_transfer(&post, WRITE, post.descriptors, none, "two")));
    close_post(&post);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        ALONE(strangers_harm_nobody, "aa"),          ALONE(the_owner_checks_keys_and_ranges, "aa"),
        ALONE(malformed_orders_are_named, "aa"),     ALONE(a_callers_new_pair_ends_its_old_one, "aa"),
        ALONE(an_owner_leaves_amid_a_meeting, "aa"), ALONE(notifications_are_bounded, "a", .long_only = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
