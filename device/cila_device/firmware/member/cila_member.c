/* Starting a member, and one turn of its loop. */
#include "cila_crc.h"
#include "cila_member_internal.h"

#include <string.h>

enum { STATE_BLOCKS = 8, EXCERPT_BLOCKS = 24, LEAST_OUTBOX_BLOCKS = 8 };

cila_member_t cila_member;

double cila_clock_s(void) { return (double)cila_member.port->now_us() * 1e-6; }

/* As `new_id` in cila/messages.py. */
uint64_t cila_new_id(void) {
    uint64_t bits;
    cila_member.port->random(&bits, sizeof bits);
    return bits >> 11 | 1;
}

float cila_random_share(void) { return (uint16_t)cila_new_id() / 65536.0f; }

static cila_status_t check(const cila_port_t *port, const cila_member_settings_t *settings) {
    uint32_t blocks = port->record_bytes / CILA_BLOCK_BYTES;
    if (settings->checksum != cila_record_crc(settings, sizeof *settings)) return CILA_BAD_REQUEST;
    if (settings->format != CILA_MEMBER_FORMAT) return CILA_OTHER_FORMAT;
    if (blocks < STATE_BLOCKS + EXCERPT_BLOCKS + LEAST_OUTBOX_BLOCKS ||
        blocks > STATE_BLOCKS + EXCERPT_BLOCKS + CILA_MAX_BLOCKS ||
        CILA_BLOCK_BYTES % port->flash->page_bytes)
        return CILA_NO_FLASH;
    uint32_t least = port->model_bytes + port->trial_bytes + 4u * settings->channels * settings->window;
    return port->memory_bytes < least ? CILA_NO_MEMORY : CILA_OK;
}

/* Nothing that was meant for one fleet goes to another. The model and the lessons stay. */
static void follow_enrolment(void) {
    cila_state_t *state = &cila_member.state;
    if (!cila_is_enrolled() || !memcmp(state->fleet, cila_member.settings->fleet, sizeof state->fleet))
        return;
    cila_outbox_drop(0);
    state->running.counter = state->running.manifest_bytes = state->alert_count = 0;
    state->offer = (cila_release_t){0};
    memcpy(state->fleet, cila_member.settings->fleet, sizeof state->fleet);
    cila_state_save();
}

cila_status_t cila_member_begin(const cila_port_t *port) {
    const cila_member_settings_t *settings = port->settings, *sensor = port->sensor ? port->sensor : settings;
    cila_status_t status = check(port, settings);
    if (status || (status = check(port, sensor))) return status;
    memset(&cila_member, 0, sizeof cila_member);
    cila_member.port = port;
    cila_member.settings = settings;
    cila_member.sensor = sensor;
    cila_member.sensor_crc = cila_crc(0, sensor->signal, sensor->signal_bytes);
    cila_member.session = cila_new_id();
    cila_health_begin();
    cila_listener_begin();
    cila_costs_begin();

    const uint8_t *records = port->flash->start + 2 * port->flash->slot_bytes + port->flash->lesson_bytes;
    cila_state_load(records, STATE_BLOCKS);
    cila_unfamiliar_begin(records + STATE_BLOCKS * CILA_BLOCK_BYTES, EXCERPT_BLOCKS);
    cila_outbox_begin(records + (STATE_BLOCKS + EXCERPT_BLOCKS) * CILA_BLOCK_BYTES,
                      port->record_bytes / CILA_BLOCK_BYTES - STATE_BLOCKS - EXCERPT_BLOCKS);
    cila_alerts_begin();
    status = cila_begin(&cila_member.cila, &(cila_config_t){.memory = port->memory,
                                                            .memory_bytes = port->model_bytes,
                                                            .flash = port->flash,
                                                            .sensitivity = settings->sensitivity,
                                                            .settle_s = settings->settle_s,
                                                            .normal_centres = CILA_NORMAL_CENTRES});
    if (status && status != CILA_NO_MODEL) cila_complain("%s", cila_explain(status));
    if (cila_member.state.begun && !cila_undo(cila_member.state.begun)) {
        cila_member.state.begun = 0;
        cila_state_save();
    }
    follow_enrolment();
    cila_releases_begin();
    cila_follow_model();
    if (cila_is_enrolled()) cila_client_begin();
    return CILA_OK;
}

bool cila_member_step(void) {
    cila_gather();
    bool is_busy = cila_listen();
    if (!cila_is_enrolled()) return is_busy;
    is_busy |= cila_releases_advance();
    cila_unfamiliar_keep();
    cila_alerts_save_if_due();
    return cila_converse() || is_busy;
}
