/* The front end for motion, as signals/motion.py defines it, one row at a time. */
#include "cila_fast.h"

#include "cila_frontend.h"

#include <math.h>

enum { MEAN, LEAST, MOST, EVENNESS, VARIANCE, FIRST_BAND }; /* A row's statistics. */

typedef struct {
    float mean, variance;
} moments_t;

/* A row's values: a channel within the window, or a derived row on its own. */
typedef struct {
    const float *first;
    uint32_t stride, count;
} series_t;

static bool has_triads(const cila_image_t *image) { return image->rows > image->channels; }
static uint32_t pair_count(const cila_image_t *image) { return image->paired * (image->paired - 1u) / 2; }

uint32_t cila_motion_statistics(const cila_image_t *image) {
    return image->rows * (FIRST_BAND + (uint32_t)image->bands) + 9 * has_triads(image) +
           2 * pair_count(image);
}

uint32_t cila_motion_work_bytes(const cila_model_t *model) {
    return 2 * 4u * model->image->fft_size + model->image->channels * sizeof(moments_t);
}

static moments_t moments_of(series_t series) {
    /* Summing from the first value keeps a large offset, such as air pressure, out of the rounding. */
    float origin = series.first[0], sum = 0, squares = 0;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < series.count; t++) sum += series.first[t * series.stride] - origin;
    float mean = origin + sum / series.count;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < series.count; t++) {
        float motion = series.first[t * series.stride] - mean;
        squares += motion * motion;
    }
    return (moments_t){mean, squares / series.count};
}

static series_t derive(const cila_model_t *model, const cila_feature_row_t *row, const float *window,
                       const float down[3], float *out) {
    const float *x = window + row->sensor[0], *y = window + row->sensor[1], *z = window + row->sensor[2];
    float down_x = down[0], down_y = down[1], down_z = down[2];
    uint32_t stride = model->image->channels, count = model->frames;
    if (row->vertical)
        for (uint32_t t = 0, i = 0; t < count; t++, i += stride)
            out[t] = down_x * x[i] + down_y * y[i] + down_z * z[i];
    else
        for (uint32_t t = 0, i = 0; t < count; t++, i += stride)
            out[t] = sqrtf(x[i] * x[i] + y[i] * y[i] + z[i] * z[i]);
    return (series_t){out, 1, count};
}

/* Writes the row without its mean to `motion`, and its extremes and mean deviation to `statistics`. */
static void centre(series_t series, float mean, float *motion, float *statistics) {
    float least = series.first[0], most = least, deviation = 0;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < series.count; t++) {
        float value = series.first[t * series.stride];
        least = value < least ? value : least;
        most = value > most ? value : most;
        motion[t] = value - mean;
        deviation += fabsf(value - mean);
    }
    statistics[MEAN] = mean;
    statistics[LEAST] = least;
    statistics[MOST] = most;
    statistics[EVENNESS] = deviation / series.count;
}

/* softsign(motion / spread), quantised into every `rows`-th byte. */
static void draw(const cila_model_t *model, const float *motion, float spread, uint8_t *trace) {
    float levels = 1 / model->image->input_scale;
    uint32_t zero = model->first_layer->zero_point, rows = model->image->rows, count = model->frames;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < count; t++)
        trace[t * rows] = cila_quantise(motion[t] / (spread + fabsf(motion[t])) * levels, zero);
}

/* The log power in each band. It overwrites `motion` and `spare`. */
static void describe_bands(const cila_model_t *model, float *motion, float *spare, float floor,
                           float *levels) {
    for (uint32_t t = model->frames; t < model->image->fft_size; t++) motion[t] = 0;
    const float *powers = cila_bin_powers(model, motion, spare);
    float scale = 0.25f / model->frames / model->frames;
    for (uint32_t band = 0; band < model->image->bands; band++) {
        float sum = 0;
        for (uint32_t bin = model->band_edges[band]; bin < model->band_edges[band + 1]; bin++)
            sum += powers[bin];
        levels[band] = cila_log(sum * scale + floor);
    }
}

/* How two channels move together, and by how much the second leads. */
static void relate(const cila_model_t *model, const float *window, const moments_t *moments, uint32_t a,
                   uint32_t b, float *together, float *lead) {
    uint32_t stride = model->image->channels, count = model->frames;
    float mean_a = moments[a].mean, mean_b = moments[b].mean, last_a = 0, last_b = 0, same = 0, lagged = 0;
#pragma GCC unroll 4
    for (uint32_t t = 0; t < count; t++, window += stride) {
        float now_a = window[a] - mean_a, now_b = window[b] - mean_b;
        same += now_a * now_b;
        lagged += now_a * last_b;
        lagged -= now_b * last_a;
        last_a = now_a;
        last_b = now_b;
    }
    float scale =
        sqrtf(moments[a].variance + model->rows[a].floor) * sqrtf(moments[b].variance + model->rows[b].floor);
    *together = same / scale;
    *lead = lagged / scale;
}

static void find_down(const cila_image_t *image, const moments_t *moments, float down[3]) {
    float squared = 1e-30f;
    for (uint32_t axis = 0; axis < 3; axis++) {
        down[axis] = moments[image->gravity[axis]].mean;
        squared += down[axis] * down[axis];
    }
    for (uint32_t axis = 0; axis < 3; axis++) down[axis] /= sqrtf(squared);
}

void cila_describe_motion(const cila_model_t *model, const float *window, float *work, float *features,
                          uint8_t *trace) {
    const cila_image_t *image = model->image;
    float *motion = work, *spare = work + image->fft_size, down[3];
    moments_t *moments = (moments_t *)(spare + image->fft_size);
    for (uint32_t channel = 0; channel < image->channels; channel++)
        moments[channel] = moments_of((series_t){window + channel, image->channels, model->frames});
    find_down(image, moments, down);

    for (uint32_t index = 0; index < image->rows; index++, features += FIRST_BAND + image->bands) {
        const cila_feature_row_t *row = &model->rows[index];
        bool derived = index >= image->channels;
        series_t series = derived ? derive(model, row, window, down, spare)
                                  : (series_t){window + index, image->channels, model->frames};
        moments_t own = derived ? moments_of(series) : moments[index];
        centre(series, own.mean, motion, features);
        features[EVENNESS] /= sqrtf(own.variance + row->floor);
        features[VARIANCE] = cila_log(own.variance + row->floor);

        float strength = 0;
        for (uint32_t axis = 0; axis < 3; axis++) strength += moments[row->sensor[axis]].variance / 3;
        draw(model, motion, 2 * sqrtf(strength + row->floor), trace + index);
        describe_bands(model, motion, spare, row->floor, features + FIRST_BAND);
    }
    if (has_triads(image))
        for (uint32_t i = 0; i < 9; i++) *features++ = down[i / 3] * down[i % 3];
    for (uint32_t a = 0; a < image->paired; a++)
        for (uint32_t b = a + 1; b < image->paired; b++, features++)
            relate(model, window, moments, a, b, features, features + pair_count(image));
}
