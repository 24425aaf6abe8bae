/* The conversation with the gateway, as in the runner's client.py. Everything that leaves a board passes
 * here. It says one thing at a time, once the last has left. */
#include "cila_broker.h"
#include "cila_channel.h"
#include "cila_crc.h"
#include "cila_member_internal.h"

#include <string.h>

enum { HEARTBEAT_S = 5, NEWS_S = 1, PATIENCE_S = 2 };

/* An upload or a want that is in flight. */
typedef struct {
    bool is_open;
    uint64_t beat; /* The last heartbeat before it. */
    double sent_at_s;
} request_t;

static struct {
    cila_channel_t channel;
    bool has_keys;
    uint32_t connection;
    uint64_t beat, answered;
    double beat_at_s, due_at_s;
    uint32_t told_release, told_state, commands;
    uint64_t sample_every;
    request_t upload, want;
} client;

void cila_client_begin(void) {
    memset(&client, 0, sizeof client);
    cila_broker_begin();
    client.has_keys =
        cila_channel_begin(&client.channel, cila_member.settings->secret, cila_member.port->random);
}

uint64_t cila_sample_every(void) { return client.sample_every; }

bool cila_can_send(void) { return client.connection && client.channel.peer_count && cila_broker_is_idle(); }

cila_writer_t cila_begin_message(const char *type) {
    uint8_t *frame = (uint8_t *)cila_member.work;
    cila_writer_t writer = {.at = frame + CILA_FRAME_HEADER_BYTES,
                            .end = frame + CILA_UP_FRAME_BYTES - CILA_TAG_BYTES};
    cila_open_map(&writer, NULL);
    cila_put_text(&writer, "type", type);
    return writer;
}

void cila_send(cila_writer_t *writer) {
    uint8_t *frame = (uint8_t *)cila_member.work;
    uint32_t size = writer->at ? cila_channel_seal(&client.channel, frame, writer->at) : 0;
    if (size) cila_broker_publish((cila_bytes_t){frame, size});
}

/* On a new connection, or with a gateway that has restarted. */
static void start_over(void) {
    client.due_at_s = 0;
    client.upload.is_open = client.want.is_open = false;
}

static void obey_orders(cila_value_t orders) {
    uint64_t beat = cila_get_natural(orders, "beat"), id;
    if (client.answered < beat && beat <= client.beat) client.answered = beat;
    client.sample_every = cila_get_natural(orders, "sample_every");
    cila_releases_obey(orders);
    for (uint32_t i = 0; (id = cila_as_natural(cila_item(cila_field(orders, "stored"), i))); i++) {
        cila_alerts_acknowledge(id);
        cila_costs_acknowledge(id);
    }
}

static void take_ack(cila_value_t ack) {
    char problem[CILA_REASON_BYTES - 48];
    if (cila_outbox_acknowledge(cila_get_natural(ack, "epoch"), cila_get_natural(ack, "sequence")))
        client.upload.is_open = false;
    cila_get_text(ack, "problem", problem, sizeof problem);
    if (*problem) cila_complain("The gateway cannot learn from some windows: %s", problem);
}

static void hear(cila_bytes_t frame) {
    cila_value_t message;
    uint8_t peer[CILA_NONCE_BYTES];
    memcpy(peer, client.channel.peer, sizeof peer);
    const char *refusal = cila_channel_open(&client.channel, frame, &message);
    /* Stale ones are for an earlier session, or for a clone. */
    if (refusal && strcmp(refusal, "stale"))
        cila_complain("A message from the gateway's topic was %s.", refusal);
    if (refusal) return;
    if (memcmp(peer, client.channel.peer, sizeof peer)) start_over();
    if (cila_has_text(message, "type", "Orders"))
        obey_orders(message);
    else if (cila_has_text(message, "type", "Ack"))
        take_ack(message);
    else if (cila_has_text(message, "type", "Chunk"))
        client.want.is_open &= !cila_releases_receive(message);
    else if (client.answered) /* Until then the gateway may not know that this is a board. */
        client.commands += cila_obey_command(message);
}

static void put_normal(cila_writer_t *writer) {
    const cila_normal_t *normal = &cila_member.cila.normal;
    if (!cila_member.is_fed) return;
    cila_put_text(writer, "normal",
                  normal->settling        ? "settling"
                  : normal->centres.count ? "learned"
                                          : "none");
    cila_put_number(writer, "settling_s",
                    (double)normal->settling * cila_window_samples() / cila_member.recent.rate_hz);
}

static void send_heartbeat(void) {
    cila_writer_t writer = cila_begin_message("Heartbeat");
    cila_put_natural(&writer, "beat", ++client.beat);
    cila_put_flag(&writer, "board", true);
    double held_since_s = cila_recent_clip(&cila_member.recent).start_s;
    cila_put_span(&writer, "recent", (cila_span_t){cila_member.session, held_since_s, cila_now_s()});
    cila_put_signal(&writer, cila_member.recent.rate_hz, cila_window_samples(), cila_model_kind());
    cila_put_natural(&writer, "waiting", cila_outbox_waiting());
    cila_put_release(&writer);
    cila_put_listening(&writer);
    cila_put_alerts(&writer);
    cila_put_unfamiliar(&writer);
    cila_put_statistics(&writer);
    put_normal(&writer);
    cila_put_costs(&writer);
    cila_put_health(&writer);
    cila_put_commands(&writer);
    cila_send(&writer);
}

/* It changes with whatever brings the next heartbeat forward. */
static uint32_t state_news(void) {
    const cila_normal_t *normal = &cila_member.cila.normal;
    uint32_t parts[] = {cila_event_count(),    (uint32_t)cila_current_alert(), cila_sensor_is_ok(),
                        client.commands,       !cila_outbox_waiting(),         !normal->settling,
                        !normal->centres.count};
    return cila_crc(0, parts, sizeof parts);
}

static bool beat_if_due(void) {
    double now_s = cila_clock_s();
    bool has_news = cila_release_news() != client.told_release ||
                    (now_s >= client.beat_at_s + NEWS_S && state_news() != client.told_state);
    if (!has_news && now_s < client.due_at_s) return false;
    client.beat_at_s = now_s;
    client.due_at_s = now_s + HEARTBEAT_S * (1 - cila_random_share() / 5);
    client.told_release = cila_release_news();
    client.told_state = state_news();
    send_heartbeat();
    return true;
}

/* A request counts as lost only once a later heartbeat has been answered. */
static bool ask(request_t *request, bool (*send)(void)) {
    bool is_lost = client.answered > request->beat && cila_clock_s() > request->sent_at_s + PATIENCE_S;
    if ((request->is_open && !is_lost) || !cila_can_send()) return false;
    *request = (request_t){send(), client.beat, cila_clock_s()};
    return request->is_open;
}

bool cila_converse(void) {
    uint32_t connection = cila_broker_poll();
    if (connection != client.connection) start_over();
    client.connection = connection;
    if (!client.has_keys || !connection || !cila_broker_is_idle()) return false;
    cila_bytes_t frame = cila_broker_receive();
    if (frame.size) hear(frame);
    return frame.size || beat_if_due() || ask(&client.upload, cila_outbox_upload) ||
           ask(&client.want, cila_releases_ask);
}
