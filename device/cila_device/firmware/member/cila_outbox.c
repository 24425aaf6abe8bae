/* Labelled windows on their way to the gateway. Each is a record in flash until the gateway has it. */
#include "cila_member_internal.h"

#include <string.h>

/* Its `samples` follow, as that entry of a `Window` is sent. */
typedef struct {
    uint64_t session, sequence, command;
    cila_class_t named;
    uint32_t is_learned;
} entry_t;

enum { SAMPLES_OVERHEAD = 112 }; /* Their fields, but for the data, the channels and the units. */
enum { UPLOAD_OVERHEAD = 256 };  /* A frame and an `Upload` around them. */

static cila_records_t records;
static uint64_t last_sequence;

void cila_outbox_begin(const uint8_t *flash, uint32_t blocks) {
    cila_records_open(&records, cila_member.port->flash, flash, blocks, (uint32_t)cila_new_id());
    last_sequence = 0;
}

/* The state is saved before each label, so this also rises from one session to the next. It must, since an
 * excerpt's windows go under the session that recorded it. */
static uint64_t next_sequence(void) {
    uint64_t least = cila_member.state.sequence << 32;
    return last_sequence = last_sequence < least ? least : last_sequence + 1;
}

uint32_t cila_outbox_waiting(void) {
    uint32_t count = 0;
    for (const void *entry = NULL; (entry = cila_records_after(&records, entry));) count++;
    return count;
}

static uint32_t samples_bytes(uint32_t window) {
    return SAMPLES_OVERHEAD + cila_member.sensor->signal_bytes + 4 * cila_member.sensor->channels * window;
}

uint32_t cila_outbox_room(uint32_t window) {
    bool fits_a_frame = samples_bytes(window) + UPLOAD_OVERHEAD <= CILA_UP_FRAME_BYTES;
    return fits_a_frame ? cila_records_room(&records, sizeof(entry_t) + samples_bytes(window)) : 0;
}

static void put_samples(cila_writer_t *writer, const cila_clip_t *clip, uint32_t before, uint32_t window,
                        const char *kind) {
    cila_open_map(writer, "samples");
    cila_put_signal(writer, clip->rate_hz, window, kind);
    cila_put_number(writer, "start_s", clip->start_s);
    cila_put_data(writer, clip, before, window);
    cila_close(writer);
}

bool cila_outbox_put(const cila_lesson_t *lesson, const cila_clip_t *clip, uint32_t before) {
    entry_t *entry = (entry_t *)cila_member.work;
    uint8_t *start = (uint8_t *)cila_member.work;
    if (!cila_outbox_room(lesson->window)) return false;
    *entry = (entry_t){lesson->session, next_sequence(), lesson->command, lesson->named, lesson->is_learned};
    cila_writer_t writer = {.at = start + sizeof *entry, .end = start + sizeof cila_member.work};
    put_samples(&writer, clip, before, lesson->window, lesson->kind);
    return writer.at && cila_records_add(&records, entry, (uint32_t)(writer.at - start));
}

void cila_outbox_drop(uint64_t command) {
    for (const entry_t *entry = NULL; (entry = cila_records_after(&records, entry));)
        if (!command || entry->command == command) cila_records_remove(&records, entry);
}

/* A power cut may leave a window under both names. The gateway repeats the command, and takes one copy. */
cila_status_t cila_outbox_relabel(uint32_t old, const cila_class_t *renamed) {
    for (const entry_t *entry = NULL; (entry = cila_records_after(&records, entry));) {
        if (entry->named.key != old || (renamed && !memcmp(&entry->named, renamed, sizeof *renamed)))
            continue;
        uint32_t bytes = cila_record_bytes(entry);
        bool has_room = cila_records_room(&records, bytes);
        entry_t *copy = memcpy(cila_member.work, entry, bytes);
        if (renamed) copy->named = *renamed;
        if (!has_room) cila_records_remove(&records, entry);
        if (renamed && !cila_records_add(&records, copy, bytes)) return CILA_FLASH_FAILED;
        if (has_room) cila_records_remove(&records, entry);
    }
    return CILA_OK;
}

static cila_writer_t begin_upload(uint64_t session, uint64_t sequence) {
    cila_writer_t writer = cila_begin_message("Upload");
    cila_put_natural(&writer, "epoch", session);
    cila_open_array(&writer, "windows");
    cila_open_map(&writer, NULL);
    cila_put_natural(&writer, "sequence", sequence);
    return writer;
}

bool cila_outbox_upload(void) {
    const entry_t *oldest = cila_records_after(&records, NULL);
    if (!oldest) return false;
    for (const entry_t *entry = oldest; (entry = cila_records_after(&records, entry));)
        if (entry->sequence < oldest->sequence) oldest = entry;
    cila_writer_t writer = begin_upload(oldest->session, oldest->sequence);
    cila_put_text(&writer, "label", oldest->named.label);
    cila_put_natural(&writer, "command", oldest->command);
    cila_put_flag(&writer, "learned", oldest->is_learned);
    cila_put_entries(&writer, 1, oldest + 1, cila_record_bytes(oldest) - sizeof *oldest);
    cila_send(&writer);
    return true;
}

bool cila_outbox_acknowledge(uint64_t session, uint64_t sequence) {
    uint32_t before = cila_outbox_waiting();
    for (const entry_t *entry = NULL; (entry = cila_records_after(&records, entry));)
        if (entry->session == session && entry->sequence == sequence) cila_records_remove(&records, entry);
    return cila_outbox_waiting() < before;
}

void cila_outbox_sample(const cila_clip_t *clip) {
    /* The gateway would take the windows that wait for repeats, if a later one overtook them. */
    if (!cila_can_send() || cila_outbox_waiting() || !cila_outbox_room(clip->count)) {
        cila_count_dropped(1);
        return;
    }
    cila_writer_t writer = begin_upload(cila_member.session, next_sequence());
    put_samples(&writer, clip, 0, clip->count, cila_model_kind());
    cila_send(&writer);
}
