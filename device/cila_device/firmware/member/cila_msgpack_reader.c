#include "cila_msgpack.h"

#include <math.h>
#include <string.h>

typedef enum { INVALID, NIL, FALSE, TRUE, NATURAL, SIGNED, FLOAT, BYTES, ARRAY, MAP } type_t;

/* The start of a value. Its argument is a number's bits, or else a length. */
typedef struct {
    uint8_t type, width;
    uint64_t argument;
} head_t;

enum { FIRST_LONG = 0xC0, FIRST_NEGATIVE = 0xE0 };
static const struct {
    uint8_t type, width;
} long_forms[FIRST_NEGATIVE - FIRST_LONG] = {
    [0x00] = {NIL, 0},
    [0x02] = {FALSE, 0},
    {TRUE, 0},
    {BYTES, 1},
    {BYTES, 2},
    {BYTES, 4},
    [0x0A] = {FLOAT, 4},
    {FLOAT, 8},
    {NATURAL, 1},
    {NATURAL, 2},
    {NATURAL, 4},
    {NATURAL, 8},
    [0x10] = {SIGNED, 1},
    {SIGNED, 2},
    {SIGNED, 4},
    {SIGNED, 8},
    [0x19] = {BYTES, 1},
    {BYTES, 2},
    {BYTES, 4},
    {ARRAY, 2},
    {ARRAY, 4},
    {MAP, 2},
    {MAP, 4},
};

static const cila_value_t missing;

static uint32_t left(const cila_value_t *value) { return value->at ? (uint32_t)(value->end - value->at) : 0; }

static head_t read_head(cila_value_t *value) {
    if (!left(value)) return (head_t){INVALID, 0, 0};
    uint8_t first = *value->at++;
    if (first < 0x80) return (head_t){NATURAL, 1, first};
    if (first < 0xA0) return (head_t){first < 0x90 ? MAP : ARRAY, 1, first & 0x0F};
    if (first < FIRST_LONG) return (head_t){BYTES, 1, first & 0x1F};
    if (first >= FIRST_NEGATIVE) return (head_t){SIGNED, 1, first};
    head_t head = {long_forms[first - FIRST_LONG].type, long_forms[first - FIRST_LONG].width, 0};
    if (head.width > left(value)) return (head_t){INVALID, 0, 0};
    for (uint32_t i = 0; i < head.width; i++) head.argument = head.argument << 8 | *value->at++;
    return head;
}

/* It counts what is still to come, so that no depth of nesting needs any stack. */
static bool skip(cila_value_t *value, uint64_t count) {
    for (; count; count--) {
        head_t head = read_head(value);
        if (head.type == INVALID || (head.type >= BYTES && head.argument > left(value))) return false;
        if (head.type == BYTES) value->at += head.argument;
        if (head.type >= ARRAY) count += head.type == MAP ? 2 * head.argument : head.argument;
    }
    return true;
}

static cila_value_t unless_nil(cila_value_t value) {
    cila_value_t copy = value;
    return read_head(&copy).type > NIL ? value : missing;
}

static cila_bytes_t as_bytes(cila_value_t value) {
    head_t head = read_head(&value);
    bool is_bytes = head.type == BYTES && head.argument <= left(&value);
    return is_bytes ? (cila_bytes_t){value.at, (uint32_t)head.argument} : (cila_bytes_t){(uint8_t *)"", 0};
}

static bool equals(cila_bytes_t bytes, const char *text) {
    return bytes.size == strlen(text) && !memcmp(bytes.data, text, bytes.size);
}

cila_value_t cila_parse_map(cila_bytes_t bytes) {
    cila_value_t whole = {bytes.data, bytes.data + bytes.size}, start = whole, rest = whole;
    return read_head(&start).type == MAP && skip(&rest, 1) && !left(&rest) ? whole : missing;
}

cila_value_t cila_field(cila_value_t map, const char *key) {
    head_t head = read_head(&map);
    for (uint64_t i = 0; head.type == MAP && i < head.argument; i++) {
        bool is_found = equals(as_bytes(map), key);
        if (!skip(&map, is_found ? 1 : 2)) break;
        if (is_found) return unless_nil(map);
    }
    return missing;
}

cila_value_t cila_item(cila_value_t array, uint32_t index) {
    head_t head = read_head(&array);
    return head.type == ARRAY && index < head.argument && skip(&array, index) ? unless_nil(array) : missing;
}

uint64_t cila_as_natural(cila_value_t value) {
    head_t head = read_head(&value);
    return head.type == NATURAL && head.argument <= INT64_MAX ? head.argument : 0;
}

uint64_t cila_get_natural(cila_value_t map, const char *key) { return cila_as_natural(cila_field(map, key)); }

double cila_get_number(cila_value_t map, const char *key) {
    cila_value_t value = cila_field(map, key);
    head_t head = read_head(&value);
    union {
        uint64_t bits;
        float single;
        double whole;
    } number = {head.argument};
    uint32_t unused_bits = 64 - 8 * head.width;
    if (head.type == NATURAL) return (double)head.argument;
    if (head.type == SIGNED) return (double)((int64_t)(head.argument << unused_bits) >> unused_bits);
    double found = head.type != FLOAT ? 0 : head.width == 4 ? number.single : number.whole;
    return isfinite(found) ? found : 0;
}

bool cila_get_flag(cila_value_t map, const char *key) {
    cila_value_t value = cila_field(map, key);
    return read_head(&value).type == TRUE;
}

cila_bytes_t cila_get_bytes(cila_value_t map, const char *key) { return as_bytes(cila_field(map, key)); }

bool cila_has_text(cila_value_t map, const char *key, const char *text) {
    return equals(cila_get_bytes(map, key), text);
}

bool cila_get_text(cila_value_t map, const char *key, char *text, uint32_t room) {
    cila_bytes_t bytes = cila_get_bytes(map, key);
    uint32_t size = bytes.size < room ? bytes.size : room - 1;
    while (size && size < bytes.size && (bytes.data[size] & 0xC0) == 0x80) size--; /* Within a character. */
    memset(text, 0, room);
    memcpy(text, bytes.data, size);
    return strlen(text) == bytes.size;
}
