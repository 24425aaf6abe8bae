/* The fixed part of the encoder. There is one for motion, and one for sound. */
#ifndef CILA_FRONTEND_H
#define CILA_FRONTEND_H

#include "cila_model.h"

enum { CILA_PROFILE_PARTS = 8, CILA_PROFILE_STATISTICS = CILA_PROFILE_PARTS + 1 };

/* Each writes the fixed statistics, and the network's input shaped (frames, rows). */
void cila_describe_motion(const cila_model_t *model, const float *window, float *work, float *features,
                          uint8_t *trace);
void cila_describe_sound(const cila_model_t *model, const float *window, float *work, float *features,
                         uint8_t *trace);

/* How many statistics each writes, less the profile, and how much `work` it needs. */
uint32_t cila_motion_statistics(const cila_image_t *image);
uint32_t cila_sound_statistics(const cila_image_t *image);
uint32_t cila_motion_work_bytes(const cila_model_t *model);
uint32_t cila_sound_work_bytes(const cila_model_t *model);

/* The last statistics of a take: each part's share of the window's activity, and the strength of that. */
void cila_describe_profile(const cila_model_t *model, const float *window, float *features);

/* One frame of sound from `fft_size` samples. `work` has room for twice as many. */
void cila_mel_powers(const cila_model_t *model, const float *samples, float *work, float *powers);

/* Four times the power in each bin of the spectrum of `fft_size` values. It overwrites them and as many in
 * `spare`, and the result lies in one of the two. */
const float *cila_bin_powers(const cila_model_t *model, float *values, float *spare);

#endif
