#include "cli/metrics/server.h"

#include "base/process.h"
#include "base/wait.h"
#include "cli/metrics/http.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_CLIENTS = 64 };

static const int64_t longest_visit = 30 * WEFT_SECOND, after_shortage = 100 * WEFT_MILLISECOND;

struct client {
    int fd; /* -1 if the place is free */
    /* It lingers until the client closes, since closing with bytes unread could destroy the response. */
    enum { READING, WRITING, LINGERING } stage;
    int64_t deadline;
    struct weft_http_request request;
    struct weft_http_response *response;
    size_t sent;
};

struct server {
    const struct weft_sources *sources;
    int listener;
    struct client clients[MOST_CLIENTS];
};

/* ---- One client. Each step returns whether it may stay. ---- */

static void dismiss(struct client *client) {
    weft_fd_close(client->fd);
    free(client->response);
    client->fd = -1;
    client->response = NULL;
}

static bool goes_on(ssize_t moved) {
    return moved > 0 || (moved < 0 && errno == EAGAIN);
}

static bool read_request(struct client *client, const struct weft_sources *sources) {
    struct weft_http_request *request = &client->request;
    ssize_t moved =
        recv(client->fd, request->text + request->bytes, WEFT_LONGEST_REQUEST - request->bytes, 0);
    if (moved <= 0) return goes_on(moved);
    request->bytes += (size_t)moved;
    request->text[request->bytes] = '\0';
    if (!weft_http_can_answer(request)) return true;
    client->response = weft_http_answer(request, sources);
    client->stage = WRITING;
    return client->response != NULL;
}

static bool write_response(struct client *client) {
    const struct weft_http_response *response = client->response;
    ssize_t moved =
        send(client->fd, response->text + client->sent, response->bytes - client->sent, MSG_NOSIGNAL);
    if (moved <= 0) return goes_on(moved);
    client->sent += (size_t)moved;
    if (client->sent < response->bytes) return true;
    client->stage = LINGERING;
    return shutdown(client->fd, SHUT_WR) == 0;
}

static bool advance(struct client *client, const struct weft_sources *sources) {
    if (client->stage == READING) return read_request(client, sources);
    if (client->stage == WRITING) return write_response(client);
    return goes_on(recv(client->fd, client->request.text, WEFT_LONGEST_REQUEST, 0));
}

/* ---- All clients ---- */

/* NULL if there is none. */
static struct client *oldest_client(struct server *server) {
    struct client *oldest = NULL;
    for (struct client *client = server->clients; client < server->clients + MOST_CLIENTS; client++)
        if (client->fd >= 0 && (!oldest || client->deadline < oldest->deadline)) oldest = client;
    return oldest;
}

/* The oldest makes way, so that silent clients cannot shut a scraper out. */
static struct client *make_room(struct server *server) {
    for (struct client *client = server->clients; client < server->clients + MOST_CLIENTS; client++)
        if (client->fd < 0) return client;
    struct client *oldest = oldest_client(server);
    dismiss(oldest);
    return oldest;
}

/* One at a time, so that a crowd cannot push out a client whose request has come. */
static void admit(struct server *server) {
    int fd = weft_socket_accept(server->listener);
    if (fd >= 0)
        *make_room(server) = (struct client){fd, .deadline = weft_now() + longest_visit};
    else if (weft_is_shortage(errno))
        weft_poll_until(NULL, 0, weft_now() + after_shortage);
}

/* Returns false once it is to stop. */
static bool take_turn(struct server *server, int stop) {
    struct pollfd watched[MOST_CLIENTS + 2] = {[MOST_CLIENTS] = {server->listener, POLLIN, 0},
                                               [MOST_CLIENTS + 1] = {stop, POLLIN, 0}};
    for (int i = 0; i < MOST_CLIENTS; i++)
        watched[i] =
            (struct pollfd){server->clients[i].fd, server->clients[i].stage == WRITING ? POLLOUT : POLLIN, 0};
    const struct client *oldest = oldest_client(server);
    weft_poll_until(watched, WEFT_LENGTH(watched), oldest ? oldest->deadline : WEFT_NEVER);

    for (int i = 0; i < MOST_CLIENTS; i++) {
        struct client *client = &server->clients[i];
        if (client->fd < 0) continue;
        if (weft_now() >= client->deadline || (watched[i].revents && !advance(client, server->sources)))
            dismiss(client);
    }
    if (watched[MOST_CLIENTS].revents) admit(server);
    return watched[MOST_CLIENTS + 1].revents == 0;
}

static void serve(struct server *server, int stop) {
    for (int i = 0; i < MOST_CLIENTS; i++) server->clients[i].fd = -1;
    while (take_turn(server, stop)) continue;
    for (int i = 0; i < MOST_CLIENTS; i++) dismiss(&server->clients[i]);
    weft_socket_stop_listening(server->listener);
}

weft_status_t weft_serve_metrics(union weft_address address, const struct weft_sources *sources, int stop) {
    struct server *server = calloc(1, sizeof *server);
    if (!server) return weft_fail_memory("the server");
    server->sources = sources;
    uint16_t port = weft_address_port(&address);
    weft_status_t status =
        weft_socket_listen(address, (struct weft_ports){port, port}, &server->listener, &port);
    if (status == WEFT_OK) {
        address = weft_address_at(address, port);
        printf("Serving http://%s/metrics\n", weft_address_text(&address).text);
        fflush(stdout);
        serve(server, stop);
    } else {
        weft_set_error("%s; choose another address with --listen", weft_error_text());
    }
    free(server);
    return status;
}
