/* What the member's files share. Each keeps the rest of its state to itself. */
#ifndef CILA_MEMBER_INTERNAL_H
#define CILA_MEMBER_INTERNAL_H

#include "cila_internal.h"
#include "cila_member.h"
#include "cila_msgpack.h"
#include "cila_recent.h"
#include "cila_records.h"
#include "cila_state.h"

#define CILA_COUNT(array) ((uint32_t)(sizeof(array) / sizeof *(array)))
enum { CILA_REASON_BYTES = 224 };

typedef struct {
    const cila_port_t *port;
    const cila_member_settings_t *settings, *sensor;
    uint32_t sensor_crc; /* Of its channels and units. */
    uint64_t session;
    cila_t cila;
    bool is_fed; /* There is a model, and the sensor can feed it. */
    cila_state_t state;
    cila_recent_t recent;
    uint64_t work[CILA_UP_FRAME_BYTES / 8]; /* A frame or a record, while it is put together. */
} cila_member_t;

extern cila_member_t cila_member;

/* cila_member.c */
double cila_clock_s(void);
uint64_t cila_new_id(void);
float cila_random_share(void);
static inline bool cila_is_enrolled(void) { return *cila_member.settings->device; }
static inline const cila_image_t *cila_running_image(void) { return cila_member.cila.model.image; }

/* cila_health.c: the sensor, and what is going wrong. */
void cila_health_begin(void);
void cila_health_hear(cila_reading_t reading, const float *sample);
bool cila_sensor_is_ok(void);
double cila_now_s(void); /* In the session's time. */
void cila_log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void cila_complain(const char *format, ...) __attribute__((format(printf, 1, 2))); /* It may pass. */
const char *cila_explain(cila_status_t status);                                    /* NULL for CILA_OK. */
void cila_count_dropped(uint32_t windows);
void cila_put_health(cila_writer_t *writer);

/* cila_listener.c: from the sensor's queue to predictions and events. */
void cila_listener_begin(void);
void cila_follow_model(void); /* After the model or its feed has changed. */
void cila_gather(void);       /* Empties the sensor's queue into the recent signal. */
bool cila_listen(void);       /* Classifies one window, if one is due. */
double cila_listened_s(void); /* How far the model has come. */
uint32_t cila_window_samples(void);
/* Puts a window into the model in place of the stream's, with its first and last samples held to fill it.
 * The stream carries on after cila_listen_again. */
void cila_load_window(const cila_clip_t *clip, uint32_t before);
void cila_listen_again(void);
uint32_t cila_event_count(void);
/* The starts of the windows around the takes that were spotted since then. Gives their number. */
uint32_t cila_spotted_since(double time_s, double starts_s[CILA_MAX_EVENTS]);
void cila_put_listening(cila_writer_t *writer);

/* cila_alerts.c */
void cila_alerts_begin(void);
void cila_alerts_see(const cila_prediction_t *prediction, cila_span_t span);
uint64_t cila_current_alert(void); /* Its id, or 0. */
void cila_alerts_acknowledge(uint64_t id);
void cila_alerts_save_if_due(void);
void cila_put_alerts(cila_writer_t *writer);

/* cila_unfamiliar.c: the segments that are offered for labelling, and their excerpts. */
void cila_unfamiliar_begin(const uint8_t *flash, uint32_t blocks);
void cila_unfamiliar_see(cila_span_t span, const char *nearest, float anomaly, bool is_take);
void cila_unfamiliar_keep(void); /* Stores an excerpt that is due, and drops what has no signal left. */
void cila_unfamiliar_take_out(cila_span_t span, bool was_learned);
cila_clip_t cila_held(cila_span_t span); /* From the recent signal or an excerpt, whichever has more. */
void cila_put_unfamiliar(cila_writer_t *writer);

/* cila_drift.c: blocks of statistics, by which the gateway notices drift. */
void cila_drift_begin(void);
void cila_drift_see(const cila_prediction_t *prediction);
void cila_put_statistics(cila_writer_t *writer);

/* cila_costs.c */
void cila_costs_begin(void);
void cila_count_inference(double seconds);
void cila_forget_totals(void);
void cila_add_cost(const char *operation, uint64_t release, double seconds, uint32_t bytes, uint32_t windows);
void cila_costs_acknowledge(uint64_t id);
void cila_put_costs(cila_writer_t *writer);

