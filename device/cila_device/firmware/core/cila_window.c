#include "cila_fast.h"

#include "cila_window.h"

#include "cila_frontend.h"

#include <string.h>

static uint32_t earlier_frames(const cila_model_t *model) {
    return (uint32_t)model->extension->hop * model->extension->longest_wait;
}

/* With padding after the latest window, since a lesson is stored straight from here. */
static uint32_t ring_bytes(const cila_model_t *model) {
    return 4 * earlier_frames(model) * model->frame_values + cila_window_bytes(model);
}

uint32_t cila_window_memory_bytes(const cila_model_t *model) {
    uint32_t sums = model->extension->step > 1 ? model->image->channels : 0;
    return cila_round_up(ring_bytes(model) + 4 * (cila_is_of_sound(model) ? model->image->fft_size : sums),
                         8);
}

void cila_window_open(cila_window_t *window, const cila_model_t *model, void *memory) {
    *window = (cila_window_t){.ring = memory,
                              .partial = (float *)memory + ring_bytes(model) / 4,
                              .capacity = model->frames + earlier_frames(model)};
}

static float *next_frame(cila_window_t *window, const cila_model_t *model) {
    float *frame = window->ring + window->next * model->frame_values;
    if (++window->next == window->capacity) window->next = 0;
    if (window->filled < window->capacity) window->filled++;
    return frame;
}

/* MelFraming. */
static bool push_sound(cila_window_t *window, const cila_model_t *model, cila_block_t *block, void *scratch) {
    uint32_t step = model->extension->step, missing = 2 * step - window->gathered;
    uint32_t taken = block->count < missing ? block->count : missing;
    memcpy(window->partial + window->gathered, block->samples, 4 * taken);
    *block = (cila_block_t){block->samples + taken, block->count - taken};
    window->gathered += taken;
    if (taken < missing) return false;
    cila_mel_powers(model, window->partial, scratch, next_frame(window, model));
    memcpy(window->partial, window->partial + step, 4 * step);
    window->gathered = step;
    return true;
}

/* MeanFraming. */
static bool push_motion(cila_window_t *window, const cila_model_t *model, const float *sample) {
    uint32_t step = model->extension->step, channels = model->frame_values;
    if (step > 1) {
        float *sums = window->partial;
        for (uint32_t i = 0; i < channels; i++) sums[i] = sample[i] + (window->gathered ? sums[i] : 0);
        if (++window->gathered < step) return false;
        for (uint32_t i = 0; i < channels; i++) sums[i] /= step;
        window->gathered = 0;
        sample = sums;
    }
    float *frame = next_frame(window, model);
    for (uint32_t i = 0; i < channels; i++) frame[i] = sample[i];
    return true;
}

bool cila_window_push(cila_window_t *window, const cila_model_t *model, cila_block_t *block, void *scratch) {
    if (cila_is_of_sound(model)) return push_sound(window, model, block, scratch);
    while (block->count) {
        const float *sample = block->samples;
        *block = (cila_block_t){sample + model->frame_values, block->count - 1};
        if (push_motion(window, model, sample)) return true;
    }
    return false;
}

static void reverse(float *first, float *end) {
    while (first < --end) {
        float kept = *first;
        *first++ = *end;
        *end = kept;
    }
}

const float *cila_window_frames(cila_window_t *window, const cila_model_t *model, uint32_t frames_ago) {
    if (window->filled < model->frames + frames_ago) return NULL;
    float *oldest = window->ring + window->next * model->frame_values;
    float *end = window->ring + window->capacity * model->frame_values;
    if (window->next) { /* This rotates the ring in place, so that the newest frame comes last. */
        reverse(window->ring, oldest);
        reverse(oldest, end);
        reverse(window->ring, end);
        window->next = 0;
    }
    return end - (model->frames + frames_ago) * model->frame_values;
}
