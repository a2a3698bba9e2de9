// One benchmark process on Qpid Proton's proactor. It does the work of job.ts, and measures as meter.ts does.
// Arguments: receive|send BODY_BYTES IN_FLIGHT DURATION_MS PORT
#include <proton/connection.h>
#include <proton/delivery.h>
#include <proton/link.h>
#include <proton/listener.h>
#include <proton/message.h>
#include <proton/netaddr.h>
#include <proton/proactor.h>
#include <proton/session.h>
#include <proton/transport.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CREDIT 1000
#define MESSAGES_PER_GLANCE 256
#define MOST_ROUND_TRIPS (1 << 24)
#define TEXT(literal) pn_bytes(sizeof literal - 1, literal)

static bool sending, times_each;
static long in_flight, sent, messages;
static double duration;
static pn_bytes_t body;
static pn_message_t *message;
static pn_rwbytes_t buffer;

static void fail(const char *why) {
  fprintf(stderr, "At message %ld: %s\n", messages, why);
  exit(1);
}

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void count(void) {
  static enum { IDLE, WARMING, MEASURING, DONE } phase;
  static double first_at, previous_at, start_at, start_cpu;
  static long start_messages, trips;
  static float round_trips[MOST_ROUND_TRIPS];

  if (messages++ % MESSAGES_PER_GLANCE != 0 && !times_each) return;
  double now = seconds(CLOCK_MONOTONIC);
  if (phase == IDLE) {
    first_at = now;
    phase = WARMING;
  } else if (phase == WARMING && now - first_at >= duration / 5) {
    start_at = now;
    start_messages = messages;
    start_cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    phase = MEASURING;
  } else if (phase == MEASURING) {
    if (times_each && trips < MOST_ROUND_TRIPS) round_trips[trips++] = (now - previous_at) * 1e6;
    if (now - first_at >= duration) {
      printf("{\"messages\":%ld,\"seconds\":%f,\"cpuSeconds\":%f", messages - start_messages, now - start_at,
             seconds(CLOCK_PROCESS_CPUTIME_ID) - start_cpu);
      qsort(round_trips, trips, sizeof *round_trips, ascending);
      if (times_each) printf(",\"p50\":%f,\"p99\":%f", round_trips[trips / 2], round_trips[trips * 99 / 100]);
      puts("}");
      phase = DONE;
    }
  }
  previous_at = now;
}

// The text lasts until the next call.
static pn_bytes_t id_of(long n) {
  static char text[32];
  return pn_bytes(snprintf(text, sizeof text, "message-%ld", n), text);
}

static void send_one(pn_link_t *link) {
  pn_message_clear(message);
  pn_message_set_durable(message, true);
  pn_message_set_id(message, (pn_msgid_t){.type = PN_STRING, .u.as_bytes = id_of(sent)});

  pn_data_t *properties = pn_message_properties(message);
  pn_data_put_map(properties);
  pn_data_enter(properties);
  pn_data_put_string(properties, TEXT("region"));
  pn_data_put_string(properties, TEXT("eu-west"));
  pn_data_put_string(properties, TEXT("kind"));
  pn_data_put_string(properties, TEXT("order.created"));
  pn_data_put_string(properties, TEXT("n"));
  pn_data_put_int(properties, sent);
  pn_data_exit(properties);

  pn_message_set_inferred(message, true);  // Bytes go as a data section.
  pn_data_put_binary(pn_message_body(message), body);

  uint32_t tag = sent++;
  pn_delivery(link, pn_dtag((const char *)&tag, sizeof tag));
  if (pn_message_send(message, link, &buffer) < 0) fail("cannot send");
}

static void fill(pn_link_t *link) {
  while (sent - messages < in_flight && pn_link_credit(link) > 0) send_one(link);
}

static bool same(pn_bytes_t a, pn_bytes_t b) {
  return a.size == b.size && memcmp(a.start, b.start, a.size) == 0;
}

static bool next_is(pn_data_t *data, pn_bytes_t text) {
  return pn_data_next(data) && same(pn_data_get_string(data), text);
}

