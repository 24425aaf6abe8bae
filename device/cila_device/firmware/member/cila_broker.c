#include "cila_broker.h"

#include "cila_member_internal.h"

#include <altcp_tls_mbedtls_mem.h>
#include <lwip/altcp_tls.h>
#include <lwip/apps/mqtt.h>
#include <lwip/apps/mqtt_priv.h>
#include <lwip/dns.h>
#include <mbedtls/ssl.h>
#include <stdio.h>
#include <string.h>

enum { KEEPALIVE_S = 40, LONGEST_PAUSE_S = 8 };
enum { PATIENCE_S = 45 }; /* For connecting. A Cortex-M0+ spends much of it on the handshake. */
/* lwIP takes its own sent bytes for signs of life, and passes over errors of TLS. So a connection that has
 * brought nothing for this long is dropped, even if it is only the gateway that is away. */
enum { QUIET_S = 60 };
enum { TOPIC_BYTES = 96, INBOX_BYTES = CILA_BLOCK_BYTES + 2048 };
#define FIRST_PAUSE_S 0.25f

_Static_assert(TCP_SND_BUF <= MBEDTLS_SSL_OUT_CONTENT_LEN && TCP_WND > MBEDTLS_SSL_IN_CONTENT_LEN + 64,
               "see lwipopts.h");

static struct {
    enum { WAITING, DIALLING, READY } stage;
    mqtt_client_t client;
    struct altcp_tls_config *tls;
    const char *host;
    uint32_t attempt;
    double deadline_s; /* Of the stage. */
    float pause_s;
    const char *trouble, *logged;
    char up[TOPIC_BYTES], down[TOPIC_BYTES];
} broker;

/* Whole frames, each after its size, and then the one that is coming. What has no room is lost. */
static struct {
    uint8_t bytes[INBOX_BYTES];
    uint16_t taken, whole, filled;
    bool has_room;
} inbox;

int mbedtls_hardware_poll(void *unused, unsigned char *bytes, size_t wanted, size_t *given) {
    (void)unused;
    cila_member.port->random(bytes, *given = wanted);
    return 0;
}

static void on_publish(void *unused, const char *topic, u32_t size) {
    (void)unused, (void)topic;
    broker.deadline_s = cila_clock_s() + QUIET_S;
    inbox.has_room = size && size < INBOX_BYTES && inbox.whole + 2 + size <= INBOX_BYTES;
    inbox.filled = inbox.whole + 2;
}

static void on_data(void *unused, const u8_t *data, u16_t size, u8_t flags) {
    (void)unused;
    if (!(inbox.has_room &= inbox.filled + size <= INBOX_BYTES)) return;
    memcpy(inbox.bytes + inbox.filled, data, size);
    inbox.filled += size;
    if (!(flags & MQTT_DATA_FLAG_LAST)) return;
    memcpy(inbox.bytes + inbox.whole, &(uint16_t){inbox.filled - inbox.whole - 2}, 2);
    inbox.whole = inbox.filled;
    inbox.has_room = false;
}

cila_bytes_t cila_broker_receive(void) {
    uint16_t size = 0;
    if (inbox.taken == inbox.whole) return (cila_bytes_t){NULL, 0};
    memcpy(&size, inbox.bytes + inbox.taken, 2);
    inbox.taken += 2 + size;
    return (cila_bytes_t){inbox.bytes + inbox.taken - size, size};
}

static void drop_taken(void) {
    uint16_t end = inbox.has_room ? inbox.filled : inbox.whole;
    memmove(inbox.bytes, inbox.bytes + inbox.taken, end - inbox.taken);
    inbox.filled = end - inbox.taken;
    inbox.whole -= inbox.taken;
    inbox.taken = 0;
}

static void on_subscribed(void *unused, err_t error) {
    (void)unused;
    if (error) {
        broker.trouble = "it refused the subscription; enrol the board again";
        return;
    }
    broker.stage = READY;
    broker.deadline_s = cila_clock_s() + QUIET_S;
    broker.pause_s = FIRST_PAUSE_S;
    broker.logged = NULL;
    cila_log_line("Connected to the broker at %s.", broker.host);
}

