/* The segments that a board offers for labelling, each with an excerpt in flash that outlasts the ring. */
#include "cila_member_internal.h"

#include <string.h>

enum { SEGMENTS = 8, EXCERPT_BYTES = 3 * CILA_BLOCK_BYTES - CILA_RECORD_HEADER_BYTES };
enum { LEAST_WINDOWS = 2 };     /* A lone unfamiliar window is mostly a change from one class to another. */
enum { EXCERPT_EVERY_S = 600 }; /* After a burst of SEGMENTS, to spare the flash. */

typedef struct {
    cila_episode_t episode;
    char nearest[CILA_LABEL_BYTES];
} offer_t;

/* In flash. Its samples follow. The episode's `began_s` counts from when it was stored. */
typedef struct {
    offer_t offer;
    double start_s;
    float rate_hz;
    uint32_t sensor;
} excerpt_t;

typedef struct {
    offer_t offer;
    const excerpt_t *excerpt;
} segment_t;

static struct {
    cila_records_t records;
    segment_t segments[SEGMENTS]; /* Oldest first. */
    uint32_t count;
    offer_t run;        /* The segment that may still grow. */
    uint32_t lead;      /* Of its `nearest` over the other classes, as in Boyer and Moore's majority vote. */
    bool is_dealt_with; /* Then it is followed to its end, but no longer offered. */
    double rested_at_s; /* When the flash will have rested from all the excerpts so far. */
} list;

static void remove_at(uint32_t index) {
    segment_t *segment = &list.segments[index];
    if (segment->excerpt) cila_records_remove(&list.records, segment->excerpt);
    list.is_dealt_with |= segment->offer.episode.id == list.run.episode.id;
    memmove(segment, segment + 1, (--list.count - index) * sizeof *segment);
}

static segment_t *place_for(uint64_t id) {
    if (list.count && list.segments[list.count - 1].offer.episode.id == id)
        return &list.segments[list.count - 1];
    if (list.count == SEGMENTS) remove_at(0);
    return memset(&list.segments[list.count++], 0, sizeof(segment_t));
}

void cila_unfamiliar_begin(const uint8_t *flash, uint32_t blocks) {
    memset(&list, 0, sizeof list);
    cila_records_open(&list.records, cila_member.port->flash, flash, blocks, (uint32_t)cila_new_id());
    for (const excerpt_t *excerpt = NULL; (excerpt = cila_records_after(&list.records, excerpt));) {
        if (excerpt->sensor == cila_member.sensor_crc)
            *place_for(excerpt->offer.episode.id) = (segment_t){excerpt->offer, excerpt};
        else
            cila_records_remove(&list.records, excerpt);
    }
}

void cila_unfamiliar_see(cila_span_t span, const char *nearest, float anomaly, bool is_take) {
    cila_episode_t *run = &list.run.episode;
    if (!cila_is_enrolled() || !cila_sensor_is_ok()) return;
    double longest_pause_s = (span.stop_s - span.start_s) * (run->windows < LEAST_WINDOWS ? 0.5 : 1.5);
    if (is_take || !run->id || span.start_s > run->span.stop_s + longest_pause_s) {
        *run = (cila_episode_t){.id = cila_new_id(), .span = span, .began_s = span.start_s};
        list.lead = list.is_dealt_with = 0;
    }
    run->span.stop_s = span.stop_s;
    run->peak = cila_most(run->peak, anomaly);
    if (!list.lead) cila_copy_label(list.run.nearest, nearest);
    list.lead += cila_is_same_label(list.run.nearest, nearest) ? 1 : -1;
    if ((++run->windows >= LEAST_WINDOWS || is_take) && !list.is_dealt_with)
        place_for(run->id)->offer = list.run;
}

static cila_clip_t recent_within(cila_span_t span) {
    cila_clip_t all = cila_recent_clip(&cila_member.recent);
    if (span.session != cila_member.session) all.count = 0;
    return cila_clip_between(&all, span.start_s, span.stop_s);
}

