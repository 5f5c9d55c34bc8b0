#include "mel_model.h"

#include <string.h>

#define BIT 4096 /* log odds are base 2, in 1/4096 */
#define MOST_ODDS (12 * BIT - 1)
#define UNARY 14
#define LONGEST_PREFIX 20
#define LEVEL_BITS 9
#define STEP_BITS 6
#define MARGIN 2

/* The log odds that a magnitude exceeds 0, 1, or any more start as a base plus a slope for each class
 * of each clue. In 1/16 bit. */
static const int16_t PRIOR[STAPES_MEL_KINDS][1 + STAPES_MEL_CLUES] = {
    {-24, 5, 3, 2, -4, -4, 2},
    {-40, 5, 2, 1, -3, -3, 2},
    {-32, 4, 1, 1, -2, -2, 2},
};
static const int16_t TUNE[] = {64, 8192, 2048, 3, 1, 1, 3, 3, 0, 0, 8};

/* The chance of a 0 at log odds of -12, -11, ... 12 bits for a 1. */
static const uint16_t CHANCE[25] = {32760, 32752, 32736, 32704, 32640, 32514, 32264, 31775, 30840,
                                    29127, 26214, 21845, 16384, 10923, 6554,  3641,  1928,  993,
                                    504,   254,   128,   64,    32,    16,    8};

/* 256 * 2^(i / 8) */
static const int32_t EIGHTHS[8] = {256, 279, 304, 332, 362, 395, 431, 470};

/* Two classes to the octave. */
static const uint8_t CLASS[64] = {0,  1,  2,  3,  4,  4,  5,  5,  6,  6,  6,  6,  7,  7,  7,  7,
                                  8,  8,  8,  8,  8,  8,  8,  8,  9,  9,  9,  9,  9,  9,  9,  9,
                                  10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10,
                                  11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11};

/* The magnitudes around a coefficient, and the classes that they and its place give. */
typedef struct {
    uint8_t rows[3][STAPES_MEL_BANDS + 2 * MARGIN]; /* this row and the two before it */
    int32_t trail;
    int row, size;
    int clues[STAPES_MEL_CLUES];
} surroundings;

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
static int32_t absolute(int32_t value) { return value < 0 ? -value : value; }
static int32_t within(int64_t value, int32_t limit) { return value > limit ? limit : value < -limit ? -limit : (int32_t)value; }
static int class_of(int32_t amount) { return amount < 64 ? CLASS[amount] : 12 + (amount >= 96) + (amount >= 128) + (amount >= 192); }

static int32_t code_golomb(stapes_coder *coder, int32_t value, int order) {
    int32_t base = 0;
    while (order < LONGEST_PREFIX && stapes_code(coder, value - base >= INT32_C(1) << order, STAPES_EVEN))
        base += INT32_C(1) << order++;
    return base + (int32_t)stapes_code_bits(coder, (uint32_t)(value - base), order);
}

static int32_t code_sign(stapes_coder *coder, int32_t magnitude, int negative) {
    return magnitude && stapes_code(coder, negative, STAPES_EVEN) ? -magnitude : magnitude;
}

int stapes_mel_valid(const stapes_mel_header *header) {
    return header->milliseconds >= STAPES_MEL_SHORTEST && header->milliseconds <= STAPES_MEL_LONGEST &&
           header->bandwidth >= 1000 && header->bandwidth <= STAPES_MEL_FULL_BANDWIDTH && header->bands >= 1 &&
           header->bands <= STAPES_MEL_BANDS;
}

