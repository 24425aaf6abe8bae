/* A board that is a member of its fleet by itself: what a port lends it, and the two calls that run it.
 *
 *     cila_member_begin(&port);
 *     for (;;)
 *         if (!cila_member_step()) sleep_until_an_interrupt_or_10_ms();
 *
 * There is one member, since lwIP has one stack. It runs lwIP with no operating system, from one thread.
 * With no enrolment in its settings it runs alone, and never touches the network.
 */
#ifndef CILA_MEMBER_H
#define CILA_MEMBER_H

#include "cila.h"
#include "cila_member_format.h"

typedef enum {
    CILA_READING_NONE, /* The queue is empty. */
    CILA_READING_SAMPLE,
    CILA_READING_UNPLUGGED, /* The queue is empty, and the sensor does not answer. */
} cila_reading_t;

typedef struct {
    const cila_member_settings_t *settings; /* As `pack_settings` made them. They are read in place. */
    /* Optional: another such block, whose signal and feed take the place of those in `settings`. */
    const cila_member_settings_t *sensor;
    const void *image; /* Optional: the model that was flashed with them. It is installed once. */

    /* Two model slots and the lessons, in pages of at most 4,096 bytes. The member's own records follow the
     * lessons: its state, excerpts of unfamiliar segments, and the outbox. */
    const cila_flash_t *flash;
    uint32_t record_bytes; /* From 160 kB to 1 MB. All but 128 kB of it is the outbox. */

    /* Aligned to 8 bytes. The model takes `model_bytes` of it, and a trial in shadow takes `trial_bytes`,
     * which must hold two models with no lessons. The rest holds the recent signal, at 4 bytes a value. */
    void *memory;
    uint32_t memory_bytes, model_bytes, trial_bytes;

    uint64_t (*now_us)(void);                    /* Since the start. */
    void (*random)(void *bytes, uint32_t count); /* Fit for keys. */

    /* Takes the oldest sample from the sensor's queue, with the channels and units of the settings' signal.
     * `lost` is how many were missed just before it. A handshake, a label or a release can keep the member
     * busy for ten seconds on a slow chip, so the queue must fill by itself, and hold that much. */
    cila_reading_t (*read_sample)(float *sample, uint32_t *lost);
    /* Whether the sensor can be sampled at this rate, to within 2%. */
    bool (*has_rate)(float rate_hz);
    /* Empties the queue, and samples at this rate from now on. It is called before the first `read_sample`.
     */
    void (*set_rate)(float rate_hz);

    /* Passes packets to lwIP, runs its timers, and joins the network again if need be. It must not block.
     * True while the interface has an address. The port has called lwip_init before the first call. */
    bool (*poll_network)(void);

    void (*predicted)(const cila_prediction_t *prediction); /* Optional: for an LED or a terminal. */
    void (*log)(const char *line); /* Optional: a sentence on the broker, a release or a problem. */
} cila_port_t;

/* `port` must stay valid. CILA_BAD_REQUEST for damaged settings, and CILA_OTHER_FORMAT for newer ones. */
cila_status_t cila_member_begin(const cila_port_t *port);

/* Does what is due. True if more is waiting. */
bool cila_member_step(void);

/* Labels the last `seconds` of signal on the board itself, as from a button. It learns them at once, and
 * uploads them when it can. Of gestures or words it takes those that it spotted. Gives NULL, or why not. */
const char *cila_member_label(const char *label, float seconds);

#endif