static void store_excerpt(segment_t *segment) {
    cila_clip_t held = recent_within(segment->offer.episode.span), whole = cila_clip_longest_whole(&held);
    uint32_t sample_bytes = 4 * held.channels, room = (EXCERPT_BYTES - sizeof(excerpt_t)) / sample_bytes;
    cila_clip_t clip = cila_clip_part(&whole, whole.count > room ? (whole.count - room) / 2 : 0, room);
    excerpt_t *excerpt = (excerpt_t *)cila_member.work;
    *excerpt = (excerpt_t){segment->offer, clip.start_s, clip.rate_hz, cila_member.sensor_crc};
    excerpt->offer.episode.began_s -= cila_now_s();
    for (uint32_t i = 0; i < clip.count; i++)
        memcpy((uint8_t *)(excerpt + 1) + i * sample_bytes, cila_clip_sample(&clip, i), sample_bytes);
    segment->excerpt = cila_records_add(&list.records, excerpt, sizeof *excerpt + clip.count * sample_bytes);
}

void cila_unfamiliar_keep(void) {
    cila_clip_t all = cila_recent_clip(&cila_member.recent);
    double now_s = cila_clock_s(), window_s = cila_window_samples() / all.rate_hz;
    if (list.rested_at_s < now_s) list.rested_at_s = now_s;
    for (uint32_t i = list.count; i--;) {
        cila_span_t span = list.segments[i].offer.episode.span;
        if (list.segments[i].excerpt) continue;
        /* It has ended, or has grown to fill the ring. */
        bool is_due = cila_listened_s() > span.stop_s + 3 * window_s || span.start_s < all.start_s;
        if (span.stop_s - all.start_s < window_s - 1 / all.rate_hz) {
            remove_at(i);
        } else if (is_due && list.rested_at_s < now_s + (SEGMENTS - 1) * EXCERPT_EVERY_S) {
            list.rested_at_s += EXCERPT_EVERY_S;
            store_excerpt(&list.segments[i]);
        }
    }
}

/* A segment goes whole: if `span` has its middle, or begins where it does, as when it was offered. */
void cila_unfamiliar_take_out(cila_span_t span, bool was_learned) {
    for (uint32_t i = list.count; i--;) {
        cila_span_t own = list.segments[i].offer.episode.span;
        double middle_s = (own.start_s + own.stop_s) / 2;
        bool is_named = own.start_s == span.start_s || (span.start_s <= middle_s && middle_s <= span.stop_s);
        if (own.session == span.session && is_named) remove_at(i);
    }
    if (was_learned && list.is_dealt_with) list.run.episode.id = 0; /* What is still unfamiliar is new. */
}

cila_clip_t cila_held(cila_span_t span) {
    cila_clip_t most = recent_within(span);
    for (uint32_t i = 0; i < list.count; i++) {
        const excerpt_t *excerpt = list.segments[i].excerpt;
        if (!excerpt || excerpt->offer.episode.span.session != span.session) continue;
        uint32_t count = (cila_record_bytes(excerpt) - sizeof *excerpt) / (4 * most.channels);
        cila_clip_t all = {
            (const float *)(excerpt + 1), most.channels, count, 0, count, excerpt->start_s, excerpt->rate_hz};
        cila_clip_t part = cila_clip_between(&all, span.start_s, span.stop_s);
        if (part.count > most.count) most = part;
    }
    return most;
}

void cila_put_unfamiliar(cila_writer_t *writer) {
    cila_open_array(writer, "unfamiliar");
    for (const segment_t *segment = list.segments; segment < list.segments + list.count; segment++) {
        cila_open_map(writer, NULL);
        cila_put_episode(writer, &segment->offer.episode);
        cila_put_natural(writer, "windows", segment->offer.episode.windows);
        cila_put_text(writer, "nearest", segment->offer.nearest);
        cila_close(writer);
    }
    cila_close(writer);
}
