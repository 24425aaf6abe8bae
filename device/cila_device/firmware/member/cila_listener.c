/* From the sensor's queue to the recent signal, and from there to predictions and events.
 * Of gestures and words, only the spotted takes are counted, sampled and offered for labelling. */
#include "cila_member_internal.h"

#include <string.h>

typedef struct {
    cila_span_t span;
    char label[CILA_LABEL_BYTES];
    float confidence;
} occurrence_t;

typedef struct {
    char label[CILA_LABEL_BYTES], nearest[CILA_LABEL_BYTES];
    float confidence, anomaly;
} guess_t;

static struct {
    uint64_t fed;        /* The next sample that the model gets... */
    uint64_t next_start; /* ...and the first of the window that it is filling. */
    bool has_rate, has_state;
    uint64_t windows, unknown;
    guess_t guess, waiting; /* The second is of a take that is not yet spotted. */
    occurrence_t events[CILA_MAX_EVENTS];
    uint32_t event_count;
} listener;

static cila_t *const cila = &cila_member.cila;
static cila_recent_t *const recent = &cila_member.recent;

void cila_listener_begin(void) {
    const cila_port_t *port = cila_member.port;
    uint32_t taken = port->model_bytes + port->trial_bytes, channels = cila_member.sensor->channels;
    memset(&listener, 0, sizeof listener);
    *recent = (cila_recent_t){.values = (float *)((uint8_t *)port->memory + taken),
                              .channels = channels,
                              .capacity = (port->memory_bytes - taken) / (4 * channels),
                              .rate_hz = cila_member.sensor->rate_hz};
}

uint32_t cila_window_samples(void) {
    return cila_member.is_fed ? cila_running_image()->window : cila_member.sensor->window;
}

void cila_follow_model(void) {
    const cila_image_t *image = cila_running_image();
    const cila_feed_t *feed = &cila_member.state.running.feed;
    cila_member.is_fed = image && feed->sensor == cila_member.sensor_crc && feed->signal == image->signal &&
                         feed->channels == image->channels && cila_member.port->has_rate(image->rate_hz);
    float rate_hz = cila_member.is_fed ? image->rate_hz : cila_member.sensor->rate_hz;
    if (!listener.has_rate || rate_hz != recent->rate_hz) {
        recent->origin_s = listener.has_rate ? cila_now_s() : 0;
        recent->total = listener.next_start = 0;
        cila_member.port->set_rate(recent->rate_hz = rate_hz);
    }
    listener.has_rate = true;
    listener.windows = listener.unknown = *listener.guess.label = 0;
    cila_drift_begin();
    cila_forget_totals();
    cila_listen_again();
}

void cila_gather(void) {
    float sample[CILA_MAX_SENSOR_CHANNELS];
    /* It stops before it would overwrite a sample that the model has not had. */
    while (!cila_member.is_fed || recent->total - listener.fed < recent->capacity) {
        uint32_t lost = 0;
        cila_reading_t reading = cila_member.port->read_sample(sample, &lost);
        cila_health_hear(reading, sample);
        if (reading != CILA_READING_SAMPLE) return;
        cila_recent_add(recent, sample, lost);
    }
}

static const float *in_model_order(const float *sample, float ordered[CILA_MAX_SENSOR_CHANNELS]) {
    const cila_feed_t *feed = &cila_member.state.running.feed;
    for (uint32_t i = 0; i < feed->channels; i++) ordered[i] = sample[feed->order[i]];
    return ordered;
}

void cila_load_window(const cila_clip_t *clip, uint32_t before) {
    float ordered[CILA_MAX_SENSOR_CHANNELS];
    cila_empty_window(cila);
    for (uint32_t i = 0; i < cila_window_samples(); i++)
        cila_push(cila, in_model_order(cila_padded_sample(clip, before, i), ordered));
}

void cila_listen_again(void) {
    cila_empty_window(cila);
    cila_shadow_push(NULL);
    listener.fed = listener.next_start;
}

double cila_listened_s(void) { return recent->origin_s + (double)listener.fed / recent->rate_hz; }

/* From so long before the end of what the model has had, to so long before. */
static cila_span_t span_ago(double start_ago_s, double end_ago_s) {
    double end_s = cila_listened_s();
    return (cila_span_t){cila_member.session, end_s - start_ago_s, end_s - end_ago_s};
}

static double window_s(void) { return cila_window_samples() / (double)recent->rate_hz; }

static cila_span_t window_around(cila_span_t span) {
    double middle_s = (span.start_s + span.stop_s) / 2;
    return (cila_span_t){span.session, middle_s - window_s() / 2, middle_s + window_s() / 2};
}

static void add_event(cila_span_t span, const char *label, float confidence) {
    occurrence_t *event = &listener.events[listener.event_count++ % CILA_MAX_EVENTS];
    *event = (occurrence_t){.span = span, .confidence = confidence};
    cila_copy_label(event->label, label);
}

static void make_guess(guess_t *guess, const cila_prediction_t *prediction) {
    cila_copy_label(guess->label, prediction->label);
    cila_copy_label(guess->nearest, prediction->nearest);
    guess->confidence = prediction->confidence;
    guess->anomaly = prediction->smoothed_anomaly;
}

