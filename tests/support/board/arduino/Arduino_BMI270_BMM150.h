// The Nano 33 BLE Sense Rev2's sensor, which reads in g and in degrees a second.
#pragma once
#include "Arduino.h"

static struct {
    int begin() { return 1; }
    int accelerationAvailable() { return has_sensed; }
    int gyroscopeAvailable() { return has_sensed; }
    int readAcceleration(float &x, float &y, float &z) {
        return x = sensed[0], y = sensed[1], z = sensed[2], 1;
    }
    int readGyroscope(float &x, float &y, float &z) { return x = sensed[3], y = sensed[4], z = sensed[5], 1; }
} IMU;
