/* The device's end of cila/channel.py: authenticated frames that cannot be replayed. */
#ifndef CILA_CHANNEL_H
#define CILA_CHANNEL_H

#include "cila_member_format.h"
#include "cila_msgpack.h"

enum { CILA_NONCE_BYTES = 8, CILA_FRAME_HEADER_BYTES = 25, CILA_TAG_BYTES = 32 };

typedef struct {
    uint8_t nonce[CILA_NONCE_BYTES];
    uint64_t counter;
} cila_sender_t;

typedef struct {
    uint8_t up_key[CILA_TAG_BYTES], down_key[CILA_TAG_BYTES];
    void (*random)(void *bytes, uint32_t count);
    cila_sender_t self, peers[CILA_MAX_PEERS];
    uint32_t peer_count;
    uint8_t peer[CILA_NONCE_BYTES]; /* The nonce last heard from. It changes when the gateway restarts. */
} cila_channel_t;

bool cila_channel_begin(cila_channel_t *channel, const uint8_t secret[32],
                        void (*random)(void *bytes, uint32_t count));

/* Fills in the header before a message that ends at `end`, and the tag after it. Gives the size, or 0. */
uint32_t cila_channel_seal(cila_channel_t *channel, uint8_t *frame, uint8_t *end);

/* Gives NULL, or why the frame must not be acted on, in the words of `Refused`. */
const char *cila_channel_open(cila_channel_t *channel, cila_bytes_t frame, cila_value_t *message);

#endif
