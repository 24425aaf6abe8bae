// For an Arduino Nano 33 BLE Sense Rev2, and a model of ax, ay, az, gx, gy, gz recorded with its sensor.
// It prints each gesture that it spots, or each new state of an activity, and lights its LED during an alert.
// Type a name in the serial monitor to teach it the next five gestures, or the last window of an activity.
#include <Arduino_BMI270_BMM150.h>
#include <cila.h>
#include <cila_image.h>
#include <cila_settings.h>

static const uint32_t TAKES = 5;

static cila_t cila;
static uint64_t memory[8192]; // The model, the taught classes, and any normal.
static String names[16];      // With no flash to copy them to, Cila points at these.
static float sample[6];
static unsigned long due_us;

static void teach(String name) {
    name.trim();
    for (String &kept : names) {
        if (kept.length() && kept != name) continue;
        if (!kept.length()) kept = name;
        if (!cila_spots_takes(&cila.model))
            Serial.println(cila_teach(&cila, kept.c_str()) == CILA_OK ? "Learned." : "Not learned.");
        else if (cila_teach_takes(&cila, kept.c_str(), TAKES) == CILA_OK)
            Serial.println("Make the gesture five times, with pauses.");
        else
            Serial.println("A gesture cannot have that name.");
        return;
    }
    Serial.println("There is no room for another name.");
}

static void show(const cila_prediction_t &prediction) {
    if (prediction.state_changed)
        Serial.println(prediction.state);
    else if (prediction.event.label)
        Serial.println(prediction.event.label);
    if (prediction.alert_changed) Serial.println(prediction.is_alerting ? "Alert began." : "Alert ended.");
    digitalWrite(LED_BUILTIN, prediction.is_alerting ? HIGH : LOW);
}

void setup() {
    pinMode(LED_BUILTIN, OUTPUT);
    Serial.begin(115200);
    cila_config_t config = {};
    config.memory = memory;
    config.memory_bytes = sizeof memory;
    config.image = cila_image;
    config.sensitivity = CILA_SENSITIVITY;
    config.settle_s = CILA_SETTLE_S;
    while (!IMU.begin()) Serial.println("The sensor does not answer.");
    while (cila_begin(&cila, &config) != CILA_OK || cila.model.image->channels != 6)
        Serial.println("The model needs other channels, or more memory.");
    due_us = micros();
}

void loop() {
    if (Serial.available()) teach(Serial.readStringUntil('\n'));
    if (IMU.accelerationAvailable()) IMU.readAcceleration(sample[0], sample[1], sample[2]);
    if (IMU.gyroscopeAvailable()) IMU.readGyroscope(sample[3], sample[4], sample[5]);
    if ((int32_t)(micros() - due_us) < 0) return;
    due_us += (unsigned long)(1e6f / cila.model.image->rate_hz);

    if (!cila_push(&cila, sample)) return;
    cila_prediction_t prediction;
    bool was_teaching = cila.takes_left, succeeded = cila_classify(&cila, &prediction) == CILA_OK;
    if (succeeded) show(prediction);
    if (was_teaching && !cila.takes_left) Serial.println(succeeded ? "Learned." : "Not learned.");
}
