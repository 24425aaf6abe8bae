/* The flash that a board lends to Cila: two model slots, then the lessons. */
#ifndef CILA_FLASH_H
#define CILA_FLASH_H

#include "cila_format.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const uint8_t *start; /* Readable as memory, and on a page boundary. */
    uint32_t page_bytes;
    uint32_t slot_bytes, lesson_bytes; /* Whole pages. */
    /* Both return CILA_OK or CILA_FLASH_FAILED, which the call that needed them passes on. */
    cila_status_t (*erase)(void *context, const uint8_t *page);
    /* `to` and `bytes` are multiples of CILA_FLASH_UNIT. No unit is written twice between erases. */
    cila_status_t (*write)(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes);
    void *context;
} cila_flash_t;

/* Both of these read back, since worn flash fails silently. This erases each page that starts in the range.
 */
cila_status_t cila_flash_erase(const cila_flash_t *flash, const uint8_t *from, uint32_t bytes);
cila_status_t cila_flash_write(const cila_flash_t *flash, const uint8_t *to, const void *from,
                               uint32_t bytes);

bool cila_flash_is_blank(const cila_flash_t *flash, const uint8_t *page);

#endif
