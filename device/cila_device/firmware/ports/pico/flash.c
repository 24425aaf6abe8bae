/* Writing the flash that the code runs from. */
#include "port.h"

#include <hardware/flash.h>
#include <hardware/structs/nvic.h>
#include <hardware/sync.h>
#include <string.h>

#define IRQ_WORDS ((NUM_IRQS + 31) / 32)

/* The SDK's flash_safe_execute would stop the sensor too, and its irq_set_enabled drops what is pending. */
static void pause_other_interrupts(uint32_t paused[IRQ_WORDS]) {
    uint32_t state = save_and_disable_interrupts();
    for (uint32_t word = 0; word < IRQ_WORDS; word++) {
        uint32_t spared = word == sensor_irq() / 32 ? 1u << sensor_irq() % 32 : 0;
        paused[word] = ((io_rw_32 *)&nvic_hw->iser)[word] & ~spared;
        ((io_rw_32 *)&nvic_hw->icer)[word] = paused[word];
    }
    __dsb();
    __isb();
    restore_interrupts(state);
}

static void resume_interrupts(const uint32_t paused[IRQ_WORDS]) {
    for (uint32_t word = 0; word < IRQ_WORDS; word++) ((io_rw_32 *)&nvic_hw->iser)[word] = paused[word];
}

/* The chip reports no failures, so the core reads everything back. */
static cila_status_t erase(__unused void *context, const uint8_t *sector) {
    uint32_t paused[IRQ_WORDS];
    pause_other_interrupts(paused);
    flash_range_erase((uintptr_t)sector - XIP_BASE, FLASH_SECTOR_SIZE);
    resume_interrupts(paused);
    return CILA_OK;
}

/* The SDK programs whole pages of 256 bytes, from RAM. Programming only clears bits, so ones leave the rest
 * of a page as it is. `from` may itself be in flash. */
static cila_status_t program(__unused void *context, const uint8_t *to, const uint32_t *from,
                             uint32_t bytes) {
    uint8_t page[FLASH_PAGE_SIZE];
    uint32_t paused[IRQ_WORDS];
    for (uint32_t done = 0, count; done < bytes; done += count) {
        uint32_t offset = (uintptr_t)to - XIP_BASE + done, skipped = offset % sizeof page;
        count = MIN(bytes - done, sizeof page - skipped);
        memset(page, 0xFF, sizeof page);
        memcpy(page + skipped, (const uint8_t *)from + done, count);
        pause_other_interrupts(paused);
        flash_range_program(offset - skipped, page, sizeof page);
        resume_interrupts(paused);
    }
    return CILA_OK;
}

const cila_flash_t port_flash = {.start = (const uint8_t *)(XIP_BASE + STORE_AT),
                                 .page_bytes = FLASH_SECTOR_SIZE,
                                 .slot_bytes = SLOT_BYTES,
                                 .lesson_bytes = LESSON_BYTES,
                                 .erase = erase,
                                 .write = program};
