/* From one window's answer after another to events and steady states, as in cila/events.py. */
#ifndef CILA_EVENTS_H
#define CILA_EVENTS_H

#include "cila_format.h"

#include <stdbool.h>

/* Its times count back from the end of the latest window, so they need no clock. */
typedef struct {
    const char *label; /* NULL if there is no event. It is CILA_UNKNOWN for one that is like no class. */
    float start_ago_s, end_ago_s;
    float confidence;
} cila_event_t;

/* The window in which a gesture or word is most surely whole. */
typedef struct {
    const char *label; /* NULL while none is waiting. */
    float confidence, presence;
    uint32_t since; /* Windows after it. */
} cila_best_t;

/* Windows in favour of one label. */
typedef struct {
    const char *label; /* NULL if there are none. */
    uint32_t first, windows;
    float confidences; /* Their sum. */
    float lead;        /* Over the state, in windows. */
} cila_run_t;

/* Set the first four, leave the rest zero, and call cila_decoder_finish to begin. */
typedef struct {
    float window_s, hop_s;
    uint16_t longest_wait, spacing; /* In windows. With no `longest_wait` it gives steady states. */
    uint32_t latest;                /* The number of the latest window. */
    cila_run_t state;
    union {
        cila_best_t best;
        cila_run_t rivals[CILA_MAX_RIVALS]; /* If there are more, the one with the least lead drops out. */
    } waiting;
} cila_decoder_t;

/* Takes in a window. Gives the gesture or word that has been spotted, or the state that has ended.
 * The labels must stay valid until the decoder gives them back or drops them. */
cila_event_t cila_decoder_see(cila_decoder_t *decoder, const char *label, const char *nearest,
                              float confidence, float presence);

/* At a gap: the event that was still waiting or going on. */
cila_event_t cila_decoder_finish(cila_decoder_t *decoder);

/* Drops what was waiting or going on. A take that has just been spotted is still not spotted again. */
void cila_decoder_drop_labels(cila_decoder_t *decoder);

/* Whether a class has one of the usual names for what lies between gestures or words. */
bool cila_is_background(const char *label);

bool cila_is_same_label(const char *a, const char *b);

/* The CRC of a label in lower case. The host folds all of Unicode; this folds ASCII. */
uint32_t cila_label_key(const char *label);

#endif
