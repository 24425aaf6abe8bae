/* Where in a window the activity lies, as TakeFrontend in signals/takes.py defines it. */
#include "cila_frontend.h"

/* Of a frame of sound, or of the movement from a frame to the next. */
static float power_at(const cila_model_t *model, const float *frame) {
    uint32_t values = model->frame_values;
    float sum = 0;
    if (cila_is_of_sound(model)) {
#pragma GCC unroll 4
        for (uint32_t i = 0; i < values; i++) sum += frame[i];
    } else {
        for (uint32_t i = 0; i < values; i++) {
            float change = frame[values + i] - frame[i];
            sum += change * change / model->rows[i].floor;
        }
    }
    return sum / values;
}

void cila_describe_profile(const cila_model_t *model, const float *window, float *features) {
    float *parts = features + model->statistics - CILA_PROFILE_STATISTICS, strength = 1e-9f;
    uint32_t steps = cila_is_of_sound(model) ? model->frames : model->frames - 1u;
    for (uint32_t part = 0, t = 0; part < CILA_PROFILE_PARTS; part++) {
        float sum = 0, count = 0;
        for (; t * CILA_PROFILE_PARTS < (part + 1) * steps; t++, count++)
            sum += sqrtf(power_at(model, window + t * model->frame_values));
        parts[part] = sum / count;
        strength += parts[part] / CILA_PROFILE_PARTS;
    }
    for (uint32_t part = 0; part < CILA_PROFILE_PARTS; part++)
        parts[part] = sqrtf(parts[part] / strength + 0.01f);
    parts[CILA_PROFILE_PARTS] = cila_log(strength);
}
