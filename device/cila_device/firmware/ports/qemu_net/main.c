/* qemu-m4 as a member of a fleet, over its emulated Ethernet. The host plays the sensor through `wiring`. */
#include "cila_member.h"
#include "lan9118.h"
#include "port.h"

#include <lwip/dhcp.h>
#include <lwip/init.h>
#include <lwip/timeouts.h>
#include <mbedtls/ctr_drbg.h>
#include <netif/ethernet.h>
#include <string.h>

#define TIMER_CTRL REGISTER(0x40000000)
#define TIMER_RELOAD REGISTER(0x40000008)
#define TIMER_INTCLEAR REGISTER(0x4000000C)
#define NVIC_ISER REGISTER(0xE000E100)
#define NVIC_ICER REGISTER(0xE000E180)
#define NVIC_ICPR REGISTER(0xE000E280)
enum { TIMER_IRQ = 8, TIMER_RUNS_AND_INTERRUPTS = 9, TICKS_PER_US = 25, LONGEST_SLEEP_US = 20000 };

#define SETTINGS ((const cila_member_settings_t *)(store_start + CILA_EMULATED_SETTINGS_AT))
#define WIRING ((volatile cila_wiring_t *)(store_start + CILA_EMULATED_WIRING_AT))
extern const uint32_t stack_start[], stack_end[];

static struct netif interface;
static mbedtls_ctr_drbg_context generator;

static uint64_t now_us(void) {
    static uint64_t ticks;
    ticks += cortex_ticks() - (uint32_t)ticks;
    return ticks / TICKS_PER_US;
}

u32_t sys_now(void) { return (u32_t)(now_us() / 1000); }

/* The machine has no source of entropy, so the host gives a seed. */
static int give_seed(void *unused, unsigned char *bytes, size_t count) {
    (void)unused;
    for (size_t i = 0; i < count; i++) bytes[i] = WIRING->seed[i % sizeof WIRING->seed];
    return 0;
}

static void draw(void *bytes, uint32_t count) {
    if (mbedtls_ctr_drbg_random(&generator, bytes, count)) __builtin_trap();
}

uint32_t port_random_word(void) {
    uint32_t word;
    draw(&word, sizeof word);
    return word;
}

/* The operation at `reset_at` is left half done. A fault resets the board. */
static bool is_cut(void) { return ++WIRING->flash_operations == WIRING->reset_at; }

static cila_status_t erase(void *context, const uint8_t *page) {
    if (!is_cut()) return port_flash.erase(context, page);
    memset((uint8_t *)page + port_flash.page_bytes / 2, 0xFF, port_flash.page_bytes / 2);
    __builtin_trap();
}

static cila_status_t write(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    if (!is_cut()) return port_flash.write(context, to, from, bytes);
    port_flash.write(context, to, from, bytes / 2);
    __builtin_trap();
}

static cila_reading_t read_sample(float *sample, uint32_t *lost) {
    uint32_t taken = WIRING->taken;
    if (taken == WIRING->queued) return CILA_READING_NONE;
    __sync_synchronize();
    for (uint32_t i = 0; i < SETTINGS->channels; i++) sample[i] = WIRING->queue[taken++ % CILA_QUEUE_VALUES];
    WIRING->taken = taken;
    *lost = 0;
    return CILA_READING_SAMPLE;
}

static bool has_rate(float rate_hz) { return rate_hz >= 1 && rate_hz <= 1000; } /* As a Pico's sensors. */

static void set_rate(float rate_hz) {
    WIRING->taken = WIRING->queued;
    WIRING->rate_hz = rate_hz;
}

static bool poll_network(void) {
    lan9118_poll(&interface);
    sys_check_timeouts();
    return dhcp_supplied_address(&interface);
}

/* Until a packet or the timer. With interrupts masked, they end the sleep but need no handler. */
static void sleep(void) {
    const uint32_t *deepest = stack_start, wakers = 1u << LAN9118_IRQ | 1u << TIMER_IRQ;
    while (!*deepest) deepest++; /* RAM began as zeros. */
    WIRING->stack_bytes = 4 * (uint32_t)(stack_end - deepest);
    __asm__ volatile("cpsid i" ::: "memory");
    NVIC_ICPR = wakers;
    NVIC_ISER = wakers;
    __asm__ volatile("wfi");
    NVIC_ICER = wakers;
    TIMER_INTCLEAR = 1;
    __asm__ volatile("cpsie i" ::: "memory");
}

int main(void) {
    uint32_t start = ++WIRING->starts;
    mbedtls_ctr_drbg_init(&generator);
    mbedtls_ctr_drbg_seed(&generator, give_seed, NULL, (const uint8_t *)&start, sizeof start);
    TIMER_RELOAD = LONGEST_SLEEP_US * TICKS_PER_US;
    TIMER_CTRL = TIMER_RUNS_AND_INTERRUPTS;
    lwip_init();
    netif_set_default(netif_add_noaddr(&interface, NULL, lan9118_start, ethernet_input));
    netif_set_up(&interface);
    dhcp_start(&interface);

    cila_flash_t flash = port_flash;
    flash.erase = erase;
    flash.write = write;
    const cila_image_t *image = (const cila_image_t *)(SETTINGS + 1);
    const cila_port_t port = {.settings = SETTINGS,
                              .image = image->bytes ? image : NULL,
                              .flash = &flash,
                              .record_bytes = 384 * 1024,
                              .memory = memory_start,
                              .memory_bytes = (uint32_t)(memory_end - memory_start),
                              .model_bytes = 48 * 1024,
                              .trial_bytes = 20 * 1024,
                              .now_us = now_us,
                              .random = draw,
                              .read_sample = read_sample,
                              .has_rate = has_rate,
                              .set_rate = set_rate,
                              .poll_network = poll_network,
                              .predicted = cortex_show_prediction,
                              .log = cortex_print_line};
    if (cila_member_begin(&port)) {
        cortex_print_line("The settings are damaged, or a window of this signal does not fit the memory.");
        for (;;) sleep();
    }
    for (;; sleep()) {
        uint64_t woke_us = now_us();
        while (cila_member_step()) continue;
        WIRING->busy_us += (uint32_t)(now_us() - woke_us);
        WIRING->network_bytes = lan9118_bytes;
    }
}
