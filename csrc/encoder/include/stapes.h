/* Stapes on a sensor: samples in, a `digest` or `mel` packet out. docs/guides/firmware.md is the manual.
 *
 * C99 and single precision, with no heap and no global state. The caller owns each encoder:
 *
 *     static stapes_digest_encoder encoder;
 *     stapes_digest_begin(&encoder, 16000);
 *     while (recording) stapes_digest_add_int16(&encoder, samples, count);
 *     if (stapes_digest_end(&encoder, packet, 51, &length) == STAPES_OK) send(packet, length);
 *
 * Sound is mono. How it is cut into calls makes no difference to the packet. An error in `begin` or `add`
 * lasts until the next `begin`, so it is enough to check what `end` returns.
 */
#ifndef STAPES_H
#define STAPES_H

#ifdef __cplusplus
extern "C" {
#endif

#include "../state.h" /* the encoders' members, which are private */

#define STAPES_LOWEST_RATE 16000 /* any whole sample rate between these two will do */
#define STAPES_HIGHEST_RATE 96000

/* The numbers keep their meanings for good. */
typedef enum {
    STAPES_OK = 0,
    STAPES_NOT_BEGUN = 1,    /* `add` or `end` without `begin`, or after `end` */
    STAPES_BAD_ARGUMENT = 2, /* a null pointer, no spans, or a field that a file cannot hold */
    STAPES_BAD_RATE = 3,
    STAPES_BAD_BITRATE = 4,
    STAPES_BAD_SAMPLE = 5, /* NaN, infinite, or over 1,000 times full scale */
    STAPES_TOO_SHORT = 6,  /* under 0.1 s, or fewer samples than stapes_mel_begin() was promised */
    STAPES_TOO_LONG = 7,   /* over 600 s, or more samples than promised */
    STAPES_SMALL_BUFFER = 8
} stapes_status;

/* A sentence that says what went wrong. */
const char *stapes_explain(stapes_status status);

/* ---- digest: a clip's statistics, for finding faults ---- */

#define STAPES_DIGEST_MIN_BYTES 11
#define STAPES_DIGEST_MAX_BYTES 222

stapes_status stapes_digest_begin(stapes_digest_encoder *encoder, uint32_t rate);

/* Full scale is 32768 for integers, and 1 for floats. */
stapes_status stapes_digest_add_int16(stapes_digest_encoder *encoder, const int16_t *samples, size_t count);
stapes_status stapes_digest_add_float(stapes_digest_encoder *encoder, const float *samples, size_t count);

/* Writes a packet of at most `max_bytes`. Any prefix of 11 bytes or more is a packet too.
 * A call that is refused loses no sound. `length` is 0 after any error. */
stapes_status stapes_digest_end(stapes_digest_encoder *encoder, uint8_t *packet, size_t max_bytes, size_t *length);

/* ---- mel: a spectrogram, for naming sounds ---- */

/* How many spans hold a whole clip, and how many bytes its packet may need. */
#define STAPES_MEL_SPANS(milliseconds) ((uint32_t)(milliseconds) / 1280 + 1)
#define STAPES_MEL_BYTES(bitrate, milliseconds) \
    ((uint32_t)(bitrate) * (milliseconds) < 80000 ? 10 : (uint32_t)(bitrate) * (milliseconds) / 8000)

typedef struct {
    uint32_t rate;
    uint32_t samples; /* the clip's exact length */
    uint32_t bitrate; /* the ceiling: 100 to 3,000 bit/s */
    /* Each span holds 1.28 s of spectrogram until it is coded. One is enough for any clip. With more, bits go
     * where they are most needed; with STAPES_MEL_SPANS(), as well as in the Python encoder. */
    stapes_mel_span *spans;
    size_t span_count;
    uint8_t *packet; /* like `spans`, it belongs to the encoder until stapes_mel_end() */
    size_t capacity; /* at least STAPES_MEL_BYTES() */
} stapes_mel_settings;

stapes_status stapes_mel_begin(stapes_mel_encoder *encoder, const stapes_mel_settings *settings);
stapes_status stapes_mel_add_int16(stapes_mel_encoder *encoder, const int16_t *samples, size_t count);
stapes_status stapes_mel_add_float(stapes_mel_encoder *encoder, const float *samples, size_t count);

/* Completes the packet. A call that is refused loses no sound. `length` is 0 after any error. */
stapes_status stapes_mel_end(stapes_mel_encoder *encoder, size_t *length);

/* ---- A packet as a .stapes file, for `stapes check` and the server. LoRaWAN takes the bare packet ---- */

#define STAPES_FILE_HEAD_BYTES 48

typedef struct {
    uint64_t stream;      /* draw it at random whenever `sequence` starts again, or clips pass for repeats */
    uint32_t sequence;    /* the clip's number in the stream, from 0 */
    uint64_t unix_ms;     /* when the clip began, or 0 without a clock */
    uint64_t start_us;    /* from the start of the stream */
    uint32_t duration_us; /* at least 1 */
} stapes_clip;

/* The head, and then the packet, make a file. Files that follow one another make a file too. */
stapes_status stapes_file_head(uint8_t head[STAPES_FILE_HEAD_BYTES], const stapes_clip *clip, const uint8_t *packet,
                               size_t length);

#ifdef __cplusplus
}
#endif

#endif
