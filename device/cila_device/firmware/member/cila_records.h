/* Records in a region of flash. Each has whole blocks to itself, so adding or removing one moves no other.
 * Its header is written last, so wherever the power fails, a record is whole or is not there. */
#ifndef CILA_RECORDS_H
#define CILA_RECORDS_H

#include "cila_flash.h"

enum { CILA_BLOCK_BYTES = 4096, CILA_MAX_BLOCKS = 224, CILA_RECORD_HEADER_BYTES = 16 };

typedef struct {
    const cila_flash_t *flash;
    const uint8_t *start;
    uint32_t blocks;
    uint32_t next;                    /* Free blocks are taken in turn from here, which spreads the wear. */
    uint8_t lengths[CILA_MAX_BLOCKS]; /* For each block, the blocks from there to its record's end. */
    bool is_erased[CILA_MAX_BLOCKS];  /* Since the start. A block that a power cut left may only look so. */
} cila_records_t;

void cila_records_open(cila_records_t *records, const cila_flash_t *flash, const uint8_t *start,
                       uint32_t blocks, uint32_t next);

/* The body of the next record in the region, or of the first after NULL. `body` may have been removed. */
const void *cila_records_after(const cila_records_t *records, const void *body);
uint32_t cila_record_bytes(const void *body);

/* How many more of this size fit. */
uint32_t cila_records_room(const cila_records_t *records, uint32_t bytes);

/* `body` is in RAM, aligned, and readable up to a multiple of CILA_FLASH_UNIT. Gives the copy, or NULL. */
const void *cila_records_add(cila_records_t *records, const void *body, uint32_t bytes);

/* It erases all of the record, which may be someone's signal. */
void cila_records_remove(cila_records_t *records, const void *body);

#endif
