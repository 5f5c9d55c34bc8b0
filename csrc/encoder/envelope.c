/* The envelope, a value each millisecond, and the spectrum in which impacts show their rate.
 *
 * Its bands should be scaled by their powers over the whole clip. Those are not known yet, and keeping the
 * bands apart until they are would take 57 kB. So the powers so far stand in for them. */
#include "internal.h"

#define HOP STAPES_ENVELOPE_HOP
#define BANDS STAPES_ENVELOPE_BANDS
#define FRAME STAPES_ENVELOPE_FRAME
#define SHORTEST 512 /* with fewer values, lines are too wide to be told from their surroundings */
#define MEAN_WEIGHT 0.375f /* the mean square of a Hann window */
#define RANGE 1e-9f /* a band this far below the loudest is rounding noise, and is not raised to its level */

static inline void store_pair(float *low, float *high, float re, float re_turn, float im, float im_turn) {
    *low = (re + re_turn) * (re + re_turn) + (im + im_turn) * (im + im_turn);
    *high = (re - re_turn) * (re - re_turn) + (im - im_turn) * (im - im_turn);
}

/* The powers at 1 to 7 kHz of two hops under a Hann window: bins 1 to 7 of the hops' weighted sum. */
static void filter(const float *rising, const float *samples, float *powers) {
    const float c1 = 0.92387953f, c2 = 0.70710678f, c3 = 0.38268343f; /* cos(k pi / 8) */
    float s[HOP / 2], d[HOP / 2];
    for (int at = 0; at < HOP / 2; at++) {
        const float *x = samples + at;
        float early = x[HOP] + rising[at] * (x[0] - x[HOP]);
        float late = x[3 * HOP / 2] + rising[at + HOP / 2] * (x[HOP / 2] - x[3 * HOP / 2]);
        s[at] = early + late, d[at] = early - late;
    }
    float re = s[0] - s[2] + s[4] - s[6], im = s[1] - s[3] + s[5] - s[7];
    powers[3] = re * re + im * im;
    float s15 = s[1] - s[5], s37 = s[3] - s[7];
    store_pair(powers + 1, powers + 5, s[0] - s[4], c2 * (s15 - s37), s[2] - s[6], c2 * (s15 + s37));
    float re2 = c2 * (d[2] - d[6]), im2 = c2 * (d[2] + d[6]);
    float re1 = d[1] - d[7], im1 = d[1] + d[7], re3 = d[3] - d[5], im3 = d[3] + d[5];
    store_pair(powers, powers + 6, d[0] + re2, c1 * re1 + c3 * re3, im2 + d[4], c3 * im1 + c1 * im3);
    store_pair(powers + 2, powers + 4, d[0] - re2, c3 * re1 - c1 * re3, im2 - d[4], c1 * im1 - c3 * im3);
}

/* A Hann window at `place` of STAPES_LONG_FRAME. */
static float hann(const float *sine, int place) {
    float root = sine[stapes_least(place, STAPES_LONG_FRAME - place) / 2];
    return root * root;
}

/* Gains that bring each band to one power. They sum to one, so a change of loudness alone does not move them. */
static void find_gains(const float *band_power, float *gains) {
    float loudest = 0, sum = 0;
    for (int band = 0; band < BANDS; band++) loudest = stapes_higher(loudest, band_power[band]);
    for (int band = 0; band < BANDS; band++) sum += gains[band] = 1 / (band_power[band] + RANGE * loudest + 1e-20f);
    for (int band = 0; band < BANDS; band++) gains[band] /= sum;
}

void stapes_envelope_add(stapes_envelope *envelope, const float *sine, const float *frame, int count, int is_first) {
    float rising[HOP], powers[BANDS], so_far[BANDS], gains[BANDS];
    for (int at = 0; at < HOP; at++) rising[at] = hann(sine, at * STAPES_LONG_FRAME / (2 * HOP));
    /* The bands' powers are those of the steady spectrum, so they are taken under its window. The frame at hand
     * counts evenly, though: an onset at its edge must not meet the gains of the quiet before it. */
    memcpy(so_far, envelope->band_power, sizeof so_far);
    for (int start = 0; start + 2 * HOP <= count; start += HOP) {
        float weight = hann(sine, start + HOP);
        filter(rising, frame + start, powers);
        for (int band = 0; band < BANDS; band++) {
            envelope->band_power[band] += weight * weight * powers[band];
            so_far[band] += MEAN_WEIGHT * powers[band];
        }
    }
    find_gains(so_far, gains);
    for (int start = is_first ? 0 : -HOP; start + 2 * HOP <= count; start += HOP) {
        float sum = 0;
        filter(rising, frame + start, powers);
        for (int band = 0; band < BANDS; band++) sum += gains[band] * powers[band];
        envelope->values[envelope->count++] = sum;
    }
}

void stapes_envelope_settle(stapes_envelope *envelope, const float *sine, float *work) {
    float sum = 0;
    if (envelope->count < FRAME) return;
    for (int at = 0; at < FRAME; at++) sum += envelope->values[at];
    envelope->mean += (sum / FRAME - envelope->mean) / (float)++envelope->frames;
    stapes_add_power(sine, envelope->values, envelope->mean, FRAME, work, envelope->power);
    envelope->count -= FRAME / 2;
    stapes_move(envelope->values, envelope->values + FRAME / 2, envelope->count);
}

void stapes_envelope_end(stapes_envelope *envelope, const float *sine) {
    float *values = envelope->values, mean = 0;
    int count = envelope->count;
    if (envelope->frames || count < SHORTEST) return;
    for (int at = 0; at < count; at++) mean += values[at];
    mean /= (float)count;
    for (int at = 0; at < FRAME; at++) {
        float root = sinf(STAPES_PI * (float)at / (float)count);
        values[at] = at < count ? (values[at] - mean) * root * root : 0;
    }
    stapes_add_tapered_power(sine, values, FRAME, envelope->power);
    envelope->frames = 1;
}