static void count(cila_span_t span, bool is_known) {
    uint64_t every = cila_sample_every();
    if (every && listener.windows % every == 0) {
        cila_clip_t held = cila_held(span), clip = cila_clip_first_whole(&held, cila_window_samples());
        if (clip.count) cila_outbox_sample(&clip);
    }
    listener.windows++;
    listener.unknown += !is_known;
}

static void note_take(cila_event_t take) {
    if (!take.label) return;
    cila_span_t span = span_ago(take.start_ago_s, take.end_ago_s);
    bool is_known = !cila_is_same_label(take.label, CILA_UNKNOWN);
    listener.guess = listener.waiting;
    add_event(span, take.label, take.confidence);
    count(window_around(span), is_known);
    if (!is_known)
        cila_unfamiliar_see(window_around(span), listener.guess.nearest, listener.guess.anomaly, true);
}

static void note_window(const cila_prediction_t *prediction, cila_span_t span) {
    const occurrence_t *last = &listener.events[(listener.event_count - 1) % CILA_MAX_EVENTS];
    /* A lesson makes the core forget the state, and find it again. */
    if (!listener.has_state || !cila_is_same_label(prediction->state, last->label)) {
        double start_ago_s = prediction->event.label ? prediction->event.end_ago_s : window_s();
        add_event(span_ago(start_ago_s, 0), prediction->state, prediction->confidence);
    }
    listener.has_state = true;
    if (!*listener.guess.label || cila_is_same_label(prediction->state, prediction->label))
        make_guess(&listener.guess, prediction);
    listener.guess.anomaly = prediction->smoothed_anomaly;
    count(span, prediction->known);
    cila_drift_see(prediction);
    if (cila_least(prediction->anomaly, prediction->smoothed_anomaly) >= 1)
        cila_unfamiliar_see(span, prediction->nearest, prediction->smoothed_anomaly, false);
}

static void classify(void) {
    cila_prediction_t prediction;
    double started_s = cila_clock_s();
    cila_status_t status = cila_classify(cila, &prediction);
    cila_count_inference(cila_clock_s() - started_s);
    if (status) cila_complain("%s", cila_explain(status));
    if (status && status != CILA_FLASH_FAILED) return;
    cila_span_t span = span_ago(window_s(), 0);
    cila_alerts_see(&prediction, span);
    if (cila_spots_takes(&cila->model)) {
        note_take(prediction.event);
        if (cila->decoder.waiting.best.label && !cila->decoder.waiting.best.since)
            make_guess(&listener.waiting, &prediction);
    } else {
        note_window(&prediction, span);
    }
    if (cila_member.port->predicted) cila_member.port->predicted(&prediction);
}

static void end_stream(void) {
    cila_event_t event = cila_restart(cila);
    if (cila_spots_takes(&cila->model)) note_take(event);
    cila_shadow_push(NULL);
    listener.has_state = false;
}

bool cila_listen(void) {
    if (!cila_member.is_fed) {
        listener.fed = listener.next_start = recent->total;
        return false;
    }
    cila_clip_t all = cila_recent_clip(recent);
    uint64_t oldest = recent->total - all.count;
    if (listener.fed < oldest) {
        end_stream();
        listener.fed = listener.next_start = oldest;
    }
    while (listener.fed < recent->total) {
        float ordered[CILA_MAX_SENSOR_CHANNELS];
        const float *sample = cila_clip_sample(&all, (uint32_t)(listener.fed - oldest));
        if (cila_is_lost(sample)) {
            end_stream();
            listener.next_start = ++listener.fed;
            continue;
        }
        listener.fed++;
        cila_shadow_push(in_model_order(sample, ordered));
        if (!cila_push(cila, ordered)) continue;
        listener.next_start += cila_hop(cila) * cila->model.extension->step;
        classify();
        return true;
    }
    return false;
}

uint32_t cila_event_count(void) { return listener.event_count; }

static uint32_t first_kept_event(void) {
    return listener.event_count > CILA_MAX_EVENTS ? listener.event_count - CILA_MAX_EVENTS : 0;
}

uint32_t cila_spotted_since(double time_s, double starts_s[CILA_MAX_EVENTS]) {
    uint32_t found = 0;
    for (uint32_t i = first_kept_event(); i < listener.event_count; i++) {
        cila_span_t span = listener.events[i % CILA_MAX_EVENTS].span;
        if (span.start_s >= time_s) starts_s[found++] = window_around(span).start_s;
    }
    return found;
}

void cila_put_listening(cila_writer_t *writer) {
    cila_put_natural(writer, "windows", listener.windows);
    cila_put_natural(writer, "unknown", listener.unknown);
    if (*listener.guess.label && cila_sensor_is_ok()) {
        cila_open_map(writer, "guess");
        cila_put_text(writer, "label", listener.guess.label);
        cila_put_text(writer, "nearest", listener.guess.nearest);
        cila_put_number(writer, "confidence", listener.guess.confidence);
        cila_put_number(writer, "anomaly", listener.guess.anomaly);
        cila_close(writer);
    }
    cila_open_array(writer, "events");
    for (uint32_t i = first_kept_event(); i < listener.event_count; i++) {
        const occurrence_t *event = &listener.events[i % CILA_MAX_EVENTS];
        cila_open_map(writer, NULL);
        cila_put_span(writer, "span", event->span);
        cila_put_text(writer, "label", event->label);
        cila_put_number(writer, "confidence", event->confidence);
        cila_close(writer);
    }
    cila_close(writer);
}
