#include "cila_head.h"

#include <math.h>
#include <stddef.h>

void cila_head_open(cila_head_t *head, const cila_model_t *model, float *scores, void *memory,
                    uint32_t bytes) {
    uint32_t taught_bytes = sizeof(cila_taught_t) + 4u * model->image->dimensions;
    *head = (cila_head_t){model, scores, memory, taught_bytes, .capacity = bytes / taught_bytes};
}

float cila_distance(const float *a, const float *b, uint32_t dimensions) {
    float sum = 0;
    for (const float *end = a + dimensions; a != end; a += CILA_TILE, b += CILA_TILE)
        for (uint32_t i = 0; i < CILA_TILE; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

static float *prototype_of(cila_taught_t *taught) { return (float *)(taught + 1); }
static float smaller(float a, float b) { return b < a ? b : a; }
static bool is_shared(const cila_head_t *head, const cila_taught_t *taught) {
    return taught->owner < head->model->image->classes;
}

/* The best class has odds of 1, beside which exp(-20) rounds away. Skipping those saves a slow expf. */
static float odds(float excess) { return excess < 20 ? expf(-excess) : 0; }

static void move(float *prototype, const float *target, float share, uint32_t dimensions) {
    for (const float *end = target + dimensions; target != end; prototype += CILA_TILE, target += CILA_TILE)
        for (uint32_t i = 0; i < CILA_TILE; i++) prototype[i] += (target[i] - prototype[i]) * share;
}

/* Sets every score to a squared distance over the temperature, and returns the least. */
static float measure(cila_head_t *head, const float *embedding) {
    const cila_image_t *image = head->model->image;
    float least = INFINITY;
    for (uint32_t i = 0; i < image->classes; i++) {
        const float *prototype = head->model->prototypes + i * image->dimensions;
        head->scores[i] = cila_distance(embedding, prototype, image->dimensions) / image->temperature;
        least = smaller(least, head->scores[i]);
    }
    for (uint32_t i = 0; i < head->count; i++) {
        cila_taught_t *taught = cila_head_taught(head, i);
        taught->score =
            cila_distance(embedding, prototype_of(taught), image->dimensions) / image->temperature;
        least = smaller(least, taught->score);
    }
    return least;
}

cila_prediction_t cila_head_match(cila_head_t *head, const float *embedding) {
    const cila_image_t *image = head->model->image;
    float distance = measure(head, embedding) * image->temperature, best = INFINITY, total = 0;
    const char *nearest = head->model->classes[0].label;
    for (uint32_t i = 0; i < head->count; i++) { /* A class with two prototypes counts once, by the nearer. */
        cila_taught_t *taught = cila_head_taught(head, i);
        if (!is_shared(head, taught)) {
            taught->score -= CILA_OWN_CLASS_BONUS;
            continue;
        }
        head->scores[taught->owner] =
            smaller(head->scores[taught->owner], taught->score) + CILA_TAUGHT_CLASS_PENALTY;
        taught->score = INFINITY;
    }
    for (uint32_t i = 0; i < image->classes; i++)
        if (head->scores[i] < best) best = head->scores[i], nearest = head->model->classes[i].label;
    for (uint32_t i = 0; i < head->count; i++) {
        const cila_taught_t *taught = cila_head_taught(head, i);
        if (taught->score < best) best = taught->score, nearest = taught->label;
    }
    for (uint32_t i = 0; i < image->classes; i++) total += odds(head->scores[i] - best);
    for (uint32_t i = 0; i < head->count; i++) total += odds(cila_head_taught(head, i)->score - best);
    bool known = distance <= image->unknown_threshold;
    return (cila_prediction_t){known ? nearest : CILA_UNKNOWN, nearest, known, 1 / total, distance};
}

static cila_taught_t *find(const cila_head_t *head, uint32_t key) {
    for (uint32_t i = 0; i < head->count; i++)
        if (cila_head_taught(head, i)->key == key) return cila_head_taught(head, i);
    return NULL;
}

bool cila_head_has_room(const cila_head_t *head, uint32_t key) {
    return head->count < head->capacity || find(head, key);
}

/* It starts at the fleet's prototype, which counts for one window, or at a new class's first. */
static cila_taught_t *add(cila_head_t *head, const float *embedding, uint32_t key) {
    const cila_image_t *image = head->model->image;
    cila_taught_t *taught = cila_head_taught(head, head->count++);
    *taught = (cila_taught_t){.key = key};
    while (is_shared(head, taught) && head->model->classes[taught->owner].key != key) taught->owner++;
    taught->count = is_shared(head, taught);
    const float *start =
        taught->count ? head->model->prototypes + taught->owner * image->dimensions : embedding;
    for (uint32_t i = 0; i < image->dimensions; i++) prototype_of(taught)[i] = start[i];
    return taught;
}

void cila_head_update(cila_head_t *head, const float *embedding, uint32_t key, const char *label) {
    const cila_image_t *image = head->model->image;
    cila_taught_t *own = find(head, key);
    if (!own) own = add(head, embedding, key);
    own->label = label; /* The newest lesson's, since older ones get dropped. */
    if (own->count < CILA_LESSONS_KEPT) own->count++;
    move(prototype_of(own), embedding, 1.0f / own->count, image->dimensions);

    /* Descend InfoNCE between the embedding and all prototypes, moving only the personal ones. */
    float least = measure(head, embedding), total = 0;
    for (uint32_t i = 0; i < image->classes; i++) total += head->scores[i] = odds(head->scores[i] - least);
    for (uint32_t i = 0; i < head->count; i++) {
        cila_taught_t *taught = cila_head_taught(head, i);
        total += taught->score = odds(taught->score - least);
    }
    own->score += (is_shared(head, own) ? head->scores[own->owner] : 0) - total;
    for (uint32_t i = 0; i < head->count; i++) {
        cila_taught_t *taught = cila_head_taught(head, i);
        move(prototype_of(taught), embedding, -taught->score * CILA_CONTRAST_RATE / total, image->dimensions);
    }
}
