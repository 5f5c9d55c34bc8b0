#include "twostage_model.h"

#define ONE 4096u     /* The unit of mean magnitudes and of the predictor's weights. */
#define HIGHEST 32767 /* The model hears no value as larger than this. */
#define CLASSES 56
#define STAGES 3
#define LONGEST_RUN 12
#define ESCAPE_BITS 25
#define HEAVIEST (4 * (int32_t)ONE)
#define ORDER 8
#define SEEN 12 /* What a context's first odds are worth. */
#define LEANINGS 8

/* A sound that fills only part of a block makes neighbouring coefficients alike, so each is predicted. */
typedef struct {
    int32_t recent[ORDER], weights[ORDER];
} predictor;

static int32_t limited(int64_t value, int32_t limit) {
    return value < -limit ? -limit : value > limit ? limit : (int32_t)value;
}

static uint32_t magnitude(int32_t value) { return value < 0 ? 0u - (uint32_t)value : (uint32_t)value; }

static int32_t predict(const predictor *state) {
    int64_t sum = 0;
    for (int tap = 0; tap < ORDER; tap++) sum += (int64_t)state->weights[tap] * state->recent[tap];
    return limited(sum, HIGHEST * (int32_t)ONE);
}

/* Normalised least mean squares, at a rate of 1/8. */
static void learn(predictor *state, int32_t prediction, int32_t value) {
    int64_t heard = limited(value, HIGHEST), error = heard * ONE - prediction, energy = ORDER + heard * heard;
    for (int tap = 0; tap < ORDER; tap++) energy += (int64_t)state->recent[tap] * state->recent[tap];
    int64_t step = error * 8192 / energy;
    for (int tap = ORDER - 1; tap >= 0; tap--) {
        state->weights[tap] = limited(state->weights[tap] + step * state->recent[tap] / 65536, HEAVIEST);
        state->recent[tap] = tap ? state->recent[tap - 1] : (int32_t)heard;
    }
}

/* Two classes an octave. */
static int class_of(uint32_t expected) {
    int octave = 0;
    for (; expected >= 4; expected >>= 1) octave++;
    return 2 * octave + (int)expected;
}

/* A Golomb-Rice code whose unary part adapts. A context starts from the odds of a geometric distribution. */
static uint32_t code_magnitude(stapes_coder *coder, stapes_context *contexts, uint32_t expected, uint32_t value) {
    int shift = 0;
    for (; expected >= 2 * ONE; expected >>= 1) shift++;
    for (uint32_t run = 0; run < LONGEST_RUN; run++) {
        stapes_context *context = &contexts[run < STAGES ? run : STAGES - 1];
        if (!context->seen) {
            context->zero = (uint16_t)(32000u * ONE / (ONE + expected));
            context->seen = SEEN;
        }
        if (!stapes_code_adaptive(coder, value >> shift > run, context))
            return run << shift | stapes_code_bits(coder, value, shift);
    }
    int bits = 1;
    for (; bits < ESCAPE_BITS && stapes_code(coder, value >> bits != 0, STAPES_EVEN); bits++) {}
    return stapes_code_bits(coder, value, bits);
}

int stapes_twostage_code(stapes_coder *coder, int32_t *values, size_t blocks, size_t size) {
    stapes_context runs[CLASSES][STAGES] = {{{0, 0}}}, signs[LEANINGS];
    for (int at = 0; at < LEANINGS; at++) signs[at] = (stapes_context){STAPES_EVEN, SEEN};
    for (size_t block = 0; block < blocks; block++, values += size) {
        predictor state = {{0}, {0}};
        uint32_t fast = ONE, slow = ONE;
        for (size_t at = 0; at < size; at++) {
            int32_t prediction = predict(&state), side = prediction < 0 ? -1 : 1;
            uint32_t rounded = magnitude(prediction) + ONE / 2, expected = (fast + slow) / 2;
            int32_t whole = (int32_t)(rounded / ONE);
            if (coder->output && magnitude(values[at]) > STAPES_TWOSTAGE_MAX_VALUE) return 0;
            int32_t given = coder->output ? side * values[at] - whole : 0;
            int32_t miss = (int32_t)code_magnitude(coder, runs[class_of(expected)], expected, magnitude(given));
            /* Where misses are small, the prediction's fraction tells which way they lean. */
            uint32_t leaning = expected < ONE ? rounded % ONE / (ONE / LEANINGS) : LEANINGS / 2;
            if (miss && stapes_code_adaptive(coder, given < 0, &signs[leaning])) miss = -miss;
            int32_t value = side * (whole + miss);
            if (coder->ended || magnitude(value) > STAPES_TWOSTAGE_MAX_VALUE) return 0;
            if (!coder->output) values[at] = value;
            learn(&state, prediction, value);
            uint32_t heard = magnitude(limited(miss, HIGHEST)) * ONE;
            fast = fast - fast / 4 + heard / 4;
            slow = slow - slow / 16 + heard / 16;
        }
    }
    return 1;
}
