/* The latest frames of a stream, in a ring. A frame is computed once, however the windows overlap. */
#ifndef CILA_WINDOW_H
#define CILA_WINDOW_H

#include "cila_model.h"

/* Samples that lie one after another, each with a value for each channel. */
typedef struct {
    const float *samples;
    uint32_t count;
} cila_block_t;

typedef struct {
    float *ring;
    float *partial;    /* The sums or the samples of the frame that is being gathered. */
    uint16_t gathered; /* Samples in that. */
    uint16_t capacity; /* A window's frames, and those of the time for which a take waits to be spotted. */
    uint16_t next;     /* Where the next frame goes. */
    uint16_t filled;
} cila_window_t;

/* A multiple of 8. */
uint32_t cila_window_memory_bytes(const cila_model_t *model);
void cila_window_open(cila_window_t *window, const cila_model_t *model, void *memory);

/* Takes samples from `block` until it is empty, or until they complete a frame, for which it returns true.
 * A frame of sound overwrites the model's `scratch`. */
bool cila_window_push(cila_window_t *window, const cila_model_t *model, cila_block_t *block, void *scratch);

/* The window that ended so many frames ago, in one piece. NULL if the ring does not hold it. */
const float *cila_window_frames(cila_window_t *window, const cila_model_t *model, uint32_t frames_ago);

static inline void cila_window_empty(cila_window_t *window) {
    window->gathered = window->next = window->filled = 0;
}

#endif