void stapes_mel_code_header(stapes_coder *coder, stapes_mel_header *header) {
    if (!coder->output) memset(header, 0, sizeof *header);
    if (stapes_code(coder, header->milliseconds % 1000 != 0, STAPES_EVEN))
        header->milliseconds = code_golomb(coder, header->milliseconds, 10);
    else
        header->milliseconds = 1000 * least(1 + code_golomb(coder, header->milliseconds / 1000 - 1, 3), 1000);
    if (!stapes_code(coder, header->bandwidth != STAPES_MEL_FULL_BANDWIDTH, STAPES_EVEN))
        header->bandwidth = STAPES_MEL_FULL_BANDWIDTH;
    else if (!stapes_code(coder, header->bandwidth != 8000, STAPES_EVEN))
        header->bandwidth = 8000;
    else
        header->bandwidth = (int32_t)stapes_code_bits(coder, (uint32_t)header->bandwidth, 14);
    if (stapes_code(coder, header->bands != STAPES_MEL_BANDS, STAPES_EVEN))
        header->bands = (int32_t)stapes_code_bits(coder, (uint32_t)header->bands, 6);
    else
        header->bands = STAPES_MEL_BANDS;
}

int32_t stapes_mel_frames(const stapes_mel_header *header) { return 1 + header->milliseconds / 20; }

int32_t stapes_mel_rows(const stapes_mel_header *header) {
    return (stapes_mel_frames(header) + STAPES_MEL_SPAN - 1) / STAPES_MEL_SPAN * STAPES_MEL_SPAN;
}

static stapes_context context_of(int sixteenths, int seen) {
    stapes_context context = {(uint16_t)(sixteenths * (STAPES_CERTAIN / 16)), (uint16_t)seen};
    return context;
}

void stapes_mel_start(stapes_mel_model *model, const stapes_mel_header *header, int32_t thrift) {
    memset(model, 0, sizeof *model);
    model->frames = stapes_mel_frames(header);
    model->bands = header->bands;
    model->thrift = thrift;
    model->step_span = -1;
    model->last_size = STAPES_MEL_LARGEST;
    for (int kind = 0; kind < STAPES_MEL_KINDS; kind++)
        for (int clue = 0; clue < STAPES_MEL_CLUES; clue++)
            for (int class = 0; class < STAPES_MEL_CLASSES; class++)
                model->odds[kind][clue][class] =
                    ((clue ? 0 : PRIOR[kind][0]) + PRIOR[kind][1 + clue] * class) * (BIT / 16);
    for (int size = 0; size < STAPES_MEL_LARGEST; size++) {
        model->split[size][0] = context_of(size ? 12 : 15, 4);
        model->split[size][1] = context_of(size ? 7 : 15, 4);
    }
    model->silent[0] = context_of(15, 4);
    model->silent[1] = context_of(6, 2);
    model->restep = context_of(15, 4);
    for (int index = 0; index < STAPES_MEL_REFERENCES; index++) model->reference[index] = context_of(index ? 5 : 8, 6);
    for (int row = 0; row < 3; row++)
        for (int busy = 0; busy < 3; busy++) model->more[row][busy] = context_of(row ? 6 - 2 * busy : 2, 6);
}

int stapes_mel_largest(const stapes_mel_model *model) {
    int size = 0;
    while (size < STAPES_MEL_LARGEST && !(model->frame >> size & 1) && model->frame + (1 << size) < model->frames) size++;
    return size;
}

/* ---- The model of one coefficient ---- */

static void begin_row(surroundings *around, int row) {
    memmove(around->rows[1], around->rows[0], 2 * sizeof around->rows[0]);
    memset(around->rows[0], 0, sizeof around->rows[0]);
    around->row = row;
    around->trail = 0;
    around->clues[4] = CLASS[row];
    around->clues[5] = around->size;
}

static void find_clues(const stapes_mel_model *model, surroundings *around, int column) {
    const uint8_t *here = around->rows[0] + MARGIN + column, *above = around->rows[1] + MARGIN + column;
    int32_t near = TUNE[3] * here[-1] + TUNE[6] * above[0] + 2 * here[-2] + above[-1] + above[1] + above[2] + 2 * around->rows[2][MARGIN + column];
    around->clues[0] = class_of(near);
    around->clues[1] = class_of(around->trail >> 4);
    around->clues[2] = class_of(model->past[around->row > 0][column] >> 5);
    around->clues[3] = CLASS[column];
}

