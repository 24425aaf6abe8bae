/* Two model slots, each a commit record (a seal) and an image. The seal is written last; the newer boots.
 *
 * An update only ever touches the slot that is not confirmed, and a trial exists only in RAM. So wherever the
 * power fails, a whole model boots: the new one if its seal is whole, else the old.
 */
#include "cila_crc.h"
#include "cila_internal.h"

#include <stddef.h>
#include <string.h>

static const cila_seal_t *seal_of(const cila_t *cila, uint32_t slot) {
    return (const cila_seal_t *)(cila->config.flash->start + slot * cila->config.flash->slot_bytes);
}

static const cila_image_t *image_of(const cila_t *cila, uint32_t slot) {
    return (const cila_image_t *)(seal_of(cila, slot) + 1);
}

static uint32_t room(const cila_t *cila) { return cila->config.flash->slot_bytes - sizeof(cila_seal_t); }

/* 0 for a slot that is not confirmed. */
static uint32_t rank(const cila_t *cila, uint32_t slot) {
    const cila_seal_t *seal = seal_of(cila, slot);
    bool whole = seal->checksum == cila_record_crc(seal, sizeof *seal);
    return whole && seal->image == image_of(cila, slot)->checksum ? seal->sequence : 0;
}

uint32_t cila_slots_free_bytes(const cila_t *cila) {
    uint32_t confirmed = rank(cila, !cila->spare) ? image_of(cila, !cila->spare)->bytes : 0;
    uint32_t taken = cila_larger(confirmed, cila->received);
    return taken < room(cila) ? room(cila) - taken : 0;
}

uint32_t cila_update_room(const cila_t *cila) {
    uint32_t reserved = cila->model.image ? cila_normal_reserved_bytes(&cila->normal) : 0;
    return room(cila) - reserved;
}

static cila_status_t boot(cila_t *cila) {
    cila->on_trial = false;
    cila->spare = cila->received = 0;
    cila->model.image = NULL;
    if (cila_flash_of(cila)) {
        uint32_t slot = rank(cila, 1) > rank(cila, 0);
        for (uint32_t tries = 0; tries < 2 && rank(cila, slot); tries++, slot = !slot) {
            cila_status_t status = cila_run_image(cila, image_of(cila, slot), room(cila));
            if (!cila->model.image) continue;
            cila->spare = !slot;
            return status;
        }
    }
    return cila->config.image ? cila_run_image(cila, cila->config.image, UINT32_MAX) : CILA_NO_MODEL;
}

cila_status_t cila_begin(cila_t *cila, const cila_config_t *config) {
    *cila = (cila_t){.config = *config};
    if (!(config->sensitivity > 0)) cila->config.sensitivity = 1;
    if (config->normal_centres > CILA_NORMAL_CENTRES || (config->settle_s > 0 && !config->normal_centres))
        cila->config.normal_centres = CILA_NORMAL_CENTRES;
    return config->flash && !cila_flash_of(cila) ? CILA_NO_FLASH : boot(cila);
}

cila_status_t cila_update_write(cila_t *cila, uint32_t offset, const uint32_t *data, uint32_t bytes) {
    if (!cila_flash_of(cila)) return CILA_NO_FLASH;
    if (offset == 0) {
        cila_status_t status = cila_update_revert(cila);
        cila->received = 0;
        if (status) return status;
    }
    if (cila->on_trial || offset != cila->received) return CILA_OUT_OF_ORDER;
    if (!bytes || bytes % CILA_FLASH_UNIT) return CILA_BAD_REQUEST;
    if (offset > cila_update_room(cila) || bytes > cila_update_room(cila) - offset) return CILA_TOO_LARGE;
    const uint8_t *to = (const uint8_t *)image_of(cila, cila->spare) + offset;
    const uint8_t *first = offset ? to : (const uint8_t *)seal_of(cila, cila->spare);
    cila_status_t status = cila_flash_erase(cila->config.flash, first, (uint32_t)(to - first) + bytes);
    if (!status) status = cila_flash_write(cila->config.flash, to, data, bytes);
    cila->received = status ? 0 : offset + bytes;
    return status;
}

bool cila_update_resume(cila_t *cila, uint32_t offset) {
    const uint8_t *seal = (const uint8_t *)seal_of(cila, cila->spare);
    bool is_unsealed = !memcmp(seal, seal + 1, sizeof(cila_seal_t) - 1); /* Not even by half. */
    cila->received = is_unsealed && offset <= cila_update_room(cila) ? offset : 0;
    return cila->received;
}

const cila_image_t *cila_update_image(const cila_t *cila) { return image_of(cila, cila->spare); }

cila_status_t cila_update_try(cila_t *cila) {
    if (!cila->received) return CILA_OUT_OF_ORDER;
    cila_status_t status = cila_keep_normal(cila); /* Each model loads it from flash. */
    if (status) return status;
    status = cila_run_image(cila, image_of(cila, cila->spare), cila->received);
    cila->on_trial = true;
    if (status) cila_update_revert(cila);
    return status;
}

cila_status_t cila_update_confirm(cila_t *cila) {
    if (!cila->on_trial) return CILA_OUT_OF_ORDER;
    cila_seal_t seal = {.sequence = rank(cila, !cila->spare) + 1, .image = cila->model.image->checksum};
    seal.checksum = cila_record_crc(&seal, sizeof seal);
    const uint8_t *to = (const uint8_t *)seal_of(cila, cila->spare);
    cila_status_t status = cila_flash_write(cila->config.flash, to, &seal, sizeof seal);
    if (status) {
        boot(cila);
        return status;
    }
    cila->on_trial = false;
    cila->spare = !cila->spare;
    cila->received = 0;
    return CILA_OK;
}

cila_status_t cila_update_revert(cila_t *cila) {
    if (!cila->on_trial) return CILA_OK;
    cila_status_t status = cila_keep_normal(cila);
    boot(cila);
    return status;
}
