/* Start-up, sleep, SysTick and a queue of received bytes, for any Cortex-M. */
#include "port.h"

#include <string.h>

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER REGISTER(0xE000E100)
#define NVIC_ICER REGISTER(0xE000E180)
#define AIRCR REGISTER(0xE000ED0C)
#define CPACR REGISTER(0xE000ED88)
enum { SYSTICK_RUN_AND_INTERRUPT = 7, SYSTEM_RESET = 0x05FA0004 };

extern uint8_t stack_end[], data_start[], data_end[], data_source[], bss_start[], bss_end[];
int main(void);

/* 11 ms at 115,200 baud. What a longer pause loses, the host sends again. */
static volatile uint8_t queue[128], queued, taken;

static void on_uart(void) {
    uint8_t byte;
    while ((uint8_t)(queued - taken) < sizeof queue) {
        if (!port_receive(&byte)) return;
        queue[queued++ % sizeof queue] = byte;
    }
    NVIC_ICER = 1u << port_uart_irq; /* Full: the UART keeps the next byte until there is room. */
}

bool cortex_receive(uint8_t *byte) {
    if (queued == taken) return false;
    *byte = queue[taken % sizeof queue];
    taken++;
    NVIC_ISER = 1u << port_uart_irq;
    return true;
}

void cortex_print_line(const char *text) {
    while (*text) port_send((uint8_t)*text++);
    port_send('\r');
    port_send('\n');
}

__attribute__((weak)) void port_show_alert(bool is_alerting) { (void)is_alerting; }

void cortex_show_prediction(const cila_prediction_t *prediction) {
    port_show_alert(prediction->is_alerting);
    if (prediction->state_changed)
        cortex_print_line(prediction->state);
    else if (prediction->event.label)
        cortex_print_line(prediction->event.label);
}

void cortex_sleep(void) {
    /* With interrupts masked, a byte cannot slip in between the check and the sleep. */
    __asm__ volatile("cpsid i" ::: "memory");
    if (queued == taken) __asm__ volatile("wfi");
    __asm__ volatile("cpsie i" ::: "memory");
}

static volatile uint32_t wraps;

static void on_systick(void) { wraps++; }

uint32_t cortex_ticks(void) {
    for (;;) {
        uint32_t before = wraps, left = SYST_CVR;
        if (left && before == wraps) return (before << 24) - left; /* At 0 a wrap may not be counted yet. */
    }
}

/* Resetting on a fault is also what takes a board back from a model on trial. */
static void on_fault(void) {
    AIRCR = SYSTEM_RESET;
    for (;;) continue;
}

void on_reset(void) {
#ifdef __ARM_FP
    CPACR |= 0xFu << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    memcpy(data_start, data_source, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    SYST_RVR = (1 << 24) - 1;
    SYST_CVR = 0;
    SYST_CSR = SYSTICK_RUN_AND_INTERRUPT;
    port_start();
    NVIC_ISER = 1u << port_uart_irq;
    main();
    on_fault();
}

/* Only the UART's interrupt is ever enabled, so every one of the first 32 may point at it. */
__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*exceptions[13])(void), (*systick)(void), (*interrupts[32])(void);
} vectors = {stack_end, on_reset, {[0 ... 12] = on_fault}, on_systick, {[0 ... 31] = on_uart}};
