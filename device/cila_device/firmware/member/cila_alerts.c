/* The alert that is going on, and those that the gateway has yet to store. */
#include "cila_member_internal.h"

#include <string.h>

/* Alerts go to flash only if the gateway does not take them, and then seldom enough to spare it. */
enum { GRACE_S = 10, SAVE_EVERY_S = 600 };

static struct {
    bool is_alerting; /* Then the newest of the state's alerts is going on. */
    cila_episode_t rising;
    double save_at_s, saved_at_s; /* The first is 0 while nothing is unsaved. */
} alerts;

static cila_state_t *const state = &cila_member.state;

void cila_alerts_begin(void) {
    memset(&alerts, 0, sizeof alerts);
    alerts.saved_at_s = -SAVE_EVERY_S;
    for (uint32_t i = 0; i < state->alert_count; i++) state->alerts[i].began_s -= state->saved_at_s;
}

static void remove_at(uint32_t index) {
    cila_episode_t *alert = &state->alerts[index];
    memmove(alert, alert + 1, (--state->alert_count - index) * sizeof *alert);
}

void cila_alerts_see(const cila_prediction_t *prediction, cila_span_t span) {
    cila_episode_t *alert = &alerts.rising;
    if (cila_least(prediction->anomaly, prediction->smoothed_anomaly) >= 1) {
        if (!alert->id) *alert = (cila_episode_t){.id = cila_new_id(), .span = span, .began_s = span.start_s};
        alert->span.stop_s = span.stop_s;
        alert->peak = cila_most(alert->peak, prediction->smoothed_anomaly);
    }
    bool is_alerting = prediction->is_alerting && alert->id && cila_is_enrolled();
    if (is_alerting && !alerts.is_alerting) {
        if (state->alert_count == CILA_COUNT(state->alerts)) remove_at(0);
        state->alert_count++;
    }
    if (is_alerting) state->alerts[state->alert_count - 1] = *alert;
    if (is_alerting != alerts.is_alerting && !alerts.save_at_s) alerts.save_at_s = cila_clock_s() + GRACE_S;
    alerts.is_alerting = is_alerting;
    if (!cila_member.cila.monitor.lead) alert->id = 0;
}

uint64_t cila_current_alert(void) { return alerts.is_alerting ? alerts.rising.id : 0; }

void cila_alerts_acknowledge(uint64_t id) {
    for (uint32_t i = 0; i + alerts.is_alerting < state->alert_count; i++)
        if (state->alerts[i].id == id) remove_at(i);
}

void cila_alerts_save_if_due(void) {
    double now_s = cila_clock_s();
    if (!alerts.save_at_s || now_s < alerts.save_at_s || now_s < alerts.saved_at_s + SAVE_EVERY_S) return;
    alerts.save_at_s = 0;
    if (!state->alert_count) return;
    alerts.saved_at_s = now_s;
    cila_state_save();
}

void cila_put_alerts(cila_writer_t *writer) {
    cila_open_array(writer, "alerts");
    for (uint32_t i = 0; i < state->alert_count; i++) {
        cila_open_map(writer, NULL);
        cila_put_episode(writer, &state->alerts[i]);
        cila_put_flag(writer, "ended", state->alerts[i].id != cila_current_alert());
        cila_close(writer);
    }
    cila_close(writer);
}
