/* The fleet's prototypes, and personal ones learned from lessons, as in cila/head.py. */
#ifndef CILA_HEAD_H
#define CILA_HEAD_H

#include "cila_model.h"

typedef struct {
    const char *label;   /* `nearest`, or CILA_UNKNOWN when `distance` is past the unknown threshold. */
    const char *nearest; /* Both are valid until the next lesson or update. */
    bool known;
    float confidence; /* The probability of `nearest`, given that the window is of a known class. */
    float distance;   /* Squared, to the nearest prototype. */
} cila_prediction_t;

/* A taught class. Its prototype follows it. */
typedef struct {
    const char *label;
    uint32_t key;
    uint16_t owner; /* Its place among the fleet's classes, or past them if it is the device's alone. */
    uint16_t count; /* The windows behind its prototype. */
    float score;    /* Working space. */
} cila_taught_t;

typedef struct {
    const cila_model_t *model;
    float *scores; /* Working space: one for each of the fleet's classes. */
    uint8_t *taught;
    uint32_t taught_bytes, count, capacity;
} cila_head_t;

void cila_head_open(cila_head_t *head, const cila_model_t *model, float *scores, void *memory,
                    uint32_t bytes);
cila_prediction_t cila_head_match(cila_head_t *head, const float *embedding);
bool cila_head_has_room(const cila_head_t *head, uint32_t key);

/* One lesson, if there is room: the personal prototype's running mean, then a contrastive step. */
void cila_head_update(cila_head_t *head, const float *embedding, uint32_t key, const char *label);

float cila_distance(const float *a, const float *b, uint32_t dimensions);

static inline cila_taught_t *cila_head_taught(const cila_head_t *head, uint32_t index) {
    return (cila_taught_t *)(head->taught + index * head->taught_bytes);
}

#endif
