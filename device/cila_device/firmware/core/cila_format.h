/* Made from cila/microcontroller.py by `python -m cila_device.board.header`. Edit that, not this. */
/* clang-format off */
#ifndef CILA_FORMAT_H
#define CILA_FORMAT_H

#include <stdint.h>

#define CILA_MAX_LABEL_BYTES 63u
#define CILA_FORMAT 1u
#define CILA_REVISION 3u
#define CILA_ANOMALY_REVISION 2u
#define CILA_EVENT_REVISION 3u
#define CILA_EXTENDED_FORMAT 2u
#define CILA_BAUD 115200u
#define CILA_FLASH_UNIT 16u
#define CILA_CHUNK_BYTES 256u
#define CILA_MAX_BODY_BYTES 260u
#define CILA_LABEL_BYTES 64u
#define CILA_IDEMPOTENCY_KEY_BYTES 36u
#define CILA_TILE 4u
#define CILA_TAP_UNIT 8u
#define CILA_KNOWN_MODULUS 101u
#define CILA_MAX_CHANNELS 64u
#define CILA_MAX_FRAMES 4096u
#define CILA_MAX_CLASSES 256u
#define CILA_MAX_WIDTH 512u
#define CILA_MAX_TAPS 4096u
#define CILA_MAX_LAYERS 8u
#define CILA_MAX_LESSONS 256u
#define CILA_MAX_RIVALS 6u
#define CILA_UNKNOWN "unknown"
#define CILA_LESSONS_KEPT 32u
#define CILA_CONTRAST_RATE 0.2f
#define CILA_TAUGHT_CLASS_PENALTY 1.0f
#define CILA_OWN_CLASS_BONUS 1.0f
#define CILA_NORMAL_CENTRES 32u
#define CILA_LESSON_TOLERANCE 2.9f
#define CILA_RUN_WINDOWS 4u
#define CILA_RUN_RATIO 4.0f
#define CILA_LONE_WINDOWS 3u
#define CILA_MERGE_COUNT 32.0f
#define CILA_PRIOR_DISTANCE 0.5f
#define CILA_PRIOR_WINDOWS 3.0f
#define CILA_CAUTION_WINDOWS 20.0f
#define CILA_MAX_ANOMALY 1000000.0f
#define CILA_TAKE_LENGTH 0.6f
#define CILA_CHANGE_EVIDENCE 1.75f
#define CILA_BACKGROUND "background", "_background_noise_", "idle", "noise"
#define CILA_SMOOTHING 0.25f
#define CILA_ALERT_WINDOWS 3u
#define CILA_MAX_LEAD 6u
#define CILA_LEAST_ANOMALY 0.001f

/* The special bytes of a frame. */
typedef enum {
    CILA_SLIP_END = 192,
    CILA_SLIP_ESCAPE = 219,
    CILA_SLIP_ESCAPED_END = 220,
    CILA_SLIP_ESCAPED_ESCAPE = 221,
} cila_slip_t;

/* What a frame is. */
typedef enum {
    CILA_KIND_REPLY = 0,
    CILA_KIND_SAMPLE = 1,
    CILA_KIND_REPORT = 2,
    CILA_KIND_LISTEN = 3,
    CILA_KIND_WINDOW = 4,
    CILA_KIND_CLASSIFY = 5,
    CILA_KIND_TEACH = 6,
    CILA_KIND_FORGET = 7,
    CILA_KIND_WRITE = 8,
    CILA_KIND_TRY = 9,
    CILA_KIND_CONFIRM = 10,
    CILA_KIND_REVERT = 11,
    CILA_KIND_LEARN_NORMAL = 12,
    CILA_KIND_STORE_NORMAL = 13,
    CILA_KIND_FORGET_NORMAL = 14,
    CILA_KIND_RELABEL = 15,
    CILA_KIND_LESSON_CYCLES = 16,
    CILA_KIND_EVENT = 17,
} cila_kind_t;

/* What a frame of a window is: the mean of `step` samples, or the mel powers of twice as many. */
typedef enum {
    CILA_FRONT_END_MOTION = 0,
    CILA_FRONT_END_SOUND = 1,
} cila_front_end_t;

/* How a request or a call went. */
typedef enum {
    CILA_OK = 0,
    CILA_BAD_REQUEST = 1,
    CILA_OUT_OF_ORDER = 2,
    CILA_NO_MODEL = 3,
    CILA_NO_WINDOW = 4,
    CILA_NO_FLASH = 5,
    CILA_NO_MEMORY = 6,
    CILA_NOT_FINITE = 7,
    CILA_BAD_LABEL = 8,
    CILA_TOO_MANY_CLASSES = 9,
    CILA_TOO_LARGE = 10,
    CILA_BAD_IMAGE = 11,
    CILA_OTHER_FORMAT = 12,
    CILA_WRONG_RESULT = 13,
    CILA_FLASH_FAILED = 14,
    CILA_MODEL_TOO_OLD = 15,
    CILA_NO_ROOM_FOR_NORMAL = 16,
} cila_status_t;

