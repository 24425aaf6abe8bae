#include "cila_lessons.h"

#include "cila_crc.h"

#include <string.h>

static const uint8_t *cell_at(const cila_lessons_t *lessons, uint32_t cell) {
    return lessons->flash->start + 2 * lessons->flash->slot_bytes + cell * lessons->cell_bytes;
}

static const cila_lesson_record_t *lesson_in(const cila_lessons_t *lessons, uint32_t cell) {
    return lessons->whole[cell / 8] >> cell % 8 & 1 ? (const cila_lesson_record_t *)cell_at(lessons, cell)
                                                    : NULL;
}

static uint32_t cell_of(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson) {
    return (uint32_t)((const uint8_t *)lesson - cell_at(lessons, 0)) / lessons->cell_bytes;
}

static uint32_t checksum(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson,
                         const void *window) {
    return cila_crc(cila_record_crc(lesson, sizeof *lesson), window, lessons->window_bytes);
}

static void mark(cila_lessons_t *lessons, uint32_t cell, bool is_whole) {
    lessons->whole[cell / 8] = (lessons->whole[cell / 8] & ~(1u << cell % 8)) | is_whole << cell % 8;
}

/* Marks a cell by what it holds. After the flash has failed, that is all that a reset will go by. */
static void inspect(cila_lessons_t *lessons, uint32_t cell) {
    const cila_lesson_record_t *lesson = (const cila_lesson_record_t *)cell_at(lessons, cell);
    mark(lessons, cell,
         lesson->signal == lessons->signal && lesson->checksum == checksum(lessons, lesson, lesson + 1));
}

static cila_status_t clear(cila_lessons_t *lessons, uint32_t cell) {
    cila_status_t status = cila_flash_erase(lessons->flash, cell_at(lessons, cell), lessons->cell_bytes);
    inspect(lessons, cell);
    return status;
}

/* For a cell with no whole lesson. It is not damaged if it is blank, or holds part of another signal's. */
static bool is_damaged(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson) {
    uint32_t fill = lesson->signal,
             late_word = ((const uint32_t *)(lesson + 1))[lessons->window_bytes / 4 - 4];
    bool header_is_blank = (fill == 0 || fill == UINT32_MAX) && lesson->checksum == fill;
    return lesson->signal == lessons->signal || (header_is_blank && late_word != fill);
}

void cila_lessons_open(cila_lessons_t *lessons, const cila_flash_t *flash, const cila_model_t *model) {
    *lessons = (cila_lessons_t){flash, model->image->signal, .window_bytes = cila_window_bytes(model)};
    if (!CILA_HAS(CILA_FLASH) || !flash) return;
    lessons->cell_bytes =
        cila_round_up(sizeof(cila_lesson_record_t) + lessons->window_bytes, flash->page_bytes);
    lessons->cells = flash->lesson_bytes / lessons->cell_bytes;
    if (lessons->cells > CILA_MAX_LESSONS) lessons->cells = CILA_MAX_LESSONS;
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        inspect(lessons, cell);
        if (!lesson_in(lessons, cell))
            lessons->damaged += is_damaged(lessons, (const cila_lesson_record_t *)cell_at(lessons, cell));
    }
}

const cila_lesson_record_t *cila_lessons_after(const cila_lessons_t *lessons,
                                               const cila_lesson_record_t *lesson) {
    const cila_lesson_record_t *next = NULL;
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *other = lesson_in(lessons, cell);
        if (!other || (lesson && other->sequence <= lesson->sequence)) continue;
        if (!next || other->sequence < next->sequence) next = other;
    }
    return next;
}

const cila_lesson_record_t *cila_lessons_newest(const cila_lessons_t *lessons, uint32_t *count) {
    const cila_lesson_record_t *newest = NULL;
    *count = 0;
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *lesson = lesson_in(lessons, cell);
        if (!lesson) continue;
        ++*count;
        if (!newest || lesson->sequence > newest->sequence) newest = lesson;
    }
    return newest;
}

bool cila_lessons_superseded(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson) {
    uint32_t later = 0;
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *other = lesson_in(lessons, cell);
        later += other && other->key == lesson->key && other->sequence > lesson->sequence;
    }
    return later >= CILA_LESSONS_KEPT;
}

/* How many lessons a class has, under `number` unless that is NULL, and the cell of the oldest. */
static uint32_t survey(const cila_lessons_t *lessons, uint32_t key, const uint32_t *number,
                       uint32_t *oldest) {
    uint32_t count = 0;
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *lesson = lesson_in(lessons, cell);
        if (!lesson || lesson->key != key) continue;
        if (number && memcmp(lesson->number, number, sizeof lesson->number)) continue;
        if (!count++ || lesson->sequence < lesson_in(lessons, *oldest)->sequence) *oldest = cell;
    }
    return count;
}

/* Free cells are taken in turn from `start`, which spreads the wear. */
static bool find_free_cell(const cila_lessons_t *lessons, uint32_t start, uint32_t *cell) {
    for (uint32_t turn = 0; turn < lessons->cells; turn++) {
        if (lesson_in(lessons, (start + turn) % lessons->cells)) continue;
        *cell = (start + turn) % lessons->cells;
        return true;
    }
    return false;
}

