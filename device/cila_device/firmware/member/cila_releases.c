/* From an offered release to a running one: fetch, check, try in shadow, swap.
 *
 * The state names the offer's image before the core confirms it. So after a reset, whichever model the core
 * starts, the board knows which release that is.
 */
#include "cila_crc.h"
#include "cila_member_internal.h"

#include <mbedtls/sha256.h>
#include <string.h>

enum { CHECKPOINT_BYTES = 4 * CILA_BLOCK_BYTES, MOST_TRIES = 3 };

static struct {
    enum { NONE, FETCHING, WHOLE, TRIAL, REFUSED } stage;
    uint32_t signature; /* Its CRC. */
    bool is_trial, is_resumed;
    const cila_image_t *image; /* Once it is whole. */
    double started_s;
    uint32_t fetched;
    char reason[CILA_REASON_BYTES];
    uint8_t manifest[CILA_MAX_MANIFEST_BYTES];
    uint32_t manifest_bytes;
} offer;

static cila_t *const cila = &cila_member.cila;
static cila_state_t *const state = &cila_member.state;

static bool is_running(const cila_release_t *release) {
    return cila_running_image() && cila_running_image()->checksum == release->checksum;
}

static bool runs_a_release(void) { return state->running.manifest_bytes && is_running(&state->running); }

uint64_t cila_running_counter(void) { return runs_a_release() ? state->running.counter : 0; }

static void promote(void) {
    state->running = state->offer;
    state->running.feed.signal = cila_running_image()->signal;
    state->offer = (cila_release_t){0};
    state->received = state->tries = 0;
    cila_state_save();
}

/* The core goes back to the earlier model if this one fails its checks, or if the board resets first. */
static cila_status_t swap(void) {
    cila_status_t status = cila_update_try(cila);
    return status ? status : cila_update_confirm(cila);
}

/* The core writes whole blocks, of which a seal takes the first bytes. A transfer resumes at one's start. */
static uint32_t next_chunk_bytes(uint32_t size) {
    uint32_t room = CILA_BLOCK_BYTES - (sizeof(cila_seal_t) + cila->received) % CILA_BLOCK_BYTES;
    return room < size - cila->received ? room : size - cila->received;
}

static cila_status_t write_chunk(const void *data, uint32_t bytes) {
    return cila_update_write(cila, cila->received, memcpy(cila_member.work, data, bytes), bytes);
}

static void install_flashed(const cila_image_t *image) {
    const cila_member_settings_t *settings = cila_member.sensor;
    uint32_t name = cila_crc(cila_member.sensor_crc ^ image->checksum, settings->feed, sizeof settings->feed);
    if (name == state->flashed && cila_running_image()) return;
    cila_release_t release = {.counter = state->running.counter,
                              .checksum = image->checksum,
                              .feed = {.sensor = cila_member.sensor_crc, .channels = image->channels}};
    memcpy(release.feed.order, settings->feed, sizeof settings->feed);
    cila_status_t status = image->channels > CILA_MAX_SENSOR_CHANNELS ? CILA_BAD_IMAGE : CILA_OK;
    if (!is_running(&release)) {
        while (!status && cila->received < image->bytes)
            status = write_chunk((const uint8_t *)image + cila->received, next_chunk_bytes(image->bytes));
        if (!status) status = swap();
    }
    if (status) {
        cila_complain("The model that was flashed cannot run. %s", cila_explain(status));
        return;
    }
    state->offer = release;
    state->flashed = name;
    promote();
}

void cila_releases_begin(void) {
    memset(&offer, 0, sizeof offer);
    cila_shadow_begin();
    if (state->offer.checksum && is_running(&state->offer)) promote();
    if (cila_member.port->image) install_flashed(cila_member.port->image);
}

static void end_transfer(void) {
    if (offer.fetched)
        cila_add_cost("transfer", state->offer.counter, cila_clock_s() - offer.started_s, offer.fetched, 0);
    offer.fetched = 0;
}

static void drop_offer(void) {
    end_transfer();
    cila_shadow_stop();
    offer.stage = NONE;
}

static void refuse(const char *reason) {
    drop_offer();
    offer.stage = REFUSED;
    strncpy(offer.reason, reason, sizeof offer.reason - 1);
    cila_log_line("Refused a release. %s", reason);
}

static bool is_offered(const cila_image_t *image) {
    uint8_t digest[32];
    return image && image->bytes == state->offer.size &&
           !mbedtls_sha256((const uint8_t *)image, state->offer.size, digest, false) &&
           !memcmp(digest, state->offer.digest, sizeof digest);
}

static void consider(cila_value_t orders) {
    cila_release_t release;
    const char *refusal = cila_admit(orders, &release);
    if (refusal) {
        if (refusal != cila_try_later) refuse(refusal);
        return;
    }
    if (memcmp(release.digest, state->offer.digest, sizeof release.digest)) state->received = 0;
    if (release.counter != state->offer.counter) state->tries = 0;
    state->offer = release;
    offer.image = cila_running_image();
    offer.stage = is_offered(offer.image) ? WHOLE : FETCHING;
    offer.started_s = cila_clock_s();
    offer.is_resumed = cila_update_resume(cila, offer.stage == FETCHING ? state->received : 0);
}

/* A board that was flashed for another sensor learns here how to feed the release that it has. */
static void renew_feed(cila_value_t orders) {
    if (state->running.feed.sensor == cila_member.sensor_crc || cila_read_feed(orders, &state->running.feed))
        return;
    state->running.feed.signal = cila_running_image()->signal;
    cila_state_save();
    cila_follow_model();
}

