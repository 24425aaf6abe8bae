// As much of Arduino as the example sketch uses. Each line of standard input is a sample or something typed.
#include <iostream>
#include <sstream>
#include <string>

struct String : std::string {
    void trim() { erase(find_last_not_of(" \r") + 1); }
};

static String typed;
static float reading[6];
static unsigned long now_us;
static unsigned long micros() { return now_us; }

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

static struct {
    bool begin() { return true; }
    bool accelerationAvailable() { return true; }
    bool gyroscopeAvailable() { return true; }
    void readAcceleration(float &x, float &y, float &z) { x = reading[0], y = reading[1], z = reading[2]; }
    void readGyroscope(float &x, float &y, float &z) { x = reading[3], y = reading[4], z = reading[5]; }
} IMU;

void setup(), loop();

int main() {
    setup();
    now_us -= 20000;
    for (std::string line; getline(std::cin, line); loop()) {
        if (isalpha(line[0])) {
            typed.assign(line);
            continue;
        }
        std::istringstream values(line);
        for (float &value : reading) values >> value;
        now_us += 20000;
    }
}
