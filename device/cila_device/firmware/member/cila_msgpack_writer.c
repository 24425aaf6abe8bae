#include "cila_msgpack.h"

#include <math.h>
#include <string.h>

enum { FALSE = 0xC2, BYTES_16 = 0xC5, FLOAT_64 = 0xCB, NATURAL_64 = 0xCF, SHORT_TEXT = 0xA0 };
enum { TEXT_16 = 0xDA, ARRAY_16 = 0xDC, MAP_16 = 0xDE };

void cila_append(cila_writer_t *writer, const void *data, uint32_t size) {
    if (writer->at && size <= (uint32_t)(writer->end - writer->at))
        writer->at = (uint8_t *)memcpy(writer->at, data, size) + size;
    else
        writer->at = NULL;
}

static void append_head(cila_writer_t *writer, uint8_t first, uint64_t argument, uint32_t width) {
    uint8_t head[9] = {first};
    for (uint32_t i = width; i; i--, argument >>= 8) head[i] = (uint8_t)argument;
    cila_append(writer, head, 1 + width);
}

static void append_text(cila_writer_t *writer, const char *text) {
    uint32_t size = (uint32_t)strlen(text);
    if (size < 32)
        append_head(writer, (uint8_t)(SHORT_TEXT | size), 0, 0);
    else
        append_head(writer, TEXT_16, size, 2);
    cila_append(writer, text, size);
}

static void count_entries(cila_writer_t *writer, uint32_t more) {
    if (!writer->at || !writer->depth) return;
    uint8_t *count = writer->counts[writer->depth - 1];
    uint32_t total = (count[0] << 8 | count[1]) + more;
    count[0] = (uint8_t)(total >> 8);
    count[1] = (uint8_t)total;
}

static void begin_entry(cila_writer_t *writer, const char *key) {
    count_entries(writer, 1);
    if (key) append_text(writer, key);
}

static void open_as(cila_writer_t *writer, const char *key, uint8_t first) {
    begin_entry(writer, key);
    append_head(writer, first, 0, 2);
    writer->counts[writer->depth++] = writer->at ? writer->at - 2 : NULL;
}

void cila_open_map(cila_writer_t *writer, const char *key) { open_as(writer, key, MAP_16); }
void cila_open_array(cila_writer_t *writer, const char *key) { open_as(writer, key, ARRAY_16); }

void cila_put_natural(cila_writer_t *writer, const char *key, uint64_t value) {
    begin_entry(writer, key);
    append_head(writer, value < 0x80 ? (uint8_t)value : NATURAL_64, value, value < 0x80 ? 0 : 8);
}

void cila_put_number(cila_writer_t *writer, const char *key, double value) {
    uint64_t bits = 0;
    if (isfinite(value)) memcpy(&bits, &value, sizeof bits);
    begin_entry(writer, key);
    append_head(writer, FLOAT_64, bits, 8);
}

void cila_put_flag(cila_writer_t *writer, const char *key, bool value) {
    begin_entry(writer, key);
    append_head(writer, FALSE + value, 0, 0);
}

void cila_put_text(cila_writer_t *writer, const char *key, const char *text) {
    begin_entry(writer, key);
    append_text(writer, text);
}

void cila_put_bytes_header(cila_writer_t *writer, const char *key, uint32_t size) {
    begin_entry(writer, key);
    append_head(writer, BYTES_16, size, 2);
}

void cila_put_bytes(cila_writer_t *writer, const char *key, const void *data, uint32_t size) {
    cila_put_bytes_header(writer, key, size);
    cila_append(writer, data, size);
}

void cila_put_entries(cila_writer_t *writer, uint32_t count, const void *data, uint32_t size) {
    count_entries(writer, count);
    cila_append(writer, data, size);
}
