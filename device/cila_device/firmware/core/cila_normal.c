#include "cila_normal.h"

#include "cila_crc.h"

#include <math.h>
#include <string.h>

uint32_t cila_normal_bytes(uint32_t statistics, uint32_t centres) {
    uint32_t bytes = cila_point_bytes(statistics) + centres * cila_centre_bytes(statistics);
    return centres ? cila_round_up(bytes, CILA_FLASH_UNIT) : 0;
}

uint32_t cila_normal_flash_bytes(const cila_flash_t *flash, uint32_t statistics, uint32_t centres) {
    uint32_t bytes = cila_normal_bytes(statistics, centres) + sizeof(cila_normal_record_t);
    return cila_round_up(bytes, flash->page_bytes);
}

static const cila_normal_record_t *record_in(const cila_normal_t *normal, uint32_t slot) {
    return (const cila_normal_record_t *)(normal->flash->start + (slot + 1) * normal->flash->slot_bytes) - 1;
}

/* Where a copy of so many centres starts, if it ends with `record`. */
static const uint8_t *start_of(const cila_normal_t *normal, const cila_normal_record_t *record,
                               uint32_t centres) {
    uint32_t bytes = cila_normal_flash_bytes(normal->flash, normal->model->statistics, centres);
    return (const uint8_t *)(record + 1) - bytes;
}

static uint32_t checksum(const cila_normal_record_t *record, const void *body) {
    uint32_t bytes = cila_normal_bytes(record->statistics, record->centres);
    return cila_crc(cila_record_crc(record, sizeof *record), body, bytes);
}

static bool is_of_this_signal(const cila_normal_t *normal, const cila_normal_record_t *record) {
    return record->signal == normal->model->image->signal && record->statistics == normal->model->statistics;
}

static bool is_whole(const cila_normal_t *normal, const cila_normal_record_t *record) {
    const cila_flash_t *flash = normal->flash;
    return record->revision == CILA_ANOMALY_REVISION && record->centres &&
           record->centres <= CILA_NORMAL_CENTRES &&
           cila_normal_flash_bytes(flash, record->statistics, record->centres) < flash->slot_bytes &&
           record->checksum == checksum(record, start_of(normal, record, record->centres));
}

/* Centres are added one by one, since there may now be room for fewer than were stored. */
static void load(cila_normal_t *normal, const uint8_t *from, uint32_t centres) {
    uint32_t statistics = normal->model->statistics;
    memcpy(normal->weights, from, cila_point_bytes(statistics));
    from += cila_point_bytes(statistics);
    for (uint32_t i = 0; i < centres; i++, from += cila_centre_bytes(statistics)) {
        const cila_centre_t *centre = (const cila_centre_t *)from;
        cila_centres_add(&normal->centres, *centre, (const float *)(centre + 1));
    }
}

void cila_normal_open(cila_normal_t *normal, const cila_flash_t *flash, const cila_model_t *model,
                      void *memory, uint32_t capacity) {
    *normal = (cila_normal_t){.flash = flash, .model = model};
    for (uint32_t slot = 0; CILA_HAS(CILA_FLASH) && flash && flash->slot_bytes && slot < 2 && !normal->stored;
         slot++) {
        const cila_normal_record_t *record = record_in(normal, slot);
        if (!is_of_this_signal(normal, record)) continue;
        normal->damaged = !is_whole(normal, record);
        if (!normal->damaged) normal->stored = record;
    }
    if (!CILA_HAS(CILA_CENTRES) || !capacity) return;
    normal->weights = memset(memory, 0, cila_normal_bytes(model->statistics, capacity));
    uint8_t *first = (uint8_t *)memory + cila_point_bytes(model->statistics);
    normal->centres = (cila_centres_t){first, model->statistics, .capacity = capacity};
    const cila_normal_record_t *record = normal->stored;
    if (record) {
        load(normal, start_of(normal, record, record->centres), record->centres);
        normal->settling = record->settling;
    } else if (model->extension->normal_centres) {
        load(normal, cila_built_in(model, model->extension->lessons), model->extension->normal_centres);
        normal->unsaved = true;
    }
}

bool cila_normal_learn(cila_normal_t *normal, void *scratch, bool continues) {
    const cila_model_t *model = normal->model;
    float *point = cila_work_in(model, scratch);
    if (!normal->centres.count) memcpy(normal->weights, model->weights, 4 * model->statistics);
    if (!cila_make_point(scratch, normal->weights, model->statistics, point)) return false;
    cila_centres_learn(&normal->centres, point, continues);
    normal->unsaved = true;
    return true;
}

float cila_normal_score(const cila_normal_t *normal, void *scratch) {
    const cila_model_t *model = normal->model;
    float *point = cila_work_in(model, scratch);
    if (!cila_make_point(scratch, normal->weights, model->statistics, point)) return INFINITY;
    return cila_centres_score(&normal->centres, point) / model->novelty->device_threshold;
}

uint32_t cila_normal_reserved_bytes(const cila_normal_t *normal) {
    uint32_t centres = normal->centres.count || normal->settling ? normal->centres.capacity : 0;
    if (normal->stored) centres = cila_larger(centres, normal->stored->centres);
    return centres ? cila_normal_flash_bytes(normal->flash, normal->model->statistics, centres) : 0;
}

static cila_status_t write_copy(cila_normal_t *normal, uint32_t slot, const cila_normal_record_t *record) {
    const cila_flash_t *flash = normal->flash;
    const cila_normal_record_t *to = record_in(normal, slot);
    const uint8_t *start = start_of(normal, to, record->centres);
    uint32_t bytes = cila_normal_bytes(record->statistics, record->centres);
    cila_status_t status = cila_flash_erase(flash, start, (uint32_t)((const uint8_t *)(to + 1) - start));
    if (!status) status = cila_flash_write(flash, start, normal->weights, bytes);
    if (!status) status = cila_flash_write(flash, (const uint8_t *)to, record, sizeof *record);
    if (!status) normal->stored = to;
    return status;
}

cila_status_t cila_normal_store(cila_normal_t *normal) {
    cila_normal_record_t record = {.revision = CILA_ANOMALY_REVISION,
                                   .centres = normal->centres.count,
                                   .signal = normal->model->image->signal,
                                   .statistics = normal->centres.statistics,
                                   .settling = normal->settling};
    record.checksum = checksum(&record, normal->weights);
    uint32_t first = normal->stored == record_in(normal, 0); /* The copy known to be whole goes last. */
    cila_status_t status = write_copy(normal, first, &record);
    if (status || (status = write_copy(normal, !first, &record))) return status;
    normal->unsaved = normal->damaged = false;
    return CILA_OK;
}

cila_status_t cila_normal_forget(cila_normal_t *normal) {
    const cila_flash_t *flash = normal->flash;
    cila_status_t status = CILA_OK;
    /* Slot 0 goes last, since its copy is the one that a start prefers. */
    for (uint32_t slot = flash && flash->slot_bytes ? 2 : 0; slot-- && !status;) {
        const cila_normal_record_t *record = record_in(normal, slot);
        if (is_of_this_signal(normal, record))
            status = cila_flash_erase(flash, (const uint8_t *)(record + 1) - flash->page_bytes, 1);
    }
    normal->stored = NULL;
    normal->centres.count = normal->settling = 0;
    normal->unsaved = normal->damaged = false;
    return status;
}
