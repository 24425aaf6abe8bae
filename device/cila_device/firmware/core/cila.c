/* From samples to windows, predictions and events. */
#include "cila_internal.h"

#include <math.h>
#include <string.h>

void cila_empty_window(cila_t *cila) {
    cila_window_empty(&cila->window);
    cila->due = 0;
    if (cila->decoder.longest_wait) cila_decoder_finish(&cila->decoder);
}

cila_event_t cila_restart(cila_t *cila) {
    cila_event_t event = cila_decoder_finish(&cila->decoder);
    cila_empty_window(cila);
    cila->monitor.windows = 0; /* Earlier windows say nothing of the next one. An alert goes on. */
    cila->continues = false;
    return event;
}

uint32_t cila_hop(const cila_t *cila) {
    const cila_extension_t *extension = cila->model.extension;
    uint32_t samples = cila->config.hop ? cila->config.hop : cila->model.image->window;
    return extension->hop ? extension->hop : cila_larger(1, samples / extension->step);
}

bool cila_push_block(cila_t *cila, cila_block_t *block) {
    const cila_model_t *model = &cila->model;
    while (model->image && block->count && cila_window_push(&cila->window, model, block, cila->scratch)) {
        if (cila->fresh < model->frames) cila->fresh++;
        if (cila->window.filled < model->frames || (cila->due && --cila->due)) continue;
        cila->due = cila_hop(cila);
        return true;
    }
    return false;
}

bool cila_push(cila_t *cila, const float *sample) {
    return cila_push_block(cila, &(cila_block_t){sample, 1});
}

cila_status_t cila_embed_window(cila_t *cila, uint32_t frames_ago) {
    if (!cila->model.image) return CILA_NO_MODEL;
    const float *window = cila_window_frames(&cila->window, &cila->model, frames_ago);
    if (!window) return CILA_NO_WINDOW;
    return cila_embed(&cila->model, window, cila->scratch, cila->embedding) ? CILA_OK : CILA_NOT_FINITE;
}

/* For the window that was just embedded. This is the end of Head.match. */
static void match(cila_t *cila, cila_prediction_t *prediction) {
    bool uses_normal = cila_normal_is_in_use(&cila->normal);
    float sensitivity = cila->config.sensitivity;
    cila_novelties_t novelties =
        cila_head_match(&cila->head, cila->embedding, uses_normal, sensitivity, prediction);
    float anomaly = novelties.of_classes;
    if (uses_normal)
        anomaly = cila_least(cila_normal_score(&cila->normal, cila->scratch), novelties.of_lessons);
    prediction->known = novelties.of_classes * sensitivity < 1;
    prediction->anomaly = cila_least(CILA_MAX_ANOMALY, anomaly * sensitivity);
    prediction->label = prediction->known ? prediction->nearest : CILA_UNKNOWN;
}

static void follow_alert(cila_t *cila, cila_prediction_t *prediction) {
    bool was_alerting = cila->monitor.is_alerting, uses_normal = cila_normal_is_in_use(&cila->normal);
    prediction->smoothed_anomaly = cila_monitor_see(&cila->monitor, prediction->anomaly, uses_normal);
    /* The rest between gestures or words is like no class, so only a normal can tell what is wrong with it.
     */
    if (cila_spots_takes(&cila->model) && !uses_normal) cila->monitor = (cila_monitor_t){0};
    prediction->is_alerting = cila->monitor.is_alerting;
    prediction->alert_changed = prediction->is_alerting != was_alerting;
}

static void follow_events(cila_t *cila, cila_prediction_t *prediction, float presence) {
    bool had_state = cila->decoder.state.label;
    prediction->event = cila_decoder_see(&cila->decoder, prediction->label, prediction->nearest,
                                         prediction->confidence, presence);
    prediction->state = cila->decoder.state.label;
    prediction->state_changed = prediction->state && (!had_state || prediction->event.label);
}

cila_status_t cila_classify(cila_t *cila, cila_prediction_t *prediction) {
    cila_status_t status = cila_embed_window(cila, 0);
    if (status && status != CILA_NOT_FINITE) return status;
    *prediction = (cila_prediction_t){CILA_UNKNOWN, cila->model.classes[0].label, .distance = INFINITY,
                                      .anomaly = CILA_MAX_ANOMALY};
    float presence = -INFINITY;
    if (status == CILA_OK) {
        if (cila_spots_takes(&cila->model)) presence = cila_presence(&cila->model, cila->scratch);
        match(cila, prediction);
    } else {
        memset(cila->embedding, 0, 4u * cila->model.image->dimensions);
    }
    if (cila->takes_left) prediction->label = prediction->nearest = cila->takes_label;
    follow_alert(cila, prediction);
    follow_events(cila, prediction, presence);
    cila_status_t settled = status == CILA_OK ? cila_settle_step(cila) : CILA_OK;
    bool is_take_to_teach = cila->takes_left && prediction->event.label == cila->takes_label;
    status = is_take_to_teach ? cila_teach_spotted_take(cila) : CILA_OK;
    return status ? status : settled;
}
