/* A model image, read where it lies, and the way from a window to its embedding. */
#ifndef CILA_MODEL_H
#define CILA_MODEL_H

#include "cila_conv.h"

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
    uint32_t buffer_bytes[2]; /* The layers read from these two in turn. */
    uint32_t scratch_bytes;
} cila_model_t;

/* Checks all that the rest of the core relies on, so that no image can lead it out of bounds. */
cila_status_t cila_model_open(cila_model_t *model, const void *image, uint32_t room);

/* For a window shaped (time, channels). False if the result is not finite. */
bool cila_embed(const cila_model_t *model, const float *window, void *scratch, float *embedding);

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
