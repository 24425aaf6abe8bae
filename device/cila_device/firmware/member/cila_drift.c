/* The mean embedding of some windows in a row that are nearest to one class. It reveals none of them. */
#include "cila_member_internal.h"

#include <stdio.h>
#include <string.h>

enum { MOST_DIMENSIONS = 64 };

typedef struct {
    char label[CILA_LABEL_BYTES];
    uint32_t windows, unknown;
    float distance, mean[MOST_DIMENSIONS];
} block_t;

static block_t filling, latest; /* The gateway passes over a block that it has seen. */
static uint32_t blocks;

void cila_drift_begin(void) { filling.windows = latest.windows = 0; }

void cila_drift_see(const cila_prediction_t *prediction) {
    uint32_t dimensions = cila_running_image()->dimensions;
    if (dimensions > MOST_DIMENSIONS || !isfinite(prediction->distance)) return;
    if (!filling.windows || !cila_is_same_label(filling.label, prediction->nearest)) {
        memset(&filling, 0, sizeof filling);
        cila_copy_label(filling.label, prediction->nearest);
    }
    filling.unknown += !prediction->known;
    filling.distance += prediction->distance / CILA_BLOCK_WINDOWS;
    cila_move(filling.mean, cila_member.cila.embedding, 1.0f / ++filling.windows, dimensions);
    if (filling.windows < CILA_BLOCK_WINDOWS) return;
    latest = filling;
    filling.windows = 0;
    blocks++;
}

void cila_put_statistics(cila_writer_t *writer) {
    if (!latest.windows) return;
    char encoder[16]; /* An image does not name its encoder, so each counts as another. */
    snprintf(encoder, sizeof encoder, "image %08lx", (unsigned long)cila_running_image()->checksum);
    cila_open_array(writer, "statistics");
    cila_open_map(writer, NULL);
    cila_put_natural(writer, "block", blocks);
    cila_put_text(writer, "label", latest.label);
    cila_put_text(writer, "encoder_id", encoder);
    cila_put_natural(writer, "windows", latest.windows);
    cila_put_natural(writer, "unknown", latest.unknown);
    cila_put_number(writer, "distance", latest.distance);
    cila_open_array(writer, "mean");
    for (uint32_t i = 0; i < cila_running_image()->dimensions; i++)
        cila_put_number(writer, NULL, latest.mean[i]);
    cila_close(writer);
    cila_close(writer);
    cila_close(writer);
}
