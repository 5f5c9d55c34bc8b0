/* The digest encoder: every statistic is a running sum, fed one long frame at a time. */
#include "internal.h"

#define FIRST_BYTE 0x0B
#define FRAME STAPES_LONG_FRAME
#define OVERLAP (STAPES_SHORT_FRAME / 2)
#define SHARPNESS 40 /* the resampler turns between 7.5 and 8.5 kHz */

stapes_status stapes_digest_begin(stapes_digest_encoder *encoder, uint32_t rate) {
    if (!encoder) return STAPES_BAD_ARGUMENT;
    memset(encoder, 0, sizeof *encoder);
    stapes_fill_sine(encoder->sine);
    stapes_transients_begin(&encoder->transients);
    return stapes_intake_begin(&encoder->intake, rate, STAPES_DIGEST_RATE, SHARPNESS);
}

/* Joins the frame's mean and squares to those of the frames before, with no difference of large sums. */
static void note_level(stapes_digest_encoder *encoder, const float *frame, int count) {
    float before = (float)encoder->frames * FRAME, share = (float)count / (before + (float)count);
    float mean = 0, squares = 0;
    for (int at = 0; at < count; at++) mean += frame[at];
    mean /= (float)count;
    for (int at = 0; at < count; at++) squares += (frame[at] - mean) * (frame[at] - mean);
    float change = mean - encoder->mean;
    encoder->mean += change * share;
    encoder->squares += squares + change * change * before * share;
}

/* Only the clip's last frame is not whole. */
static void take_frame(stapes_digest_encoder *encoder) {
    float *frame = encoder->room.samples + OVERLAP;
    int count = encoder->filled, is_first = !encoder->frames;
    note_level(encoder, frame, count);
    for (int start = is_first ? 0 : -OVERLAP; start + STAPES_SHORT_FRAME <= count; start += OVERLAP)
        stapes_transients_add(&encoder->transients, encoder->sine, frame + start, encoder->mean);
    stapes_envelope_add(&encoder->envelope, encoder->sine, frame, count, is_first);
    if (count == FRAME || is_first) {
        for (int at = count; at < FRAME; at++) frame[at] = frame[2 * (count - 1) - at];
        stapes_move(encoder->room.samples, frame + FRAME - OVERLAP, OVERLAP);
        stapes_add_power(encoder->sine, frame, encoder->mean, FRAME, frame, encoder->power);
        encoder->frames++;
    }
    stapes_envelope_settle(&encoder->envelope, encoder->sine, frame);
    encoder->filled = 0;
}

static void take(stapes_intake *intake, const float *samples, int count) {
    stapes_digest_encoder *encoder = (stapes_digest_encoder *)intake;
    while (count > 0) {
        int taken = stapes_least(count, FRAME - encoder->filled);
        stapes_move(encoder->room.samples + OVERLAP + encoder->filled, samples, taken);
        encoder->filled += taken, samples += taken, count -= taken;
        if (encoder->filled == FRAME) take_frame(encoder);
    }
}

stapes_status stapes_digest_add_int16(stapes_digest_encoder *encoder, const int16_t *samples, size_t count) {
    return stapes_intake_add((stapes_intake *)encoder, samples, NULL, count, take);
}

stapes_status stapes_digest_add_float(stapes_digest_encoder *encoder, const float *samples, size_t count) {
    return stapes_intake_add((stapes_intake *)encoder, NULL, samples, count, take);
}

stapes_status stapes_digest_end(stapes_digest_encoder *encoder, uint8_t *packet, size_t max_bytes, size_t *length) {
    stapes_status status = stapes_intake_state((stapes_intake *)encoder);
    if (length) *length = 0;
    if (status != STAPES_OK) return status;
    if (!packet || !length) return STAPES_BAD_ARGUMENT;
    if (max_bytes < STAPES_DIGEST_MIN_BYTES) return STAPES_SMALL_BUFFER;
    if (10 * encoder->intake.taken < encoder->intake.resampler.rate) return STAPES_TOO_SHORT;
    stapes_intake_end(&encoder->intake, take);
    if (encoder->filled) take_frame(encoder);
    stapes_fill_digest(encoder);
    if (max_bytes > STAPES_DIGEST_MAX_BYTES) max_bytes = STAPES_DIGEST_MAX_BYTES;
    packet[0] = FIRST_BYTE;
    *length = 1 + stapes_digest_encode(&encoder->room.ending.fields, packet + 1, max_bytes - 1);
    return STAPES_OK;
}
