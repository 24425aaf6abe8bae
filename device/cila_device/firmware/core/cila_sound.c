/* The front end for sound, as signals/audio.py defines it. */
#include "cila_fast.h"

#include "cila_frontend.h"

#define RANGE 1e-4f      /* Of the window's loudest band: anything fainter is background. */
#define TRACE_GAIN 0.15f /* From a level to the argument of softsign. */
#define LEVEL_UNIT 4096  /* Levels lie below 10. They are kept in 16 bits, which halves their RAM. */
enum { MOMENTS = 4 };    /* They are a deviation apart, around the middle of the sound. */

uint32_t cila_sound_statistics(const cila_image_t *image) { return (MOMENTS + 1u) * image->rows + 2; }

uint32_t cila_sound_work_bytes(const cila_model_t *model) {
    return model->frames * (1 + MOMENTS) * 4u + cila_round_up(2u * model->frames * model->image->rows, 4);
}

void cila_mel_powers(const cila_model_t *model, const float *samples, float *work, float *powers) {
    uint32_t size = model->image->fft_size, rows = model->image->rows;
    const float *taper = model->taper;
    float mean = 0;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < size; t += 2) mean += samples[t] + samples[t + 1];
    mean /= size;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < size; t++) work[t] = (samples[t] - mean) * taper[t];

    const float *bins = cila_bin_powers(model, work, work + size);
    const float *weights = (const float *)(model->mels + rows);
    for (const cila_mel_band_t *band = model->mels; band < model->mels + rows; weights += band++->count)
        *powers++ = cila_dot(bins + band->first, weights, band->count) / 4;
}

/* Not finite if any power is not. */
static float peak_of(const float *powers, uint32_t count) {
    float peak = 0, total = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++) {
        peak = cila_most(peak, fabsf(powers[i]));
        total += powers[i];
    }
    return isfinite(total) ? peak + 1e-12f : NAN;
}

/* Writes the log levels above the background, and the trace. A frame's `loudness` is its mean level. */
static void draw(const cila_model_t *model, const float *powers, float peak, uint16_t *levels, uint8_t *trace,
                 float *loudness) {
    uint32_t frames = model->frames, rows = model->image->rows, zero = model->first_layer->zero_point;
    float gain = 1 / (peak * RANGE), steps = 1 / model->image->input_scale;
    for (uint32_t t = 0; t < frames; t++) {
        float sum = 0;
        for (const float *end = powers + rows; powers != end;) {
            float level = cila_log(fabsf(*powers++) * gain + 1);
            *levels++ = (uint16_t)(level * LEVEL_UNIT + 0.5f);
            *trace++ = cila_quantise(level / (1 / TRACE_GAIN + level) * steps, zero);
            sum += level;
        }
        loudness[t] = sum / rows;
    }
}

/* Writes each frame's share in each moment's spectrum, and returns how far the sound spreads, in windows.
 * It turns `loudness` into weights. */
static float find_focus(const cila_model_t *model, float *loudness, float (*focus)[MOMENTS]) {
    uint32_t frames = model->frames;
    float *weights = loudness, total = 0, middle = 0, variance = 0, sums[MOMENTS] = {0};
    for (uint32_t t = 0; t < frames; t++) total += weights[t] = loudness[t] * loudness[t] + 1e-6f;
    for (uint32_t t = 0; t < frames; t++) middle += (weights[t] /= total) * t;
    for (uint32_t t = 0; t < frames; t++) variance += weights[t] * (t - middle) * (t - middle);
    float last = frames - 1.0f, spread = sqrtf(variance / (last * last) + 1e-6f);

    for (uint32_t t = 0; t < frames; t++)
        for (uint32_t moment = 0; moment < MOMENTS; moment++) {
            float gap = (t - middle) / (last * spread) - (moment - (MOMENTS - 1) / 2.0f);
            float nearness = fabsf(gap) < 4 ? cila_exp(-2 * gap * gap) : 0; /* Beyond that it rounds away. */
            sums[moment] += focus[t][moment] = sqrtf(weights[t]) * nearness + 1e-9f;
        }
    for (uint32_t t = 0; t < frames; t++)
        for (uint32_t moment = 0; moment < MOMENTS; moment++) focus[t][moment] /= sums[moment];
    return spread;
}

void cila_describe_sound(const cila_model_t *model, const float *window, float *work, float *features,
                         uint8_t *trace) {
    uint32_t frames = model->frames, rows = model->image->rows;
    float *loudness = work;
    float(*focus)[MOMENTS] = (float(*)[MOMENTS])(loudness + frames);
    uint16_t *levels = (uint16_t *)(focus + frames);
    float peak = peak_of(window, frames * rows);
    if (isnan(peak)) {
        features[0] = NAN;
        return;
    }
    draw(model, window, peak, levels, trace, loudness);
    float spread = find_focus(model, loudness, focus);

    for (uint32_t row = 0; row < rows; row++) {
        float spectra[MOMENTS] = {0};
        uint32_t most = 0;
        for (uint32_t t = 0; t < frames; t++) {
            uint32_t level = levels[t * rows + row];
            most = cila_larger(most, level);
            for (uint32_t moment = 0; moment < MOMENTS; moment++) spectra[moment] += focus[t][moment] * level;
        }
        for (uint32_t moment = 0; moment < MOMENTS; moment++)
            features[moment * rows + row] = spectra[moment] / LEVEL_UNIT;
        features[MOMENTS * rows + row] = (float)most / LEVEL_UNIT;
    }
    features[(MOMENTS + 1) * rows] = cila_log(spread);
    features[(MOMENTS + 1) * rows + 1] = cila_log(peak);
}
