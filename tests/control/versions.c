/* A rank of another version, whose arrival shares only its beginning with this one's. */
#include "base/process.h"
#include "control/rendezvous.h"
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>

static void receive(int fd, void *data, size_t bytes) {
    assert_true(weft_socket_receive(fd, data, bytes, weft_now() + 30 * WEFT_SECOND, NULL));
}

static void the_root_names_both_protocols(void **state) {
    (void)state;
    struct weft_settings settings;
    weft_unique_id_t unique;
    struct weft_id id;
    setenv("WEFT_SOCKET_IFNAME", "=lo", 1);
    assert_int_equal(weft_settings_read(&settings), WEFT_OK);
    assert_int_equal(weft_id_create(&settings, &unique), WEFT_OK);
    assert_int_equal(weft_id_read(&unique, &id), WEFT_OK);

    union weft_address root = weft_address_unpack(id.ips.each[0], id.ports.first);
    int fd = weft_socket_dial(&root);
    struct weft_greeting greeting;
    receive(fd, &greeting, sizeof greeting);
    struct weft_arrival arrival = {WEFT_MAGIC, 999, weft_proof(id.key, WEFT_FOR_GUEST, greeting.challenge, 7),
                                   .challenge = 7};
    assert_true(weft_socket_send(fd, &arrival, offsetof(struct weft_arrival, rank), WEFT_NEVER, NULL));

    struct weft_notice notice;
    receive(fd, &notice, sizeof notice);
    assert_int_equal(notice.kind, WEFT_ADMITTED);
    receive(fd, &notice, sizeof notice);
    assert_int_equal(notice.status, WEFT_MISMATCH);
    assert_non_null(strstr(notice.message, "different versions of Weft: one has protocol 999, and the root"));
    weft_fd_close(fd);
    weft_root_finish(id.key.words[0], WEFT_OK, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_root_names_both_protocols)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
