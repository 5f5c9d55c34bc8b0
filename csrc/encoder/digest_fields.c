/* From a clip's sums to the integers that digest_model.c codes. */
#include "internal.h"

#define BANDS STAPES_DIGEST_BANDS
#define HIGHEST_HZ 7600.0f
#define BIN_HZ ((float)STAPES_DIGEST_RATE / STAPES_LONG_FRAME)
#define ENVELOPE_BIN_HZ ((float)STAPES_DIGEST_RATE / STAPES_ENVELOPE_HOP / STAPES_ENVELOPE_FRAME)
#define WIDEST_BAND 56 /* bins */
#define UNITS_PER_DB 32
#define STEADY_BELOW_LEVEL_DB 25
#define TRANSIENT_BELOW_LEVEL_DB 15

/* Position p stands for `(lowest + knee) * 2^(p / per_octave) - knee` Hz. */
typedef struct {
    float lowest, knee, per_octave;
    int most;
    float harmonic_hz; /* how near to a multiple a harmonic lies; 0 where harmonics are lines of their own */
} line_scale;

static const line_scale TONES = {20, 700, 288, STAPES_DIGEST_TONES, 0};
static const line_scale IMPACTS = {2, 0, 128, STAPES_DIGEST_IMPACTS, ENVELOPE_BIN_HZ};

static int32_t rounded(float value, int highest) { return (int32_t)(stapes_within(value, 0, (float)highest) + 0.5f); }
static float octaves(float ratio) { return logf(ratio) * 1.44269504f; }

static void store_strongest(stapes_line_list *lines, const line_scale *scale, stapes_lines *stored) {
    for (int rank = 0; rank < lines->count; rank++) {
        int best = 0;
        for (int line = 1; line < lines->count; line++)
            if (lines->prominence[line] > lines->prominence[best]) best = line;
        if (lines->prominence[best] <= 0) break;
        if (rank == scale->most) {
            lines->rest = lines->prominence[best];
            break;
        }
        if (scale->harmonic_hz > 0) {
            int reach = stapes_take_harmonics(lines, best, scale->harmonic_hz);
            stored->harmonics[rank] = (reach > 1) + (reach > 2) + (reach > 4);
        }
        float ratio = (lines->hertz[best] + scale->knee) / (scale->lowest + scale->knee);
        stored->position[rank] = rounded(octaves(ratio) * scale->per_octave, 1023);
        stored->prominence[rank] = rounded(lines->prominence[best], STAPES_DIGEST_UNKNOWN - 1);
        stored->count++;
        lines->prominence[best] = 0;
    }
    stored->rest = lines->rest < 0 ? STAPES_DIGEST_UNKNOWN : rounded(lines->rest, STAPES_DIGEST_UNKNOWN - 1);
}

static void store_spectrum(const float *cosines, float *db, float base, int count, int32_t *stored) {
    float coefficients[BANDS];
    for (int band = 0; band < BANDS; band++) db[band] -= base;
    stapes_dct(cosines, BANDS, db, BANDS, coefficients);
    for (int k = 0; k < count; k++) stored[k] = (int32_t)(UNITS_PER_DB * coefficients[k]);
}

static void steady_spectrum(const stapes_digest_encoder *encoder, float *db) {
    static const stapes_scale scale = {BANDS, HIGHEST_HZ, 1, BIN_HZ, STAPES_LONG_FRAME / 2};
    for (int index = 0; index < BANDS; index++) {
        float weights[WIDEST_BAND], sum;
        stapes_band band = stapes_weigh_band(&scale, index, weights);
        stapes_sum_bands(&band, 1, weights, encoder->power, &sum);
        db[index] = stapes_decibels(sum / (float)encoder->frames);
    }
}

void stapes_fill_digest(stapes_digest_encoder *encoder) {
    stapes_digest *fields = &encoder->room.ending.fields;
    stapes_line_list *lines = &encoder->room.ending.lines;
    stapes_envelope *envelope = &encoder->envelope;
    float db[BANDS], *cosines = encoder->room.ending.cosines;
    float seconds = (float)encoder->intake.taken / (float)encoder->intake.resampler.rate;
    memset(fields, 0, sizeof *fields);
    fields->level = stapes_level(encoder->squares / (float)encoder->intake.made);
    fields->duration = rounded(STAPES_DIGEST_TEN_SECONDS + 20 * octaves(seconds / 10), 255);
    fields->bandwidth = STAPES_DIGEST_FULL_BAND;

    float level_db = STAPES_FLOOR_DB + (float)fields->level / 2;
    stapes_fill_cosines(cosines, BANDS);
    steady_spectrum(encoder, db);
    store_spectrum(cosines, db, level_db - STEADY_BELOW_LEVEL_DB, BANDS, fields->steady);
    stapes_transients_end(&encoder->transients, db);
    store_spectrum(cosines, db, level_db - TRANSIENT_BELOW_LEVEL_DB, STAPES_DIGEST_GROUPS, fields->transient);

    uint32_t frames = encoder->frames < STAPES_SMOOTH_FRAMES ? 0 : encoder->frames;
    stapes_find_lines(encoder->power, STAPES_LONG_FRAME / 2 + 1, (int)(HIGHEST_HZ / BIN_HZ), BIN_HZ, frames, lines);
    store_strongest(lines, &TONES, &fields->tones);
    stapes_envelope_end(envelope, encoder->sine);
    stapes_find_lines(envelope->power, STAPES_ENVELOPE_FRAME / 2 + 1, STAPES_ENVELOPE_FRAME / 2, ENVELOPE_BIN_HZ,
                      envelope->frames, lines);
    store_strongest(lines, &IMPACTS, &fields->impacts);
}
