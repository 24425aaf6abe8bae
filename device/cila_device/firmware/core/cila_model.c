#include "cila_model.h"

#include "cila_crc.h"
#include "cila_frontend.h"
#include "cila_normal.h"

#include <stddef.h>

static bool within(uint32_t value, uint32_t least, uint32_t most) { return value >= least && value <= most; }

/* These limits also keep every size below from overflowing. */
static bool header_is_valid(const cila_image_t *image) {
    return within(image->channels, 1, CILA_MAX_CHANNELS) &&
           within(image->rows, image->channels, CILA_MAX_WIDTH) && image->paired <= image->channels &&
           within(image->fft_size, 2, CILA_MAX_FRAMES) && !(image->fft_size & (image->fft_size - 1)) &&
           within(image->layers, 1, CILA_MAX_LAYERS) && within(image->dimensions, 1, CILA_MAX_WIDTH) &&
           image->dimensions % CILA_TILE == 0 && within(image->classes, 1, CILA_MAX_CLASSES);
}

/* Also works out the shape of a window, and the number of its statistics. */
static bool extension_is_valid(cila_model_t *model) {
    const cila_image_t *image = model->image;
    const cila_extension_t *extension = model->extension;
    if (!extension->step) return false;
    bool is_of_sound = cila_is_of_sound(model);
    model->frames = image->window / extension->step - is_of_sound; /* Frames of sound overlap by half. */
    model->frame_values = is_of_sound ? image->rows : image->channels;
    model->statistics = is_of_sound ? cila_sound_statistics(image) : cila_motion_statistics(image);
    if (cila_spots_takes(model)) model->statistics += CILA_PROFILE_STATISTICS;
    bool fits_the_fft = is_of_sound ? image->channels == 1 && image->fft_size == 2 * extension->step
                                    : model->frames <= image->fft_size;
    return fits_the_fft && within(model->frames, 1, CILA_MAX_FRAMES) && model->statistics < image->features &&
           (uint32_t)extension->hop * extension->longest_wait <= model->frames &&
           (!cila_spots_takes(model) || extension->longest_wait) &&
           extension->normal_centres <= CILA_NORMAL_CENTRES;
}

static bool are_channels(const cila_image_t *image, const uint8_t three[3]) {
    return three[0] < image->channels && three[1] < image->channels && three[2] < image->channels;
}

static bool is_terminated(const cila_class_t *named) { return !named->label[CILA_LABEL_BYTES - 1]; }

static bool labels_are_valid(const cila_model_t *model) {
    for (uint32_t i = 0; i < model->image->classes; i++)
        if (!is_terminated(&model->classes[i])) return false;
    for (uint32_t i = 0; i < model->extension->lessons; i++)
        if (!is_terminated(cila_built_in(model, i))) return false;
    return true;
}

/* Moves the cursor past the layers. */
static bool layers_are_valid(const cila_model_t *model, uint32_t *cursor) {
    const cila_image_t *image = model->image;
    const cila_layer_t *layer = model->first_layer;
    uint32_t width = image->rows, steps = model->frames, features = model->statistics;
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
    }
    return features == image->features;
}

/* The next `bytes` of the image. Past its end, the cursor still moves but the result is NULL. */
static const void *take(const cila_image_t *image, uint32_t *cursor, uint32_t bytes) {
    *cursor += bytes;
    return *cursor <= image->bytes ? (const uint8_t *)image + *cursor - bytes : NULL;
}

static bool motion_tables_are_valid(cila_model_t *model, uint32_t *cursor) {
    const cila_image_t *image = model->image;
    model->rows = take(image, cursor, image->rows * sizeof(cila_feature_row_t));
    model->band_edges = take(image, cursor, 4u * (image->bands + 1));
    if (!model->band_edges) return false;
    for (uint32_t i = 0; i < image->rows; i++)
        if (!are_channels(image, model->rows[i].sensor)) return false;
    for (uint32_t i = 0; i <= image->bands; i++)
        if (model->band_edges[i] > image->fft_size / 2u + 1) return false;
    return are_channels(image, image->gravity);
}

