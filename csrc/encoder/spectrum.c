/* The power spectrum of a real frame, by a complex FFT of half its size, in place. */
#include "internal.h"

#define QUARTER STAPES_QUARTER_TURN

void stapes_fill_sine(float *sine) {
    for (int at = 0; at <= QUARTER; at++) sine[at] = sinf(STAPES_PI / (2 * QUARTER) * (float)at);
}

static void taper(const float *sine, const float *frame, float mean, int size, float *work) {
    int half = size / 2, stride = 4 * QUARTER / size;
    for (int at = 0; at < size / 4; at++) {
        /* The halves of a Hann window sum to one, and its second quarter follows a sine. */
        float low = 0.5f - 0.5f * sine[QUARTER - at * stride], high = 0.5f + 0.5f * sine[at * stride];
        int later = at + size / 4;
        work[at] = (frame[at] - mean) * low;
        work[later] = (frame[later] - mean) * high;
        work[half + at] = (frame[half + at] - mean) * (1 - low);
        work[half + later] = (frame[half + later] - mean) * (1 - high);
    }
}

/* Stores (re + i im) * (cosine - i sine). */
static inline void store_turned(float *to, float re, float im, float cosine, float sine) {
    to[0] = re * cosine + im * sine;
    to[1] = im * cosine - re * sine;
}

/* The transform of four complex values that lie `gap` floats apart, in the order 0, 2, 1, 3. */
static inline void butterfly(const float *a, int gap, float *bins) {
    const float *b = a + gap, *c = b + gap, *d = c + gap;
    float even_re = a[0] + c[0], even_im = a[1] + c[1], odd_re = b[0] + d[0], odd_im = b[1] + d[1];
    float near_re = a[0] - c[0], near_im = a[1] - c[1], far_re = b[1] - d[1], far_im = d[0] - b[0];
    bins[0] = even_re + odd_re, bins[1] = even_im + odd_im;
    bins[2] = even_re - odd_re, bins[3] = even_im - odd_im;
    bins[4] = near_re + far_re, bins[5] = near_im + far_im;
    bins[6] = near_re - far_re, bins[7] = near_im - far_im;
}

/* Decimation in frequency, two stages at a time. It leaves bin k where k's bits, reversed, point. */
static void transform(const float *sine, float *values, int size) {
    int length; /* of each part, in floats */
    for (length = size; length > 8; length /= 4) {
        int gap = length / 4, stride = 4 * QUARTER / length;
        for (int at = 0; at < gap; at += 2) {
            float c1 = sine[QUARTER - at * stride], s1 = sine[at * stride];
            float c2 = c1 * c1 - s1 * s1, s2 = 2 * c1 * s1, c3 = c1 * c2 - s1 * s2, s3 = s1 * c2 + c1 * s2;
            for (float *part = values; part < values + size; part += length) {
                float *a = part + at, bins[8];
                butterfly(a, gap, bins);
                a[0] = bins[0], a[1] = bins[1];
                store_turned(a + gap, bins[2], bins[3], c2, s2);
                store_turned(a + 2 * gap, bins[4], bins[5], c1, s1);
                store_turned(a + 3 * gap, bins[6], bins[7], c3, s3);
            }
        }
    }
    for (float *a = values; length == 8 && a < values + size; a += 8) butterfly(a, 2, a);
    for (float *a = values; length == 4 && a < values + size; a += 4) {
        float re = a[0] - a[2], im = a[1] - a[3];
        a[0] += a[2], a[1] += a[3];
        a[2] = re, a[3] = im;
    }
}

static inline float squared(float re, float im) { return re * re + im * im; }

void stapes_add_tapered_power(const float *sine, float *work, int size, float *power) {
    int half = size / 2, stride = 4 * QUARTER / size, reversed = 0;
    float scale = 16 / (3 * (float)size * (float)size), quarter_scale = scale / 4;
    transform(sine, work, size);
    power[0] += scale * squared(work[0] + work[1], 0);
    power[half] += scale * squared(work[0] - work[1], 0);
    power[half / 2] += scale * squared(work[2], work[3]);
    /* Bins k and half - k together give the spectra of the even and the odd samples. */
    for (int bin = 1; bin < half / 2; bin++) {
        const float *mirror = work + 2 * (half - 1 - reversed);
        int bit = half / 2;
        for (; reversed & bit; bit >>= 1) reversed ^= bit;
        reversed |= bit;
        const float *own = work + 2 * reversed;
        float even_re = own[0] + mirror[0], even_im = own[1] - mirror[1], odd[2];
        store_turned(odd, own[1] + mirror[1], mirror[0] - own[0], sine[QUARTER - bin * stride], sine[bin * stride]);
        power[bin] += quarter_scale * squared(even_re + odd[0], even_im + odd[1]);
        power[half - bin] += quarter_scale * squared(even_re - odd[0], even_im - odd[1]);
    }
}

void stapes_add_power(const float *sine, const float *frame, float mean, int size, float *work, float *power) {
    taper(sine, frame, mean, size, work);
    stapes_add_tapered_power(sine, work, size, power);
}
