/* MessagePack, read where it lies and written into one buffer. There are no extension types. */
#ifndef CILA_MSGPACK_H
#define CILA_MSGPACK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    uint32_t size;
} cila_bytes_t;

/* One encoded value. If it is missing, or of another type, it reads as zero, false or empty. */
typedef struct {
    const uint8_t *at, *end;
} cila_value_t;

/* The map that fills `bytes`. It is missing unless all of it is well formed. */
cila_value_t cila_parse_map(cila_bytes_t bytes);
cila_value_t cila_field(cila_value_t map, const char *key);
cila_value_t cila_item(cila_value_t array, uint32_t index);
static inline bool cila_is_present(cila_value_t value) { return value.at; } /* Nil is not. */

uint64_t cila_as_natural(cila_value_t value);
uint64_t cila_get_natural(cila_value_t map, const char *key);
double cila_get_number(cila_value_t map, const char *key); /* It is always finite. */
bool cila_get_flag(cila_value_t map, const char *key);
cila_bytes_t cila_get_bytes(cila_value_t map, const char *key); /* Or text. */
bool cila_has_text(cila_value_t map, const char *key, const char *text);
/* Copies as many whole characters as fit before a zero. False if that is not all of them. */
bool cila_get_text(cila_value_t map, const char *key, char *text, uint32_t room);

typedef struct {
    uint8_t *at, *end;  /* `at` is NULL once something did not fit. */
    uint8_t *counts[5]; /* Of the maps and arrays that are open. */
    uint32_t depth;
} cila_writer_t;

/* Each adds one entry to what was opened last. In an array, and for the outermost value, `key` is NULL. */
void cila_open_map(cila_writer_t *writer, const char *key);
void cila_open_array(cila_writer_t *writer, const char *key);
void cila_put_natural(cila_writer_t *writer, const char *key, uint64_t value);
void cila_put_number(cila_writer_t *writer, const char *key, double value); /* 0 if it is not finite. */
void cila_put_flag(cila_writer_t *writer, const char *key, bool value);
void cila_put_text(cila_writer_t *writer, const char *key, const char *text);
/* The caller then appends that many bytes. */
void cila_put_bytes_header(cila_writer_t *writer, const char *key, uint32_t size);
void cila_put_bytes(cila_writer_t *writer, const char *key, const void *data, uint32_t size);
/* Adds `count` entries that are already encoded. */
void cila_put_entries(cila_writer_t *writer, uint32_t count, const void *data, uint32_t size);
void cila_append(cila_writer_t *writer, const void *data, uint32_t size);
static inline void cila_close(cila_writer_t *writer) { writer->depth--; }

#endif