static uint32_t choose_cell(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson,
                            uint32_t start) {
    uint32_t chosen = 0;
    /* Lessons with one number are undone together, so only their latest can ever come into use. */
    if (survey(lessons, lesson->key, lesson->number, &chosen) >= CILA_LESSONS_KEPT) return chosen;
    if (find_free_cell(lessons, start, &chosen)) return chosen;
    uint32_t most = survey(lessons, lesson->key, NULL, &chosen);
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        uint32_t oldest = 0, count = survey(lessons, lesson_in(lessons, cell)->key, NULL, &oldest);
        if (count > most) most = count, chosen = oldest;
    }
    return chosen;
}

static cila_status_t write_cell(cila_lessons_t *lessons, uint32_t cell, cila_lesson_record_t *lesson,
                                const float *window) {
    const uint8_t *to = cell_at(lessons, cell);
    lesson->checksum = checksum(lessons, lesson, window);
    cila_status_t status = clear(lessons, cell);
    if (!status)
        status = cila_flash_write(lessons->flash, to + sizeof *lesson, window, lessons->window_bytes);
    if (!status) status = cila_flash_write(lessons->flash, to, lesson, sizeof *lesson);
    if (status)
        inspect(lessons, cell);
    else
        mark(lessons, cell, true);
    return status;
}

cila_status_t cila_lessons_add(cila_lessons_t *lessons, cila_lesson_record_t *lesson, const float *window,
                               const cila_lesson_record_t **stored) {
    uint32_t count;
    const cila_lesson_record_t *newest = cila_lessons_newest(lessons, &count);
    lesson->sequence = newest ? newest->sequence + 1 : 1;
    lesson->signal = lessons->signal;
    uint32_t cell = choose_cell(lessons, lesson, newest ? cell_of(lessons, newest) : 0), oldest = 0;
    if (lesson_in(lessons, cell) || survey(lessons, lesson->key, NULL, &oldest) >= CILA_LESSONS_KEPT)
        lessons->outdated = true;
    cila_status_t status = write_cell(lessons, cell, lesson, window);
    *stored = lesson_in(lessons, cell);
    return status;
}

cila_status_t cila_lessons_add_unnumbered(cila_lessons_t *lessons, uint32_t key, const char *label,
                                          const float *window, const cila_lesson_record_t **stored) {
    cila_lesson_record_t lesson = {.key = key};
    memcpy(lesson.label, label, strlen(label));
    return cila_lessons_add(lessons, &lesson, window, stored);
}

cila_status_t cila_lessons_drop(cila_lessons_t *lessons, const uint32_t number[2]) {
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *lesson = lesson_in(lessons, cell);
        if (!lesson || memcmp(lesson->number, number, sizeof lesson->number)) continue;
        lessons->outdated = true;
        cila_status_t status = clear(lessons, cell);
        if (status) return status;
    }
    return CILA_OK;
}

/* Whether a move was cut short after it had written the lesson's copy. Of the two, only one is ever taught.
 */
static bool has_copy(const cila_lessons_t *lessons, const cila_lesson_record_t *lesson) {
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *other = lesson_in(lessons, cell);
        if (other && other != lesson && other->sequence == lesson->sequence) return true;
    }
    return false;
}

static cila_status_t move(cila_lessons_t *lessons, uint32_t cell, const cila_class_t *renamed,
                          float *window) {
    const cila_lesson_record_t *lesson = lesson_in(lessons, cell);
    cila_lesson_record_t moved = *lesson;
    moved.key = renamed->key;
    memcpy(moved.label, renamed->label, sizeof moved.label);
    memcpy(window, lesson + 1, lessons->window_bytes);
    uint32_t to = cell; /* If no cell is free, it is written again where it is. */
    find_free_cell(lessons, cell, &to);
    cila_status_t status = write_cell(lessons, to, &moved, window);
    return status || to == cell ? status : clear(lessons, cell);
}

cila_status_t cila_lessons_rename(cila_lessons_t *lessons, uint32_t old, const cila_class_t *renamed,
                                  float *window) {
    for (uint32_t cell = 0; cell < lessons->cells; cell++) {
        const cila_lesson_record_t *lesson = lesson_in(lessons, cell);
        if (!lesson || lesson->key != old) continue;
        if (old == renamed->key && !memcmp(lesson->label, renamed->label, sizeof lesson->label)) continue;
        cila_status_t status =
            has_copy(lessons, lesson) ? clear(lessons, cell) : move(lessons, cell, renamed, window);
        if (status) return status;
    }
    return CILA_OK;
}

cila_status_t cila_lessons_erase(cila_lessons_t *lessons, uint32_t key) {
    const cila_flash_t *flash = lessons->flash;
    cila_status_t status = CILA_OK;
    for (uint32_t cell = 0; cell < lessons->cells && !status; cell++)
        if (lesson_in(lessons, cell) && lesson_in(lessons, cell)->key == key) status = clear(lessons, cell);
    for (uint32_t at = 0; at < flash->lesson_bytes && !status; at += flash->page_bytes) {
        uint32_t cell = at / lessons->cell_bytes;
        const uint8_t *page = cell_at(lessons, 0) + at;
        if ((cell < lessons->cells && lesson_in(lessons, cell)) || cila_flash_is_blank(flash, page)) continue;
        status = cila_flash_erase(flash, page, flash->page_bytes);
    }
    if (!status) lessons->damaged = 0;
    return status;
}
