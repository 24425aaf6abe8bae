/* The fleet's prototypes, and personal ones learned from lessons, as in cila/head.py. */
#ifndef CILA_HEAD_H
#define CILA_HEAD_H

#include "cila_centres.h"
#include "cila_events.h"

typedef struct {
    const char *label;   /* `nearest`, or CILA_UNKNOWN for a window like no class and no lesson. */
    const char *nearest; /* Both are valid until the next lesson or update. */
    bool known;
    float confidence; /* The probability of `nearest`, given that the window is of a known class. */
    float distance;   /* Squared, to the nearest prototype. */
    float anomaly;    /* At 1 or more it is unlike the device's own normal or, if there is none, unknown. */
    float smoothed_anomaly; /* The score to show. With a normal, it is a running geometric mean. */
    bool is_alerting;
    bool alert_changed; /* The alert began or ended with this window. */
    bool state_changed;
    const char *state; /* The label without its flicker. NULL for a model of gestures or words. */
    cila_event_t
        event; /* The gesture or word that has just been spotted, or the state that has just ended. */
} cila_prediction_t;

/* How new a window is. Each is 1 at its threshold. */
typedef struct {
    float of_classes; /* Beside the fleet's classes and the taught ones. */
    float of_lessons; /* Beside the centres of the lessons alone, if there are regions or a normal. */
} cila_novelties_t;

/* A taught class. Its prototype follows it, and then its centre if the head has centres. */
typedef struct {
    const char *label;
    uint32_t key;
    uint16_t owner; /* Its place among the fleet's classes, or past them if it is the device's alone. */
    uint16_t count; /* The windows behind its prototype. */
    float score;    /* Working space. */
} cila_taught_t;

typedef struct {
    const cila_model_t *model;
    const float *statistics; /* Of the window that the model last embedded. */
    float *scores;           /* Working space: one for each of the fleet's classes, or else a point. */
    uint8_t *taught;
    uint32_t taught_bytes, count, capacity;
    bool has_centres;
} cila_head_t;

void cila_head_open(cila_head_t *head, const cila_model_t *model, void *scratch, void *memory, uint32_t bytes,
                    bool has_centres);

/* For the window that the model last embedded. Sets `nearest`, `confidence` and `distance`.
 * Beside a normal, `of_classes` only decides `unknown`, so it is worked out no further than that needs. */
cila_novelties_t cila_head_match(cila_head_t *head, const float *embedding, bool uses_normal,
                                 float sensitivity, cila_prediction_t *prediction);
bool cila_head_has_room(const cila_head_t *head, uint32_t key);

/* One lesson, if there is room: the personal prototype's running mean, then a contrastive step. */
void cila_head_update(cila_head_t *head, const float *embedding, uint32_t key, const char *label);

static inline cila_taught_t *cila_head_taught(const cila_head_t *head, uint32_t index) {
    return (cila_taught_t *)(head->taught + index * head->taught_bytes);
}

#endif