static void note_magnitude(surroundings *around, int column, int32_t magnitude) {
    around->rows[0][MARGIN + column] = (uint8_t)least(magnitude, 15);
}

static int32_t odds_of(const stapes_mel_model *model, const surroundings *around, int kind) {
    int32_t sum = 0;
    for (int clue = 0; clue < STAPES_MEL_CLUES; clue++) sum += model->odds[kind][clue][around->clues[clue]];
    return within(sum, MOST_ODDS);
}

static int code_exceeds(stapes_coder *coder, stapes_mel_model *model, const surroundings *around, int kind, int bit) {
    uint32_t place = (uint32_t)(odds_of(model, around, kind) + 12 * BIT), whole = place / BIT;
    uint32_t zero = CHANCE[whole] - (uint32_t)(CHANCE[whole] - CHANCE[whole + 1]) * (place % BIT) / BIT;
    bit = stapes_code(coder, bit, zero);
    int32_t change = ((int32_t)zero - (bit ? 0 : (int32_t)STAPES_CERTAIN)) * TUNE[0] / 16384;
    if (change)
        for (int clue = 0; clue < STAPES_MEL_CLUES; clue++) {
            int32_t *odds = &model->odds[kind][clue][around->clues[clue]];
            *odds = within(*odds + change, MOST_ODDS);
        }
    return bit;
}

static int32_t code_index(stapes_coder *coder, stapes_mel_model *model, const surroundings *around, int32_t index) {
    int32_t wanted = absolute(index), magnitude = 0;
    while (magnitude < UNARY && code_exceeds(coder, model, around, least(magnitude, 2), wanted > magnitude)) magnitude++;
    if (magnitude == UNARY) magnitude += code_golomb(coder, wanted - UNARY, 2);
    return code_sign(coder, magnitude, index < 0);
}

/* ---- The encoder's choices, which are no part of the format ---- */

static int nearest_reference(const stapes_mel_model *model, const int32_t *means, int32_t step) {
    int best = 0;
    int32_t lowest = INT32_MAX;
    for (int index = 0; index < model->references; index++) {
        int32_t cost = step * least(index, 3) * TUNE[10] / 16;
        for (int column = 0; column < model->bands; column++)
            cost += absolute(within(means[column], STAPES_MEL_MOST_VALUE) - model->means[index][column]);
        if (cost < lowest) lowest = cost, best = index;
    }
    return best;
}

/* Turns values into indices, rounding toward zero wherever the bits saved are worth the error.
 * Returns how many rows it takes to hold every index that is not zero. */
static int quantise(const stapes_mel_model *model, int size, int32_t step, const int32_t *predicted, int32_t *values) {
    surroundings around = {{{0}}, 0, 0, size, {0}};
    int rows = 0;
    for (int row = 0; row < 1 << size; row++, values += model->bands) {
        begin_row(&around, row);
        for (int column = 0; column < model->bands; column++) {
            int32_t value = within(values[column], STAPES_MEL_MOST_VALUE) - (row ? 0 : predicted[column]);
            int32_t magnitude = 0;
            if (2 * absolute(value) > step) {
                magnitude = (absolute(value) + step / 2) / step;
                find_clues(model, &around, column);
                int64_t gain = 2 * (absolute(value) - magnitude * step) + step;
                int64_t bits = odds_of(model, &around, least(magnitude - 1, 2)) + (magnitude == 1 ? TUNE[1] : TUNE[2]);
                if (row > rows) bits += (row - rows) * TUNE[8];
                if (gain * 1024 * BIT < bits * model->thrift * step) magnitude--;
                note_magnitude(&around, column, magnitude);
                if (magnitude) rows = row + 1;
            }
            around.trail += 64 * least(magnitude, 3) - (around.trail >> 3);
            values[column] = value < 0 ? -magnitude : magnitude;
        }
    }
    return rows;
}

