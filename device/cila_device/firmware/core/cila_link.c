#include "cila_link.h"

#include "cila_internal.h"

#include <string.h>

static void send_event(const cila_link_t *link, const cila_event_t *event) {
    cila_event_record_t record = {event->start_ago_s, event->end_ago_s, event->confidence};
    cila_sender_t frame = cila_frame_begin(link->send, (cila_header_t){.kind = CILA_KIND_EVENT});
    cila_frame_add(&frame, &record, sizeof record);
    cila_frame_add(&frame, event->label, (uint32_t)strlen(event->label));
    cila_frame_end(&frame);
}

/* What it has cost to take in the host's samples. That counts once, for the first use of the window. */
static uint32_t collect_push_cycles(cila_link_t *link) {
    uint32_t cycles = link->push_cycles;
    link->push_cycles = 0;
    return cycles;
}

static cila_status_t classify(cila_link_t *link) {
    uint32_t started = cila_cycles(link->cila);
    cila_status_t status = cila_classify(link->cila, &link->prediction);
    link->cycles = cila_cycles(link->cila) - started + collect_push_cycles(link);
    if (status && status != CILA_FLASH_FAILED) return status;
    if (link->listening && link->prediction.event.label) send_event(link, &link->prediction.event);
    if (link->predicted) link->predicted(&link->prediction);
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
static cila_status_t learn_normal(cila_link_t *link, bool continues) {
    cila_t *cila = link->cila;
    uint32_t started = cila_cycles(cila);
    cila_status_t status = cila_learn_normal(cila, continues);
    link->cycles = cila_cycles(cila) - started + collect_push_cycles(link);
    if (status == CILA_OK) return cila_settle(cila, 0);
    return status == CILA_NOT_FINITE ? CILA_OK : status;
}

/* Whole samples from the host, starting with its sample number `first`. They may go on past one window. */
static cila_status_t take_samples(cila_link_t *link, uint32_t first, const float *values, uint32_t bytes) {
    cila_t *cila = link->cila;
    if (!cila->model.image) return CILA_NO_MODEL;
    uint32_t channels = cila->model.image->channels;
    if (bytes % (4 * channels)) return CILA_BAD_REQUEST;
    if (first == 0) {
        cila_empty_window(cila);
        link->push_cycles = link->taken = 0;
    } else if (first != link->taken || !link->lent) {
        return CILA_OUT_OF_ORDER;
    }
    cila_block_t block = {values, bytes / (4 * channels)};
    link->taken += block.count;
    link->lent = 2 * cila->model.image->window;
    uint32_t started = cila_cycles(cila);
    while (cila_push_block(cila, &block)) continue; /* The host says when to classify. */
    link->push_cycles += cila_cycles(cila) - started;
    return CILA_OK;
}

static cila_status_t teach(cila_link_t *link, cila_lesson_record_t *lesson) {
    if (!link->cila->config.flash) return CILA_NO_FLASH;
    if (!lesson->label[0] || lesson->label[sizeof lesson->label - 1]) return CILA_BAD_LABEL;
    cila_status_t status = cila_teach_lesson(link->cila, lesson, NULL);
    link->cila->lesson_cycles.embedding += collect_push_cycles(link);
    return status;
}

/* The body is the old key, and then the new class unless the old one is to be removed. */
static cila_status_t relabel(cila_t *cila, const uint32_t *body, uint32_t bytes) {
    if (bytes != 4 && bytes != 4 + sizeof(cila_class_t)) return CILA_BAD_REQUEST;
    return cila_relabel(cila, body[0], bytes == 4 ? NULL : (const cila_class_t *)(body + 1));
}

static cila_status_t carry_out(cila_link_t *link, uint8_t kind, uint32_t *body, uint32_t bytes) {
    cila_t *cila = link->cila;
    switch (kind) {
    case CILA_KIND_REPORT:
    case CILA_KIND_LESSON_CYCLES: return CILA_OK;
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
        return link->lent ? learn_normal(link, body[0]) : CILA_NO_WINDOW;
    case CILA_KIND_STORE_NORMAL: return cila_store_normal(cila);
    case CILA_KIND_FORGET_NORMAL: return cila_forget_normal(cila);
    case CILA_KIND_RELABEL: return relabel(cila, body, bytes);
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
    cila_classification_t result = {link->cycles, prediction->known, prediction->confidence,
                                    prediction->distance};
    cila_frame_add(reply, &result, sizeof result);
    if (link->receiver.body_bytes) cila_frame_add(reply, &prediction->anomaly, sizeof prediction->anomaly);
    cila_frame_add(reply, link->cila->embedding, 4 * image->dimensions);
    cila_frame_add(reply, prediction->nearest, (uint32_t)strlen(prediction->nearest));
}

void cila_link_receive(cila_link_t *link, uint8_t byte) {
    cila_receiver_t *receiver = &link->receiver;
    if (!cila_frame_receive(receiver, byte)) return;
    cila_header_t request = receiver->frame.header;
    if (request.kind == CILA_KIND_REPLY || request.kind == CILA_KIND_SAMPLE ||
        request.kind == CILA_KIND_EVENT)
        return; /* Our own, echoed. */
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
        const cila_lesson_cycles_t *lesson = &link->cila->lesson_cycles;
        if (request.kind == CILA_KIND_TEACH) cila_frame_add(&reply, &lesson->head_step, 4);
        if (request.kind == CILA_KIND_LESSON_CYCLES) cila_frame_add(&reply, lesson, sizeof *lesson);
        if (request.kind == CILA_KIND_LEARN_NORMAL) cila_frame_add(&reply, &link->cycles, 4);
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
