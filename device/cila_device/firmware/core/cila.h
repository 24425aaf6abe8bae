/* Cila on a microcontroller: push samples, get labels, events and alerts, teach new labels and a normal.
 * No heap, no globals, no interrupts.
 *
 *     static cila_t cila;
 *     static uint64_t memory[1536];
 *     cila_config_t config = {.memory = memory, .memory_bytes = sizeof memory, .image = cila_image};
 *     cila_begin(&cila, &config);
 *     ...
 *     if (cila_push(&cila, sample) && cila_classify(&cila, &prediction) == CILA_OK) puts(prediction.label);
 */
#ifndef CILA_H
#define CILA_H

#ifdef __cplusplus
extern "C" {
#endif

#include "cila_head.h"
#include "cila_lessons.h"
#include "cila_monitor.h"
#include "cila_normal.h"
#include "cila_window.h"

typedef struct {
    void *memory; /* Aligned to 8 bytes. What the model and the normal leave of it holds taught classes. */
    uint32_t memory_bytes;
    const void *image;         /* Optional: a built-in model, which runs until a slot holds one. */
    const cila_flash_t *flash; /* Optional: without it there are no updates, and a reset forgets lessons. */
    uint32_t hop;             /* Samples between windows; 0 means a whole window. Takes have their own hop. */
    uint32_t (*cycles)(void); /* Optional: a counter by which the link reports what work costs. */
    float sensitivity;        /* Multiplies every anomaly; 0 means 1. */
    float settle_s;           /* A device that has no normal learns one from so many seconds of signal. */
    uint32_t normal_centres;  /* Room for a normal. 0 means CILA_NORMAL_CENTRES with settle_s, else none. */
} cila_config_t;

typedef struct {
    cila_config_t config;
    cila_model_t model; /* `model.image` is NULL while there is none. */
    cila_head_t head;
    cila_lessons_t lessons;
    cila_normal_t normal;
    cila_monitor_t monitor;
    cila_decoder_t decoder;
    cila_window_t window;
    float *embedding;
    void *scratch;
    const char *takes_label; /* Under which cila_teach_takes is teaching... */
    uint32_t takes_left;     /* ...so many more takes. */
    uint32_t due;            /* Frames until the next window. */
    uint32_t spare;          /* The slot that an update goes to. */
    uint32_t received;       /* Bytes of that update. */
    uint32_t fresh;          /* Frames since the last window that settling learned, up to a window's. */
    uint32_t checkpoint;     /* Windows between the stores of a settling normal. */
    bool continues;          /* There has been no gap since the last window that settling learned. */
    bool on_trial;
    cila_lesson_cycles_t lesson_cycles;
} cila_t;

/* Starts the newest confirmed model with the stored normal, and teaches it the stored lessons again. */
cila_status_t cila_begin(cila_t *cila, const cila_config_t *config);

/* Takes one value for each channel, in the model's order, units and rate. True when a window is due. */
bool cila_push(cila_t *cila, const float *sample);

/* Takes samples from `block` until a window is due, or it is empty. For sound this is far quicker:
 *
 *     while (cila_push_block(&cila, &block)) cila_classify(&cila, &prediction);
 */
bool cila_push_block(cila_t *cila, cila_block_t *block);

/* Drops the samples so far. Call it after a gap. Gives the event that was still waiting or going on. */
cila_event_t cila_restart(cila_t *cila);

/* Call it once for each window that is due, since it also moves events, the alert and any settling on.
 * If it could not store a take or the normal, it returns CILA_FLASH_FAILED, and `prediction` still holds. */
cila_status_t cila_classify(cila_t *cila, cila_prediction_t *prediction);

/* Teaches the latest window. Without flash, `label` is not copied and must stay valid. */
cila_status_t cila_teach(cila_t *cila, const char *label);

/* Has cila_classify teach the next `count` gestures or words that it spots, and answer `label` meanwhile.
 * `label` must stay valid as for cila_teach, and at least until `takes_left` is 0. A count of 0 stops it.
 * If a take cannot be taught, cila_classify says why and teaches no more. */
cila_status_t cila_teach_takes(cila_t *cila, const char *label, uint32_t count);

/* cila_teach for a caller that numbers its lessons. Fills in the checksum, sequence and signal.
 * To stay quick, it leaves lessons that it supersedes in the prototypes until the next cila_forget. */
cila_status_t cila_teach_lesson(cila_t *cila, cila_lesson_record_t *lesson, const char *label);

/* Unlearns the windows taught under `number`. Those from cila_teach have the number 0. */
cila_status_t cila_forget(cila_t *cila, const uint32_t number[2]);

/* Gives the stored lessons of the class with the key `old` the name of `renamed`, which merges them into any
 * class that has it. With NULL it erases them, and all else in the lessons' flash that is not in use.
 * If the power fails, call it again. cila_label_key gives the key of a label in ASCII. */
cila_status_t cila_relabel(cila_t *cila, uint32_t old, const cila_class_t *renamed);

/* Has cila_classify add the next `seconds` of signal to the normal, and then store it. Until then `anomaly`
 * is the fleet's. 0 ends a settling period. */
cila_status_t cila_settle(cila_t *cila, float seconds);

/* Adds the latest window to the normal, in RAM. It `continues` if it starts where the last one ended. */
cila_status_t cila_learn_normal(cila_t *cila, bool continues);
cila_status_t cila_store_normal(cila_t *cila);

/* With `settle_s`, a new settling period begins. */
cila_status_t cila_forget_normal(cila_t *cila);

/* An update is written in order, in multiples of CILA_FLASH_UNIT, then tried, then confirmed or reverted.
 * A reset before it is confirmed also reverts it. */
cila_status_t cila_update_write(cila_t *cila, uint32_t offset, const uint32_t *data, uint32_t bytes);
cila_status_t cila_update_try(cila_t *cila);
cila_status_t cila_update_confirm(cila_t *cila);
cila_status_t cila_update_revert(cila_t *cila);

/* Goes on with an update of which `offset` bytes were written before a reset. They end where a page does, or
 * are all of it. False if it must start from 0. */
bool cila_update_resume(cila_t *cila, uint32_t offset);

/* Where the update is written, for checking who sent it. */
const cila_image_t *cila_update_image(const cila_t *cila);

/* Runs an image that may take up to `room` bytes, once it has passed every check. */
cila_status_t cila_run_image(cila_t *cila, const void *image, uint32_t room);

static inline uint32_t cila_cycles(const cila_t *cila) {
    return cila->config.cycles ? cila->config.cycles() : 0;
}

#ifdef __cplusplus
}
#endif
#endif
