#include "cila_recent.h"

#include <math.h>
#include <string.h>

static float *next_place(cila_recent_t *recent) {
    return recent->values + recent->total++ % recent->capacity * recent->channels;
}

void cila_recent_add(cila_recent_t *recent, const float *sample, uint32_t lost) {
    if (lost > recent->capacity) {
        recent->total += lost - recent->capacity;
        lost = recent->capacity;
    }
    while (lost--) *next_place(recent) = NAN;
    float *place = memcpy(next_place(recent), sample, 4 * recent->channels);
    for (uint32_t i = 0; i < recent->channels; i++)
        if (!isfinite(sample[i])) *place = NAN;
}

cila_clip_t cila_recent_clip(const cila_recent_t *recent) {
    uint64_t oldest = recent->total > recent->capacity ? recent->total - recent->capacity : 0;
    return (cila_clip_t){.values = recent->values,
                         .channels = recent->channels,
                         .capacity = recent->capacity,
                         .first = (uint32_t)(oldest % recent->capacity),
                         .count = (uint32_t)(recent->total - oldest),
                         .start_s = recent->origin_s + (double)oldest / recent->rate_hz,
                         .rate_hz = recent->rate_hz};
}

const float *cila_clip_sample(const cila_clip_t *clip, uint32_t index) {
    return clip->values + (clip->first + index) % clip->capacity * clip->channels;
}

cila_clip_t cila_clip_part(const cila_clip_t *clip, uint32_t skipped, uint32_t count) {
    cila_clip_t part = *clip;
    if (skipped > clip->count) skipped = clip->count;
    part.first += skipped;
    part.count = count < clip->count - skipped ? count : clip->count - skipped;
    part.start_s += skipped / (double)clip->rate_hz;
    return part;
}

static uint32_t index_at(const cila_clip_t *clip, double time_s) {
    double index = (time_s - clip->start_s) * clip->rate_hz + 0.5;
    return index >= clip->count ? clip->count : index > 0 ? (uint32_t)index : 0;
}

cila_clip_t cila_clip_between(const cila_clip_t *clip, double start_s, double stop_s) {
    uint32_t first = index_at(clip, start_s), end = index_at(clip, stop_s);
    return cila_clip_part(clip, first, end > first ? end - first : 0);
}

cila_clip_t cila_clip_first_whole(const cila_clip_t *clip, uint32_t count) {
    for (uint32_t i = 0, run = 0; i < clip->count; i++) {
        run = cila_is_lost(cila_clip_sample(clip, i)) ? 0 : run + 1;
        if (run == count) return cila_clip_part(clip, i + 1 - run, run);
    }
    return cila_clip_part(clip, 0, 0);
}

cila_clip_t cila_clip_longest_whole(const cila_clip_t *clip) {
    uint32_t first = 0, longest = 0;
    for (uint32_t i = 0, run = 0; i < clip->count; i++) {
        run = cila_is_lost(cila_clip_sample(clip, i)) ? 0 : run + 1;
        if (run >= longest) first = i + 1 - run, longest = run;
    }
    return cila_clip_part(clip, first, longest);
}
