/* Teaching windows and takes, and taking lessons back. */
#include "cila_internal.h"

#include <string.h>

/* The cycles since `started`, which then moves on to now. */
static uint32_t lap(const cila_t *cila, uint32_t *started) {
    uint32_t before = *started;
    return (*started = cila_cycles(cila)) - before;
}

/* With no `lesson`, a record is made only after the embedding, which keeps it off the deepest stack. */
static cila_status_t teach_window(cila_t *cila, uint32_t frames_ago, uint32_t key, const char *label,
                                  cila_lesson_record_t *lesson) {
    uint32_t started = cila_cycles(cila);
    cila_status_t status = cila_embed_window(cila, frames_ago);
    if (status) return status;
    if (!cila_head_has_room(&cila->head, key)) return CILA_TOO_MANY_CLASSES;
    cila->lesson_cycles.embedding = lap(cila, &started);
    if (cila_flash_of(cila)) {
        const cila_lesson_record_t *stored;
        const float *window = cila_window_frames(&cila->window, &cila->model, frames_ago);
        status = lesson ? cila_lessons_add(&cila->lessons, lesson, window, &stored)
                        : cila_lessons_add_unnumbered(&cila->lessons, key, label, window, &stored);
        if (cila->lessons.outdated) cila_decoder_drop_labels(&cila->decoder); /* One may be overwritten. */
        if (status) {
            cila_relearn(cila); /* The cell may now hold the old lesson, the new one, or neither. */
            return status;
        }
        label = stored->label;
    }
    cila->lesson_cycles.storing = lap(cila, &started);
    cila_head_update(&cila->head, cila->embedding, key, label);
    cila->lesson_cycles.head_step = lap(cila, &started);
    return CILA_OK;
}

cila_status_t cila_teach_lesson(cila_t *cila, cila_lesson_record_t *lesson, const char *label) {
    return teach_window(cila, 0, lesson->key, label, lesson);
}

/* False if a class had no room. */
static bool learn_built_in_lessons(cila_t *cila) {
    const cila_model_t *model = &cila->model;
    bool all_fit = true;
    for (uint32_t i = 0; i < model->extension->lessons; i++) {
        const cila_class_t *named = cila_built_in(model, i);
        const float *embedding = (const float *)(named + 1);
        memcpy(cila->scratch, embedding + model->image->dimensions, 4 * model->statistics);
        if (cila_head_has_room(&cila->head, named->key))
            cila_head_update(&cila->head, embedding, named->key, named->label);
        else
            all_fit = false;
    }
    return all_fit;
}

cila_status_t cila_relearn(cila_t *cila) {
    cila->head.count = 0;
    cila->lessons.outdated = false;
    cila_decoder_drop_labels(&cila->decoder);
    bool all_fit = learn_built_in_lessons(cila);
    const cila_lesson_record_t *lesson = NULL;
    while (cila_flash_of(cila) && (lesson = cila_lessons_after(&cila->lessons, lesson))) {
        if (cila_lessons_superseded(&cila->lessons, lesson)) continue;
        if (!cila_head_has_room(&cila->head, lesson->key))
            all_fit = false;
        else if (cila_embed(&cila->model, (const float *)(lesson + 1), cila->scratch, cila->embedding))
            cila_head_update(&cila->head, cila->embedding, lesson->key, lesson->label);
    }
    return all_fit ? CILA_OK : CILA_TOO_MANY_CLASSES;
}

static bool is_label(const char *label) {
    return *label && memchr(label, 0, CILA_LABEL_BYTES) &&
           cila_label_key(label) != cila_label_key(CILA_UNKNOWN);
}

static cila_status_t teach_as(cila_t *cila, uint32_t frames_ago, const char *label) {
    uint32_t key = cila_label_key(label);
    for (uint32_t i = 0; i < cila->model.image->classes; i++)
        if (cila_is_same_label(label, cila->model.classes[i].label)) key = cila->model.classes[i].key;
    return teach_window(cila, frames_ago, key, label, NULL);
}

static cila_status_t relearn_if_outdated(cila_t *cila, cila_status_t status) {
    return status == CILA_OK && cila->lessons.outdated ? cila_relearn(cila) : status;
}

cila_status_t cila_teach(cila_t *cila, const char *label) {
    if (!cila->model.image) return CILA_NO_MODEL;
    return is_label(label) ? relearn_if_outdated(cila, teach_as(cila, 0, label)) : CILA_BAD_LABEL;
}

cila_status_t cila_teach_takes(cila_t *cila, const char *label, uint32_t count) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila_spots_takes(&cila->model)) return CILA_BAD_REQUEST;
    if (count && (!is_label(label) || cila_is_background(label))) return CILA_BAD_LABEL;
    cila_decoder_drop_labels(&cila->decoder); /* A take that began before now is not one of them. */
    cila->takes_label = label;
    cila->takes_left = count;
    return CILA_OK;
}

cila_status_t cila_teach_spotted_take(cila_t *cila) {
    uint32_t frames_ago = cila->window.capacity - cila->model.frames;
    cila_status_t status = relearn_if_outdated(cila, teach_as(cila, frames_ago, cila->takes_label));
    cila->takes_left = status ? 0 : cila->takes_left - 1;
    return status;
}

cila_status_t cila_forget(cila_t *cila, const uint32_t number[2]) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila_flash_of(cila)) return CILA_NO_FLASH;
    cila_status_t status = cila_lessons_drop(&cila->lessons, number);
    cila_status_t relearned = cila->lessons.outdated ? cila_relearn(cila) : CILA_OK;
    return status ? status : relearned;
}

cila_status_t cila_relabel(cila_t *cila, uint32_t old, const cila_class_t *renamed) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila_flash_of(cila)) return CILA_NO_FLASH;
    if (renamed && !is_label(renamed->label)) return CILA_BAD_LABEL;
    cila_restart(cila); /* Lessons move through the window's memory. */
    cila_status_t status = renamed ? cila_lessons_rename(&cila->lessons, old, renamed, cila->window.ring)
                                   : cila_lessons_erase(&cila->lessons, old);
    cila_status_t relearned = cila_relearn(cila);
    return status ? status : relearned;
}
