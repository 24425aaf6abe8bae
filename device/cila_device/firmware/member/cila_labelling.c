/* From a marked segment to lessons and the outbox, or to the normal. A label is applied whole or not at all.
 */
#include "cila_member_internal.h"

#include <string.h>

/* Goes through a segment's windows. It looks each up afresh, since the ring moves on meanwhile. */
typedef struct {
    cila_span_t span;
    uint32_t window;
    const cila_cut_t *cuts;
    uint32_t cuts_left;
    cila_clip_t clip;
    uint32_t before;
} cutter_t;

static cila_t *const cila = &cila_member.cila;

static bool next_window(cutter_t *cutter) {
    cila_clip_t held = cila_held(cutter->span);
    if (!cutter->cuts) {
        cutter->clip = cila_clip_first_whole(&held, cutter->window);
        cutter->span.start_s = cila_clip_stop_s(&cutter->clip);
        return cutter->clip.count;
    }
    while (cutter->cuts_left) {
        cila_cut_t cut = (cutter->cuts_left--, *cutter->cuts++);
        cila_clip_t part =
            cila_clip_between(&held, cut.start_s, cut.start_s + (cut.count + 1) / held.rate_hz);
        cutter->clip = cila_clip_first_whole(&part, cut.count);
        cutter->before = cut.before;
        if (cutter->clip.count) return true;
    }
    return false;
}

static uint32_t count_windows(cutter_t cutter) {
    uint32_t count = 0;
    while (next_window(&cutter)) count++;
    return count;
}

const char *cila_why_no_window(cila_span_t span) {
    if (cila_held(span).count) return "That segment is shorter than a window; mark more of it.";
    return span.session == cila_member.session
               ? "The device holds no signal from that time; choose a more recent segment."
               : "The device has restarted since, and no longer holds that segment.";
}

static bool suits_model(const cutter_t *cutter) {
    return cila_member.is_fed && cutter->window == cila_window_samples() &&
           cila_held(cutter->span).rate_hz == cila_running_image()->rate_hz;
}

static cila_status_t forget(uint64_t command) {
    return cila_forget(cila, (uint32_t[]){(uint32_t)command, (uint32_t)(command >> 32)});
}

const char *cila_undo(uint64_t command) {
    cila_outbox_drop(command);
    return cila_running_image() && forget(command) == CILA_FLASH_FAILED ? cila_explain(CILA_FLASH_FAILED)
                                                                        : NULL;
}

static cila_status_t teach(const cila_lesson_t *lesson, const cutter_t *cutter) {
    cila_lesson_record_t record = {.key = lesson->named.key,
                                   .number = {(uint32_t)lesson->command, (uint32_t)(lesson->command >> 32)}};
    memcpy(record.label, lesson->named.label, sizeof record.label);
    cila_load_window(&cutter->clip, cutter->before);
    return cila_teach_lesson(cila, &record, record.label);
}

/* The board learns only the last windows, since a class keeps no more than CILA_LESSONS_KEPT. */
static cila_status_t store_windows(const cila_lesson_t *lesson, cutter_t *cutter, uint32_t count) {
    for (; count && next_window(cutter); count--) {
        bool is_taught = lesson->is_learned && count <= CILA_LESSONS_KEPT;
        cila_status_t status = is_taught ? teach(lesson, cutter) : CILA_OK;
        if (status) return status;
        if (cila_is_enrolled() && !cila_outbox_put(lesson, &cutter->clip, cutter->before)) {
            cila_count_dropped(1);
            cila_complain(
                "The outbox had no room for some labelled windows, so the fleet will not learn them.");
        }
        cila_gather();
    }
    /* No lesson has this number. It takes those that were superseded out of the prototypes. */
    return lesson->is_learned ? forget(UINT64_MAX) : CILA_OK;
}

static const char *why_no_room(uint32_t room) {
    if (cila_outbox_waiting()) return "The board's outbox has no room until the gateway takes some windows.";
    return room ? "That is more than the board's outbox holds; mark a shorter segment."
                : "A board cannot upload so large a window; a fleet needs a shorter one, or fewer channels.";
}

