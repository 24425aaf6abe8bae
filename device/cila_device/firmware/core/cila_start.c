/* From an image to a running model: its memory, its self-test, the stored normal and the stored lessons. */
#include "cila_internal.h"

#include <stddef.h>

/* An image holds onnxruntime's embedding of a made-up window. This build must compute the same. */
static bool passes_self_test(cila_t *cila) {
    const cila_image_t *image = cila->model.image;
    float *sample = cila->scratch; /* It has a float for each feature, and so for each channel. */
    for (uint32_t t = 0, i = 0; t < image->window; t++) {
        for (uint32_t channel = 0; channel < image->channels; channel++, i++)
            sample[channel] = (float)(i % CILA_KNOWN_MODULUS * i % CILA_KNOWN_MODULUS) / CILA_KNOWN_MODULUS;
        cila_window_push(&cila->window, &cila->model, &(cila_block_t){sample, 1}, cila->scratch);
    }
    return cila_embed_window(cila, 0) == CILA_OK &&
           cila_distance(cila->embedding, cila->model.known, image->dimensions) <= image->known_tolerance;
}

/* The memory starts with the window, the embedding and working space. Returns how many bytes they take. */
static uint32_t lay_out_model(cila_t *cila) {
    uint32_t embedding_at = cila_window_memory_bytes(&cila->model);
    uint32_t scratch_at = embedding_at + 4 * cila->model.image->dimensions;
    uint32_t used = scratch_at + cila_round_up(cila->model.scratch_bytes, 8);
    if (used > cila->config.memory_bytes) return used;
    uint8_t *memory = cila->config.memory;
    cila_window_open(&cila->window, &cila->model, memory);
    cila->embedding = (float *)(memory + embedding_at);
    cila->scratch = memory + scratch_at;
    return used;
}

static void open_decoder(cila_t *cila) {
    const cila_image_t *image = cila->model.image;
    const cila_extension_t *extension = cila->model.extension;
    cila->decoder = (cila_decoder_t){.window_s = image->window / image->rate_hz,
                                     .hop_s = cila_hop(cila) * extension->step / image->rate_hz,
                                     .longest_wait = extension->hop ? extension->longest_wait : 0,
                                     .spacing = extension->spacing};
    cila->takes_left = 0;
    cila_restart(cila);
}

/* The centres that the config or a built-in normal asks for, or 0 unless they fit both in the RAM and in a
 * slot. */
static uint32_t normal_capacity(const cila_t *cila, uint32_t used) {
    const cila_config_t *config = &cila->config;
    const cila_model_t *model = &cila->model;
    uint32_t centres = cila_larger(config->normal_centres, model->extension->normal_centres);
    if (!CILA_HAS(CILA_CENTRES) || !model->novelty ||
        cila_normal_bytes(model->statistics, centres) > config->memory_bytes - used)
        return 0;
    if (!cila_flash_of(cila)) return centres;
    uint32_t taken = sizeof(cila_seal_t) + (model->image == config->image ? 0 : model->image->bytes);
    uint32_t needed = cila_normal_flash_bytes(config->flash, model->statistics, centres);
    return taken + needed <= config->flash->slot_bytes ? centres : 0;
}

/* After the `used` bytes come the normal, and then as many taught classes as fit. */
static cila_status_t recall(cila_t *cila, uint32_t used, uint32_t normal_centres) {
    uint8_t *memory = cila->config.memory;
    cila_normal_open(&cila->normal, cila->config.flash, &cila->model, memory + used, normal_centres);
    used += cila_normal_bytes(cila->model.statistics, normal_centres);
    cila_head_open(&cila->head, &cila->model, cila->scratch, memory + used, cila->config.memory_bytes - used,
                   normal_centres || cila_has_regions(&cila->model));
    /* Every taught class keeps a lesson in flash, with one to spare for the next. */
    if (cila_flash_of(cila) && cila->head.capacity >= cila->lessons.cells)
        cila->head.capacity = cila->lessons.cells ? cila->lessons.cells - 1 : 0;
    return cila_relearn(cila);
}

cila_status_t cila_run_image(cila_t *cila, const void *image, uint32_t room) {
    cila_restart(cila);
    cila_status_t status = cila_model_open(&cila->model, image, room);
    uint32_t used = status ? 0 : lay_out_model(cila);
    if (used > cila->config.memory_bytes) status = CILA_NO_MEMORY;
    if (status == CILA_OK && !passes_self_test(cila)) status = CILA_WRONG_RESULT;
    if (status) {
        cila->model.image = NULL;
        return status;
    }
    open_decoder(cila);
    cila_lessons_open(&cila->lessons, cila->config.flash, &cila->model);
    status = recall(cila, used, normal_capacity(cila, used));
    /* Lessons that are already there come before a normal that is not. */
    if (status == CILA_TOO_MANY_CLASSES && cila->normal.centres.capacity && !cila->normal.stored)
        status = recall(cila, used, 0);
    if (!cila->normal.stored && !cila->normal.centres.count) cila_settle(cila, cila->config.settle_s);

    bool needs_normal = cila->config.settle_s > 0 || cila->model.extension->normal_centres ||
                        (cila->config.normal_centres && cila->normal.stored);
    if (status == CILA_OK && needs_normal && cila->model.novelty && !cila->normal.centres.capacity)
        return CILA_NO_ROOM_FOR_NORMAL;
    return status;
}
