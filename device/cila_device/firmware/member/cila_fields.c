/* The structures that several messages have. cila/messages.py defines them. */
#include "cila_member_internal.h"

#include <string.h>

cila_span_t cila_get_span(cila_value_t message) {
    cila_value_t span = cila_field(message, "span");
    return (cila_span_t){cila_get_natural(span, "epoch"), cila_get_number(span, "start_s"),
                         cila_get_number(span, "stop_s")};
}

void cila_put_span(cila_writer_t *writer, const char *key, cila_span_t span) {
    cila_open_map(writer, key);
    cila_put_natural(writer, "epoch", span.session);
    cila_put_number(writer, "start_s", span.start_s);
    cila_put_number(writer, "stop_s", span.stop_s);
    cila_close(writer);
}

void cila_put_episode(cila_writer_t *writer, const cila_episode_t *episode) {
    cila_put_natural(writer, "id", episode->id);
    cila_put_span(writer, "span", episode->span);
    cila_put_number(writer, "peak", episode->peak);
    cila_put_number(writer, "age_s", cila_now_s() - episode->began_s);
}

const char *cila_model_kind(void) {
    const cila_model_t *model = &cila_member.cila.model;
    return !cila_member.is_fed || !cila_spots_takes(model) ? ""
           : cila_is_of_sound(model)                       ? "keyword"
                                                           : "gesture";
}

void cila_put_signal(cila_writer_t *writer, float rate_hz, uint32_t window, const char *kind) {
    cila_open_map(writer, "signal");
    cila_put_entries(writer, 2, cila_member.sensor->signal, cila_member.sensor->signal_bytes);
    cila_put_number(writer, "rate_hz", rate_hz);
    cila_put_natural(writer, "window", window);
    cila_put_text(writer, "kind", kind);
    cila_close(writer);
}

const float *cila_padded_sample(const cila_clip_t *clip, uint32_t before, uint32_t index) {
    index = index > before ? index - before : 0;
    return cila_clip_sample(clip, index < clip->count ? index : clip->count - 1);
}

void cila_put_data(cila_writer_t *writer, const cila_clip_t *clip, uint32_t before, uint32_t window) {
    cila_put_bytes_header(writer, "data", 4 * clip->channels * window);
    for (uint32_t i = 0; i < window; i++)
        cila_append(writer, cila_padded_sample(clip, before, i), 4 * clip->channels);
}

void cila_copy_label(char to[CILA_LABEL_BYTES], const char *label) {
    memset(to, 0, CILA_LABEL_BYTES);
    for (uint32_t i = 0; i < CILA_MAX_LABEL_BYTES && label[i]; i++) to[i] = label[i];
}
