/* From a window to its embedding: the front end, the convolutions, one projection. */
#include "cila_frontend.h"

#include <math.h>

/* Appends the square root of each layer's time average to the features. */
static void run_layers(const cila_model_t *model, uint8_t *buffers[2], uint32_t *scratch_end,
                       float *feature) {
    const cila_layer_t *layer = model->first_layer;
    for (uint32_t i = 0; i < model->image->layers; i++, layer = cila_next_layer(layer)) {
        uint8_t *output = buffers[1 - i % 2];
        if (i + 1 < model->image->layers) output = cila_first_step(cila_next_layer(layer), output);
        cila_convolve(layer, buffers[i % 2], output, scratch_end - cila_patch_bytes(layer) / 4);
        float scale = layer->output_scale / layer->steps_out;
        for (uint32_t channel = 0; channel < layer->outputs; channel++)
            *feature++ = sqrtf(cila_channel_sum(layer, output, channel) * scale + model->image->pool_floor);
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
    float factor = expf(image->compression * cila_log(image->radius / squared)); /* powf is 2 kB more. */
    for (uint32_t i = 0; i < image->dimensions; i++) embedding[i] *= factor;
    return isfinite(squared * factor);
}

bool cila_embed(const cila_model_t *model, const float *window, void *scratch, float *embedding) {
    float *features = scratch;
    uint8_t *buffers[2] = {cila_work_in(model, scratch)};
    buffers[1] = buffers[0] + model->first_buffer_bytes;
    float *work = (float *)buffers[1]; /* That buffer is free until the first layer runs. */
    uint8_t *trace = cila_first_step(model->first_layer, buffers[0]);

    if (cila_is_of_sound(model))
        cila_describe_sound(model, window, work, features, trace);
    else
        cila_describe_motion(model, window, work, features, trace);
    if (cila_spots_takes(model)) cila_describe_profile(model, window, features);
    run_layers(model, buffers, (uint32_t *)scratch + model->scratch_bytes / 4, features + model->statistics);
    return project(model, features, cila_work_in(model, scratch), embedding) &&
           compress(model->image, embedding);
}

float cila_presence(const cila_model_t *model, const void *scratch) {
    return cila_dot(scratch, model->presence, model->image->features) + model->extension->presence_bias;
}