static void on_connection(mqtt_client_t *client, void *unused, mqtt_connection_status_t status) {
    (void)unused;
    if (status == MQTT_CONNECT_ACCEPTED)
        mqtt_subscribe(client, broker.down, 0, on_subscribed, NULL);
    else if (status < MQTT_CONNECT_DISCONNECTED)
        broker.trouble = "it refused the login; enrol the board again";
    else if (!broker.trouble)
        broker.trouble = broker.stage == READY ? "the connection was lost"
                                               : "it is not listening, or its certificate is not the fleet's";
}

static void on_address(const char *name, const ip_addr_t *address, void *attempt) {
    const cila_member_settings_t *settings = cila_member.settings;
    if ((uintptr_t)attempt != broker.attempt || broker.stage != DIALLING) return;
    char id[24]; /* It is random, so that a clone does not throw its twin off the broker. */
    snprintf(id, sizeof id, "cila%08lx%08lx", (unsigned long)(uint32_t)cila_new_id(),
             (unsigned long)(uint32_t)cila_new_id());
    struct mqtt_connect_client_info_t login = {.client_id = id,
                                               .client_user = *settings->username ? settings->username : NULL,
                                               .client_pass = *settings->password ? settings->password : NULL,
                                               .keep_alive = KEEPALIVE_S,
                                               .tls_config = broker.tls};
    if (!address)
        broker.trouble = "its name was not found";
    else if (mqtt_client_connect(&broker.client, address, settings->broker_port, on_connection, NULL,
                                 &login) ||
             (broker.tls && mbedtls_ssl_set_hostname(altcp_tls_context(broker.client.conn),
                                                     settings->is_pinned ? NULL : name)))
        broker.trouble = "there is no route to it, or no memory";
    else
        altcp_nagle_disable(broker.client.conn);
}

static void dial(void) {
    const char *ca = cila_member.settings->ca;
    broker.stage = DIALLING;
    broker.deadline_s = cila_clock_s() + PATIENCE_S;
    if (*ca && !broker.tls && !(broker.tls = altcp_tls_create_config_client((u8_t *)ca, strlen(ca) + 1))) {
        broker.trouble = "the board cannot read its authority's certificate; flash the board again";
        return;
    }
    ip_addr_t address;
    void *attempt = (void *)(uintptr_t)++broker.attempt;
    err_t error = dns_gethostbyname(broker.host, &address, on_address, attempt);
    if (error != ERR_INPROGRESS) on_address(broker.host, error ? NULL : &address, attempt);
}

static void hang_up(void) {
    mqtt_disconnect(&broker.client);
    if (broker.trouble != broker.logged) cila_log_line("No broker at %s: %s.", broker.host, broker.trouble);
    if (broker.stage != READY) broker.host += strlen(broker.host) + 1;
    if (!*broker.host) broker.host = cila_member.settings->hosts;
    broker.stage = WAITING;
    broker.logged = broker.trouble;
    broker.trouble = NULL;
    broker.deadline_s = cila_clock_s() + broker.pause_s * (1 + cila_random_share()) / 2;
    broker.pause_s = cila_least(2 * broker.pause_s, LONGEST_PAUSE_S);
}

void cila_broker_begin(void) {
    const cila_member_settings_t *settings = cila_member.settings;
    altcp_mbedtls_mem_init();
    broker.host = settings->hosts;
    broker.pause_s = FIRST_PAUSE_S;
    snprintf(broker.up, TOPIC_BYTES, "cila/%s/up/%s", settings->fleet, settings->device);
    snprintf(broker.down, TOPIC_BYTES, "cila/%s/down/%s", settings->fleet, settings->device);
    mqtt_set_inpub_callback(&broker.client, on_publish, on_data, NULL);
}

uint32_t cila_broker_poll(void) {
    if (inbox.taken) drop_taken();
    bool has_network = cila_member.port->poll_network(), is_late = cila_clock_s() > broker.deadline_s;
    if (broker.stage == WAITING) {
        if (has_network && is_late) dial();
    } else if (!broker.trouble && (is_late || !has_network)) {
        broker.trouble = has_network ? "nothing comes from it" : "the network is down";
    }
    if (broker.trouble) hang_up();
    return broker.stage == READY ? broker.attempt : 0;
}

bool cila_broker_is_idle(void) { return broker.client.output.put == broker.client.output.get; }

void cila_broker_publish(cila_bytes_t frame) {
    mqtt_publish(&broker.client, broker.up, frame.data, (u16_t)frame.size, 0, 0, NULL, NULL);
}
