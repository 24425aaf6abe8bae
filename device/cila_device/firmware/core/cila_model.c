#include "cila_model.h"

#include "cila_crc.h"

#include <stddef.h>

static bool within(uint32_t value, uint32_t least, uint32_t most) { return value >= least && value <= most; }

/* These limits also keep every size below from overflowing. */
static bool header_is_sound(const cila_image_t *image) {
    return within(image->channels, 1, CILA_MAX_CHANNELS) && within(image->window, 1, CILA_MAX_WINDOW) &&
           within(image->rows, image->channels, CILA_MAX_WIDTH) && image->paired <= image->channels &&
           within(image->fft_size, cila_larger(2, image->window), CILA_MAX_WINDOW) &&
           !(image->fft_size & (image->fft_size - 1)) && within(image->layers, 1, CILA_MAX_LAYERS) &&
           within(image->dimensions, 1, CILA_MAX_WIDTH) && image->dimensions % CILA_TILE == 0 &&
           within(image->classes, 1, CILA_MAX_CLASSES);
}

static bool are_channels(const cila_image_t *image, const uint8_t three[3]) {
    return three[0] < image->channels && three[1] < image->channels && three[2] < image->channels;
}

static bool tables_are_sound(const cila_model_t *model) {
    const cila_image_t *image = model->image;
    for (uint32_t i = 0; i < image->classes; i++)
        if (model->classes[i].label[CILA_LABEL_BYTES - 1]) return false;
    for (uint32_t i = 0; i < image->rows; i++)
        if (!are_channels(image, model->rows[i].sensor)) return false;
    for (uint32_t i = 0; i <= image->bands; i++)
        if (model->band_edges[i] > image->fft_size / 2u + 1) return false;
    return are_channels(image, image->gravity);
}

static void grow(uint32_t *bytes, uint32_t needed) { *bytes = cila_larger(*bytes, needed); }

/* Moves the cursor past the layers, and works out the memory that they need. */
static bool layers_are_sound(cila_model_t *model, uint32_t *cursor) {
    const cila_image_t *image = model->image;
    const cila_layer_t *layer = model->first_layer;
    uint32_t width = image->rows, steps = image->window, features = model->statistics, patch_bytes = 0;
    for (uint32_t i = 0; i < image->layers; i++, layer = cila_next_layer(layer)) {
        uint32_t left = image->bytes - *cursor;
        if (left < sizeof *layer || layer->inputs != width || layer->steps_in != steps || !layer->kernel ||
            cila_taps(layer) > CILA_MAX_TAPS || !within(layer->outputs, 1, CILA_MAX_WIDTH) ||
            layer->outputs % CILA_TILE || !within(layer->steps_out, 1, steps) ||
            left < cila_layer_bytes(layer))
            return false;
        *cursor += cila_layer_bytes(layer);
        width = layer->outputs;
        steps = layer->steps_out;
        features += width;
        grow(&model->buffer_bytes[i % 2], cila_buffer_bytes(layer));
        grow(&model->buffer_bytes[1 - i % 2], width * steps);
        grow(&patch_bytes, cila_patch_bytes(layer));
    }
    uint32_t shared_bytes = cila_larger(model->buffer_bytes[1] + patch_bytes, cila_work_bytes(image));
    uint32_t free_bytes = 4 * cila_larger(features, image->classes); /* What cila_work_in promises. */
    model->scratch_bytes = 4 * features + cila_larger(model->buffer_bytes[0] + shared_bytes, free_bytes);
    return features == image->features;
}

/* The next `bytes` of the image. Past its end, the cursor still moves but the result is NULL. */
static const void *take(const cila_image_t *image, uint32_t *cursor, uint32_t bytes) {
    *cursor += bytes;
    return *cursor <= image->bytes ? (const uint8_t *)image + *cursor - bytes : NULL;
}

/* An image of revision 1 ends after its layers, with less padding than a cila_novelty_t takes. */
static bool novelty_is_sound(cila_model_t *model, uint32_t cursor) {
    _Static_assert(sizeof(cila_novelty_t) >= CILA_FLASH_UNIT, "or padding could pass for one");
    const cila_image_t *image = model->image;
    const cila_novelty_t *novelty = model->novelty = take(image, &cursor, sizeof *novelty);
    if (!novelty) return true;
    model->weights = take(image, &cursor, 4 * model->statistics);
    model->judged = take(image, &cursor, cila_round_up(image->classes, 4));
    model->regions = take(image, &cursor, 0);
    return model->regions && novelty->revision >= CILA_REVISION && novelty->device_threshold > 0 &&
           novelty->statistics == model->statistics &&
           novelty->regions <= (image->bytes - cursor) / cila_region_bytes(model);
}

cila_status_t cila_model_open(cila_model_t *model, const void *data, uint32_t room) {
    const cila_image_t *image = data;
    if (room < sizeof *image) return CILA_BAD_IMAGE;
    if (image->format != CILA_FORMAT) return CILA_OTHER_FORMAT;
    if (!within(image->bytes, sizeof *image, room) ||
        image->checksum != cila_record_crc(image, image->bytes) || !header_is_sound(image))
        return CILA_BAD_IMAGE;
    uint32_t cursor = sizeof *image;
    *model = (cila_model_t){.image = image, .statistics = cila_statistics_count(image)};
    model->classes = take(image, &cursor, image->classes * sizeof(cila_class_t));
    model->prototypes = take(image, &cursor, 4u * image->classes * image->dimensions);
    model->known = take(image, &cursor, 4u * image->dimensions);
    model->rows = take(image, &cursor, image->rows * sizeof(cila_feature_row_t));
    model->band_edges = take(image, &cursor, 4u * (image->bands + 1));
    model->twiddles = take(image, &cursor, image->fft_size * sizeof(cila_complex_t));
    model->centre = take(image, &cursor, 4u * image->features);
    model->scale = take(image, &cursor, 4u * image->features);
    model->projection = take(image, &cursor, (uint32_t)image->dimensions * image->features);
    model->first_layer = take(image, &cursor, 0);
    bool sound = model->first_layer && tables_are_sound(model) && layers_are_sound(model, &cursor) &&
                 novelty_is_sound(model, cursor);
    return sound ? CILA_OK : CILA_BAD_IMAGE;
}
