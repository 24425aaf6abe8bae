/* From a window to its embedding: the front end, the convolutions, one projection. */
#include "cila_fast.h"

#include "cila_frontend.h"

#include <math.h>

/* The features grow from the start of `scratch`, and the layers work in the room that is still free of them:
 *
 *     | features so far | low buffer | patch ...  high buffer |
 *
 * Even layers read the low buffer and write the high one, and odd layers go the other way. */
static uint32_t output_bytes(const cila_layer_t *layer, bool is_last) {
    return is_last ? (uint32_t)layer->outputs * layer->steps_out : cila_buffer_bytes(cila_next_layer(layer));
}

uint32_t cila_scratch_bytes(const cila_model_t *model) {
    const cila_image_t *image = model->image;
    const cila_layer_t *layer = model->first_layer;
    uint32_t filled = 4 * model->statistics;
    uint32_t work = cila_is_of_sound(model) ? cila_sound_work_bytes(model) : cila_motion_work_bytes(model);
    uint32_t most = filled + cila_buffer_bytes(layer) + work;
    for (uint32_t i = 0; i < image->layers; i++, layer = cila_next_layer(layer)) {
        uint32_t read = cila_buffer_bytes(layer) + cila_patch_bytes(layer), added = 4u * layer->outputs;
        uint32_t between = i % 2 ? read + added : cila_larger(read, added);
        most = cila_larger(most, filled + between + output_bytes(layer, i + 1 == image->layers));
        filled += added;
    }
    if (cila_is_of_sound(model)) most = cila_larger(most, 2 * 4u * image->fft_size);     /* For a frame. */
    return cila_larger(most, filled + 4 * cila_larger(image->features, image->classes)); /* cila_work_in */
}

/* Appends the square root of each layer's time average to the features. The first input lies at `feature`. */
static void run_layers(const cila_model_t *model, float *feature, uint8_t *scratch_end) {
    const cila_layer_t *layer = model->first_layer;
    uint8_t *input = (uint8_t *)feature;
    for (uint32_t i = 0; i < model->image->layers; i++, layer = cila_next_layer(layer)) {
        bool is_last = i + 1 == model->image->layers;
        uint32_t bytes = output_bytes(layer, is_last);
        uint8_t *buffer = i % 2 ? (uint8_t *)(feature + layer->outputs) : scratch_end - bytes;
        uint8_t *patch = i % 2 ? buffer + bytes : input + cila_buffer_bytes(layer);
        uint8_t *output = is_last ? buffer : cila_first_step(cila_next_layer(layer), buffer);
        cila_convolve(layer, input, output, (uint32_t *)patch);
        float scale = layer->output_scale / layer->steps_out;
        for (uint32_t channel = 0; channel < layer->outputs; channel++)
            *feature++ = sqrtf(cila_channel_sum(layer, output, channel) * scale + model->image->pool_floor);
        input = buffer;
    }
}

/* A scaled feature is a float until it becomes a whole number in place. */
typedef union {
    float value;
    int32_t fixed;
} feature_t;

/* In integers, which spare converting every weight. The features are scaled so that their magnitudes add up
 * to 2^23: no sum can then overflow, and the precision is a float's. */
static bool project(const cila_model_t *model, const float *values, feature_t *features, float *linear) {
    uint32_t count = model->image->features;
    float total = 1e-20f;
    for (uint32_t i = 0; i < count; i++) {
        features[i].value = (values[i] - model->centre[i]) * model->scale[i];
        total += fabsf(features[i].value);
    }
    if (!isfinite(total)) return false;
    float up = (1 << 23) / total, down = total / (1 << 23);
    for (uint32_t i = 0; i < count; i++) features[i].fixed = (int32_t)(features[i].value * up);

    const int8_t *weights = model->projection;
    for (uint32_t dimension = 0; dimension < model->image->dimensions; dimension += CILA_TILE) {
        int32_t sums[CILA_TILE] = {0};
#pragma GCC unroll 4
        for (uint32_t i = 0; i < count; i++, weights += CILA_TILE)
            for (uint32_t lane = 0; lane < CILA_TILE; lane++) sums[lane] += weights[lane] * features[i].fixed;
        for (uint32_t lane = 0; lane < CILA_TILE; lane++) linear[dimension + lane] = sums[lane] * down;
    }
    return true;
}

/* Damps the distance from the centre, as cila_train/space.py does. */
static bool compress(const cila_image_t *image, float *embedding) {
    float squared = image->core;
    for (uint32_t i = 0; i < image->dimensions; i++) squared += embedding[i] * embedding[i];
    float factor = cila_exp(image->compression * cila_log(image->radius / squared));
    for (uint32_t i = 0; i < image->dimensions; i++) embedding[i] *= factor;
    return isfinite(squared * factor);
}

bool cila_embed(const cila_model_t *model, const float *window, void *scratch, float *embedding) {
    float *features = scratch;
    uint8_t *input = (uint8_t *)(features + model->statistics);
    uint8_t *trace = cila_first_step(model->first_layer, input);
    float *work = (float *)(input + cila_buffer_bytes(model->first_layer));

    if (cila_is_of_sound(model))
        cila_describe_sound(model, window, work, features, trace);
    else
        cila_describe_motion(model, window, work, features, trace);
    if (cila_spots_takes(model)) cila_describe_profile(model, window, features);
    run_layers(model, features + model->statistics, (uint8_t *)scratch + model->scratch_bytes);
    return project(model, features, cila_work_in(model, scratch), embedding) &&
           compress(model->image, embedding);
}

float cila_presence(const cila_model_t *model, const void *scratch) {
    return cila_dot(scratch, model->presence, model->image->features) + model->extension->presence_bias;
}
