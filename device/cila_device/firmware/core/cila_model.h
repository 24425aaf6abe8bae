/* A model image, read where it lies, and the way from a window to its embedding. */
#ifndef CILA_MODEL_H
#define CILA_MODEL_H

#include "cila_conv.h"
#include "cila_parts.h"
#include "cila_vector.h"

#include <stdbool.h>

typedef struct {
    float real, imaginary;
} cila_complex_t;

typedef struct {
    const cila_image_t *image;
    const cila_extension_t *extension; /* Never NULL. */
    const cila_class_t *classes;
    const float *prototypes; /* (classes, dimensions) */
    const float *known;      /* The made-up window's embedding. */
    /* For motion: */
    const cila_feature_row_t *rows; /* The channels, then each triad's length, then its vertical part. */
    const uint32_t *band_edges;     /* In FFT bins. */
    /* For sound: */
    const float *taper;          /* (fft_size) */
    const cila_mel_band_t *mels; /* One for each row. Their weights follow them. */
    /* For both: */
    const cila_complex_t *twiddles; /* exp(-2 pi i k / fft_size) */
    const float *centre, *scale;    /* Of each feature. */
    const int8_t *projection;       /* (dimensions / CILA_TILE, features, CILA_TILE) */
    const float *presence;          /* Of a model that spots takes: a weight for each feature. */
    const uint8_t *built_in;        /* The lessons of a head that is built in, and then its normal. */
    const cila_layer_t *first_layer;
    const cila_novelty_t *novelty; /* NULL for a model of revision 1, which has none of the next three. */
    const float *weights;          /* The inverse of each statistic's deviation. */
    const uint8_t *judged;         /* For each class, whether it has regions. */
    const cila_region_t *regions;  /* Each is followed by a row for each statistic. */
    uint32_t statistics;
    uint16_t frames, frame_values; /* The shape of a window. */
    uint32_t scratch_bytes;
} cila_model_t;

/* Checks all that the rest of the core relies on, so that no image can lead it out of bounds. */
cila_status_t cila_model_open(cila_model_t *model, const void *image, uint32_t room);

/* For a window shaped (frames, frame_values). False if the result is not finite.
 * It leaves the features at the start of `scratch`, with the fixed statistics first. */
bool cila_embed(const cila_model_t *model, const float *window, void *scratch, float *embedding);

/* How large `scratch` must be, for a model whose tables have been checked. */
uint32_t cila_scratch_bytes(const cila_model_t *model);

/* The rest of `scratch`. Between embeddings it is free for a float for each feature, or for each class. */
static inline void *cila_work_in(const cila_model_t *model, void *scratch) {
    return (float *)scratch + model->image->features;
}

static inline bool cila_is_of_sound(const cila_model_t *model) {
    return CILA_HAS(CILA_SOUND) &&
           (!CILA_HAS(CILA_MOTION) || model->extension->front_end == CILA_FRONT_END_SOUND);
}

/* Whether the model is of gestures or words. */
static inline bool cila_spots_takes(const cila_model_t *model) { return model->extension->hop; }

/* The log odds that the window which was last embedded in `scratch` holds a whole take. */
float cila_presence(const cila_model_t *model, const void *scratch);

/* A built-in lesson is a cila_class_t, then an embedding, then statistics. */
static inline uint32_t cila_built_in_lesson_bytes(const cila_model_t *model) {
    return sizeof(cila_class_t) + 4 * (model->image->dimensions + model->statistics);
}

/* The normal starts where a lesson after the last would. */
static inline const void *cila_built_in(const cila_model_t *model, uint32_t lesson) {
    return model->built_in + lesson * cila_built_in_lesson_bytes(model);
}

static inline bool cila_has_regions(const cila_model_t *model) {
    return CILA_HAS(CILA_CENTRES) && model->novelty && model->novelty->regions;
}

static inline uint32_t cila_region_bytes(const cila_model_t *model) {
    return sizeof(cila_region_t) + model->statistics * sizeof(cila_region_row_t);
}

/* 1 at the edge of the nearest region. To save time it starts with the `nearest` class, and gives any score
 * below `floor` that it finds, and infinity if there is none below `ceiling`. */
float cila_regions_score(const cila_model_t *model, const float *statistics, uint32_t nearest, float floor,
                         float ceiling);

static inline uint32_t cila_window_bytes(const cila_model_t *model) {
    return cila_round_up(4u * model->frames * model->frame_values, CILA_FLASH_UNIT);
}

#endif
