#include "cila_link.h"

#include "cila_internal.h"

#include <string.h>

static cila_status_t classify(cila_link_t *link) {
    uint32_t started = cila_cycles(link->cila);
    cila_status_t status = cila_classify(link->cila, &link->prediction);
    link->classify_cycles = cila_cycles(link->cila) - started;
    if (status == CILA_OK && link->predicted) link->predicted(&link->prediction);
    return status;
}

/* The host's sensitivity holds for its own window only. The first hosts send none. */
static cila_status_t classify_for_host(cila_link_t *link, const uint32_t *body, uint32_t bytes) {
    cila_config_t *config = &link->cila->config;
    float own = config->sensitivity, asked = own;
    if (bytes) memcpy(&asked, body, sizeof asked);
    if ((bytes && bytes != sizeof asked) || !(asked > 0)) return CILA_BAD_REQUEST;
    if (!link->lent) return CILA_NO_WINDOW;
    config->sensitivity = asked;
    cila_status_t status = classify(link);
    config->sensitivity = own;
    return status;
}

/* A host that teaches a normal takes over from the board's own settling. As on Linux, a window that is not
 * finite is passed over. */
static cila_status_t learn_normal(cila_t *cila, bool continues) {
    uint32_t started = cila_cycles(cila);
    cila_status_t status = cila_learn_normal(cila, continues);
    cila->update_cycles = cila_cycles(cila) - started;
    if (status == CILA_OK) return cila_settle(cila, 0);
    return status == CILA_NOT_FINITE ? CILA_OK : status;
}

/* Whole samples of a window from the host, starting with its sample number `first`. */
static cila_status_t take_samples(cila_link_t *link, uint32_t first, const float *values, uint32_t bytes) {
    cila_t *cila = link->cila;
    if (!cila->model.image) return CILA_NO_MODEL;
    uint32_t channels = cila->model.image->channels;
    if (bytes % (4 * channels)) return CILA_BAD_REQUEST;
    if (first == 0) {
        cila_empty_window(cila);
        link->push_cycles = 0;
    } else if (first != cila->filled || !link->lent) {
        return CILA_OUT_OF_ORDER;
    }
    link->lent = 2 * cila->model.image->window;
    uint32_t started = cila_cycles(cila);
    for (uint32_t at = 0; at < bytes / 4; at += channels) cila_push(cila, values + at);
    link->push_cycles += cila_cycles(cila) - started;
    return CILA_OK;
}

static cila_status_t teach(cila_link_t *link, cila_lesson_record_t *lesson) {
    if (!link->cila->config.flash) return CILA_NO_FLASH;
    if (!lesson->label[0] || lesson->label[sizeof lesson->label - 1]) return CILA_BAD_LABEL;
    return cila_teach_lesson(link->cila, lesson, NULL);
}

static cila_status_t carry_out(cila_link_t *link, uint8_t kind, uint32_t *body, uint32_t bytes) {
    cila_t *cila = link->cila;
    switch (kind) {
    case CILA_KIND_REPORT: return CILA_OK;
    case CILA_KIND_LISTEN: link->listening = true; return CILA_OK;
    case CILA_KIND_WINDOW:
        return bytes < 4 ? CILA_BAD_REQUEST
                         : take_samples(link, body[0], (const float *)(body + 1), bytes - 4);
    case CILA_KIND_CLASSIFY: return classify_for_host(link, body, bytes);
    case CILA_KIND_TEACH:
        if (bytes != sizeof(cila_lesson_record_t)) return CILA_BAD_REQUEST;
        return link->lent ? teach(link, (cila_lesson_record_t *)body) : CILA_NO_WINDOW;
    case CILA_KIND_FORGET: return bytes != 8 ? CILA_BAD_REQUEST : cila_forget(cila, body);
    case CILA_KIND_WRITE:
        return bytes < 4 ? CILA_BAD_REQUEST : cila_update_write(cila, body[0], body + 1, bytes - 4);
    case CILA_KIND_TRY: return cila_update_try(cila);
    case CILA_KIND_CONFIRM: return cila_update_confirm(cila);
    case CILA_KIND_REVERT: return cila_update_revert(cila);
    case CILA_KIND_LEARN_NORMAL:
        if (bytes != 4) return CILA_BAD_REQUEST;
        return link->lent ? learn_normal(cila, body[0]) : CILA_NO_WINDOW;
    case CILA_KIND_STORE_NORMAL: return cila_store_normal(cila);
    case CILA_KIND_FORGET_NORMAL: return cila_forget_normal(cila);
    default: return CILA_BAD_REQUEST;
    }
}