/* cila_outbox.c: labelled windows in flash, until the gateway has them. */
typedef struct {
    uint64_t command, session;
    cila_class_t named;
    const char *kind;
    uint32_t window;
    bool is_learned;
} cila_lesson_t;

void cila_outbox_begin(const uint8_t *flash, uint32_t blocks);
uint32_t cila_outbox_waiting(void);
uint32_t cila_outbox_room(uint32_t window); /* For windows of so many samples. */
bool cila_outbox_put(const cila_lesson_t *lesson, const cila_clip_t *clip, uint32_t before);
void cila_outbox_drop(uint64_t command); /* With 0, all of it. */
cila_status_t cila_outbox_relabel(uint32_t old, const cila_class_t *renamed);
bool cila_outbox_upload(void); /* Sends the oldest window, if there is one. */
bool cila_outbox_acknowledge(uint64_t session, uint64_t sequence); /* True if it had that window. */
/* An unlabelled window that the gateway asked for. To spare the flash, it goes at once or not at all. */
void cila_outbox_sample(const cila_clip_t *clip);

/* cila_labelling.c. These give NULL, or why not. */
typedef struct {
    double start_s;
    uint16_t before, count; /* Its first sample is held for `before`, and its last to the window's end. */
} cila_cut_t;

/* With no `cuts`, the windows lie end to end in `span`. */
const char *cila_apply_label(cila_lesson_t *lesson, cila_span_t span, const cila_cut_t *cuts, uint32_t count);
const char *cila_mark_normal(cila_span_t span, uint32_t *windows);
const char *cila_undo(uint64_t command);
const char *cila_why_no_window(cila_span_t span);

/* cila_commands.c */
/* It answers a command, and ignores any other message. True if that may have changed something. */
bool cila_obey_command(cila_value_t message);
void cila_put_commands(cila_writer_t *writer);

/* cila_offer.c: what a release must be for the board to fetch it. Gives NULL, or why it is refused. */
const char *cila_admit(cila_value_t orders, cila_release_t *release);
const char *cila_read_feed(cila_value_t orders, cila_feed_t *feed);
extern const char cila_try_later[]; /* No refusal: there was no memory to check it. */

/* cila_releases.c: from an offered release to a running one. */
void cila_releases_begin(void);
void cila_releases_obey(cila_value_t orders);
bool cila_releases_receive(cila_value_t chunk); /* True if it was the one wanted. */
bool cila_releases_advance(void);               /* True if it took a step. */
bool cila_releases_ask(void);                   /* Sends a `Want`, if a chunk is missing. */
uint32_t cila_release_news(void);               /* It changes when the gateway should hear at once. */
uint64_t cila_running_counter(void);
void cila_put_release(cila_writer_t *writer);

/* cila_shadow.c: a candidate sees the same samples as the running model, and decides nothing. */
void cila_shadow_begin(void);
cila_status_t cila_shadow_start(const cila_image_t *candidate, uint64_t release);
void cila_shadow_stop(void);
void cila_shadow_push(const float *sample); /* NULL at a gap. */
void cila_put_trial(cila_writer_t *writer);

/* cila_client.c: the conversation with the gateway. */
void cila_client_begin(void);
bool cila_converse(void); /* True if more is waiting. */
bool cila_can_send(void);
uint64_t cila_sample_every(void);
/* One message is written at a time, into `work`. */
cila_writer_t cila_begin_message(const char *type);
void cila_send(cila_writer_t *writer);

/* cila_fields.c: the structures that several messages have. */
cila_span_t cila_get_span(cila_value_t message);
void cila_put_span(cila_writer_t *writer, const char *key, cila_span_t span);
void cila_put_episode(cila_writer_t *writer, const cila_episode_t *episode);
const char *cila_model_kind(void);
void cila_put_signal(cila_writer_t *writer, float rate_hz, uint32_t window, const char *kind);
/* Both pad a clip as a cila_cut_t says. */
void cila_put_data(cila_writer_t *writer, const cila_clip_t *clip, uint32_t before, uint32_t window);
const float *cila_padded_sample(const cila_clip_t *clip, uint32_t before, uint32_t index);
void cila_copy_label(char to[CILA_LABEL_BYTES], const char *label);

#endif
