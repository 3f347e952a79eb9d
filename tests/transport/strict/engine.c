#include "engine.h"

#include "carrier.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LONGEST_DELAY (MILLISECOND / 4)
#define LONGEST_SLEEP (100 * MILLISECOND)
#define LONGEST_SETTLING (1000 * MILLISECOND)

static struct process self;
static pthread_t thread;
static int doorbell;
static bool is_asleep;
static atomic_bool is_stopping;
static atomic_int replies_owed;
static struct packet *agenda, *outbox;

struct packet *packet_new(struct header header) {
    struct packet *packet = resized(NULL, sizeof *packet + header.payload_size);
    *packet = (struct packet){.header = header};
    return packet;
}

void packet_free(struct packet *packet) {
    if (packet->is_owed) replies_owed--;
    free(packet);
}

void engine_park(struct packet **list, struct packet *packet, packet_step *step) {
    packet->step = step;
    packet->next = *list;
    *list = packet;
}

void engine_schedule_after(int64_t delay, struct packet *packet, packet_step *step) {
    packet->due = delay ? now_ns() + delay : 0;
    engine_park(&agenda, packet, step);
    if (is_asleep) eventfd_write(doorbell, 1);
    is_asleep = false;
}

void engine_schedule(struct packet *packet, packet_step *step) {
    engine_schedule_after(one_in(16) ? (int64_t)random_below(LONGEST_DELAY) : 0, packet, step);
}

/* Empties the list, and returns its packets with the oldest first. */
static struct packet *take_all(struct packet **list) {
    struct packet *reversed = NULL;
    for (struct packet *packet; (packet = *list);) {
        *list = packet->next;
        engine_park(&reversed, packet, packet->step);
    }
    return reversed;
}

void engine_resume(struct packet **list) {
    for (struct packet *packet = take_all(list), *next; packet; packet = next) {
        next = packet->next;
        engine_schedule(packet, packet->step);
    }
}

bool engine_loses(uint64_t nic, struct packet *packet) {
    if (!nics[nic].cut) return false;
    nics[nic].counters.lost++;
    packet_free(packet);
    return true;
}

static void schedule_arrival(struct packet *packet) {
    engine_schedule(packet, packet->header.verb == VERB_REPLY ? initiator_conclude : target_admit);
}

void engine_transmit(struct packet *packet) {
    if (engine_loses(packet->header.from.nic, packet)) return;
    if (same_process(packet->header.to.process, self)) {
        schedule_arrival(packet);
        return;
    }
    packet->is_owed = packet->header.verb == VERB_REPLY;
    replies_owed += packet->is_owed;
    engine_park(&outbox, packet, NULL);
}

static void note_arrival(struct packet *packet) {
    lock();
    schedule_arrival(packet);
    unlock();
}

static void note_death(struct process dead) {
    lock();
    initiator_mourn(dead);
    unlock();
}

/* A packet that is due may still be passed over, which is what shuffles them. */
static void take_due_steps(void) {
    int64_t now = now_ns();
    for (struct packet *packet = take_all(&agenda), *next; packet; packet = next) {
        next = packet->next;
        if (packet->due > now || one_in(3))
            engine_park(&agenda, packet, packet->step);
        else
            packet->step(packet);
    }
}

static int64_t time_to_next_step(void) {
    int64_t now = now_ns(), wait = LONGEST_SLEEP;
    for (const struct packet *packet = agenda; packet && wait > 0; packet = packet->next)
        if (packet->due - now < wait) wait = packet->due - now;
    return wait;
}

/* Returns the packets that are to leave. */
static struct packet *work(void) {
    lock();
    is_asleep = false;
    while (time_to_next_step() <= 0) take_due_steps();
    struct packet *leaving = take_all(&outbox);
    unlock();
    return leaving;
}

static void rest(void) {
    lock();
    int64_t wait = time_to_next_step();
    is_asleep = wait > 0;
    unlock();
    eventfd_t rings;
    if (wait > 0 && carrier_sleep(doorbell, wait)) eventfd_read(doorbell, &rings);
}

static void *run(void *unused) {
    while (!is_stopping) {
        for (struct packet *packet = work(), *next; packet; packet = next) {
            next = packet->next;
            carrier_send(packet);
        }
        carrier_progress();
        rest();
    }
    return unused;
}

void engine_settle(void) {
    int64_t deadline = now_ns() + LONGEST_SETTLING;
    while (replies_owed > 0 && !is_stopping && now_ns() < deadline) usleep(100);
}

/* The real library's destructor must not run under the thread. */
static void stop(void) {
    if (getpid() != self.pid) return;
    engine_settle();
    is_stopping = true;
    eventfd_write(doorbell, 1);
    pthread_join(thread, NULL);
}

static void start(void) {
    self = carrier_open(note_arrival, note_death);
    doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* so that a sanitizer can report a buffer that is gone */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    DEMAND(doorbell >= 0 && pthread_create(&thread, NULL, run, NULL) == 0, "cannot start its thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setname_np(thread, "strict-fabric");
    atexit(stop);
}

struct process engine_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    DEMAND(getpid() == self.pid, "the child of a fork cannot use its parent's NICs");
    return self;
}
