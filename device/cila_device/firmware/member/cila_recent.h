/* The recent signal, in a ring, and clips of it. Time is seconds of signal since the session began.
 * A lost sample is held as NaN, so time runs on through gaps. */
#ifndef CILA_RECENT_H
#define CILA_RECENT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t session;
    double start_s, stop_s;
} cila_span_t;

/* `count` samples in a ring of `capacity`, from the place `first`. */
typedef struct {
    const float *values;
    uint32_t channels, capacity, first, count;
    double start_s;
    float rate_hz;
} cila_clip_t;

typedef struct {
    float *values;
    uint32_t channels, capacity;
    uint64_t total; /* Samples since `origin_s`. */
    double origin_s;
    float rate_hz;
} cila_recent_t;

/* After so many lost ones. */
void cila_recent_add(cila_recent_t *recent, const float *sample, uint32_t lost);
cila_clip_t cila_recent_clip(const cila_recent_t *recent);

const float *cila_clip_sample(const cila_clip_t *clip, uint32_t index);
static inline bool cila_is_lost(const float *sample) { return *sample != *sample; }
static inline double cila_clip_stop_s(const cila_clip_t *clip) {
    return clip->start_s + clip->count / (double)clip->rate_hz;
}

/* As much as there is of these. */
cila_clip_t cila_clip_part(const cila_clip_t *clip, uint32_t skipped, uint32_t count);
cila_clip_t cila_clip_between(const cila_clip_t *clip, double start_s, double stop_s);

/* The first `count` samples in a row of which none is lost, or an empty clip. */
cila_clip_t cila_clip_first_whole(const cila_clip_t *clip, uint32_t count);
/* The most that there are in a row, and the later of two such runs. */
cila_clip_t cila_clip_longest_whole(const cila_clip_t *clip);

#endif
