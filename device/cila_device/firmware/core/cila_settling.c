/* When a device learns its own normal, and when it stores it. */
#include "cila_internal.h"

#define MAX_SETTLING_WINDOWS 1e9f
enum { CHECKPOINTS = 4 }; /* In a settling period. A reset goes back to the last one. */

static cila_status_t check_room(const cila_t *cila) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!cila->model.novelty) return CILA_MODEL_TOO_OLD;
    uint32_t capacity = cila->normal.centres.capacity;
    const cila_flash_t *flash = cila_flash_of(cila);
    bool fits = !flash || cila_normal_flash_bytes(flash, cila->model.statistics, capacity) <=
                              cila_slots_free_bytes(cila);
    return CILA_HAS(CILA_CENTRES) && capacity && fits ? CILA_OK : CILA_NO_ROOM_FOR_NORMAL;
}

/* How many of the windows that come due in so long do not overlap. */
static uint32_t windows_in(const cila_t *cila, float seconds) {
    const cila_image_t *image = cila->model.image;
    uint32_t hop = cila_hop(cila), frames = cila->model.frames;
    uint32_t apart = (hop < frames ? cila_round_up(frames, hop) : hop) * cila->model.extension->step;
    float windows = cila_most(0, seconds * image->rate_hz / apart);
    uint32_t whole = (uint32_t)cila_least(MAX_SETTLING_WINDOWS, windows);
    return whole + (whole < windows);
}

cila_status_t cila_settle(cila_t *cila, float seconds) {
    if (!cila->model.image) return CILA_NO_MODEL;
    if (!CILA_HAS(CILA_CENTRES) || !cila->normal.centres.capacity) return check_room(cila);
    uint32_t windows = windows_in(cila, seconds);
    if (cila->normal.settling != windows && cila->normal.centres.count) cila->normal.unsaved = true;
    cila->normal.settling = windows;
    cila->checkpoint = 0;
    cila->continues = false;
    return CILA_OK;
}

cila_status_t cila_settle_step(cila_t *cila) {
    cila_normal_t *normal = &cila->normal;
    /* Windows that overlap are too alike, and would make the radii too small. */
    if (!CILA_HAS(CILA_CENTRES) || !normal->settling || cila->fresh < cila->model.frames) return CILA_OK;
    cila->fresh = 0;
    cila->continues = cila_normal_learn(normal, cila->scratch, cila->continues);
    if (!cila->continues) return CILA_OK;
    if (!cila->checkpoint) cila->checkpoint = cila_round_up(normal->settling, CHECKPOINTS) / CHECKPOINTS;
    return --normal->settling % cila->checkpoint ? CILA_OK : cila_keep_normal(cila);
}

cila_status_t cila_learn_normal(cila_t *cila, bool continues) {
    cila_status_t status = check_room(cila);
    if (status || (status = cila_embed_window(cila, 0))) return status;
    return cila_normal_learn(&cila->normal, cila->scratch, continues) ? CILA_OK : CILA_NOT_FINITE;
}

cila_status_t cila_store_normal(cila_t *cila) {
    if (!cila_flash_of(cila)) return CILA_NO_FLASH;
    if (!cila->model.image || !cila->normal.unsaved) return CILA_OK;
    cila_status_t status = check_room(cila);
    return status ? status : cila_normal_store(&cila->normal);
}

cila_status_t cila_keep_normal(cila_t *cila) {
    return cila_store_normal(cila) == CILA_FLASH_FAILED ? CILA_FLASH_FAILED : CILA_OK;
}

cila_status_t cila_forget_normal(cila_t *cila) {
    if (!cila->model.image) return CILA_NO_MODEL;
    cila_status_t status = cila_normal_forget(&cila->normal);
    cila_settle(cila, cila->config.settle_s);
    return status;
}
