/* What the encoders remember. It is private: stapes.h includes it only so that callers can allocate them. */
#ifndef STAPES_STATE_H
#define STAPES_STATE_H

#include "../core/digest_model.h"
#include "../core/mel_model.h"

#define STAPES_QUARTER_TURN 512 /* the sine table serves frames of up to four times this */
#define STAPES_MOST_TAPS 32
#define STAPES_MOST_PAIRS 40

/* Any rate to twice the target by a short filter, and from there to the target by a sharp half-band filter. */
typedef struct {
    uint32_t rate, target;
    uint32_t phase; /* how far the next value lies past a sample, in 1 / (2 * target) of one */
    int taps, phases, pairs;
    int inputs, doubles; /* how many values `input` and `doubled` hold */
    float kernel[400];   /* `phases + 1` rows of `taps` */
    float half_band[STAPES_MOST_PAIRS];
    float input[STAPES_MOST_TAPS + 128];
    float doubled[4 * STAPES_MOST_PAIRS + 128];
} stapes_resampler;

typedef struct {
    int open, status;
    uint32_t taken, most; /* samples from the caller */
    uint32_t made, due;   /* samples at the target rate */
    float first, last;
    stapes_resampler resampler;
} stapes_intake;

/* The FFT bins that a band covers. Its weights follow those of the band below. */
typedef struct {
    uint16_t first, count;
} stapes_band;

/* ---- digest ---- */

#define STAPES_LONG_FRAME 2048
#define STAPES_SHORT_FRAME 128
#define STAPES_ENVELOPE_FRAME 1024
#define STAPES_ENVELOPE_HOP 16
#define STAPES_ENVELOPE_BANDS 7

typedef struct {
    int count;
    float rest; /* no line that is left out stands higher; negative where nothing is known */
    float hertz[STAPES_LONG_FRAME / 4], prominence[STAPES_LONG_FRAME / 4]; /* 0 once a line is taken */
} stapes_line_list;

typedef struct {
    int count;
    uint32_t frames;
    float mean;
    float band_power[STAPES_ENVELOPE_BANDS];
    float values[STAPES_ENVELOPE_FRAME + STAPES_LONG_FRAME / STAPES_ENVELOPE_HOP];
    float power[STAPES_ENVELOPE_FRAME / 2 + 1];
} stapes_envelope;

typedef struct {
    uint32_t frames;
    stapes_band groups[STAPES_DIGEST_GROUPS];
    float weights[104];
    float total, peak[STAPES_DIGEST_GROUPS];
    float fourths[STAPES_DIGEST_GROUPS]; /* of powers against `peak`, so that they stay within a float's range */
} stapes_transients;

typedef struct {
    stapes_intake intake;
    float sine[STAPES_QUARTER_TURN + 1];
    int filled;
    uint32_t frames;
    float mean, squares; /* of the samples so far; the squares are about that mean */
    float power[STAPES_LONG_FRAME / 2 + 1];
    stapes_transients transients;
    stapes_envelope envelope;
    union {
        float samples[STAPES_SHORT_FRAME / 2 + STAPES_LONG_FRAME]; /* the end of the frame before, then this one */
        struct {
            stapes_digest fields;
            stapes_line_list lines;
            float cosines[4 * STAPES_DIGEST_BANDS];
        } ending;
    } room;
} stapes_digest_encoder;

/* ---- mel ---- */

#define STAPES_MEL_FRAME 1024
#define STAPES_MEL_TELLING 12 /* the coarse shape of the spectrum is enough to choose a tiling */

/* A cell is `base + cell` half decibels above -130 dB. */
typedef struct {
    uint8_t base[STAPES_MEL_SPAN];
    uint8_t cells[STAPES_MEL_SPAN][STAPES_MEL_BANDS];
} stapes_mel_span;

/* All that coding a span changes, so that a copy can try one out. */
typedef struct {
    stapes_coder coder;
    stapes_mel_model model;
    float last_means[STAPES_MEL_LARGEST - STAPES_MEL_SMALLEST + 1][STAPES_MEL_TELLING]; /* for each block size */
} stapes_mel_stream;

typedef struct {
    stapes_intake intake;
    float sine[STAPES_QUARTER_TURN + 1];
    stapes_mel_header header;
    stapes_band bands[STAPES_MEL_BANDS];
    float weights[960];
    int filled;
    int32_t frames; /* heard so far */
    float mean, energy;
    float samples[STAPES_MEL_FRAME];
    stapes_mel_span *spans;
    int32_t span_count;
    size_t most_bytes; /* of the stream */
    float step;
    stapes_mel_stream stream;
    union {
        struct {
            float frame[STAPES_MEL_FRAME], power[STAPES_MEL_FRAME / 2 + 1];
        } hearing;
        struct {
            stapes_mel_stream trial;
            float across[4 * STAPES_MEL_BANDS], along[4 * STAPES_MEL_SPAN]; /* cosines for bands, and for time */
            int32_t values[STAPES_MEL_SPAN * STAPES_MEL_BANDS];
        } coding;
    } room;
} stapes_mel_encoder;

#endif
