/* The least program that spots gestures and learns them: a built-in model, no link, and no flash of its own.
 *
 * The store stands in for a sensor and a display. Its stream is played once as it is, and then once for each
 * class, which is taught the first take that is spotted.
 */
#include "cila.h"
#include "cila_image.h"
#include "port.h"

/* As `_Job` in standalone.py. */
typedef struct {
    uint32_t samples;
    uint32_t is_done, status, memory_bytes, taught, most_cycles;
    uint32_t spotted[256]; /* For each window of the first playing, the key of its event's label, or 0. */
    float stream[];
} job_t;

static cila_t cila;

/* The timer may interrupt only here, so that the deepest stack does not depend on when it does. */
static uint32_t cycles(void) {
    __asm__ volatile("cpsie i\n isb" ::: "memory");
    uint32_t now = port_cycles();
    __asm__ volatile("cpsid i" ::: "memory");
    return now;
}

static void play(job_t *job, uint32_t *spotted) {
    cila_prediction_t prediction;
    cila_restart(&cila);
    for (uint32_t t = 0, windows = 0, started = 0; t < job->samples && !job->status; t++) {
        if (!cila_push(&cila, job->stream + t * cila.model.image->channels)) continue;
        bool is_teaching = cila.takes_left;
        job->status = cila_classify(&cila, &prediction);
        /* The first window pays for all of its samples, and each later one for a hop's. */
        if (windows++ && !is_teaching) job->most_cycles = cila_larger(job->most_cycles, cycles() - started);
        if (spotted) *spotted++ = prediction.event.label ? cila_label_key(prediction.event.label) : 0;
        started = cycles();
    }
}

int main(void) {
    cycles();
    job_t *job = (job_t *)store_start;
    cila_config_t config = {memory_start, (uint32_t)(memory_end - memory_start), .image = cila_image};
    job->status = cila_begin(&cila, &config);
    for (uint32_t round = 0; !job->status && round <= cila.model.image->classes; round++) {
        if (round) job->status = cila_teach_takes(&cila, cila.model.classes[round - 1].label, 1);
        play(job, round ? NULL : job->spotted);
    }
    job->taught = cila.head.count;
    job->memory_bytes = (uint32_t)((uint8_t *)cila_head_taught(&cila.head, job->taught) - memory_start);
    *(volatile uint32_t *)&job->is_done = true;
    for (;;) cortex_sleep();
}