static bool mel_tables_are_valid(cila_model_t *model, uint32_t *cursor) {
    const cila_image_t *image = model->image;
    model->taper = take(image, cursor, 4u * image->fft_size);
    model->mels = take(image, cursor, image->rows * sizeof(cila_mel_band_t));
    if (!model->mels) return false;
    for (const cila_mel_band_t *band = model->mels; band < model->mels + image->rows; band++) {
        if ((uint32_t)band->first + band->count > image->fft_size / 2u + 1) return false;
        take(image, cursor, 4u * band->count);
    }
    return true;
}

static bool built_in_head_fits(cila_model_t *model, uint32_t *cursor) {
    const cila_image_t *image = model->image;
    uint32_t lessons = model->extension->lessons, lesson_bytes = cila_built_in_lesson_bytes(model);
    if (lessons > image->bytes / lesson_bytes) return false;
    model->built_in = take(image, cursor, lessons * lesson_bytes);
    return take(image, cursor, cila_normal_bytes(model->statistics, model->extension->normal_centres));
}

/* An image of revision 1 ends after its layers, with less padding than a cila_novelty_t takes. */
static bool novelty_is_valid(cila_model_t *model, uint32_t cursor) {
    _Static_assert(sizeof(cila_novelty_t) >= CILA_FLASH_UNIT, "or padding could pass for one");
    const cila_image_t *image = model->image;
    const cila_novelty_t *novelty = model->novelty = take(image, &cursor, sizeof *novelty);
    if (!novelty) return true;
    model->weights = take(image, &cursor, 4 * model->statistics);
    model->judged = take(image, &cursor, cila_round_up(image->classes, 4));
    model->regions = take(image, &cursor, 0);
    return model->regions && novelty->revision >= CILA_ANOMALY_REVISION && novelty->device_threshold > 0 &&
           novelty->statistics == model->statistics &&
           novelty->regions <= (image->bytes - cursor) / cila_region_bytes(model);
}

cila_status_t cila_model_open(cila_model_t *model, const void *data, uint32_t room) {
    static const cila_extension_t no_extension = {.step = 1};
    const cila_image_t *image = data;
    if (room < sizeof *image) return CILA_BAD_IMAGE;
    if (image->format != CILA_FORMAT && image->format != CILA_EXTENDED_FORMAT) return CILA_OTHER_FORMAT;
    if (!within(image->bytes, sizeof *image, room) ||
        image->checksum != cila_record_crc(image, image->bytes) || !header_is_valid(image))
        return CILA_BAD_IMAGE;
    uint32_t cursor = sizeof *image;
    *model = (cila_model_t){.image = image, .extension = &no_extension};
    if (image->format == CILA_EXTENDED_FORMAT) model->extension = take(image, &cursor, sizeof no_extension);
    if (!model->extension || model->extension->front_end > CILA_FRONT_END_SOUND) return CILA_BAD_IMAGE;
    if (cila_is_of_sound(model) != (model->extension->front_end == CILA_FRONT_END_SOUND))
        return CILA_OTHER_FORMAT;
    if (!extension_is_valid(model)) return CILA_BAD_IMAGE;
    model->classes = take(image, &cursor, image->classes * sizeof(cila_class_t));
    model->prototypes = take(image, &cursor, 4u * image->classes * image->dimensions);
    model->known = take(image, &cursor, 4u * image->dimensions);
    if (!(cila_is_of_sound(model) ? mel_tables_are_valid : motion_tables_are_valid)(model, &cursor))
        return CILA_BAD_IMAGE;
    model->twiddles = take(image, &cursor, image->fft_size * sizeof(cila_complex_t));
    model->centre = take(image, &cursor, 4u * image->features);
    model->scale = take(image, &cursor, 4u * image->features);
    model->projection = take(image, &cursor, (uint32_t)image->dimensions * image->features);
    if (cila_spots_takes(model)) model->presence = take(image, &cursor, 4u * image->features);
    if (!built_in_head_fits(model, &cursor)) return CILA_BAD_IMAGE;
    model->first_layer = take(image, &cursor, 0);
    if (!labels_are_valid(model) || !layers_are_valid(model, &cursor) || !novelty_is_valid(model, cursor))
        return CILA_BAD_IMAGE;
    if (!CILA_HAS(CILA_STATES) && !cila_spots_takes(model)) return CILA_OTHER_FORMAT;
    if (!CILA_HAS(CILA_CENTRES) && model->novelty && model->novelty->regions) return CILA_OTHER_FORMAT;
    model->scratch_bytes = cila_scratch_bytes(model);
    return CILA_OK;
}
