/* Raw lessons in flash. Each has a cell of whole pages to itself, so storing one never moves another. */
#ifndef CILA_LESSONS_H
#define CILA_LESSONS_H

#include "cila_flash.h"
#include "cila_model.h"

typedef struct {
    const cila_flash_t *flash;
    uint32_t signal, window_bytes, cell_bytes, cells;
    uint32_t damaged; /* Cells in which a lesson was found damaged or half written. */
    bool outdated;    /* The head has learned a lesson that has since been superseded or erased. */
    uint8_t whole[CILA_MAX_LESSONS / 8]; /* A bit for each cell that holds a lesson of this signal. */
} cila_lessons_t;

/* Finds the lessons that `model` can use. With no `flash` there are none. */
void cila_lessons_open(cila_lessons_t *lessons, const cila_flash_t *flash, const cila_model_t *model);

/* The lesson taught next after `lesson`, or the oldest after NULL. Its window follows it. */
const cila_lesson_record_t *cila_lessons_after(const cila_lessons_t *lessons,
                                               const cila_lesson_record_t *lesson);

/* NULL if there is none. Also counts them. */
const cila_lesson_record_t *cila_lessons_newest(const cila_lessons_t *lessons, uint32_t *count);

/* True if its class has CILA_LESSONS_KEPT later lessons. It is then kept only in case those are undone. */
bool cila_lessons_superseded(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson);

/* If no cell is free, this overwrites the oldest lesson of the largest class. */
cila_status_t cila_lessons_add(cila_lessons_t *lessons, cila_lesson_record_t *lesson, const float *window,
                               const cila_lesson_record_t **stored);

/* The same, for a lesson with no number and no idempotency key. `label` must fit a record. */
cila_status_t cila_lessons_add_unnumbered(cila_lessons_t *lessons, uint32_t key, const char *label,
                                          const float *window, const cila_lesson_record_t **stored);

/* Erases the lessons with that number. */
cila_status_t cila_lessons_drop(cila_lessons_t *lessons, const uint32_t number[2]);

/* Moves each lesson of the class `old` to another cell, under the new name. `window` is working space. */
cila_status_t cila_lessons_rename(cila_lessons_t *lessons, uint32_t old, const cila_class_t *renamed,
                                  float *window);

/* Erases the class's lessons, and every page that is not part of another whole lesson: what a power cut or a
 * model of another signal left there may be a window of this class too. */
cila_status_t cila_lessons_erase(cila_lessons_t *lessons, uint32_t key);

#endif