/* The header of a frame. A reply has its request's sequence number. */
typedef struct {
    uint8_t kind;
    uint8_t status;
    uint16_t sequence;
} cila_header_t;

/* A board's state. `image` is 0 with no model. `remaining` and the key are its newest lesson's. */
typedef struct {
    uint32_t format;
    uint32_t image;
    uint32_t on_trial;
    uint32_t slot_bytes;
    uint32_t memory_bytes;
    uint32_t memory_used;
    uint32_t lessons;
    uint32_t lesson_room;
    uint32_t remaining;
    char idempotency_key[36];
    uint32_t damaged_lessons;
    uint32_t revision;
    uint32_t normal_centres;
    uint32_t normal_room;
    uint32_t settling;
    uint32_t damaged_normal;
} cila_report_t;

/* The header of the reply to CLASSIFY. The anomaly, the embedding and the nearest label follow. */
typedef struct {
    uint32_t cycles;
    uint32_t known;
    float confidence;
    float distance;
} cila_classification_t;

/* The header of an EVENT. Its label follows. Times count back from the end of the latest window. */
typedef struct {
    float start_ago_s;
    float end_ago_s;
    float confidence;
} cila_event_record_t;

/* What each part of the last lesson took. */
typedef struct {
    uint32_t embedding;
    uint32_t head_step;
    uint32_t storing;
} cila_lesson_cycles_t;

/* The header of one taught window. `remaining` more are to come with the same idempotency key. */
typedef struct {
    uint32_t checksum;
    uint32_t sequence;
    uint32_t signal;
    uint32_t key;
    uint32_t number[2];
    uint32_t remaining;
    char idempotency_key[36];
    char label[64];
} cila_lesson_record_t;

/* The end of a slot that holds a normal. `settling` more windows are to be learned before it is used. */
typedef struct {
    uint32_t checksum;
    uint32_t revision;
    uint32_t signal;
    uint32_t statistics;
    uint32_t centres;
    uint32_t settling;
    uint32_t unused[2];
} cila_normal_record_t;

/* The commit record at the start of a confirmed slot. `image` is the checksum of its image. */
typedef struct {
    uint32_t checksum;
    uint32_t sequence;
    uint32_t image;
    uint32_t unused;
} cila_seal_t;

/* The header of a model. `snapshot` is its ONNX file's CRC; `signal` covers channels, rate and window. */
typedef struct {
    uint32_t checksum;
    uint32_t format;
    uint32_t bytes;
    uint32_t snapshot;
    uint32_t signal;
    uint16_t channels;
    uint16_t window;
    uint16_t rows;
    uint16_t paired;
    uint16_t fft_size;
    uint16_t bands;
    uint16_t layers;
    uint16_t features;
    uint16_t dimensions;
    uint16_t classes;
    uint8_t gravity[4];
    float rate_hz;
    float input_scale;
    float pool_floor;
    float radius;
    float core;
    float compression;
    float unknown_threshold;
    float temperature;
    float known_tolerance;
} cila_image_t;

/* Follows the header of an image of `EXTENDED_FORMAT`. */
typedef struct {
    uint16_t front_end;
    uint16_t step;
    uint16_t hop;
    uint16_t longest_wait;
    uint16_t spacing;
    uint16_t lessons;
    uint32_t normal_centres;
    float presence_bias;
} cila_extension_t;

/* The FFT bins in which a mel filter has weights. */
typedef struct {
    uint16_t first;
    uint16_t count;
} cila_mel_band_t;

/* A class and its name. Labels with one `key` are one class. */
typedef struct {
    uint32_t key;
    char label[64];
} cila_class_t;

/* A series that gets features: the three channels of its sensor, and its noise floor as a variance. */
typedef struct {
    uint8_t sensor[3];
    uint8_t vertical;
    float floor;
} cila_feature_row_t;

/* The header of a convolution. `padding` steps of `zero_point` come before the input. */
typedef struct {
    uint16_t inputs;
    uint16_t outputs;
    uint16_t steps_in;
    uint16_t steps_out;
    uint8_t kernel;
    uint8_t stride;
    uint8_t padding;
    uint8_t zero_point;
    float output_scale;
} cila_layer_t;

/* Ends a tile. An output is (sum + bias) * scale, rounded to even and clamped to a byte. */
typedef struct {
    int32_t bias[4];
    float scale[4];
} cila_requant_t;

/* The header of the tables behind `anomaly`, which follow the last layer. */
typedef struct {
    uint32_t revision;
    uint32_t statistics;
    uint32_t regions;
    float device_threshold;
} cila_novelty_t;

/* Some centres of one class: the squared distance, in levels, at which a window is outside each. */
typedef struct {
    float thresholds[4];
} cila_region_t;

/* One statistic of a region's centres. A window's level is (statistic - origin) * weight. */
typedef struct {
    float origin;
    float weight;
    int8_t levels[4];
} cila_region_row_t;

#endif
