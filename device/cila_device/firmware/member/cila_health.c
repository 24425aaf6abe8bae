/* Whether the sensor works, and what is going wrong, as in the runner's health.py. */
#include "cila_member_internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SILENT_S = 10, CONSTANT_S = 60, COMPLAINT_S = 30, LEAST_WINDOWS = 2 };
typedef enum { OK, SILENT, UNPLUGGED, CONSTANT } sensor_t;

static struct {
    double heard_at_s, complained_at_s;
    float value[CILA_MAX_SENSOR_CHANNELS]; /* The sample that the sensor may be stuck at... */
    uint32_t repeats;                      /* ...and how often it has come since. */
    bool is_unplugged;
    uint32_t dropped;
    char complaint[CILA_REASON_BYTES];
} health;

void cila_health_begin(void) {
    memset(&health, 0, sizeof health);
    health.heard_at_s = cila_clock_s();
}

void cila_health_hear(cila_reading_t reading, const float *sample) {
    health.is_unplugged = reading == CILA_READING_UNPLUGGED;
    if (reading != CILA_READING_SAMPLE) return;
    uint32_t bytes = 4u * cila_member.sensor->channels;
    health.repeats = memcmp(health.value, sample, bytes) ? 0 : health.repeats + 1;
    memcpy(health.value, sample, bytes);
    health.heard_at_s = cila_clock_s();
}

static double silent_s(void) { return cila_clock_s() - health.heard_at_s; }

double cila_now_s(void) {
    cila_clip_t all = cila_recent_clip(&cila_member.recent);
    return cila_clip_stop_s(&all) + silent_s();
}

static sensor_t sensor_state(void) {
    float rate_hz = cila_member.recent.rate_hz, least_s = LEAST_WINDOWS * cila_window_samples() / rate_hz;
    if (health.is_unplugged) return UNPLUGGED;
    if (silent_s() >= cila_most(SILENT_S, least_s)) return SILENT;
    return health.repeats >= cila_most(CONSTANT_S, least_s) * rate_hz ? CONSTANT : OK;
}

bool cila_sensor_is_ok(void) { return sensor_state() == OK; }

void cila_count_dropped(uint32_t windows) { health.dropped += windows; }

static void say(const char *line) {
    if (cila_member.port->log) cila_member.port->log(line);
}

void cila_log_line(const char *format, ...) {
    char line[CILA_REASON_BYTES + 32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    say(line);
}

static const char *complaint(void) {
    return cila_clock_s() < health.complained_at_s + COMPLAINT_S ? health.complaint : "";
}

void cila_complain(const char *format, ...) {
    char line[sizeof health.complaint];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (strcmp(line, complaint())) say(line);
    strcpy(health.complaint, line);
    health.complained_at_s = cila_clock_s();
}

const char *cila_explain(cila_status_t status) {
    switch (status) {
    case CILA_OK: return NULL;
    case CILA_NO_MODEL: return "The board has no model that its sensor can feed; release one first.";
    case CILA_NO_MEMORY: return "The model needs more memory than the board has; use a shorter window.";
    case CILA_NOT_FINITE: return "The signal is too far out of range to learn.";
    case CILA_BAD_LABEL: return "That cannot be a label: use 1 to 63 bytes of printable text.";
    case CILA_TOO_MANY_CLASSES: return "The board has no room for another taught class; undo or remove one.";
    case CILA_TOO_LARGE: return "The model is too large for the board's flash; use fewer classes.";
    case CILA_OTHER_FORMAT: return "The model is newer than the board's firmware; flash the board again.";
    case CILA_WRONG_RESULT: return "The board got the model's known window wrong, so it will not run it.";
    case CILA_FLASH_FAILED: return "The board's flash did not take a write; it may be worn out.";
    case CILA_MODEL_TOO_OLD: return "The model is too old to learn a normal; release a new one first.";
    case CILA_NO_ROOM_FOR_NORMAL: return "The model leaves the board no room for a normal.";
    default: return "The model's image is not one that a board can run.";
    }
}

void cila_put_health(cila_writer_t *writer) {
    static const char *const states[] = {"ok", "silent", "unplugged", "constant"};
    static const char *const troubles[] = {"", "The sensor sends no samples. ", "The sensor is unplugged. ",
                                           "The sensor's values never change; check its wiring. "};
    bool is_starved = cila_running_image() && !cila_member.is_fed;
    sensor_t state = sensor_state();
    char trouble[400];
    int length = snprintf(trouble, sizeof trouble, "%s%s%s", troubles[state],
                          is_starved ? "The board's sensor does not suit its model. " : "", complaint());
    if (length && trouble[length - 1] == ' ') trouble[length - 1] = 0;
    cila_put_text(writer, "trouble", trouble);
    cila_put_text(writer, "sensor", states[state]);
    cila_put_number(writer, "silent_s", silent_s());
    cila_put_natural(writer, "dropped", health.dropped);
}
