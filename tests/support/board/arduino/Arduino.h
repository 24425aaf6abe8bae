// As much of Arduino as the example sketch uses. Each line of standard input is something typed, or else a
// time in microseconds and the sensor's reading from then on.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>

struct String : std::string {
    void trim() { erase(find_last_not_of(" \r") + 1); }
};

static String typed;
static float sensed[6];
static bool has_sensed;
static uint64_t now_us;
static uint32_t micros() { return now_us - 3000000; } // It wraps around after three seconds.
static void delay(unsigned long) { exit(0); }         // Only a sketch that has halted calls it.

enum { LOW, HIGH, OUTPUT, LED_BUILTIN };
static int led;
static void pinMode(int, int) {}
static void digitalWrite(int, int level) {
    if (level != led) std::cout << (level ? "(lit)" : "(dark)") << "\n";
    led = level;
}

static struct {
    void begin(long) {}
    void println(const char *text) { std::cout << text << "\n"; }
    bool available() { return !typed.empty(); }
    String readStringUntil(char) {
        String text;
        text.swap(typed);
        return text;
    }
} Serial;

void setup(), loop();

// Readings that come while the sketch waits for its flash are lost.
int main() {
    setup();
    for (std::string line; getline(std::cin, line);) {
        std::istringstream values(line);
        uint64_t at_us = now_us;
        if (!isdigit(line[0]))
            typed.assign(line);
        else if (values >> at_us && at_us >= now_us)
            for (float &value : sensed) values >> value;
        else
            continue;
        has_sensed |= isdigit(line[0]);
        now_us = at_us;
        for (int turn = 0; turn < 32; turn++) loop();
    }
}
