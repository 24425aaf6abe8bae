/* From samples to windows, predictions and lessons. */
#include "cila.h"

#include "cila_crc.h"

#include <math.h>
#include <string.h>

void cila_restart(cila_t *cila) { cila->next = cila->filled = cila->due = 0; }

bool cila_push(cila_t *cila, const float *sample) {
    const cila_image_t *image = cila->model.image;
    if (!image) return false;
    float *row = cila->window + cila->next * image->channels;
    for (uint32_t channel = 0; channel < image->channels; channel++) row[channel] = sample[channel];
    if (++cila->next == image->window) cila->next = 0;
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
static cila_status_t embed_window(cila_t *cila) {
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

cila_status_t cila_classify(cila_t *cila, cila_prediction_t *prediction) {
    cila_status_t status = embed_window(cila);
    if (status == CILA_OK) *prediction = cila_head_match(&cila->head, cila->embedding);
    if (status != CILA_NOT_FINITE) return status;
    memset(cila->embedding, 0, 4u * cila->model.image->dimensions);
    *prediction = (cila_prediction_t){CILA_UNKNOWN, cila->model.classes[0].label, .distance = INFINITY};
    return CILA_OK;
}

cila_status_t cila_teach_lesson(cila_t *cila, cila_lesson_record_t *lesson, const char *label) {
    cila_status_t status = embed_window(cila);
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

/* Prototypes are never stored. They are learned again from the stored lessons, oldest first. */
static cila_status_t relearn(cila_t *cila) {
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
    return status == CILA_OK && cila->lessons.outdated ? relearn(cila) : status;
}

cila_status_t cila_forget(cila_t *cila, const uint32_t number[2]) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila->config.flash) return CILA_NO_FLASH;
    return cila_lessons_drop(&cila->lessons, number) || cila->lessons.outdated ? relearn(cila) : CILA_OK;
}

/* An image holds onnxruntime's embedding of a made-up window. This build must compute the same. */
static bool passes_self_test(cila_t *cila) {
    const cila_model_t *model = &cila->model;
    for (uint32_t i = 0; i < model->image->window * model->image->channels; i++)
        cila->window[i] = (float)((i % CILA_KNOWN_MODULUS) * i % CILA_KNOWN_MODULUS) / CILA_KNOWN_MODULUS;
    return cila_embed(model, cila->window, cila->scratch, cila->embedding) &&
           cila_distance(cila->embedding, model->known, model->image->dimensions) <=
               model->image->known_tolerance;
}

/* The memory holds the window, the embedding, working space, and then as many taught classes as fit. */
static cila_status_t lay_out_memory(cila_t *cila) {
    const cila_image_t *image = cila->model.image;
    uint32_t embedding_at = cila_window_bytes(image), scratch_at = embedding_at + 4 * image->dimensions;
    uint32_t used = scratch_at + cila_round_up(cila_larger(cila->model.scratch_bytes, 4 * image->classes), 8);
    if (used > cila->config.memory_bytes) return CILA_NO_MEMORY;
    uint8_t *memory = cila->config.memory;
    cila->window = (float *)memory;
    cila->embedding = (float *)(memory + embedding_at);
    cila->scratch = memory + scratch_at;
    cila_head_open(&cila->head, &cila->model, cila->scratch, memory + used, cila->config.memory_bytes - used);
    return CILA_OK;
}

cila_status_t cila_run_image(cila_t *cila, const void *image, uint32_t room) {
    cila_restart(cila);
    cila_status_t status = cila_model_open(&cila->model, image, room);
    if (status == CILA_OK) status = lay_out_memory(cila);
    if (status == CILA_OK && !passes_self_test(cila)) status = CILA_WRONG_RESULT;
    if (status) {
        cila->model.image = NULL;
        return status;
    }
    cila_lessons_open(&cila->lessons, cila->config.flash, cila->model.image);
    /* Every taught class keeps a lesson in flash, with one to spare for the next. */
    if (cila->config.flash && cila->head.capacity >= cila->lessons.cells)
        cila->head.capacity = cila->lessons.cells ? cila->lessons.cells - 1 : 0;
    return relearn(cila);
}
