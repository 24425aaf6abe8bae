/* Made by `python -m cila_device.board.member.header`. Edit what that reads, not this. */
/* clang-format off */
#ifndef CILA_MEMBER_FORMAT_H
#define CILA_MEMBER_FORMAT_H

#include <stdint.h>

#define CILA_MEMBER_FORMAT 1u
#define CILA_SETTINGS_BYTES 4096u
#define CILA_MAX_SENSOR_CHANNELS 16u
#define CILA_UP_FRAME_BYTES 13312u
#define CILA_EMULATED_SETTINGS_AT 2097152u
#define CILA_EMULATED_WIRING_AT 4194304u
#define CILA_QUEUE_VALUES 65536u
#define CILA_FRAME_FORMAT 1u
#define CILA_RELEASE_FORMAT 1u
#define CILA_RELEASE_SIGNATURE_BYTES 64u
#define CILA_MAX_PEERS 8u
#define CILA_BLOCK_WINDOWS 8u
#define CILA_MAX_EVENTS 8u
#define CILA_MAX_TAKES 64u
#define CILA_MAX_MANIFEST_BYTES 1024u

/* All that a member is flashed with. Text ends in a zero. `device` is empty if it runs alone. */
typedef struct {
    uint32_t checksum;
    uint32_t format;
    float rate_hz;
    float settle_s;
    float sensitivity;
    float power_w;
    uint16_t channels;
    uint16_t window;
    uint16_t signal_bytes;
    uint16_t broker_port;
    uint8_t feed[16];
    uint8_t signal[512];
    char wifi_name[36];
    char wifi_password[68];
    char device[64];
    char fleet[16];
    uint8_t secret[32];
    uint8_t board_key[65];
    uint8_t is_pinned;
    char hosts[510];
    char username[128];
    char password[128];
    char ca[2488];
} cila_member_settings_t;

/* Memory that the emulator shares with its host, in place of a sensor, a power switch and a meter. */
typedef struct {
    uint8_t seed[64];
    uint32_t starts;
    uint32_t flash_operations;
    uint32_t reset_at;
    uint32_t busy_us;
    uint32_t network_bytes;
    uint32_t stack_bytes;
    float rate_hz;
    uint32_t queued;
    uint32_t taken;
    float queue[65536];
} cila_wiring_t;

#endif
