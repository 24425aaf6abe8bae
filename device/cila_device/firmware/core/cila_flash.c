#include "cila_flash.h"

#include <string.h>

/* Erased flash is all ones on most chips, and all zeros on some. */
bool cila_flash_is_blank(const cila_flash_t *flash, const uint8_t *page) {
    return (*page == 0 || *page == UINT8_MAX) && !memcmp(page, page + 1, flash->page_bytes - 1);
}

cila_status_t cila_flash_erase(const cila_flash_t *flash, const uint8_t *from, uint32_t bytes) {
    uint32_t page = flash->page_bytes, offset = (uint32_t)(from - flash->start);
    for (uint32_t at = (offset + page - 1) / page * page; at < offset + bytes; at += page) {
        cila_status_t status = flash->erase(flash->context, flash->start + at);
        if (status) return status;
        if (!cila_flash_is_blank(flash, flash->start + at)) return CILA_FLASH_FAILED;
    }
    return CILA_OK;
}

cila_status_t cila_flash_write(const cila_flash_t *flash, const uint8_t *to, const void *from,
                               uint32_t bytes) {
    cila_status_t status = flash->write(flash->context, to, from, bytes);
    return status == CILA_OK && memcmp(to, from, bytes) ? CILA_FLASH_FAILED : status;
}
