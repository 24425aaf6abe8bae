/* Seeded fuzzing, to be built with sanitizers: fuzz images|frames IMAGE ROUNDS.
 *
 * Checksums are made right after mutating, or nothing would get past them. It prints how many inputs were
 * accepted and refused.
 */
#include "host.c"

#include "cila_crc.h"

#include <math.h>
#include <stdio.h>

enum { LARGE_SLOT = 24 * PAGE };

static _Alignas(4) uint8_t original[LARGE_SLOT];
static uint32_t original_bytes, outcomes[2];

static uint32_t below(uint32_t limit) { return (uint32_t)rand() % limit; }

static void mutate(uint8_t *at) {
    static const uint8_t edges[] = {0, 1, 2, 4, 8, 64, 127, 128, 255};
    *at = below(3) == 0 ? edges[below(sizeof edges)] : below(2) ? *at + below(9) - 4 : below(256);
}

static void exercise(cila_t *device) {
    static const float odd[] = {0, 1e-30f, 1e18f, 3e38f, INFINITY, NAN};
    float sample[CILA_MAX_CHANNELS], scale = below(2) ? 1 : odd[below(6)];
    for (uint32_t t = 0; t < device->model.image->window + 3u; t++) {
        for (uint32_t c = 0; c < device->model.image->channels; c++) sample[c] = scale * below(100) / 50;
        cila_push(device, sample);
    }
    cila_prediction_t prediction;
    cila_teach(device, "slow");
    cila_teach(device, "new");
    cila_teach(device, "one too many");
    cila_teach_takes(device, "take", 2);
    for (uint32_t turn = 0; turn < 5; turn++) {
        for (uint32_t t = 0; t < device->model.image->window / 4u; t++) {
            sample[0] = scale * below(100) / 50;
            cila_push(device, sample);
        }
        if (cila_classify(device, &prediction) == CILA_OK) predicted(&prediction);
        cila_learn_normal(device, below(2));
    }
}

/* The image and the memory each get a block of exactly their size, so a step outside either is caught. */
static void fuzz_image(void) {
    cila_model_t model;
    cila_model_open(&model, original, original_bytes);
    const cila_layer_t *layer = model.first_layer;
    for (uint32_t skip = below(model.image->layers); skip--;) layer = cila_next_layer(layer);
    const struct {
        const void *start;
        uint32_t bytes;
    } places[] = {{original, sizeof *model.image},
                  {layer, sizeof *layer},
                  {model.mels ? (const void *)model.mels : model.rows, 40},
                  {model.twiddles - 4, 32},
                  {original + sizeof *model.image, sizeof *model.extension},
                  {model.built_in, 80},
                  {model.classes, 140},
                  {original, original_bytes},
                  {model.novelty, 32},
                  {model.judged, 64}};

    uint32_t cut = below(2) ? original_bytes : original + original_bytes - (const uint8_t *)model.novelty;
    uint32_t bytes = original_bytes - (below(6) ? 0 : below(cut) / 4 * 4);
    uint8_t *copy = memcpy(malloc(bytes), original, bytes);
    cila_image_t *image = (cila_image_t *)copy;
    if (bytes >= sizeof *image + sizeof *model.extension) {
        image->bytes = bytes;
        image->known_tolerance = INFINITY;
        if (model.presence)
            ((cila_extension_t *)(image + 1))->presence_bias = 1e9f; /* So takes are spotted. */
        for (uint32_t count = 1 + below(3); count--;) {
            uint32_t place = below(sizeof places / sizeof *places);
            uint32_t at = (const uint8_t *)places[place].start - original + below(places[place].bytes);
            if (at < bytes) mutate(copy + at);
        }
        if (image->bytes >= 4 && image->bytes <= bytes) image->checksum = cila_record_crc(copy, image->bytes);
    }
    static uint64_t plenty[1 << 15];
    cila_t device = {.config = {plenty, sizeof plenty, .normal_centres = below(4)}};
    bool accepted = cila_run_image(&device, copy, bytes) == CILA_OK;
    if (accepted) {
        uint32_t needed = (uint8_t *)cila_head_taught(&device.head, 2) - (uint8_t *)plenty;
        device = (cila_t){.config = {malloc(needed), needed, .normal_centres = device.config.normal_centres}};
        if (cila_run_image(&device, copy, bytes) == CILA_OK) exercise(&device);
        free(device.config.memory);
    }
    outcomes[accepted]++;
    free(copy);
}

static void inject(uint8_t byte) { receive(&byte, 1); }

