#include "cila_head.h"

#include <math.h>
#include <stddef.h>

void cila_head_open(cila_head_t *head, const cila_model_t *model, void *scratch, void *memory, uint32_t bytes,
                    bool has_centres) {
    uint32_t taught_bytes = sizeof(cila_taught_t) + 4u * model->image->dimensions;
    if (has_centres) taught_bytes += cila_centre_bytes(model->statistics);
    *head = (cila_head_t){.model = model,
                          .statistics = scratch,
                          .scores = cila_work_in(model, scratch),
                          .taught = memory,
                          .taught_bytes = taught_bytes,
                          .capacity = bytes / taught_bytes,
                          .has_centres = has_centres};
}

static float *prototype_of(cila_taught_t *taught) { return (float *)(taught + 1); }
static bool is_shared(const cila_head_t *head, const cila_taught_t *taught) {
    return taught->owner < head->model->image->classes;
}

/* The best class has odds of 1, beside which exp(-20) rounds away. Skipping those saves time. */
static float odds(float excess) { return excess < 20 ? cila_exp(-excess) : 0; }

static cila_centre_t *centre_of(const cila_head_t *head, cila_taught_t *taught) {
    return (cila_centre_t *)(prototype_of(taught) + head->model->image->dimensions);
}

static cila_centres_t centres_of(const cila_head_t *head, cila_taught_t *taught) {
    cila_centre_t *centre = centre_of(head, taught);
    return (cila_centres_t){(uint8_t *)centre, head->model->statistics, centre->count > 0, 1};
}

/* The window's point takes the place of the scores. NULL if there are no centres, or it is too far out. */
static const float *point_of_window(cila_head_t *head) {
    const cila_model_t *model = head->model;
    if (!CILA_HAS(CILA_CENTRES) || !head->has_centres) return NULL;
    return cila_make_point(head->statistics, model->weights, model->statistics, head->scores) ? head->scores
                                                                                              : NULL;
}

static float novelty_of_lessons(cila_head_t *head) {
    const float *point = head->count ? point_of_window(head) : NULL;
    if (!point) return INFINITY;
    float least = INFINITY;
    for (uint32_t i = 0; i < head->count; i++) {
        cila_centres_t centres = centres_of(head, cila_head_taught(head, i));
        least = cila_least(least, cila_centres_score(&centres, point));
    }
    return least / (CILA_LESSON_TOLERANCE * head->model->novelty->device_threshold);
}

/* The snapshot's `anomaly`, from the scores that `measure` left. It is exact only below `ceiling`. Unless
 * `unknown_at` is 0, it is right only in whether it reaches that. */
static float novelty_of_fleet(const cila_head_t *head, float ceiling, float unknown_at) {
    const cila_model_t *model = head->model;
    uint32_t nearest = 0;
    for (uint32_t i = 1; i < model->image->classes; i++)
        if (head->scores[i] < head->scores[nearest]) nearest = i;
    float ratio = head->scores[nearest] * model->image->temperature / model->image->unknown_threshold;
    if (unknown_at) ceiling = ceiling < unknown_at ? 0 : unknown_at;
    if (ratio < ceiling && cila_has_regions(model) && model->judged[nearest]) {
        float floor = cila_most(ratio, unknown_at);
        ratio = cila_most(ratio, cila_regions_score(model, head->statistics, nearest, floor, ceiling));
    }
    return cila_least(CILA_MAX_ANOMALY, ratio);
}

/* Sets every score to a squared distance over the temperature, and returns the least. */
static float measure(cila_head_t *head, const float *embedding) {
    const cila_image_t *image = head->model->image;
    float least = INFINITY;
    for (uint32_t i = 0; i < image->classes; i++) {
        const float *prototype = head->model->prototypes + i * image->dimensions;
        head->scores[i] = cila_distance(embedding, prototype, image->dimensions) / image->temperature;
        least = cila_least(least, head->scores[i]);
    }
    for (uint32_t i = 0; i < head->count; i++) {
        cila_taught_t *taught = cila_head_taught(head, i);
        taught->score =
            cila_distance(embedding, prototype_of(taught), image->dimensions) / image->temperature;
        least = cila_least(least, taught->score);
    }
    return least;
}

/* Sets `nearest` and `confidence`, from the scores that `measure` left. */
static void choose(cila_head_t *head, cila_prediction_t *prediction) {
    const cila_image_t *image = head->model->image;
    float best = INFINITY, total = 0;
    const char *nearest = head->model->classes[0].label;
    for (uint32_t i = 0; i < head->count; i++) { /* A class with two prototypes counts once, by the nearer. */
        cila_taught_t *taught = cila_head_taught(head, i);
        if (!is_shared(head, taught)) {
            taught->score -= CILA_OWN_CLASS_BONUS;
            continue;
        }
        head->scores[taught->owner] =
            cila_least(head->scores[taught->owner], taught->score) + CILA_TAUGHT_CLASS_PENALTY;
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
    prediction->nearest = nearest;
    prediction->confidence = 1 / total;
}

cila_novelties_t cila_head_match(cila_head_t *head, const float *embedding, bool uses_normal,
                                 float sensitivity, cila_prediction_t *prediction) {
    const cila_image_t *image = head->model->image;
    float of_lessons = uses_normal || cila_has_regions(head->model) ? novelty_of_lessons(head) : INFINITY;
    prediction->distance = measure(head, embedding) * image->temperature;
    /* As for the fleet's classes, both the prototypes and the centres must be near. */
    float of_taught = head->count ? prediction->distance / image->unknown_threshold : INFINITY;
    if (cila_has_regions(head->model)) of_taught = cila_most(of_taught, of_lessons);
    float of_fleet = novelty_of_fleet(head, of_taught, uses_normal ? 1 / sensitivity : 0);
    choose(head, prediction);
    return (cila_novelties_t){cila_least(of_fleet, of_taught), of_lessons};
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
    if (head->has_centres) centre_of(head, taught)->count = 0;
    return taught;
}

static void update_centre(cila_head_t *head, cila_taught_t *taught) {
    const float *point = point_of_window(head);
    if (!point) return;
    cila_centre_t *centre = centre_of(head, taught);
    if (centre->count == CILA_LESSONS_KEPT) { /* The oldest lesson is not at hand, so all of them fade. */
        centre->count--;
        centre->scatter *= centre->count / CILA_LESSONS_KEPT;
    }
    cila_centres_t centres = centres_of(head, taught);
    cila_centres_learn(&centres, point, false);
}

void cila_head_update(cila_head_t *head, const float *embedding, uint32_t key, const char *label) {
    const cila_image_t *image = head->model->image;
    cila_taught_t *own = find(head, key);
    if (!own) own = add(head, embedding, key);
    own->label = label; /* The newest lesson's, since older ones get dropped. */
    if (own->count < CILA_LESSONS_KEPT) own->count++;
    cila_move(prototype_of(own), embedding, 1.0f / own->count, image->dimensions);
    update_centre(head, own);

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
        float share = -taught->score * CILA_CONTRAST_RATE / total;
        cila_move(prototype_of(taught), embedding, share, image->dimensions);
    }
}
