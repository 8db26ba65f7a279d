// A server on epoll that waits for any number of groups on one thread. A client sends a group's name and a
// newline. When that group has finished, it gets "done", or else the report of who died.
//
//   epoll_server /tmp/groups.sock &
//   echo build | nc -U /tmp/groups.sock

#define _GNU_SOURCE
#include <convene/convene.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct client {
  int socket;
  char request[256];
  size_t length;
  convene_pending pending;  // 0 while the request is being read.
};

static int loop;
static convene_poller* poller;

static void quit(const char* message) {
  fprintf(stderr, "epoll_server: %s\n", message);
  exit(1);
}

static void watch(int operation, int descriptor, uint32_t events, void* owner) {
  struct epoll_event event = {.events = events, .data.ptr = owner};
  if (epoll_ctl(loop, operation, descriptor, &event) != 0) quit(strerror(errno));
}

static void drop(struct client* client) {
  convene_poller_cancel(poller, client->pending);
  close(client->socket);
  free(client);
}

static void answer(struct client* client, const char* line) {
  dprintf(client->socket, "%s\n", line);
  drop(client);
}

static void on_finished(void* client, const convene_result* result) {
  answer(client, result->code == 0 ? "done" : convene_error_message());
}

static void begin_wait(struct client* client) {
  // From now on only a hang-up matters, which epoll always reports.
  watch(EPOLL_CTL_MOD, client->socket, 0, client);
  convene_group* group;
  if (convene_group_open(client->request, NULL, &group) != 0 ||
      convene_poller_wait_group(poller, group, NULL, on_finished, client, &client->pending) != 0) {
    answer(client, convene_error_message());
  }
  convene_group_close(group);  // The wait keeps the group open.
}

static void on_readable(struct client* client) {
  const size_t room = sizeof client->request - client->length;
  const ssize_t got = client->pending == 0 ? read(client->socket, client->request + client->length, room) : 0;
  if (got <= 0) {
    drop(client);
    return;
  }
  client->length += (size_t)got;
  char* const newline = memchr(client->request, '\n', client->length);
  if (newline != NULL) {
    *newline = '\0';
    begin_wait(client);
  } else if (client->length == sizeof client->request) {
    answer(client, "that name is too long");
  }
}

static void on_connection(int listener) {
  const int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0) return;
  struct client* const client = calloc(1, sizeof *client);
  if (client == NULL) quit("out of memory");
  client->socket = connection;
  watch(EPOLL_CTL_ADD, connection, EPOLLIN, client);
}

static int listen_at(const char* path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) quit("the socket's path is too long");
  memcpy(address.sun_path, path, strlen(path) + 1);
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (bind(listener, (struct sockaddr*)&address, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0) {
    quit(strerror(errno));
  }
  return listener;
}

int main(int argc, char** argv) {
  if (argc != 2) quit("usage: epoll_server SOCKET");
  signal(SIGPIPE, SIG_IGN);
  int listener = listen_at(argv[1]);
  int waits = -1;
  if (convene_poller_create(&poller) != 0 || convene_poller_fd(poller, &waits) != 0) {
    quit(convene_error_message());
  }
  loop = epoll_create1(EPOLL_CLOEXEC);
  watch(EPOLL_CTL_ADD, listener, EPOLLIN, &listener);
  watch(EPOLL_CTL_ADD, waits, EPOLLIN, poller);

  for (;;) {
    // One event at a time, since a callback may free a client that a later event would name.
    struct epoll_event event;
    if (epoll_wait(loop, &event, 1, -1) != 1) continue;
    if (event.data.ptr == &listener) {
      on_connection(listener);
    } else if (event.data.ptr != poller) {
      on_readable(event.data.ptr);
    } else if (convene_poller_dispatch(poller, NULL) != 0) {
      quit(convene_error_message());
    }
  }
}
