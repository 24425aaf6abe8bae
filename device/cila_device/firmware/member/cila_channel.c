#include "cila_channel.h"

#include <mbedtls/constant_time.h>
#include <mbedtls/md.h>
#include <string.h>

enum { SENDER_AT = 1, RECEIVER_AT = 9, COUNTER_AT = 17 };

static bool hmac(const uint8_t key[32], const void *data, size_t size, uint8_t tag[CILA_TAG_BYTES]) {
    return !mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key, 32, data, size, tag);
}

bool cila_channel_begin(cila_channel_t *channel, const uint8_t secret[32],
                        void (*random)(void *bytes, uint32_t count)) {
    *channel = (cila_channel_t){.random = random};
    random(channel->self.nonce, CILA_NONCE_BYTES);
    return hmac(secret, "cila up", 7, channel->up_key) && hmac(secret, "cila down", 9, channel->down_key);
}

uint32_t cila_channel_seal(cila_channel_t *channel, uint8_t *frame, uint8_t *end) {
    frame[0] = CILA_FRAME_FORMAT;
    memcpy(frame + SENDER_AT, channel->self.nonce, CILA_NONCE_BYTES);
    memcpy(frame + RECEIVER_AT, channel->peer, CILA_NONCE_BYTES);
    channel->self.counter++;
    for (uint32_t i = 0; i < 8; i++) frame[COUNTER_AT + i] = (uint8_t)(channel->self.counter >> (56 - 8 * i));
    uint32_t size = (uint32_t)(end - frame);
    return hmac(channel->up_key, frame, size, end) ? size + CILA_TAG_BYTES : 0;
}

/* NULL if there is no room for another. Forgetting their counters would let old frames be replayed, so the
 * nonce then changes too. */
static cila_sender_t *sender_with(cila_channel_t *channel, const uint8_t *nonce) {
    for (uint32_t i = 0; i < channel->peer_count; i++)
        if (!memcmp(channel->peers[i].nonce, nonce, CILA_NONCE_BYTES)) return &channel->peers[i];
    if (channel->peer_count == CILA_MAX_PEERS) {
        channel->peer_count = 0;
        channel->random(channel->self.nonce, CILA_NONCE_BYTES);
        return NULL;
    }
    cila_sender_t *sender = &channel->peers[channel->peer_count++];
    memcpy(sender->nonce, nonce, CILA_NONCE_BYTES);
    sender->counter = 0;
    return sender;
}

const char *cila_channel_open(cila_channel_t *channel, cila_bytes_t frame, cila_value_t *message) {
    uint8_t tag[CILA_TAG_BYTES];
    uint32_t size = frame.size - CILA_TAG_BYTES;
    if (frame.size < CILA_TAG_BYTES || !hmac(channel->down_key, frame.data, size, tag) ||
        mbedtls_ct_memcmp(tag, frame.data + size, sizeof tag))
        return "forged";
    if (size < CILA_FRAME_HEADER_BYTES || frame.data[0] != CILA_FRAME_FORMAT) return "format";
    if (memcmp(frame.data + RECEIVER_AT, channel->self.nonce, CILA_NONCE_BYTES)) return "stale";
    cila_sender_t *sender = sender_with(channel, frame.data + SENDER_AT);
    if (!sender) return "stale";
    uint64_t counter = 0;
    for (uint32_t i = 0; i < 8; i++) counter = counter << 8 | frame.data[COUNTER_AT + i];
    if (counter <= sender->counter) return "replayed";
    sender->counter = counter;
    memcpy(channel->peer, sender->nonce, CILA_NONCE_BYTES);
    *message =
        cila_parse_map((cila_bytes_t){frame.data + CILA_FRAME_HEADER_BYTES, size - CILA_FRAME_HEADER_BYTES});
    return cila_is_present(*message) ? NULL : "malformed";
}
