#include "cila_events.h"

#include "cila_crc.h"
#include "cila_parts.h"
#include "cila_vector.h"

#include <string.h>

static const cila_event_t no_event;

uint32_t cila_label_key(const char *label) {
    uint32_t key = 0;
    for (; *label; label++) {
        char letter = *label >= 'A' && *label <= 'Z' ? *label - 'A' + 'a' : *label;
        key = cila_crc(key, &letter, 1);
    }
    return key;
}

/* The C library's strcmp is 600 bytes larger. */
bool cila_is_same_label(const char *a, const char *b) { return !strncmp(a, b, CILA_LABEL_BYTES); }

bool cila_is_background(const char *label) {
    static const char *const names[] = {CILA_BACKGROUND};
    for (uint32_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strlen(label) == strlen(names[i]) && cila_label_key(label) == cila_label_key(names[i]))
            return true;
    return false;
}

static bool spots_takes(const cila_decoder_t *decoder) {
    return !CILA_HAS(CILA_STATES) || decoder->longest_wait;
}

static cila_event_t release(cila_decoder_t *decoder) {
    cila_best_t best = decoder->waiting.best;
    cila_decoder_drop_labels(decoder);
    if (!best.label || cila_is_background(best.label)) return no_event;
    float end_ago_s = best.since * decoder->hop_s + (1 - CILA_TAKE_LENGTH) / 2 * decoder->window_s;
    return (cila_event_t){best.label, end_ago_s + CILA_TAKE_LENGTH * decoder->window_s, end_ago_s,
                          best.confidence};
}

/* Spotter.see */
static cila_event_t spot(cila_decoder_t *decoder, const char *label, const char *nearest, float confidence,
                         float presence) {
    cila_best_t *best = &decoder->waiting.best;
    if (best->since < (uint32_t)decoder->spacing + decoder->longest_wait) best->since++;
    if (presence > best->presence && (best->label || best->since >= decoder->spacing))
        *best = (cila_best_t){cila_is_background(nearest) ? nearest : label, confidence, presence, 0};
    else if (best->label && best->since >= decoder->longest_wait)
        return release(decoder);
    return no_event;
}

/* Where windows overlap, each speaks for the hop in its middle. The first state, which never had to gain a
 * lead, starts with its window. */
static float start_ago_s(const cila_decoder_t *decoder, const cila_run_t *run) {
    float inset_s = run->lead ? cila_most(0, decoder->window_s - decoder->hop_s) / 2 : 0;
    return (decoder->latest - run->first) * decoder->hop_s + decoder->window_s - inset_s;
}

static cila_event_t end_state(cila_decoder_t *decoder, float end_ago_s) {
    cila_run_t state = decoder->state;
    cila_decoder_drop_labels(decoder);
    if (!state.label) return no_event;
    return (cila_event_t){state.label, start_ago_s(decoder, &state), end_ago_s,
                          state.confidences / state.windows};
}

static void extend(cila_run_t *run, float confidence, float evidence) {
    run->windows++;
    run->confidences += confidence;
    run->lead += evidence;
}

static cila_run_t *rival_for(cila_decoder_t *decoder, const char *label) {
    cila_run_t *rivals = decoder->waiting.rivals, *weakest = rivals;
    for (cila_run_t *rival = rivals; rival < rivals + CILA_MAX_RIVALS; rival++) {
        if (rival->label && cila_is_same_label(rival->label, label)) return rival;
        if (rival->lead < weakest->lead) weakest = rival;
    }
    *weakest = (cila_run_t){.label = label, .first = decoder->latest};
    return weakest;
}

/* Steadier.see */
static cila_event_t steady(cila_decoder_t *decoder, const char *label, float confidence) {
    float evidence = cila_least(1, decoder->hop_s / decoder->window_s) * confidence;
    if (!decoder->state.label) decoder->state = (cila_run_t){.label = label, .first = decoder->latest};
    if (cila_is_same_label(label, decoder->state.label)) {
        extend(&decoder->state, confidence, 0);
        cila_run_t *rivals = decoder->waiting.rivals;
        for (uint32_t i = 0; i < CILA_MAX_RIVALS; i++)
            if (!((rivals[i].lead -= evidence) > 0)) rivals[i] = (cila_run_t){0};
        return no_event;
    }
    cila_run_t *rival = rival_for(decoder, label);
    extend(rival, confidence, evidence);
    if (rival->lead < CILA_CHANGE_EVIDENCE) return no_event;
    cila_run_t winner = *rival;
    cila_event_t ended = end_state(decoder, start_ago_s(decoder, &winner));
    decoder->state = winner;
    return ended;
}

cila_event_t cila_decoder_see(cila_decoder_t *decoder, const char *label, const char *nearest,
                              float confidence, float presence) {
    decoder->latest++;
    return spots_takes(decoder) ? spot(decoder, label, nearest, confidence, presence)
                                : steady(decoder, label, confidence);
}

cila_event_t cila_decoder_finish(cila_decoder_t *decoder) {
    if (!spots_takes(decoder)) return end_state(decoder, 0);
    cila_event_t event = release(decoder);
    decoder->waiting.best.since = decoder->spacing;
    return event;
}

void cila_decoder_drop_labels(cila_decoder_t *decoder) {
    decoder->state.label = NULL;
    if (spots_takes(decoder))
        decoder->waiting.best = (cila_best_t){.since = decoder->waiting.best.since};
    else
        memset(&decoder->waiting, 0, sizeof decoder->waiting);
}
