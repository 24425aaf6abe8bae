// For an Arduino Nano 33 BLE Sense Rev2, and a model of its accelerometer, its gyroscope or both.
// It prints each gesture that it spots, or each new state of an activity, and lights its LED during an alert.
// What you type in the serial monitor outlasts a reset:
//     wave     teaches the next five gestures, or the last window of an activity, as "wave"
//     -wave    forgets all that was taught as "wave"
//     -        forgets the normal
#include <Arduino_BMI270_BMM150.h>
#include <FlashIAP.h>
#include <cila.h>
#include <cila_channels.h>
#include <cila_image.h>
#include <cila_settings.h>

static const uint32_t TAKES = 5;
static const uint32_t PAGE_BYTES = 4096, SLOT_BYTES = 8 * PAGE_BYTES, LESSON_BYTES = 96 * PAGE_BYTES;
static const int32_t LONGEST_GAP_US =
    250000; // Over a shorter one, such as a lesson's, the last reading is held.

static mbed::FlashIAP chip;
static cila_flash_t flash;
static cila_t cila;
static uint64_t memory[8192]; // The model, the taught classes, and any normal.
static String teaching;       // Cila points at this name while it waits for takes.
static float reading[6];      // In g, then in degrees a second.
static bool has_reading;
static uint32_t due_us;

static cila_status_t erase_page(void *context, const uint8_t *page) {
    return static_cast<mbed::FlashIAP *>(context)->erase((uintptr_t)page, PAGE_BYTES) ? CILA_FLASH_FAILED
                                                                                      : CILA_OK;
}

static cila_status_t write_words(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    return static_cast<mbed::FlashIAP *>(context)->program(from, (uintptr_t)to, bytes) ? CILA_FLASH_FAILED
                                                                                       : CILA_OK;
}

// Lessons and the normal take the end of the flash. False if the sketch reaches that far.
static bool open_flash() {
    if (chip.init()) return false;
    uintptr_t start = chip.get_flash_start() + chip.get_flash_size() - 2 * SLOT_BYTES - LESSON_BYTES;
    flash = {(const uint8_t *)start, PAGE_BYTES, SLOT_BYTES, LESSON_BYTES, erase_page, write_words, &chip};
    return start >= FLASHIAP_APP_ROM_END_ADDR && chip.get_sector_size(start) == PAGE_BYTES;
}

static const char *trouble(cila_status_t status) {
    switch (status) {
    case CILA_BAD_LABEL: return "A class cannot have that name.";
    case CILA_NO_WINDOW: return "There is not yet enough signal.";
    case CILA_TOO_MANY_CLASSES: return "There is no room for another class.";
    case CILA_NO_MEMORY:
    case CILA_NO_ROOM_FOR_NORMAL: return "The model and its normal need a larger `memory`, or larger slots.";
    case CILA_FLASH_FAILED: return "The flash could not be written.";
    default: return "The model or the signal is not valid.";
    }
}

static void tell(cila_status_t status, const char *success) {
    Serial.println(status ? trouble(status) : success);
}

// Drops the samples before a gap.
static void start_afresh() {
    cila_restart(&cila);
    due_us = micros();
}

static void forget(const char *name) {
    if (!*name) return tell(cila_forget_normal(&cila), "Forgotten.");
    for (uint32_t i = 0; i < cila.head.count; i++) {
        const cila_taught_t *taught = cila_head_taught(&cila.head, i);
        if (cila_label_key(taught->label) == cila_label_key(name))
            return tell(cila_relabel(&cila, taught->key, NULL), "Forgotten.");
    }
    Serial.println("Nothing was taught under that name.");
}

static void obey(String line) {
    line.trim();
    if (!line.length()) return;
    if (cila.takes_left) cila_teach_takes(&cila, NULL, 0);
    if (line[0] == '-') {
        forget(line.c_str() + 1);
        return start_afresh();
    }
    teaching = line;
    if (cila_spots_takes(&cila.model))
        tell(cila_teach_takes(&cila, teaching.c_str(), TAKES), "Make the gesture five times, with pauses.");
    else
        tell(cila_teach(&cila, teaching.c_str()), "Learned.");
}

static void show(const cila_prediction_t &prediction) {
    if (prediction.state_changed)
        Serial.println(prediction.state);
    else if (prediction.event.label)
        Serial.println(prediction.event.label);
    if (prediction.alert_changed) Serial.println(prediction.is_alerting ? "Alert began." : "Alert ended.");
    digitalWrite(LED_BUILTIN, prediction.is_alerting ? HIGH : LOW);
}

static void classify() {
    cila_prediction_t prediction;
    bool was_teaching = cila.takes_left;
    cila_status_t status = cila_classify(&cila, &prediction);
    if (status == CILA_OK) show(prediction);
    if (status || (was_teaching && !cila.takes_left)) tell(status, "Learned.");
}

// It repeats, since the serial monitor may open later.
static void halt(const char *reason) {
    for (;; delay(1000)) Serial.println(reason);
}

void setup() {
    pinMode(LED_BUILTIN, OUTPUT);
    Serial.begin(115200);
    if (!IMU.begin()) halt("The sensor does not answer.");
    if (!open_flash()) halt("The flash has no room for lessons; make LESSON_BYTES smaller.");
    cila_config_t config = {};
    config.memory = memory;
    config.memory_bytes = sizeof memory;
    config.image = cila_image;
    config.flash = &flash;
    config.sensitivity = CILA_SENSITIVITY;
    config.settle_s = CILA_SETTLE_S;
    cila_status_t status = cila_begin(&cila, &config);
    if (!cila.model.image || status == CILA_NO_ROOM_FOR_NORMAL) halt(trouble(status));
    if (status) Serial.println(trouble(status));
    start_afresh();
}

void loop() {
    if (Serial.available()) obey(Serial.readStringUntil('\n'));
    if (IMU.accelerationAvailable()) has_reading |= IMU.readAcceleration(reading[0], reading[1], reading[2]);
    if (IMU.gyroscopeAvailable()) IMU.readGyroscope(reading[3], reading[4], reading[5]);
    if (!has_reading) return start_afresh();
    int32_t late_us = (int32_t)(micros() - due_us);
    if (late_us < 0) return;
    if (late_us > LONGEST_GAP_US) start_afresh();
    due_us += (uint32_t)(1e6f / cila.model.image->rate_hz + 0.5f);

    float sample[CILA_CHANNELS];
    for (uint32_t i = 0; i < CILA_CHANNELS; i++)
        sample[i] = reading[cila_channels[i].axis] * cila_channels[i].scale;
    if (cila_push(&cila, sample)) classify();
}
