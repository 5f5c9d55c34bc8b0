/* The signature and the record's head that make a packet a .stapes file. docs/formats/stapes-file.md specifies them. */
#include "internal.h"

#define MOST_PACKET_BYTES (UINT32_C(1) << 27)
#define ALL_48_BITS ((UINT64_C(1) << 48) - 1)

static uint32_t crc32_of(const uint8_t *bytes, size_t length) {
    uint32_t crc = UINT32_MAX;
    while (length--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc;
}

static uint8_t *put(uint8_t *to, uint64_t value, int bytes) {
    for (int at = bytes - 1; at >= 0; at--, value >>= 8) to[at] = (uint8_t)value;
    return to + bytes;
}

stapes_status stapes_file_head(uint8_t head[STAPES_FILE_HEAD_BYTES], const stapes_clip *clip, const uint8_t *packet,
                               size_t length) {
    if (!head || !clip || !packet || !length || length > MOST_PACKET_BYTES || !clip->duration_us ||
        clip->unix_ms > ALL_48_BITS || clip->start_us > ALL_48_BITS)
        return STAPES_BAD_ARGUMENT;
    uint8_t *record = put(head, UINT64_C(0x8953545001), 5);
    uint8_t *at = put(record, 0xD31E00, 3); /* the sync mark, and no flags */
    at = put(at, length, 4);
    at = put(at, clip->stream, 8);
    at = put(at, clip->sequence, 4);
    at = put(at, clip->unix_ms ? clip->unix_ms : ALL_48_BITS, 6);
    at = put(at, clip->start_us, 6);
    at = put(at, clip->duration_us, 4);
    at = put(at, crc32_of(packet, length), 4);
    put(at, crc32_of(record, (size_t)(at - record)), 4);
    return STAPES_OK;
}
