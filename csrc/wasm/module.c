/* The encoders as a WebAssembly module that imports nothing. It holds one clip at a time, in static memory.
 * docs/guides/firmware.md lists its exports. */
#include "stapes.h"

#define EXPORT(name) __attribute__((export_name(#name))) name
#define INPUT_SAMPLES 16384
#define HELD_MILLISECONDS 60000 /* a longer mel clip is coded as it arrives */

static union {
    stapes_digest_encoder digest;
    stapes_mel_encoder mel;
} encoder;
static stapes_mel_span spans[STAPES_MEL_SPANS(HELD_MILLISECONDS)];
static float samples[INPUT_SAMPLES];
static uint8_t bytes[STAPES_FILE_HEAD_BYTES + STAPES_MEL_BYTES(3000, STAPES_MEL_LONGEST)];
static uint8_t *const packet_bytes = bytes + STAPES_FILE_HEAD_BYTES;
static struct {
    int is_mel;
    uint32_t rate, max_bytes, samples;
    size_t length;
} clip;

float *EXPORT(input)(void) { return samples; }
int EXPORT(input_capacity)(void) { return INPUT_SAMPLES; }
uint8_t *EXPORT(packet)(void) { return packet_bytes; }
uint8_t *EXPORT(file)(void) { return bytes; }
const char *EXPORT(explain)(int result) { return stapes_explain((stapes_status)-result); }

/* Each of the rest returns a negative status if it fails. */

int EXPORT(begin_digest)(uint32_t rate, uint32_t max_bytes) {
    clip.is_mel = 0, clip.rate = rate, clip.max_bytes = max_bytes, clip.samples = 0, clip.length = 0;
    int status = (int)stapes_digest_begin(&encoder.digest, rate);
    return -(max_bytes < STAPES_DIGEST_MIN_BYTES ? STAPES_SMALL_BUFFER : status);
}

int EXPORT(begin_mel)(uint32_t rate, uint32_t count, uint32_t bitrate) {
    stapes_mel_settings settings = {
        rate, count, bitrate, spans, sizeof spans / sizeof *spans, packet_bytes, sizeof bytes - STAPES_FILE_HEAD_BYTES};
    clip.is_mel = 1, clip.rate = rate, clip.samples = 0, clip.length = 0;
    return -(int)stapes_mel_begin(&encoder.mel, &settings);
}

int EXPORT(add)(uint32_t count) {
    const float *from = count <= INPUT_SAMPLES ? samples : NULL;
    stapes_status status = clip.is_mel ? stapes_mel_add_float(&encoder.mel, from, count)
                                       : stapes_digest_add_float(&encoder.digest, from, count);
    if (status == STAPES_OK) clip.samples += count;
    return -(int)status;
}

/* Returns the packet's length. */
int EXPORT(end)(void) {
    stapes_status status = clip.is_mel ? stapes_mel_end(&encoder.mel, &clip.length)
                                       : stapes_digest_end(&encoder.digest, packet_bytes, clip.max_bytes, &clip.length);
    return status == STAPES_OK ? (int)clip.length : -(int)status;
}

/* Makes a .stapes file of the packet, and returns its length. JavaScript passes each uint64_t as a BigInt. */
int EXPORT(wrap)(uint64_t stream, uint32_t sequence, uint64_t unix_ms, uint64_t start_us) {
    if (!clip.length) return -STAPES_NOT_BEGUN;
    uint32_t duration_us = (uint32_t)((clip.samples * UINT64_C(1000000) + clip.rate / 2) / clip.rate);
    stapes_clip identity = {stream, sequence, unix_ms, start_us, duration_us};
    stapes_status status = stapes_file_head(bytes, &identity, packet_bytes, clip.length);
    return status == STAPES_OK ? STAPES_FILE_HEAD_BYTES + (int)clip.length : -(int)status;
}
