/* A canary's trial, as in the runner's shadow.py. The running model and a candidate, both without lessons,
 * get the same samples. It compares their answers for each window or, of gestures and words, for each take.
 */
#include "cila_member_internal.h"

#include <string.h>

enum { RUNNING, CANDIDATE, SIDES };

static struct {
    bool is_on;
    cila_t models[SIDES];
    const char *answers[SIDES]; /* For a take that one has spotted. NULL is no event. */
    uint32_t wait;              /* Windows until the other has missed it. */
    uint32_t windows, known, kept;
    uint32_t classified;
    uint64_t release;
    double seconds;
} shadow;

void cila_shadow_begin(void) { memset(&shadow, 0, sizeof shadow); }

static cila_status_t start_side(uint32_t side, const cila_image_t *image) {
    const cila_port_t *port = cila_member.port;
    uint32_t bytes = port->trial_bytes / SIDES / 8 * 8;
    return cila_begin(&shadow.models[side],
                      &(cila_config_t){.memory = (uint8_t *)port->memory + port->model_bytes + side * bytes,
                                       .memory_bytes = bytes,
                                       .image = image});
}

/* With another signal, or too little memory, there is nothing to compare. That is no fault of the candidate.
 */
cila_status_t cila_shadow_start(const cila_image_t *candidate, uint64_t release) {
    cila_shadow_begin();
    shadow.release = release;
    cila_status_t status = start_side(CANDIDATE, candidate);
    shadow.is_on = !status && cila_member.is_fed && candidate->signal == cila_running_image()->signal &&
                   !start_side(RUNNING, cila_running_image()) &&
                   cila_hop(&shadow.models[RUNNING]) == cila_hop(&shadow.models[CANDIDATE]);
    return status == CILA_NO_MEMORY ? CILA_OK : status;
}

void cila_shadow_stop(void) {
    if (shadow.classified) {
        uint32_t bytes = shadow.classified * cila_window_bytes(&shadow.models[RUNNING].model);
        cila_add_cost("trial", shadow.release, shadow.seconds, bytes, shadow.classified);
    }
    shadow.is_on = false;
    shadow.classified = 0;
}

static bool is_unknown(const char *answer) { return answer && cila_is_same_label(answer, CILA_UNKNOWN); }

static bool is_new_class(const char *answer) {
    const cila_model_t *running = &shadow.models[RUNNING].model;
    for (uint32_t i = 0; answer && i < running->image->classes; i++)
        if (cila_is_same_label(answer, running->classes[i].label)) return false;
    return answer && !is_unknown(answer);
}

/* An event that only the candidate raises counts against it, as does one that it misses. */
static void count(void) {
    const char *old = shadow.answers[RUNNING], *new = shadow.answers[CANDIDATE];
    shadow.windows++;
    if (!is_unknown(old) && (old || !is_unknown(new))) {
        shadow.known++;
        shadow.kept += (old && new &&cila_is_same_label(old, new)) || is_new_class(new);
    }
    shadow.answers[RUNNING] = shadow.answers[CANDIDATE] = NULL;
}

static void hear(uint32_t side, const char *answer) {
    const cila_t *cila = &shadow.models[side];
    if (!answer) return;
    if (shadow.answers[side]) count();
    if (!shadow.answers[!side]) shadow.wait = cila->model.frames / 2 / cila_hop(cila) + 2;
    shadow.answers[side] = answer;
    if (shadow.answers[!side]) count();
}

void cila_shadow_push(const float *sample) {
    if (!shadow.is_on) return;
    bool is_due[SIDES] = {false};
    for (uint32_t side = 0; side < SIDES; side++) {
        if (sample)
            is_due[side] = cila_push(&shadow.models[side], sample);
        else
            cila_restart(&shadow.models[side]);
    }
    if (!is_due[RUNNING]) return;
    double started_s = cila_clock_s();
    if ((shadow.answers[RUNNING] || shadow.answers[CANDIDATE]) && !--shadow.wait) count();
    for (uint32_t side = 0; side < SIDES; side++) {
        cila_prediction_t prediction;
        if (cila_classify(&shadow.models[side], &prediction)) continue;
        hear(side, cila_spots_takes(&shadow.models[side].model) ? prediction.event.label : prediction.label);
    }
    shadow.classified++;
    shadow.seconds += cila_clock_s() - started_s;
}

void cila_put_trial(cila_writer_t *writer) {
    cila_open_map(writer, "trial");
    cila_put_natural(writer, "windows", shadow.windows);
    cila_put_natural(writer, "known", shadow.known);
    cila_put_natural(writer, "kept", shadow.kept);
    cila_close(writer);
}
