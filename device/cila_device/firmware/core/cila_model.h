/* A model image, read where it lies, and the way from a window to its embedding. */
#ifndef CILA_MODEL_H
#define CILA_MODEL_H

#include "cila_conv.h"
#include "cila_vector.h"

#include <stdbool.h>

typedef struct {
    float real, imaginary;
} cila_complex_t;

typedef struct {
    const cila_image_t *image;
    const cila_class_t *classes;
    const float *prototypes;        /* (classes, dimensions) */
    const float *known;             /* The made-up window's embedding. */
    const cila_feature_row_t *rows; /* The channels, then each triad's length, then its vertical part. */
    const uint32_t *band_edges;     /* In FFT bins. */
    const cila_complex_t *twiddles; /* exp(-2 pi i k / fft_size) */
    const float *centre, *scale;    /* Of each feature. */
    const int8_t *projection;       /* (dimensions / CILA_TILE, features, CILA_TILE) */
    const cila_layer_t *first_layer;
    const cila_novelty_t *novelty; /* NULL for a model of revision 1, which has none of the next three. */
    const float *weights;          /* The inverse of each statistic's deviation. */
    const uint8_t *judged;         /* For each class, whether it has regions. */
    const cila_region_t *regions;  /* Each is followed by a row for each statistic. */
    uint32_t statistics;
    uint32_t buffer_bytes[2]; /* The layers read from these two in turn. */
    uint32_t scratch_bytes;
} cila_model_t;

/* Checks all that the rest of the core relies on, so that no image can lead it out of bounds. */
cila_status_t cila_model_open(cila_model_t *model, const void *image, uint32_t room);

/* For a window shaped (time, channels). False if the result is not finite.
 * It leaves the features at the start of `scratch`, with the fixed statistics first. */
bool cila_embed(const cila_model_t *model, const float *window, void *scratch, float *embedding);

/* The rest of `scratch`. Between embeddings it is free for a float for each feature, or for each class. */
static inline void *cila_work_in(const cila_model_t *model, void *scratch) {
    return (float *)scratch + model->image->features;
}

static inline bool cila_has_regions(const cila_model_t *model) {
    return model->novelty && model->novelty->regions;
}

static inline uint32_t cila_region_bytes(const cila_model_t *model) {
    return sizeof(cila_region_t) + model->statistics * sizeof(cila_region_row_t);
}

/* 1 at the edge of the nearest region. */
float cila_regions_score(const cila_model_t *model, const float *statistics);

static inline uint32_t cila_window_bytes(const cila_image_t *image) {
    return cila_round_up(4u * image->window * image->channels, CILA_FLASH_UNIT);
}

/* The front end: writes the fixed statistics and the network's input, shaped (time, rows). */
void cila_describe(const cila_model_t *model, const float *window, float *work, float *features,
                   uint8_t *trace);
uint32_t cila_statistics_count(const cila_image_t *image);
uint32_t cila_work_bytes(const cila_image_t *image);

/* Sums of the squared spectrum of `fft_size` values. Overwrites them and as many in `spare`. */
void cila_band_powers(const cila_model_t *model, float *values, float *spare, float *powers);

#endif