void cila_releases_obey(cila_value_t orders) {
    cila_bytes_t manifest = cila_get_bytes(orders, "release");
    bool is_same = runs_a_release() && manifest.size == state->running.manifest_bytes &&
                   !memcmp(manifest.data, state->running.manifest, manifest.size);
    if (is_same) renew_feed(orders);
    if (is_same || !manifest.size || manifest.size > sizeof offer.manifest) {
        drop_offer();
        return;
    }
    offer.is_trial = cila_get_flag(orders, "trial");
    /* A restarted gateway signs again. That reopens a refusal, but disturbs no release that was admitted. */
    cila_bytes_t signature = cila_get_bytes(cila_field(orders, "board"), "signature");
    uint32_t checksum = cila_crc(0, signature.data, signature.size);
    if (offer.stage && manifest.size == offer.manifest_bytes &&
        !memcmp(manifest.data, offer.manifest, manifest.size) &&
        (offer.stage != REFUSED || checksum == offer.signature))
        return;
    drop_offer();
    offer.signature = checksum;
    memcpy(offer.manifest, manifest.data, offer.manifest_bytes = manifest.size);
    consider(orders);
}

static bool is_missing_a_chunk(void) { return offer.stage == FETCHING && cila->received < state->offer.size; }

bool cila_releases_ask(void) {
    if (!is_missing_a_chunk()) return false;
    cila_writer_t writer = cila_begin_message("Want");
    cila_put_bytes(&writer, "digest", state->offer.digest, sizeof state->offer.digest);
    cila_put_natural(&writer, "offset", cila->received);
    cila_put_natural(&writer, "size", next_chunk_bytes(state->offer.size));
    cila_send(&writer);
    return true;
}

bool cila_releases_receive(cila_value_t chunk) {
    cila_bytes_t digest = cila_get_bytes(chunk, "digest"), data = cila_get_bytes(chunk, "data");
    if (!is_missing_a_chunk() || digest.size != sizeof state->offer.digest ||
        memcmp(digest.data, state->offer.digest, digest.size) ||
        cila_get_natural(chunk, "offset") != cila->received ||
        data.size != next_chunk_bytes(state->offer.size))
        return false;
    cila_status_t status = write_chunk(data.data, data.size);
    offer.fetched += data.size;
    state->received = cila->received;
    if (status)
        refuse(cila_explain(status));
    else if ((sizeof(cila_seal_t) + cila->received) % CHECKPOINT_BYTES == 0)
        cila_state_save();
    return true;
}

static void check_image(void) {
    end_transfer();
    offer.image = cila_update_image(cila);
    if (is_offered(offer.image)) {
        offer.stage = WHOLE;
        return;
    }
    cila_update_resume(cila, state->received = 0);
    if (!offer.is_resumed)
        refuse("The release was damaged or altered: it does not match its signed manifest.");
    offer.is_resumed = false;
}

/* Gives NULL once the try is on record, so that a model which faults cannot restart the board for ever. */
static const char *begin_try(void) {
    if (offer.image->channels != state->offer.feed.channels) return cila_explain(CILA_BAD_IMAGE);
    if (!cila_member.port->has_rate(offer.image->rate_hz))
        return "The board's sensor cannot run at the model's rate.";
    if (state->tries >= MOST_TRIES) return "The board restarted each time that it tried the release.";
    state->tries++;
    state->offer.checksum = offer.is_trial ? 0 : offer.image->checksum;
    return cila_state_save() ? NULL : cila_explain(CILA_FLASH_FAILED);
}

static void start_trial(void) {
    const char *refusal = begin_try();
    if (refusal || (refusal = cila_explain(cila_shadow_start(offer.image, state->offer.counter)))) {
        refuse(refusal);
        return;
    }
    offer.stage = TRIAL;
    state->tries = 0;
    cila_state_save();
}

static void install(void) {
    cila_shadow_stop();
    double started_s = cila_clock_s();
    const char *refusal = begin_try();
    if (!refusal && offer.image != cila_running_image() && (refusal = cila_explain(swap()))) state->tries = 0;
    if (refusal) {
        state->offer.checksum = state->received = 0;
        cila_state_save();
        refuse(refusal);
        cila_follow_model();
        return;
    }
    promote();
    offer.stage = NONE;
    cila_follow_model();
    cila_add_cost("swap", state->running.counter, cila_clock_s() - started_s, state->running.size, 0);
    cila_log_line("Running the fleet's model, which knows %u classes.", cila_running_image()->classes);
}

bool cila_releases_advance(void) {
    if (offer.stage == FETCHING && !is_missing_a_chunk())
        check_image();
    else if (offer.stage == WHOLE && offer.is_trial)
        start_trial();
    else if ((offer.stage == WHOLE || offer.stage == TRIAL) && !offer.is_trial)
        install();
    else
        return false;
    return true;
}

uint32_t cila_release_news(void) {
    return (uint32_t)cila_running_counter() + (offer.stage >= TRIAL ? offer.signature + offer.stage : 0);
}

void cila_put_release(cila_writer_t *writer) {
    if (runs_a_release())
        cila_put_bytes(writer, "release", state->running.manifest, state->running.manifest_bytes);
    if (!offer.stage) return;
    cila_open_map(writer, "update");
    cila_put_bytes(writer, "release", offer.manifest, offer.manifest_bytes);
    cila_put_text(writer, "stage",
                  offer.stage == REFUSED ? "refused"
                  : offer.stage == TRIAL ? "trial"
                                         : "fetching");
    if (offer.stage == REFUSED) cila_put_text(writer, "reason", offer.reason);
    if (offer.stage == TRIAL) cila_put_trial(writer);
    cila_close(writer);
}
