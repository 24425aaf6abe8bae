#include "cila_records.h"

#include "cila_crc.h"
#include "cila_member_format.h"
#include "cila_model.h"

#include <string.h>

typedef struct {
    uint32_t checksum; /* Of the rest of this, and then the body. */
    uint32_t format, bytes, unused;
} header_t;
_Static_assert(sizeof(header_t) == CILA_RECORD_HEADER_BYTES, "the header is one unit of flash");

static const header_t *header_at(const cila_records_t *records, uint32_t block) {
    return (const header_t *)(records->start + block * CILA_BLOCK_BYTES);
}

static uint32_t block_of(const cila_records_t *records, const void *body) {
    return (uint32_t)((const uint8_t *)body - records->start) / CILA_BLOCK_BYTES;
}

static uint32_t blocks_for(uint32_t bytes) {
    return cila_round_up(sizeof(header_t) + bytes, CILA_BLOCK_BYTES) / CILA_BLOCK_BYTES;
}

static uint32_t checksum(const header_t *header, const void *body) {
    return cila_crc(cila_record_crc(header, sizeof *header), body, header->bytes);
}

static void occupy(cila_records_t *records, uint32_t block, uint32_t length) {
    while (length) records->lengths[block++] = (uint8_t)length--;
}

void cila_records_open(cila_records_t *records, const cila_flash_t *flash, const uint8_t *start,
                       uint32_t blocks, uint32_t next) {
    *records = (cila_records_t){.flash = flash, .start = start, .blocks = blocks, .next = next % blocks};
    for (uint32_t block = 0; block < blocks; block++) {
        const header_t *header = header_at(records, block);
        uint32_t room = (blocks - block) * CILA_BLOCK_BYTES - sizeof *header;
        if (!records->lengths[block] && header->format == CILA_MEMBER_FORMAT && header->bytes <= room &&
            header->checksum == checksum(header, header + 1))
            occupy(records, block, blocks_for(header->bytes));
    }
}

const void *cila_records_after(const cila_records_t *records, const void *body) {
    for (uint32_t block = body ? block_of(records, body) + 1 : 0; block < records->blocks; block++)
        if (records->lengths[block] && !(block && records->lengths[block - 1] > 1))
            return header_at(records, block) + 1;
    return NULL;
}

uint32_t cila_record_bytes(const void *body) { return ((const header_t *)body - 1)->bytes; }

/* A record starts at a multiple of its own length, so those of one size leave no gaps. */
static bool is_free(const cila_records_t *records, uint32_t place, uint32_t length) {
    for (uint32_t i = 0; i < length; i++)
        if (records->lengths[place * length + i]) return false;
    return true;
}

uint32_t cila_records_room(const cila_records_t *records, uint32_t bytes) {
    uint32_t length = blocks_for(bytes), room = 0;
    for (uint32_t place = 0; place < records->blocks / length; place++)
        room += is_free(records, place, length);
    return room;
}

static bool erase(cila_records_t *records, uint32_t first, uint32_t length) {
    for (uint32_t block = first; block < first + length; block++) {
        const uint8_t *start = (const uint8_t *)header_at(records, block);
        if (!records->is_erased[block] && cila_flash_erase(records->flash, start, CILA_BLOCK_BYTES))
            return false;
        records->is_erased[block] = true;
    }
    return true;
}

static bool write_at(cila_records_t *records, uint32_t block, const void *body, uint32_t bytes) {
    const uint8_t *to = (const uint8_t *)header_at(records, block);
    header_t header = {.format = CILA_MEMBER_FORMAT, .bytes = bytes};
    header.checksum = checksum(&header, body);
    if (!erase(records, block, blocks_for(bytes))) return false;
    memset(records->is_erased + block, false, blocks_for(bytes));
    return !cila_flash_write(records->flash, to + sizeof header, body,
                             cila_round_up(bytes, CILA_FLASH_UNIT)) &&
           !cila_flash_write(records->flash, to, &header, sizeof header);
}

const void *cila_records_add(cila_records_t *records, const void *body, uint32_t bytes) {
    uint32_t length = blocks_for(bytes), places = records->blocks / length;
    for (uint32_t turn = 0; turn < places; turn++) {
        uint32_t place = (records->next / length + turn) % places;
        if (!is_free(records, place, length) || !write_at(records, place * length, body, bytes)) continue;
        occupy(records, place * length, length);
        records->next = (place + 1) * length;
        return header_at(records, place * length) + 1;
    }
    return NULL;
}

void cila_records_remove(cila_records_t *records, const void *body) {
    uint32_t block = block_of(records, body), length = records->lengths[block];
    memset(records->lengths + block, 0, length);
    erase(records, block, length);
}
