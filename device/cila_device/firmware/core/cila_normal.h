/* A device's own normal: centres in RAM, and a copy of them at the end of each model slot.
 *
 * The copies are written one after the other, so wherever the power fails, one of them is whole.
 */
#ifndef CILA_NORMAL_H
#define CILA_NORMAL_H

#include "cila_centres.h"
#include "cila_flash.h"

typedef struct {
    const cila_flash_t *flash;
    const cila_model_t *model;
    const cila_normal_record_t *stored; /* A whole copy for this signal, or NULL. */
    float *weights;         /* Those of the model under which it began. The centres follow them. */
    cila_centres_t centres; /* Their capacity is 0 where there is no room, or the model is too old. */
    uint32_t settling;      /* Windows that it has yet to learn before it is used. */
    bool unsaved, damaged;
} cila_normal_t;

/* The RAM for so many centres. It is a multiple of CILA_FLASH_UNIT. */
uint32_t cila_normal_bytes(uint32_t statistics, uint32_t centres);

/* What a copy of them takes of a slot, in whole pages. */
uint32_t cila_normal_flash_bytes(const cila_flash_t *flash, uint32_t statistics, uint32_t centres);

/* Finds the stored normal of the model's signal. Unless `capacity` is 0, it loads that into `memory`, or else
 * any that is built into the model. */
void cila_normal_open(cila_normal_t *normal, const cila_flash_t *flash, const cila_model_t *model,
                      void *memory, uint32_t capacity);

/* For the window that the model last embedded in `scratch`. False if it is too far out to learn. */
bool cila_normal_learn(cila_normal_t *normal, void *scratch, bool continues);

/* The anomaly of that window. */
float cila_normal_score(const cila_normal_t *normal, void *scratch);

/* The bytes at the end of each slot that no image may take. */
uint32_t cila_normal_reserved_bytes(const cila_normal_t *normal);

cila_status_t cila_normal_store(cila_normal_t *normal);
cila_status_t cila_normal_forget(cila_normal_t *normal);

static inline bool cila_normal_is_in_use(const cila_normal_t *normal) {
    return CILA_HAS(CILA_CENTRES) && normal->centres.count && !normal->settling;
}

#endif