static void request(uint8_t kind, uint32_t first, const void *rest, uint32_t bytes) {
    cila_sender_t frame = cila_frame_begin(inject, (cila_header_t){kind, 0, below(65536)});
    if (bytes >= 4) cila_frame_add(&frame, &first, 4);
    cila_frame_add(&frame, rest, bytes >= 4 ? bytes - 4 : bytes);
    cila_frame_end(&frame);
    outcomes[link.last_status == CILA_OK]++;
}

static void send_image(void) {
    for (uint32_t at = 0; at < original_bytes; at += CILA_CHUNK_BYTES) {
        uint32_t left = original_bytes - at;
        request(CILA_KIND_WRITE, at, original + at, 4 + (left < CILA_CHUNK_BYTES ? left : CILA_CHUNK_BYTES));
    }
    request(CILA_KIND_TRY, 0, "", 0);
}

/* Changes a stored normal and makes its checksum right, as far as its size stays within the slot. */
static void mutate_normal(void) {
    cila_normal_record_t *record = (cila_normal_record_t *)cila.normal.stored;
    if (!cila.model.image || !record) return;
    uint32_t statistics = record->statistics, bytes = cila_normal_bytes(statistics, record->centres);
    uint8_t *end = (uint8_t *)(record + 1);
    uint8_t *body = end - cila_normal_flash_bytes(&flash, statistics, record->centres);
    for (uint32_t count = 1 + below(8); count--;)
        mutate(below(8) ? body + below(bytes) : end - 1 - below(28));
    if (record->centres > 2 * CILA_NORMAL_CENTRES) return;
    body = end - cila_normal_flash_bytes(&flash, statistics, record->centres);
    bytes = cila_normal_bytes(statistics, record->centres);
    record->checksum = cila_crc(cila_record_crc(record, sizeof *record), body, bytes);
}

static void boot_anyhow(void) {
    configure(below(6), below(2) * below(9), below(3));
    boot(original_bytes > SLOT * 3 / 4 ? 24576 : 12288, LARGE_SLOT / PAGE, 8, below(40));
}

/* Sound requests are mixed in, so that the others meet a board in every state. */
static void fuzz_frames(void) {
    static const uint32_t lengths[] = {0, 3, 4, 8, 16, 72, sizeof(cila_lesson_record_t), 260, 261, 264, 600};
    uint8_t noise[600];
    for (uint32_t i = 0; i < sizeof noise; i++) noise[i] = below(4) ? below(256) : 0;
    uint32_t choice = below(200);
    if (choice == 0) {
        send_image();
        if (below(2)) request(CILA_KIND_CONFIRM, 0, "", 0);
    } else if (choice < 3) {
        if (choice == 2) mutate_normal();
        boot_anyhow();
    } else if (choice < 20 && cila.model.image) {
        float samples[48];
        uint32_t step = 48 / cila.model.image->channels, first = below(2) ? 0 : link.taken;
        for (uint32_t t = 0; t < cila.model.image->window; t += step) {
            for (uint32_t i = 0; i < 48; i++) samples[i] = below(9);
            request(CILA_KIND_WINDOW, first + t, samples, 4 + sizeof samples);
        }
        cila_lesson_record_t lesson = {.key = below(12), .number = {below(3)}, .label = "any"};
        request(CILA_KIND_TEACH, 0, &lesson.sequence, sizeof lesson);
        request(CILA_KIND_CLASSIFY, 0, "", 0);
        for (uint32_t count = below(4); count--;) request(CILA_KIND_LEARN_NORMAL, below(2), "", 4);
        cila_class_t renamed = {below(12), "other"};
        if (!below(3)) request(CILA_KIND_RELABEL, below(12), &renamed, 4 + below(2) * sizeof renamed);
        if (!below(3)) teach_takes("take", below(3));
        if (below(2)) request(CILA_KIND_STORE_NORMAL, 0, "", 0);
    } else if (choice < 40) {
        receive(noise, below(sizeof noise));
    } else if (choice < 50) {
        float sample[CILA_MAX_CHANNELS];
        feed(memcpy(sample, noise, sizeof sample));
    } else {
        uint32_t firsts[] = {0, cila.received, link.taken, (uint32_t)rand()};
        request(below(20), firsts[below(4)], noise, below(2) ? lengths[below(11)] : below(300));
    }
}

int main(int count, char **words) {
    if (count != 4) return 2;
    FILE *file = fopen(words[2], "rb");
    original_bytes = fread(original, 1, sizeof original, file);
    fclose(file);
    boot_anyhow();
    for (int rounds = atoi(words[3]); rounds--;) strcmp(words[1], "images") ? fuzz_frames() : fuzz_image();
    printf("%u %u\n", outcomes[true], outcomes[false]);
    return misuses != 0;
}
