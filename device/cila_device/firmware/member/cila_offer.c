/* What a release must be for the board to fetch it: signed, this fleet's, newer, and fit for the board. */
#include "cila_member_internal.h"

#include <mbedtls/ecdsa.h>
#include <mbedtls/sha256.h>
#include <string.h>

const char cila_try_later[] = "";

static const char *check_signature(cila_bytes_t manifest, cila_bytes_t signature) {
    static const uint8_t context[] = "cila release"; /* With its zero. */
    const uint8_t *key = cila_member.settings->board_key;
    uint8_t digest[32];
    mbedtls_sha256_context hash;
    mbedtls_sha256_init(&hash);
    mbedtls_sha256_starts(&hash, false);
    mbedtls_sha256_update(&hash, context, sizeof context);
    mbedtls_sha256_update(&hash, manifest.data, manifest.size);
    mbedtls_sha256_finish(&hash, digest);

    mbedtls_ecdsa_context ecdsa;
    mbedtls_ecdsa_init(&ecdsa);
    int error = mbedtls_ecp_group_load(&ecdsa.grp, MBEDTLS_ECP_DP_SECP256R1);
    if (!error)
        error =
            mbedtls_ecp_point_read_binary(&ecdsa.grp, &ecdsa.Q, key, sizeof cila_member.settings->board_key);
    if (!error)
        error = mbedtls_ecdsa_read_signature(&ecdsa, digest, sizeof digest, signature.data, signature.size);
    mbedtls_ecdsa_free(&ecdsa);
    if (error == MBEDTLS_ERR_MPI_ALLOC_FAILED || error == MBEDTLS_ERR_ECP_ALLOC_FAILED) return cila_try_later;
    return error ? "The release is forged: this fleet's key did not sign it." : NULL;
}

const char *cila_read_feed(cila_value_t orders, cila_feed_t *feed) {
    static char problem[CILA_REASON_BYTES];
    cila_value_t board = cila_field(orders, "board");
    cila_bytes_t order = cila_get_bytes(board, "order");
    cila_get_text(board, "problem", problem, sizeof problem);
    bool is_valid = !*problem && order.size && order.size <= CILA_MAX_SENSOR_CHANNELS;
    for (uint32_t i = 0; is_valid && i < order.size; i++)
        is_valid = order.data[i] < cila_member.sensor->channels;
    if (!is_valid) return *problem ? problem : "The gateway did not say which channels the model takes.";
    *feed = (cila_feed_t){.sensor = cila_member.sensor_crc, .channels = order.size};
    memcpy(feed->order, order.data, order.size);
    return NULL;
}

const char *cila_admit(cila_value_t orders, cila_release_t *release) {
    cila_bytes_t manifest = cila_get_bytes(orders, "release");
    cila_value_t board = cila_field(orders, "board");
    if (!cila_is_present(board)) return "The gateway signs no releases for boards; upgrade Cila there.";
    const char *refusal = check_signature(manifest, cila_get_bytes(board, "signature"));
    if (refusal) return refusal;

    const char *unreadable = "The release is unreadable; if its gateway is newer, flash the board again.";
    if (manifest.size <= CILA_RELEASE_SIGNATURE_BYTES || manifest.size > sizeof release->manifest)
        return unreadable;
    cila_value_t body = cila_parse_map((cila_bytes_t){manifest.data + CILA_RELEASE_SIGNATURE_BYTES,
                                                      manifest.size - CILA_RELEASE_SIGNATURE_BYTES});
    if (cila_get_natural(body, "format") != CILA_RELEASE_FORMAT) return unreadable;
    if (!cila_has_text(body, "fleet", cila_member.settings->fleet))
        return "The release is foreign: it names another fleet. Enrol again to change fleets.";
    /* A board whose model was damaged or replaced may take its last release again. */
    uint64_t counter = cila_get_natural(body, "counter");
    if (counter < cila_member.state.running.counter || counter <= cila_running_counter())
        return "The release is older than the one that the board has run.";

    cila_value_t image = cila_field(body, "image");
    cila_bytes_t digest = cila_get_bytes(image, "digest");
    uint64_t size = cila_get_natural(image, "size");
    if (digest.size != sizeof release->digest)
        return "The release has no image for a microcontroller; its model may be too large.";
    if (size > cila_update_room(&cila_member.cila)) return cila_explain(CILA_TOO_LARGE);
    if (size < sizeof(cila_image_t) || size % CILA_FLASH_UNIT) return cila_explain(CILA_BAD_IMAGE);
    *release = (cila_release_t){.counter = counter, .size = (uint32_t)size, .manifest_bytes = manifest.size};
    memcpy(release->digest, digest.data, digest.size);
    memcpy(release->manifest, manifest.data, manifest.size);
    return cila_read_feed(orders, &release->feed);
}
