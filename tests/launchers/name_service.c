/* Passing ids through a name service that is silent or wrong, as no real launcher's can be made to be. */
#include "base/clock.h"
#include "control/launchers/store.h"

#include "support/unit.h"

#include <glob.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
    struct {
        char key[64], value[WEFT_STORE_BYTES];
    } entries[16];
    int count;
    bool hangs, cancels, garbles;
    struct weft_fault cancel;
    sem_t released;
} service;

static struct weft_settings settings;

/* Each answer releases it, and pass_id() acquires it: ThreadSanitizer does not see a detached thread end. */
static atomic_int answers;

static weft_status_t answer(weft_status_t status) {
    answers++;
    return status;
}

static weft_status_t open_service(uint64_t *job) {
    *job = 1;
    if (service.cancels) weft_fault_raise(&service.cancel, WEFT_ABORTED, "called off");
    if (service.hangs) sem_wait(&service.released);
    return answer(WEFT_OK);
}

static weft_status_t publish(const char *key, const char *value) {
    for (int i = 0; i < service.count; i++)
        if (strcmp(service.entries[i].key, key) == 0)
            return answer(weft_fail(WEFT_SYSTEM_ERROR, "%s is taken", key));
    snprintf(service.entries[service.count].key, sizeof service.entries->key, "%s", key);
    snprintf(service.entries[service.count++].value, WEFT_STORE_BYTES, "%s", service.garbles ? "12g" : value);
    return answer(WEFT_OK);
}

static weft_status_t look_up(const char *key, char value[WEFT_STORE_BYTES]) {
    *value = '\0';
    for (int i = 0; i < service.count; i++)
        if (strcmp(service.entries[i].key, key) == 0)
            memcpy(value, service.entries[i].value, WEFT_STORE_BYTES);
    return answer(WEFT_OK);
}

static int count_errands(void) {
    glob_t names;
    int count = 0;
    assert_int_equal(glob("/proc/self/task/*/comm", 0, NULL, &names), 0);
    for (size_t i = 0; i < names.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(names.gl_pathv[i], "re");
        if (!file) continue;
        count += fgets(name, sizeof name, file) && strcmp(name, "weft-launcher\n") == 0;
        fclose(file);
    }
    globfree(&names);
    return count;
}

static weft_status_t pass_id(int rank, weft_unique_id_t *id) {
    static const struct weft_store store = {"the service", open_service, publish, look_up};
    weft_status_t status = weft_store_pass_id(&store, rank, &settings, &service.cancel, id);
    if (service.hangs) sem_post(&service.released);
    while (count_errands() > 0) usleep(1000);
    (void)atomic_load(&answers);
    return status;
}

static int set_up(void **state) {
    (void)state;
    memset(&service, 0, sizeof service);
    return sem_init(&service.released, 0, 0) || clearenv() || setenv("WEFT_SOCKET_IFNAME", "lo", 1) ||
           weft_settings_read(&settings) != WEFT_OK;
}

static void each_turn_has_its_own_id(void **state) {
    (void)state;
    weft_unique_id_t made[2], got[2];
    for (int turn = 0; turn < 2; turn++) {
        assert_ok(pass_id(0, &made[turn]));
        assert_ok(pass_id(1, &got[turn]));
        weft_id_cancel(&made[turn]);
    }
    assert_memory_equal(made, got, sizeof made);
    assert_memory_not_equal(&made[0], &made[1], sizeof *made);
}

static void a_garbled_id_is_refused(void **state) {
    (void)state;
    weft_unique_id_t made, got;
    service.garbles = true;
    assert_ok(pass_id(0, &made));
    assert_refused(pass_id(1, &got), "garbled");
    weft_id_cancel(&made);
}

static void waits_can_be_cancelled(void **state) {
    (void)state;
    weft_unique_id_t id;
    settings.timeout = 0;
    service.cancels = true;
    assert_refused(pass_id(1, &id), "called off");
    service.hangs = true;
    assert_refused(pass_id(1, &id), "called off");
}

static void a_silent_service_times_out(void **state) {
    (void)state;
    weft_unique_id_t id;
    settings.timeout = WEFT_MILLISECOND;
    service.hangs = true;
    assert_refused(pass_id(1, &id), "the service did not answer");
}

static void a_socket_in_place_of_hydras_is_left_alone(void **state) {
    (void)state;
    int ends[2];
    char text[16];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    snprintf(text, sizeof text, "%d", ends[0]);
    assert_false(setenv("PMI_FD", text, 1) || setenv("PMI_RANK", "1", 1) || setenv("PMI_SIZE", "2", 1) ||
                 setenv("MPI_LOCALRANKID", "1", 1));
    struct weft_launcher launcher;
    weft_unique_id_t id;
    settings.timeout = 10 * WEFT_SECOND;
    assert_ok(weft_launcher_detect(&settings, &launcher));
    assert_refused(weft_launcher_id(&launcher, &settings, NULL, &id), "no longer leads to Hydra");
    assert_int_equal(recv(ends[1], text, sizeof text, MSG_DONTWAIT), -1);
    close(ends[0]);
    close(ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_turn_has_its_own_id, set_up),
        cmocka_unit_test_setup(a_garbled_id_is_refused, set_up),
        cmocka_unit_test_setup(waits_can_be_cancelled, set_up),
        cmocka_unit_test_setup(a_silent_service_times_out, set_up),
        cmocka_unit_test_setup(a_socket_in_place_of_hydras_is_left_alone, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
