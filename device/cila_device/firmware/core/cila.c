/* From samples to windows, predictions and lessons. */
#include "cila_crc.h"
#include "cila_internal.h"

#include <math.h>
#include <string.h>

void cila_restart(cila_t *cila) {
    cila_empty_window(cila);
    cila->monitor.windows = 0; /* Earlier windows say nothing of the next one. An alert goes on. */
    cila->continues = false;
}

bool cila_push(cila_t *cila, const float *sample) {
    const cila_image_t *image = cila->model.image;
    if (!image) return false;
    float *row = cila->window + cila->next * image->channels;
    for (uint32_t channel = 0; channel < image->channels; channel++) row[channel] = sample[channel];
    if (++cila->next == image->window) cila->next = 0;
    if (cila->fresh < image->window) cila->fresh++;
    if (cila->filled < image->window && ++cila->filled < image->window) return false;
    if (cila->due && --cila->due) return false;
    cila->due = cila->config.hop ? cila->config.hop : image->window;
    return true;
}

static void reverse(float *first, float *end) {
    while (first < --end) {
        float kept = *first;
        *first++ = *end;
        *end = kept;
    }
}

/* Rotates the ring buffer in place so that the oldest sample comes first, then embeds it. */
cila_status_t cila_embed_window(cila_t *cila) {
    const cila_image_t *image = cila->model.image;
    if (!image) return CILA_NO_MODEL;
    if (cila->filled < image->window) return CILA_NO_WINDOW;
    if (cila->next) {
        float *oldest = cila->window + cila->next * image->channels;
        float *end = cila->window + image->window * image->channels;
        reverse(cila->window, oldest);
        reverse(oldest, end);
        reverse(cila->window, end);
        cila->next = 0;
    }
    return cila_embed(&cila->model, cila->window, cila->scratch, cila->embedding) ? CILA_OK : CILA_NOT_FINITE;
}

/* For the window that was just embedded. This is the end of Head.match. */
static void match(cila_t *cila, cila_prediction_t *prediction) {
    bool uses_normal = cila_normal_is_in_use(&cila->normal);
    cila_novelties_t novelties = cila_head_match(&cila->head, cila->embedding, uses_normal, prediction);
    float anomaly = novelties.of_classes, sensitivity = cila->config.sensitivity;
    if (uses_normal)
        anomaly = cila_least(cila_normal_score(&cila->normal, cila->scratch), novelties.of_lessons);
    prediction->known = novelties.of_classes * sensitivity < 1;
    prediction->anomaly = cila_least(CILA_MAX_ANOMALY, anomaly * sensitivity);
    prediction->label = prediction->known ? prediction->nearest : CILA_UNKNOWN;
}

static void follow_alert(cila_t *cila, cila_prediction_t *prediction) {
    bool was_alerting = cila->monitor.is_alerting;
    prediction->smoothed_anomaly =
        cila_monitor_see(&cila->monitor, prediction->anomaly, cila_normal_is_in_use(&cila->normal));
    prediction->is_alerting = cila->monitor.is_alerting;
    prediction->alert_changed = prediction->is_alerting != was_alerting;
}

cila_status_t cila_classify(cila_t *cila, cila_prediction_t *prediction) {
    cila_status_t status = cila_embed_window(cila);
    if (status && status != CILA_NOT_FINITE) return status;
    *prediction = (cila_prediction_t){CILA_UNKNOWN, cila->model.classes[0].label, .distance = INFINITY,
                                      .anomaly = CILA_MAX_ANOMALY};
    if (status == CILA_OK)
        match(cila, prediction);
    else
        memset(cila->embedding, 0, 4u * cila->model.image->dimensions);
    follow_alert(cila, prediction);
    if (status == CILA_OK) cila_settle_step(cila);
    return CILA_OK;
}

cila_status_t cila_teach_lesson(cila_t *cila, cila_lesson_record_t *lesson, const char *label) {
    cila_status_t status = cila_embed_window(cila);
    if (status) return status;
    if (!cila_head_has_room(&cila->head, lesson->key)) return CILA_TOO_MANY_CLASSES;
    if (cila->config.flash) {
        const cila_lesson_record_t *stored;
        if ((status = cila_lessons_add(&cila->lessons, lesson, cila->window, &stored))) return status;
        label = stored->label;
    }
    uint32_t started = cila_cycles(cila);
    cila_head_update(&cila->head, cila->embedding, lesson->key, label);
    cila->update_cycles = cila_cycles(cila) - started;
    return CILA_OK;
}

cila_status_t cila_relearn(cila_t *cila) {
    cila_status_t status = CILA_OK;
    cila->head.count = 0;
    cila->lessons.outdated = false;
    for (const cila_lesson_record_t *lesson = NULL; (lesson = cila_lessons_after(&cila->lessons, lesson));) {
        if (cila_lessons_superseded(&cila->lessons, lesson)) continue;
        if (!cila_head_has_room(&cila->head, lesson->key))
            status = CILA_TOO_MANY_CLASSES;
        else if (cila_embed(&cila->model, (const float *)(lesson + 1), cila->scratch, cila->embedding))
            cila_head_update(&cila->head, cila->embedding, lesson->key, lesson->label);
    }
    return status;
}

/* The CRC of a label in lower case. The host folds all of Unicode; this folds ASCII. */
static uint32_t key_of(const char *label) {
    uint32_t key = 0;
    for (; *label; label++) {
        char letter = *label >= 'A' && *label <= 'Z' ? *label - 'A' + 'a' : *label;
        key = cila_crc(key, &letter, 1);
    }
    return key;
}

cila_status_t cila_teach(cila_t *cila, const char *label) {
    cila_lesson_record_t lesson = {.key = key_of(label)};
    size_t bytes = strlen(label);
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!bytes || bytes >= sizeof lesson.label || lesson.key == key_of(CILA_UNKNOWN)) return CILA_BAD_LABEL;
    for (uint32_t i = 0; i < cila->model.image->classes; i++)
        if (!strcmp(label, cila->model.classes[i].label)) lesson.key = cila->model.classes[i].key;
    memcpy(lesson.label, label, bytes);
    cila_status_t status = cila_teach_lesson(cila, &lesson, label);
    return status == CILA_OK && cila->lessons.outdated ? cila_relearn(cila) : status;
}

cila_status_t cila_forget(cila_t *cila, const uint32_t number[2]) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila->config.flash) return CILA_NO_FLASH;
    return cila_lessons_drop(&cila->lessons, number) || cila->lessons.outdated ? cila_relearn(cila) : CILA_OK;
}
