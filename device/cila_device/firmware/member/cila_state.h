/* What a member must remember across a reset, but for its windows. It is one record, stored whole. */
#ifndef CILA_STATE_H
#define CILA_STATE_H

#include "cila_member_format.h"
#include "cila_recent.h"

/* Which of the sensor's channels each of a model's is. */
typedef struct {
    uint32_t sensor, signal; /* The CRCs of the two that it is for. */
    uint32_t channels;
    uint8_t order[CILA_MAX_SENSOR_CHANNELS];
} cila_feed_t;

typedef struct {
    uint64_t counter;
    uint8_t digest[32]; /* Of its image, as are the next two. */
    uint32_t size;
    uint32_t checksum; /* 0 until the image is whole. */
    cila_feed_t feed;
    uint32_t manifest_bytes; /* 0 for a model that was flashed. */
    uint8_t manifest[512];
} cila_release_t;

/* An alert or an unfamiliar segment. */
typedef struct {
    uint64_t id;
    cila_span_t span;
    double began_s; /* In this session's time, whatever the span's. Time with no power does not count. */
    float peak;
    uint32_t windows;
} cila_episode_t;

typedef struct {
    uint64_t command;
    uint32_t windows, is_learned;
} cila_applied_t;

typedef struct {
    uint64_t sequence; /* The highest is the latest. */
    double saved_at_s;
    char fleet[16];
    cila_release_t running, offer;
    uint32_t received; /* Bytes of the offer that a transfer can go on from. */
    uint32_t tries;    /* Starts of the offer that the board has not come back from. */
    uint32_t flashed;  /* Names the last model that came with the firmware. */
    uint32_t alert_count;
    uint64_t begun;              /* A label that is being applied. A restart undoes it. */
    cila_episode_t alerts[8];    /* Oldest first. */
    cila_applied_t applied[112]; /* Newest first. The gateway sends at most 100 at a time. */
} __attribute__((aligned(16))) cila_state_t;

void cila_state_load(const uint8_t *flash, uint32_t blocks);
bool cila_state_save(void); /* It complains if it fails. */

const cila_applied_t *cila_find_applied(uint64_t command);
bool cila_note_applied(cila_applied_t applied); /* And saves. */

#endif