static bool is_intact(void) {
  pn_msgid_t id = pn_message_get_id(message);
  pn_data_t *properties = pn_message_properties(message), *content = pn_message_body(message);
  pn_data_rewind(properties);
  pn_data_rewind(content);
  return id.type == PN_STRING && same(id.u.as_bytes, id_of(messages)) &&
         pn_data_next(properties) && pn_data_enter(properties) &&
         next_is(properties, TEXT("region")) && next_is(properties, TEXT("eu-west")) &&
         next_is(properties, TEXT("kind")) && next_is(properties, TEXT("order.created")) &&
         next_is(properties, TEXT("n")) && pn_data_next(properties) && pn_data_get_int(properties) == messages &&
         pn_data_next(content) && same(pn_data_get_binary(content), body);
}

static void on_message(pn_delivery_t *delivery) {
  if (!pn_delivery_readable(delivery) || pn_delivery_partial(delivery)) return;
  pn_link_t *link = pn_delivery_link(delivery);
  ssize_t size = pn_link_recv(link, buffer.start, buffer.size);
  if (size < 0 || pn_message_decode(message, buffer.start, size) != 0 || !is_intact()) fail("wrong or out of order");
  pn_delivery_update(delivery, PN_ACCEPTED);
  pn_delivery_settle(delivery);
  // Topping up in steps spares a flow frame in every round trip.
  if (pn_link_credit(link) <= CREDIT * 9 / 10) pn_link_flow(link, CREDIT - pn_link_credit(link));
  count();
}

static void on_outcome(pn_delivery_t *delivery) {
  pn_link_t *link = pn_delivery_link(delivery);
  if (pn_delivery_remote_state(delivery) != PN_ACCEPTED) fail("not accepted");
  pn_delivery_settle(delivery);
  count();
  fill(link);
}

static void handle(pn_event_t *event) {
  switch (pn_event_type(event)) {
    case PN_LISTENER_OPEN: {
      char port[16];
      pn_netaddr_host_port(pn_listener_addr(pn_event_listener(event)), NULL, 0, port, sizeof port);
      puts(port);
      break;
    }
    case PN_LISTENER_ACCEPT:
      pn_listener_accept2(pn_event_listener(event), NULL, NULL);
      break;
    case PN_CONNECTION_INIT:
      pn_connection_set_container(pn_event_connection(event), sending ? "sender" : "receiver");
      pn_connection_open(pn_event_connection(event));
      if (sending) {
        pn_session_t *session = pn_session(pn_event_connection(event));
        pn_session_open(session);
        pn_link_t *link = pn_sender(session, "bench");
        pn_terminus_set_address(pn_link_target(link), "bench");
        pn_link_open(link);
      }
      break;
    case PN_SESSION_REMOTE_OPEN:
      if (!sending) pn_session_open(pn_event_session(event));
      break;
    case PN_LINK_REMOTE_OPEN:
      if (!sending) {
        pn_link_open(pn_event_link(event));
        pn_link_flow(pn_event_link(event), CREDIT);
      }
      break;
    case PN_LINK_FLOW:
      if (sending) fill(pn_event_link(event));
      break;
    case PN_DELIVERY:
      (sending ? on_outcome : on_message)(pn_event_delivery(event));
      break;
    case PN_LISTENER_CLOSE:
    case PN_TRANSPORT_CLOSED:
      fail("the socket closed");
      break;
    default:
      break;
  }
}

int main(int argc, char **argv) {
  if (argc != 6) fail("expected receive|send BODY_BYTES IN_FLIGHT DURATION_MS PORT");
  setlinebuf(stdout);
  sending = strcmp(argv[1], "send") == 0;
  size_t body_size = atol(argv[2]);
  in_flight = atol(argv[3]);
  duration = atof(argv[4]) / 1000;
  times_each = sending && in_flight == 1;

  char *bytes = malloc(body_size);
  for (size_t i = 0; i < body_size; i++) bytes[i] = 'a' + i % 26;
  body = pn_bytes(body_size, bytes);
  buffer = pn_rwbytes(body_size + 1024, malloc(body_size + 1024));
  message = pn_message();

  // The proactor sets TCP_NODELAY itself.
  pn_proactor_t *proactor = pn_proactor();
  char address[PN_MAX_ADDR];
  pn_proactor_addr(address, sizeof address, "127.0.0.1", argv[5]);
  if (sending) pn_proactor_connect2(proactor, NULL, NULL, address);
  else pn_proactor_listen(proactor, pn_listener(), address, 1);

  for (;;) {
    pn_event_batch_t *batch = pn_proactor_wait(proactor);
    for (pn_event_t *event; (event = pn_event_batch_next(batch));) handle(event);
    pn_proactor_done(proactor, batch);
  }
}