static void add_report(const cila_t *cila, cila_sender_t *reply) {
    cila_report_t report = {.format = CILA_FORMAT,
                            .on_trial = cila->on_trial,
                            .memory_bytes = cila->config.memory_bytes,
                            .revision = CILA_REVISION};
    if (cila->config.flash) report.slot_bytes = cila_update_room(cila);
    if (cila->model.image) {
        const uint8_t *end = (const uint8_t *)cila_head_taught(&cila->head, cila->head.count);
        const cila_lesson_record_t *newest = cila_lessons_newest(&cila->lessons, &report.lessons);
        report.image = cila->model.image->checksum;
        report.memory_used = (uint32_t)(end - (const uint8_t *)cila->config.memory);
        report.lesson_room = cila->lessons.cells;
        report.damaged_lessons = cila->lessons.damaged;
        report.normal_centres = cila->normal.centres.count;
        report.normal_room = cila->normal.centres.capacity;
        report.settling = cila->normal.settling;
        report.damaged_normal = cila->normal.damaged;
        if (newest) {
            report.remaining = newest->remaining;
            memcpy(report.idempotency_key, newest->idempotency_key, sizeof report.idempotency_key);
        }
    }
    cila_frame_add(reply, &report, sizeof report);
}

static void add_classification(const cila_link_t *link, cila_sender_t *reply) {
    const cila_prediction_t *prediction = &link->prediction;
    const cila_image_t *image = link->cila->model.image;
    cila_classification_t result = {link->push_cycles + link->classify_cycles, prediction->known,
                                    prediction->confidence, prediction->distance};
    cila_frame_add(reply, &result, sizeof result);
    if (link->receiver.body_bytes) cila_frame_add(reply, &prediction->anomaly, sizeof prediction->anomaly);
    cila_frame_add(reply, link->cila->embedding, 4 * image->dimensions);
    cila_frame_add(reply, prediction->nearest, (uint32_t)strlen(prediction->nearest));
}

void cila_link_receive(cila_link_t *link, uint8_t byte) {
    cila_receiver_t *receiver = &link->receiver;
    if (!cila_frame_receive(receiver, byte)) return;
    cila_header_t request = receiver->frame.header;
    if (request.kind == CILA_KIND_REPLY || request.kind == CILA_KIND_SAMPLE) return; /* Our own, echoed. */
    if (receiver->crc != link->last_request)
        link->last_status = carry_out(link, request.kind, receiver->frame.body, receiver->body_bytes);
    else if (request.kind == CILA_KIND_CLASSIFY && !link->lent)
        link->last_status = CILA_NO_WINDOW; /* The sensor may have overwritten the reply since. */
    link->last_request = receiver->crc;

    cila_sender_t reply =
        cila_frame_begin(link->send, (cila_header_t){CILA_KIND_REPLY, link->last_status, request.sequence});
    if (link->last_status == CILA_OK) {
        if (request.kind == CILA_KIND_REPORT) add_report(link->cila, &reply);
        if (request.kind == CILA_KIND_CLASSIFY) add_classification(link, &reply);
        if (request.kind == CILA_KIND_TEACH || request.kind == CILA_KIND_LEARN_NORMAL)
            cila_frame_add(&reply, &link->cila->update_cycles, 4);
    }
    cila_frame_end(&reply);
}

void cila_link_feed(cila_link_t *link, const float *sample) {
    const cila_image_t *image = link->cila->model.image;
    if (image && link->listening) {
        cila_sender_t frame =
            cila_frame_begin(link->send, (cila_header_t){CILA_KIND_SAMPLE, CILA_OK, link->samples++});
        cila_frame_add(&frame, sample, 4 * image->channels);
        cila_frame_end(&frame);
    }
    if (!link->lent) {
        if (cila_push(link->cila, sample)) classify(link);
    } else if (--link->lent == 0) {
        cila_restart(link->cila);
    }
}
