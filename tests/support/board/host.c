/* The core on this machine: its link in buffers, and flash that can fail or lose power in any operation. */
#include "cila_link.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, SLOT = 16 * PAGE, MOST_LESSONS = 48 * PAGE };

_Alignas(16) uint8_t store[2 * SLOT + MOST_LESSONS];
const uint32_t store_bytes = sizeof store;
uint8_t sent[1 << 16];
uint32_t sent_bytes;
uint32_t operations; /* Pages erased and units written. */
uint32_t cut_at;     /* The power fails in the operation with this number. */
uint32_t survives;   /* If set, that operation returns an error instead, and the power stays on. */
uint32_t misuses;    /* Operations that real flash would not allow. */
uint32_t worn;       /* If set, writes leave a bit unprogrammed. */
uint32_t stuck;      /* If set, erases do nothing. */
uint32_t predictions;
cila_prediction_t last_prediction;
char last_label[CILA_LABEL_BYTES];

static jmp_buf power_cut;
static bool powered;
static cila_flash_t flash;
static cila_config_t settings; /* For the next boot. */
static cila_t cila;
static cila_link_t link;

/* An operation that is cut short has changed some of its bits: none, a few, half or all, in turn. */
static uint8_t reached(void) {
    if (operations != cut_at || cut_at % 4 == 3) return 0xFF;
    return cut_at % 4 == 0 ? 0 : cut_at % 4 == 1 ? (rand() % 64 ? 0 : rand()) : rand();
}

static cila_status_t fail(void) {
    if (!survives) longjmp(power_cut, 1);
    return CILA_FLASH_FAILED;
}

static cila_status_t erase(void *context, const uint8_t *page) {
    misuses += context != store;
    misuses += (page - store) % PAGE || page + PAGE > store + 2 * flash.slot_bytes + flash.lesson_bytes;
    operations++;
    for (uint32_t i = 0; i < PAGE && !stuck; i++) store[page - store + i] |= reached();
    return operations == cut_at ? fail() : CILA_OK;
}

static cila_status_t program(void *context, const uint8_t *to, const uint32_t *words, uint32_t bytes) {
    misuses += context != store || (to - store) % CILA_FLASH_UNIT || bytes % CILA_FLASH_UNIT;
    for (uint32_t unit = 0; unit < bytes; unit += CILA_FLASH_UNIT) {
        operations++;
        for (uint32_t i = unit; i < unit + CILA_FLASH_UNIT; i++) {
            misuses += to[i] != 0xFF;
            store[to - store + i] &= ((const uint8_t *)words)[i] | ~reached() | worn;
        }
        if (operations == cut_at) return fail();
    }
    return CILA_OK;
}

static void send(uint8_t byte) { sent[sent_bytes++ % sizeof sent] = byte; }

static void predicted(const cila_prediction_t *prediction) {
    predictions++;
    last_prediction = *prediction;
    strcpy(last_label, prediction->label);
}

void boot(uint32_t memory_bytes, uint32_t slot_pages, uint32_t lesson_pages, uint32_t hop) {
    free(cila.config.memory);
    flash = (cila_flash_t){store, PAGE, slot_pages * PAGE, lesson_pages * PAGE, erase, program, store};
    link = (cila_link_t){.cila = &cila, .send = send, .predicted = predicted};
    powered = true;
    operations = cut_at = sent_bytes = predictions = 0;
    settings.memory = malloc(settings.memory_bytes = memory_bytes);
    settings.flash = &flash;
    settings.hop = hop;
    cila_begin(&cila, &settings);
}

/* A program with a built-in model and no flash. `image` must stay valid. */
cila_status_t boot_with(const void *image) {
    free(cila.config.memory);
    predictions = 0;
    return cila_begin(&cila, &(cila_config_t){malloc(SLOT), SLOT, .image = image});
}

void configure(uint32_t normal_centres, float settle_s, float sensitivity) {
    settings =
        (cila_config_t){.normal_centres = normal_centres, .settle_s = settle_s, .sensitivity = sensitivity};
}

void receive(const uint8_t *data, uint32_t bytes) {
    if (setjmp(power_cut)) powered = false;
    for (uint32_t i = 0; i < bytes && powered; i++) cila_link_receive(&link, data[i]);
}

void feed(const float *sample) { cila_link_feed(&link, sample); }
void restart(void) { cila_restart(&cila); }
cila_status_t settle(float seconds) { return cila_settle(&cila, seconds); }
cila_status_t teach(const char *label) { return cila_teach(&cila, label); }
cila_status_t teach_takes(const char *label, uint32_t count) { return cila_teach_takes(&cila, label, count); }
uint32_t takes_left(void) { return cila.takes_left; }

/* As a microphone's driver would. */
void feed_block(const float *samples, uint32_t count) {
    cila_prediction_t prediction;
    for (cila_block_t block = {samples, count}; cila_push_block(&cila, &block);)
        if (cila_classify(&cila, &prediction) == CILA_OK) predicted(&prediction);
}

/* The running model's decoder, on answers that the caller makes up. With no `label`, the stream ends. */
cila_event_t decode(const char *label, const char *nearest, float confidence, float presence) {
    return label ? cila_decoder_see(&cila.decoder, label, nearest, confidence, presence)
                 : cila_restart(&cila);
}