/* ---- Blocks ---- */

static int code_size(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int size = stapes_mel_largest(model);
    while (size > 0 && stapes_code_adaptive(coder, wanted < size, &model->split[size - 1][model->last_size < size])) size--;
    return model->last_size = size;
}

static void code_step(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int32_t span = model->frame / STAPES_MEL_SPAN;
    if (span == model->step_span) return;
    if (model->step_span < 0 || stapes_code_adaptive(coder, wanted != model->step, &model->restep))
        model->step = (int32_t)stapes_code_bits(coder, (uint32_t)wanted, STEP_BITS);
    model->step_span = span;
}

static int code_reference(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int index = 0;
    while (index + 1 < model->references && stapes_code_adaptive(coder, wanted > index, &model->reference[index])) index++;
    return index;
}

/* Codes the indices of up to `rows` rows, and leaves each multiplied by the step. */
static void code_rows(stapes_coder *coder, stapes_mel_model *model, int size, int32_t step, int rows, int32_t *values) {
    surroundings around = {{{0}}, 0, 0, size, {0}};
    int32_t busy = 0;
    for (int row = 0; row < 1 << size; row++, values += model->bands) {
        if (!stapes_code_adaptive(coder, row < rows, &model->more[least(row, 2)][(busy > 0) + (busy > 2)])) break;
        begin_row(&around, row);
        busy = 0;
        for (int column = 0; column < model->bands; column++) {
            int32_t index = values[column];
            uint16_t *past = &model->past[row > 0][column];
            if (!row && !column && !model->references) {
                index = code_sign(coder, code_golomb(coder, absolute(index), 5), index < 0);
            } else {
                find_clues(model, &around, column);
                index = code_index(coder, model, &around, index);
            }
            int32_t capped = least(absolute(index), 3);
            note_magnitude(&around, column, absolute(index));
            around.trail += 64 * capped - (around.trail >> 3);
            *past = (uint16_t)(*past + 128 * capped - (*past >> TUNE[7]));
            busy += capped;
            values[column] = within((int64_t)index * step, STAPES_MEL_MOST_VALUE);
        }
    }
}

void stapes_mel_code_block(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *block, int32_t *values) {
    int encoding = coder->output != NULL;
    int size = code_size(coder, model, block->size);
    size_t row_bytes = (size_t)model->bands * sizeof *values;
    model->last_silent = stapes_code_adaptive(coder, block->silent, &model->silent[model->last_silent]);
    if (!encoding || model->last_silent) memset(values, 0, row_bytes << size);
    if (!model->last_silent) {
        code_step(coder, model, block->step);
        int eighths = model->step + 4 * (STAPES_MEL_LARGEST - size);
        int32_t step = EIGHTHS[eighths % 8] << eighths / 8;
        const int32_t *predicted =
            model->means[code_reference(coder, model, encoding ? nearest_reference(model, values, step) : 0)];
        code_rows(coder, model, size, step, encoding ? quantise(model, size, step, predicted, values) : 0, values);
        for (int column = 0; column < model->bands; column++)
            values[column] = within(values[column] + predicted[column], STAPES_MEL_MOST_VALUE);
        memmove(model->means[1], model->means[0], (STAPES_MEL_REFERENCES - 1) * sizeof model->means[0]);
        memcpy(model->means[0], values, row_bytes);
        model->references = least(model->references + 1, STAPES_MEL_REFERENCES);
    }
    block->size = (uint8_t)size;
    block->silent = (uint8_t)model->last_silent;
    block->step = (uint8_t)model->step;
    model->frame += 1 << size;
}

int stapes_mel_code_clip(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *blocks, int32_t *values,
                         int level) {
    while (model->frame < model->frames && (coder->output || !coder->ended))
        stapes_mel_code_block(coder, model, blocks + model->frame, values + model->frame * model->bands);
    return (int)stapes_code_bits(coder, (uint32_t)level, LEVEL_BITS);
}
