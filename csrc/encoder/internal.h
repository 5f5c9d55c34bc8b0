/* What the encoder's files offer one another. */
#ifndef STAPES_INTERNAL_H
#define STAPES_INTERNAL_H

#include <math.h>
#include <string.h>

#include "include/stapes.h"

#define STAPES_PI 3.14159265f
#define STAPES_FLOOR_DB (-130.0f)
#define STAPES_FLOOR_POWER 1e-13f
#define STAPES_DIGEST_RATE 16000

static inline int stapes_least(int a, int b) { return a < b ? a : b; }
static inline float stapes_higher(float a, float b) { return a > b ? a : b; }
static inline float stapes_within(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}
static inline float stapes_decibels(float power) { return 10 * log10f(stapes_higher(power, STAPES_FLOOR_POWER)); }

/* A power as both formats send a level: half decibels above the floor. */
static inline int stapes_level(float power) {
    return stapes_least((int)(2 * (stapes_decibels(power) - STAPES_FLOOR_DB) + 0.5f), 511);
}

/* Copies values, or moves them toward the start of their array. A small C library's memmove() is far slower. */
static inline void stapes_move(float *to, const float *from, int count) {
    for (; count >= 4; count -= 4, to += 4, from += 4) {
        float a = from[0], b = from[1], c = from[2], d = from[3];
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
    }
    while (count-- > 0) *to++ = *from++;
}

/* ---- resampler.c and intake.c ---- */

/* Takes samples at the target rate. An intake is its encoder's first member, so it leads to the encoder. */
typedef void stapes_sink(stapes_intake *intake, const float *samples, int count);

/* `pairs`, a multiple of 4, sets the sharpness: the filter turns within `1.25 / pairs` of the target rate. */
void stapes_resampler_begin(stapes_resampler *resampler, uint32_t rate, uint32_t target, int pairs);

/* Takes up to STAPES_PIECE samples and returns how many it wrote: at most 1.6 for each, and 108 that had waited. */
#define STAPES_PIECE 128
#define STAPES_RESAMPLED_PIECE (2 * STAPES_PIECE + 64)
int stapes_resample(stapes_resampler *resampler, const float *samples, int count, float *resampled);

stapes_status stapes_intake_begin(stapes_intake *intake, uint32_t rate, uint32_t target, int pairs);
stapes_status stapes_intake_state(const stapes_intake *intake);
stapes_status stapes_intake_fail(stapes_intake *intake, stapes_status status);

/* Takes `integers` or `floats`; the other is NULL. */
stapes_status stapes_intake_add(stapes_intake *intake, const int16_t *integers, const float *floats, size_t count,
                                stapes_sink *sink);

/* Hands on what the resampler still holds, and closes the intake. */
void stapes_intake_end(stapes_intake *intake, stapes_sink *sink);

/* ---- spectrum.c ---- */

void stapes_fill_sine(float *sine);

/* Adds the power in each bin of a Hann frame, less `mean`, to `power`. The bins sum to the mean square.
 * `size` is a power of two. `work` has as many values, and may be `frame`. */
void stapes_add_power(const float *sine, const float *frame, float mean, int size, float *work, float *power);

/* The same for a frame that has its window already, and is spoiled. */
void stapes_add_tapered_power(const float *sine, float *work, int size, float *power);

/* ---- bands.c ---- */

typedef struct {
    int bands;
    float highest_hz; /* the last corner; the first is at 20 Hz */
    int merged;       /* how many bands are averaged into one */
    float bin_hz;
    int last_bin;
} stapes_scale;

float stapes_corner(const stapes_scale *scale, int corner);

/* Writes the weights of one band, after merging, and returns which bins they belong to. */
stapes_band stapes_weigh_band(const stapes_scale *scale, int index, float *weights);

void stapes_sum_bands(const stapes_band *bands, int count, const float *weights, const float *power, float *sums);

/* `cosines` has `4 * longest` values, and serves every length that divides `longest`. */
void stapes_fill_cosines(float *cosines, int longest);

/* The orthonormal DCT-II. It spoils `values`. */
void stapes_dct(const float *cosines, int longest, float *values, int length, float *coefficients);

/* ---- transients.c, envelope.c, lines.c and digest_fields.c ---- */

void stapes_transients_begin(stapes_transients *transients);
void stapes_transients_add(stapes_transients *transients, const float *sine, const float *frame, float mean);
void stapes_transients_end(const stapes_transients *transients, float *band_db);

/* Takes a long frame of `count` samples. Unless it is the first, the samples just before it are read too. */
void stapes_envelope_add(stapes_envelope *envelope, const float *sine, const float *frame, int count, int is_first);

/* Adds a spectrum if the envelope has filled a frame. */
void stapes_envelope_settle(stapes_envelope *envelope, const float *sine, float *work);

/* Takes the one spectrum of a clip that is too short to fill a frame. */
void stapes_envelope_end(stapes_envelope *envelope, const float *sine);

#define STAPES_SMOOTH_FRAMES 3 /* so many spectra are enough for a few bins to show a peak's surroundings */

/* The peaks, lowest first, in bins below `last` of a sum of `frames` spectra. `power` becomes decibels. */
void stapes_find_lines(float *power, int bins, int last, float bin_hz, uint32_t frames, stapes_line_list *lines);

/* Takes the rest of a line's series out of the list, and gives it the series' rate. Returns the highest multiple. */
int stapes_take_harmonics(stapes_line_list *lines, int top, float tolerance_hz);

/* Turns the sums into `room.ending.fields`. */
void stapes_fill_digest(stapes_digest_encoder *encoder);

/* ---- mel_blocks.c and mel_rate.c ---- */

/* The span that holds a frame. */
static inline stapes_mel_span *stapes_span_of(const stapes_mel_encoder *encoder, int32_t frame) {
    return encoder->spans + frame / STAPES_MEL_SPAN % encoder->span_count;
}

#define STAPES_MEL_FAINT 2              /* what stays within so many half decibels of the floor is not sent */
#define STAPES_MEL_STEP_NATS 0.0866434f /* ln(2) / 8: step s is 2 * 2^(s / 8) dB */

/* Codes the stream's next span. `floor` is a level, and `step` may lie between two of the format's. */
void stapes_mel_code_span(stapes_mel_encoder *encoder, stapes_mel_stream *stream, int floor, float step);

/* Codes the older half of the spans that are held. */
void stapes_mel_make_room(stapes_mel_encoder *encoder);

/* Codes all that is held, and returns the stream's length. */
size_t stapes_mel_conclude(stapes_mel_encoder *encoder);

#endif
