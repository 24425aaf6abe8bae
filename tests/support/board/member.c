/* The member on this machine, with a pipe in place of its broker, its sensor
 * and its clock. A request or a report is a letter, a uint32 size and that many
 * bytes. tests/support/members.py speaks them.
 *
 *     member FLASH_FILE OPERATION_THAT_CUTS_THE_POWER SEED
 */
#define _POSIX_C_SOURCE 200809L
#include "cila_broker.h"
#include "cila_member.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, SLOT = 128 * 1024, LESSONS = 256 * 1024, RECORDS = 256 * 1024, MEMORY = 140 * 1024 };

static const cila_member_settings_t *settings;
static uint32_t operations, cut_at, connection = 1, lost;
static uint64_t time_us;
static bool is_unplugged;
static cila_bytes_t frame, samples;

static void report(char letter, const void *data, uint32_t size) {
    putchar(letter);
    fwrite(&size, sizeof size, 1, stdout);
    fwrite(data, 1, size, stdout);
}

static void print_line(const char *line) { report('P', line, strlen(line)); }

void cila_broker_begin(void) {}
uint32_t cila_broker_poll(void) { return connection; }
bool cila_broker_is_idle(void) { return true; }
void cila_broker_publish(cila_bytes_t sent) { report('F', sent.data, sent.size); }

cila_bytes_t cila_broker_receive(void) {
    cila_bytes_t received = frame;
    frame.size = 0;
    return received;
}

static void cut_power(void) {
    fflush(stdout);
    _exit(0);
}

static cila_status_t erase(void *context, const uint8_t *page) {
    (void)context;
    bool is_cut = ++operations == cut_at;
    memset((uint8_t *)page + is_cut * PAGE / 2, 0xFF, PAGE - is_cut * PAGE / 2);
    if (is_cut) cut_power();
    return CILA_OK;
}

static cila_status_t program(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    bool is_seal = to == context || to == (uint8_t *)context + SLOT;
    assert((uintptr_t)to % CILA_FLASH_UNIT == 0 && bytes % CILA_FLASH_UNIT == 0 && (uintptr_t)from % 4 == 0);
    for (uint32_t i = 0; i < bytes; i++) assert(to[i] == 0xFF);
    bool is_cut = ++operations == cut_at || (is_seal && cut_at == UINT32_MAX);
    memcpy((uint8_t *)to, from, is_cut ? bytes / 2 : bytes);
    if (is_cut) cut_power();
    return CILA_OK;
}

static uint64_t now_us(void) { return time_us++; }

static void draw(void *bytes, uint32_t count) {
    while (count--) ((uint8_t *)bytes)[count] = (uint8_t)(rand() >> 8);
}

static cila_reading_t read_sample(float *sample, uint32_t *missed) {
    uint32_t bytes = 4u * settings->channels;
    if (!samples.size) return is_unplugged ? CILA_READING_UNPLUGGED : CILA_READING_NONE;
    memcpy(sample, samples.data, bytes);
    samples = (cila_bytes_t){samples.data + bytes, samples.size - bytes};
    *missed = lost;
    lost = 0;
    return CILA_READING_SAMPLE;
}

static bool has_rate(float rate_hz) { return rate_hz <= 1000; }
static void set_rate(float rate_hz) { report('R', &rate_hz, sizeof rate_hz); }

static void on_prediction(const cila_prediction_t *prediction) {
    const char *label = prediction->state ? prediction->label : prediction->event.label;
    if (label) report('W', label, strlen(label));
}

static void obey(int letter, uint8_t *data, uint32_t size) {
    if (letter == 'F' && connection) frame = (cila_bytes_t){data, size};
    if (letter == 'S') samples = (cila_bytes_t){data, size};
    if (letter == 'G') memcpy(&lost, data, sizeof lost);
    if (letter == 'C') memcpy(&connection, data, sizeof connection);
    if (letter == 'U') is_unplugged = *data;
    if (letter == 'T' && *(uint64_t *)data > time_us) time_us = *(uint64_t *)data;
    if (letter == 'L') {
        const char *error = cila_member_label((char *)data + 4, *(float *)data);
        if (error) print_line(error);
    }
    while (cila_member_step() || samples.size) continue;
}

int main(int count, char **words) {
    assert(count == 4);
    uint8_t *store = mmap(NULL, CILA_EMULATED_WIRING_AT, PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0);
    cut_at = (uint32_t)atoi(words[2]);
    srand((unsigned)atoi(words[3]));
    settings = (const cila_member_settings_t *)(store + CILA_EMULATED_SETTINGS_AT);
    const cila_image_t *image = (const cila_image_t *)(settings + 1);
    cila_flash_t flash = {store, PAGE, SLOT, LESSONS, erase, program, store};
    cila_port_t port = {.settings = settings,
                        .image = image->bytes ? image : NULL,
                        .flash = &flash,
                        .record_bytes = RECORDS,
                        .memory = malloc(MEMORY),
                        .memory_bytes = MEMORY,
                        .model_bytes = 48 * 1024,
                        .trial_bytes = 20 * 1024,
                        .now_us = now_us,
                        .random = draw,
                        .read_sample = read_sample,
                        .has_rate = has_rate,
                        .set_rate = set_rate,
                        .predicted = on_prediction,
                        .log = print_line};
    cila_status_t status = cila_member_begin(&port);
    uint32_t size;
    for (int letter; !status && (letter = getchar()) != EOF && fread(&size, sizeof size, 1, stdin);) {
        uint8_t *data = malloc(size); /* Of just that size, so that reading past it is caught. */
        if (fread(data, 1, size, stdin) == size) obey(letter, data, size);
        free(data);
        report('E', &operations, sizeof operations);
        fflush(stdout);
    }
    free(port.memory);
    return (int)status;
}
