/* What a board does on each of an operator's commands. */
#include "cila_member_internal.h"

#include <string.h>

enum { FETCH_BYTES = CILA_UP_FRAME_BYTES - 1024 };

static cila_t *const cila = &cila_member.cila;

static bool read_class(cila_value_t message, const char *label, const char *key, cila_class_t *named) {
    named->key = (uint32_t)cila_get_natural(message, key);
    return cila_get_text(message, label, named->label, sizeof named->label) && *named->label;
}

static const char *label(cila_value_t message, cila_applied_t *applied) {
    cila_lesson_t lesson = {.command = applied->command, .kind = "", .window = cila_window_samples()};
    if (!read_class(message, "label", "key", &lesson.named)) return cila_explain(CILA_BAD_LABEL);
    cila_value_t takes = cila_field(message, "takes"), each;
    if (!cila_is_present(takes)) return cila_apply_label(&lesson, cila_get_span(message), NULL, 0);
    cila_cut_t cuts[CILA_MAX_TAKES];
    uint32_t count = 0;
    while (count < CILA_MAX_TAKES && cila_is_present(each = cila_item(cila_field(takes, "cuts"), count)))
        cuts[count++] =
            (cila_cut_t){cila_get_number(each, "start_s"), (uint16_t)cila_get_natural(each, "before"),
                         (uint16_t)cila_get_natural(each, "count")};
    lesson.kind = cila_has_text(takes, "kind", "keyword") ? "keyword" : "gesture";
    lesson.window = (uint16_t)cila_get_natural(takes, "window");
    return cila_apply_label(&lesson, cila_get_span(message), cuts, lesson.window ? count : 0);
}

/* Noting the target also stops a label that is still on its way. */
static const char *undo(cila_value_t message, cila_applied_t *applied) {
    uint64_t target = cila_get_natural(message, "target");
    *applied = (cila_applied_t){.command = target};
    return target ? cila_undo(target) : NULL;
}

static const char *mark_normal(cila_value_t message, cila_applied_t *applied) {
    return cila_mark_normal(cila_get_span(message), &applied->windows);
}

static const char *dismiss(cila_value_t message, cila_applied_t *applied) {
    cila_unfamiliar_take_out(cila_get_span(message), false);
    applied->command = 0; /* A repeat changes nothing. */
    return NULL;
}

static const char *settle(cila_value_t message, cila_applied_t *applied) {
    (void)applied;
    cila_status_t status = cila_settle(cila, (float)cila_get_number(message, "seconds"));
    return cila_explain(status ? status : cila_store_normal(cila));
}

static const char *forget_normal(cila_value_t message, cila_applied_t *applied) {
    (void)message, (void)applied;
    cila_status_t status = cila_running_image() ? cila_forget_normal(cila) : CILA_OK;
    if (!status) cila_settle(cila, 0);
    return cila_explain(status);
}

static const char *relabel(cila_value_t message, cila_applied_t *applied) {
    (void)applied;
    cila_class_t named, *renamed = cila_is_present(cila_field(message, "new")) ? &named : NULL;
    if (renamed && !read_class(message, "new", "new_key", renamed)) return cila_explain(CILA_BAD_LABEL);
    uint32_t old = (uint32_t)cila_get_natural(message, "old_key");
    cila_status_t status = cila_running_image() ? cila_relabel(cila, old, renamed) : CILA_OK;
    cila_listen_again();
    return cila_explain(status ? status : cila_outbox_relabel(old, renamed));
}

static const struct {
    const char *type;
    const char *(*apply)(cila_value_t message, cila_applied_t *applied); /* Gives NULL, or why not. */
} commands[] = {{"Label", label},     {"Undo", undo},     {"MarkNormal", mark_normal},
                {"Dismiss", dismiss}, {"Settle", settle}, {"ForgetNormal", forget_normal},
                {"Relabel", relabel}};

static cila_writer_t begin_done(uint64_t command, const char *error) {
    cila_writer_t writer = cila_begin_message("Done");
    cila_put_natural(&writer, "command", command);
    if (error) cila_put_text(&writer, "error", error);
    return writer;
}

/* As `thinned` in cila/messages.py: the lowest and then the highest of each run of 2 * `step` samples. */
static void put_thinned(cila_writer_t *writer, const cila_clip_t *clip, uint32_t step) {
    cila_put_bytes_header(writer, "data", 4 * clip->channels * cila_round_up(clip->count, 2 * step) / step);
    for (uint32_t first = 0; first < clip->count; first += 2 * step) {
        float lowest[CILA_MAX_SENSOR_CHANNELS], highest[CILA_MAX_SENSOR_CHANNELS];
        for (uint32_t at = first; at < first + 2 * step && at < clip->count; at++) {
            const float *sample = cila_clip_sample(clip, at);
            for (uint32_t i = 0; i < clip->channels; i++) {
                lowest[i] = at == first ? sample[i] : cila_least(lowest[i], sample[i]);
                highest[i] = at == first ? sample[i] : cila_most(highest[i], sample[i]);
            }
        }
        cila_append(writer, lowest, 4 * clip->channels);
        cila_append(writer, highest, 4 * clip->channels);
    }
}

static void fetch(cila_value_t message, uint64_t command) {
    cila_span_t span = cila_get_span(message);
    cila_clip_t held = cila_held(span), clip = cila_clip_longest_whole(&held);
    cila_writer_t writer = begin_done(command, clip.count ? NULL : cila_why_no_window(span));
    bool is_outline = cila_get_flag(message, "outline");
    uint32_t room = FETCH_BYTES / (8 * clip.channels) * 2;
    if (!is_outline && clip.count > room) clip = cila_clip_part(&clip, clip.count - room, room);
    uint32_t step = cila_round_up(clip.count, room) / room;
    if (clip.count) {
        cila_open_map(&writer, is_outline ? "outline" : "samples");
        cila_put_signal(&writer, clip.rate_hz, cila_window_samples(), cila_model_kind());
        cila_put_number(&writer, "start_s", clip.start_s);
        if (is_outline) cila_put_natural(&writer, "step", step);
        if (step > 1)
            put_thinned(&writer, &clip, step);
        else
            cila_put_data(&writer, &clip, 0, clip.count);
    }
    cila_send(&writer);
}

bool cila_obey_command(cila_value_t message) {
    uint64_t command = cila_get_natural(message, "command");
    if (cila_has_text(message, "type", "Fetch")) fetch(message, command);
    for (uint32_t i = 0; command && i < CILA_COUNT(commands); i++) {
        if (!cila_has_text(message, "type", commands[i].type)) continue;
        cila_applied_t applied = {.command = command};
        const char *error = cila_find_applied(command) ? NULL : commands[i].apply(message, &applied);
        if (cila_find_applied(command))
            applied = *cila_find_applied(command);
        else if (!error && applied.command)
            cila_note_applied(applied);
        cila_writer_t writer = begin_done(command, error);
        if (!error) cila_put_natural(&writer, "windows", applied.windows);
        if (!error && commands[i].apply == label) cila_put_flag(&writer, "learned", applied.is_learned);
        cila_send(&writer);
        return true;
    }
    return false;
}

void cila_put_commands(cila_writer_t *writer) {
    cila_open_array(writer, "commands");
    cila_put_text(writer, NULL, "Fetch");
    for (uint32_t i = 0; i < CILA_COUNT(commands); i++) cila_put_text(writer, NULL, commands[i].type);
    cila_close(writer);
}