static const char *apply(cila_lesson_t *lesson, cutter_t cutter, bool may_drop) {
    uint32_t count = count_windows(cutter);
    if (!count && cutter.cuts && cila_held(cutter.span).count)
        return "No take stands out there; mark one take closely, or several with a second's pause between "
               "them.";
    if (!count) return cila_why_no_window(cutter.span);
    lesson->session = cutter.span.session;
    lesson->is_learned = suits_model(&cutter) && !strcmp(lesson->kind, cila_model_kind());
    if (lesson->is_learned && !cila_head_has_room(&cila->head, lesson->named.key)) {
        if (!cila_is_enrolled()) return cila_explain(CILA_TOO_MANY_CLASSES);
        cila_complain("%s", cila_explain(CILA_TOO_MANY_CLASSES));
        lesson->is_learned = false; /* The fleet can still learn it. */
    }
    uint32_t room = cila_outbox_room(lesson->window);
    if (count > room && !(may_drop && lesson->is_learned)) return why_no_room(room);
    double started_s = cila_clock_s();
    cila_span_t span = cutter.span;
    cila_member.state.begun = lesson->command;
    cila_status_t status = cila_state_save() ? store_windows(lesson, &cutter, count) : CILA_FLASH_FAILED;
    if (status) cila_undo(lesson->command);
    if (lesson->is_learned) cila_listen_again();
    cila_member.state.begun = 0;
    if (status) return cila_explain(status);
    cila_note_applied((cila_applied_t){lesson->command, count, lesson->is_learned});
    cila_unfamiliar_take_out(span, lesson->is_learned);
    uint32_t bytes = 4 * count * lesson->window * cila_member.sensor->channels;
    if (lesson->is_learned)
        cila_add_cost("lesson", cila_running_counter(), cila_clock_s() - started_s, bytes, count);
    return NULL;
}

const char *cila_apply_label(cila_lesson_t *lesson, cila_span_t span, const cila_cut_t *cuts,
                             uint32_t count) {
    return apply(lesson, (cutter_t){.span = span, .window = lesson->window, .cuts = cuts, .cuts_left = count},
                 false);
}

const char *cila_mark_normal(cila_span_t span, uint32_t *windows) {
    cutter_t cutter = {.span = span, .window = cila_window_samples()};
    if (!suits_model(&cutter)) return cila_explain(CILA_NO_MODEL);
    cila_status_t status = CILA_OK;
    for (double last_stop_s = -1; !status && next_window(&cutter); last_stop_s = cutter.span.start_s) {
        cila_load_window(&cutter.clip, 0);
        status = cila_learn_normal(cila, (cutter.clip.start_s - last_stop_s) * cutter.clip.rate_hz < 1);
        ++*windows;
        cila_gather();
    }
    cila_listen_again();
    if (!*windows) return cila_why_no_window(span);
    if (status || (status = cila_store_normal(cila))) return cila_explain(status);
    cila_unfamiliar_take_out(span, true);
    return NULL;
}

/* The gateway checks and folds all of Unicode. The board does so for ASCII. */
static bool is_plain_label(const char *label) {
    size_t length = strlen(label);
    for (size_t i = 0; i < length; i++)
        if (label[i] < ' ' || label[i] > '~') return false;
    return length && length <= CILA_MAX_LABEL_BYTES && label[0] != ' ' && label[length - 1] != ' ' &&
           cila_label_key(label) != cila_label_key(CILA_UNKNOWN);
}

const char *cila_member_label(const char *label, float seconds) {
    if (!is_plain_label(label)) return "That cannot be a label: use 1 to 63 printable ASCII characters.";
    if (!cila_member.is_fed && !cila_is_enrolled()) return cila_explain(CILA_NO_MODEL);
    cila_gather();
    while (cila_listen()) continue;
    cila_clip_t all = cila_recent_clip(&cila_member.recent);
    cila_lesson_t lesson = {.command = cila_new_id(),
                            .named.key = cila_label_key(label),
                            .kind = cila_model_kind(),
                            .window = cila_window_samples()};
    cila_copy_label(lesson.named.label, label);
    double stop_s = cila_clip_stop_s(&all);
    cutter_t cutter = {.span = {cila_member.session, stop_s - seconds, stop_s}, .window = lesson.window};
    cila_cut_t cuts[CILA_MAX_EVENTS];
    if (*lesson.kind) {
        double starts_s[CILA_MAX_EVENTS];
        cutter.cuts = cuts;
        cutter.cuts_left = cila_spotted_since(cutter.span.start_s, starts_s);
        if (!cutter.cuts_left) return "The board spotted no take in that time; make it again, with pauses.";
        for (uint32_t i = 0; i < cutter.cuts_left; i++) cuts[i] = (cila_cut_t){starts_s[i], 0, lesson.window};
        cutter.span.start_s = starts_s[0];
    }
    return apply(&lesson, cutter, true);
}
