/* Narrow lines in an averaged spectrum: tones in the sound's, impact rates in its envelope's. */
#include "internal.h"

#define LOWEST_BIN 3
#define NEAREST 2 /* a peak's surroundings are the bins from so near to so far */
#define FARTHEST 10
#define FARTHEST_IF_ROUGH 37
#define LEAST_PROMINENCE_DB 3.0f
#define ENVELOPE_RATE ((float)STAPES_DIGEST_RATE / STAPES_ENVELOPE_HOP)
#define LONGEST_GAP 3 /* a series may skip two harmonics */
#define PEER_DB 6.0f  /* a line that stands more above the harmonics before it has a cause of its own */

/* The top of a side's lowest third, which ignores neighbouring lines. The bins are mirrored at both ends. */
static float side_of(const float *db, int bins, int peak, int direction, int farthest) {
    float lowest[(FARTHEST_IF_ROUGH - NEAREST + 1) / 3];
    int third = (farthest - NEAREST + 1) / 3;
    for (int rank = 0; rank < third; rank++) lowest[rank] = 1e9f;
    for (int distance = NEAREST; distance <= farthest; distance++) {
        int bin = peak + direction * distance;
        float value = db[bin < 0 ? -bin : stapes_least(bin, 2 * (bins - 1) - bin)];
        for (int rank = 0; rank < third; rank++)
            if (value < lowest[rank]) {
                float displaced = lowest[rank];
                lowest[rank] = value;
                value = displaced;
            }
    }
    return lowest[third - 1];
}

void stapes_find_lines(float *power, int bins, int last, float bin_hz, uint32_t frames, stapes_line_list *lines) {
    float *db = power, loudest = 0;
    int farthest = frames < STAPES_SMOOTH_FRAMES ? FARTHEST_IF_ROUGH : FARTHEST;
    lines->count = 0;
    lines->rest = -1;
    if (!frames) return;
    for (int bin = 0; bin < bins; bin++) loudest = stapes_higher(loudest, power[bin]);
    for (int bin = 0; bin < bins; bin++) db[bin] = 10 * log10f(power[bin] + (1e-9f * loudest + 1e-30f));
    lines->rest = stapes_higher(LEAST_PROMINENCE_DB, 30 * log10f(1 + 2 / sqrtf((float)frames)));
    for (int bin = LOWEST_BIN; bin < stapes_least(last, bins - 1 - FARTHEST); bin++) {
        float below = db[bin - 1], top = db[bin], above = db[bin + 1];
        if (top <= below || top < above) continue;
        /* A parabola through three bins finds the true top, which lies between bins. */
        float shift = 0.5f * (below - above) / ((below - top) + (above - top));
        top -= 0.25f * (below - above) * stapes_within(shift, -0.25f, 0.25f);
        float prominence = top - side_of(db, bins, bin, -1, farthest);
        if (prominence <= lines->rest) continue;
        prominence = top - stapes_higher(top - prominence, side_of(db, bins, bin, 1, farthest));
        if (prominence <= lines->rest) continue;
        lines->hertz[lines->count] = ((float)bin + shift) * bin_hz;
        lines->prominence[lines->count++] = prominence;
    }
}

/* Which multiple of a rate a frequency is, or 0. */
static int multiple_of(float hertz, float rate, float tolerance_hz) {
    int multiple = (int)(hertz / rate + 0.5f);
    return fabsf(hertz - (float)multiple * rate) <= tolerance_hz ? multiple : 0;
}

/* Which harmonic a line is, in a comb of about equal lines of which three quarters are there. */
static int place_in_comb(const stapes_line_list *lines, int top, float tolerance_hz) {
    float least = stapes_higher(lines->prominence[top] - PEER_DB, 1);
    for (int lowest = 0; lowest < top; lowest++) {
        int multiple = (int)(lines->hertz[top] / lines->hertz[lowest] + 0.5f), teeth = 1;
        float rate = lines->hertz[top] / (float)multiple;
        if (lines->prominence[lowest] < least || multiple < 2) continue;
        if (!multiple_of(lines->hertz[lowest], rate, tolerance_hz)) continue;
        for (int line = lowest; line < top; line++)
            teeth += lines->prominence[line] >= least && multiple_of(lines->hertz[line], rate, tolerance_hz);
        if (4 * teeth >= 3 * multiple) return multiple;
    }
    return 1;
}

int stapes_take_harmonics(stapes_line_list *lines, int top, float tolerance_hz) {
    int reach = place_in_comb(lines, top, tolerance_hz);
    float rate = lines->hertz[top] / (float)reach, latest = lines->prominence[top];
    /* Up the lines and down again: harmonics beyond half the envelope's rate come back mirrored. */
    for (int place = 0; place < 2 * lines->count; place++) {
        int line = stapes_least(place, 2 * lines->count - 1 - place);
        float db = lines->prominence[line];
        float hertz = line == place ? lines->hertz[line] : ENVELOPE_RATE - lines->hertz[line];
        int multiple = multiple_of(hertz, rate, tolerance_hz);
        if (line == top || db <= 0 || !multiple) continue;
        if (place > top) {
            if (multiple <= reach || multiple > reach + LONGEST_GAP || db > latest + PEER_DB) continue;
            rate = hertz / (float)multiple, reach = multiple, latest = db;
        }
        lines->prominence[line] = 0;
    }
    lines->hertz[top] = rate;
    return reach;
}
