/* Seeded fuzzing of the range coder and its models: fuzz_entropy {coder|mel|digest|twostage|vector} ROUNDS.
 * Every buffer is allocated at its exact size, so that the sanitizers see any stray access. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digest_model.h"
#include "mel_model.h"
#include "twostage_model.h"

#define CHECK(condition)                                            \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1);                                                \
        }                                                           \
    } while (0)

static uint64_t state = 1;

static uint32_t any(void) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(state >> 32);
}

static int32_t below(size_t limit) { return (int32_t)(any() % limit); }

/* Of either sign, and with any number of bits up to `bits`. */
static int32_t spread(int bits) {
    int32_t size = below((size_t)1 << below((size_t)bits + 1));
    return below(2) ? size : -size;
}

static void *copy_of(const void *bytes, size_t length) {
    void *copy = malloc(length ? length : 1);
    CHECK(copy);
    return memcpy(copy, bytes, length);
}

/* A copy with a few bits flipped, or with its tail replaced by noise, zeros or ones. */
static uint8_t *damaged(const uint8_t *stream, size_t length) {
    uint8_t *copy = copy_of(stream, length);
    int way = below(4);
    if (way == 0)
        for (int flips = 1 + below(3); flips > 0; flips--) copy[below(length)] ^= (uint8_t)(1 << below(8));
    else
        for (size_t at = below(2) ? (size_t)below(length) : 0; at < length; at++)
            copy[at] = way == 1 ? (uint8_t)any() : way == 2 ? 0x00 : 0xFF;
    return copy;
}

/* ---- The range coder ---- */

#define MOST_BITS 300

typedef struct {
    int count, bits[MOST_BITS];
    uint32_t zeros[MOST_BITS]; /* 0 stands for an adaptive context */
} message;

static int long_carries;

static int code_message_bit(stapes_coder *coder, const message *sent, int at, stapes_context *context) {
    int bit = coder->output ? sent->bits[at] : 0;
    return sent->zeros[at] ? stapes_code(coder, bit, sent->zeros[at]) : stapes_code_adaptive(coder, bit, context);
}

static size_t write_message(const message *sent, uint8_t *output, size_t capacity) {
    stapes_coder coder;
    stapes_context context = {STAPES_EVEN, 0};
    stapes_start_encoder(&coder, output, capacity);
    for (int at = 0; at < sent->count; at++) {
        size_t last = coder.position - 1;
        int all_ones = !coder.ended && coder.position > 1 && output[last] == 0xFF && output[last - 1] == 0xFF;
        code_message_bit(&coder, sent, at, &context);
        long_carries += all_ones && output[last] == 0;
    }
    return stapes_finish(&coder);
}

/* Reads bits into `got`, which also gives their odds, and returns how many the bytes decided. */
static int read_message(message *got, const uint8_t *stream, size_t length) {
    uint8_t *exact = copy_of(stream, length);
    stapes_coder coder;
    stapes_context context = {STAPES_EVEN, 0};
    int decided = 0;
    stapes_start_decoder(&coder, exact, length);
    for (int at = 0; at < got->count; at++) {
        got->bits[at] = code_message_bit(&coder, got, at, &context);
        CHECK(!coder.ended || !got->bits[at]);
        decided += !coder.ended;
    }
    free(exact);
    return decided;
}

static void fuzz_coder(void) {
    uint8_t stream[2 * MOST_BITS + 8] = {0};
    message sent = {1 + below(MOST_BITS), {0}, {0}};
    for (int at = 0; at < sent.count; at++) {
        uint32_t choices[] = {0, 1, STAPES_EVEN, STAPES_CERTAIN - 1, 1 + any() % (STAPES_CERTAIN - 1)};
        sent.zeros[at] = choices[below(5)];
        sent.bits[at] = below(2);
    }
    if (below(2)) { /* The bits of a number just above a round one make the encoder carry through many bytes. */
        stream[0] = (uint8_t)(1 + below(254));
        stream[3 + below(8)] = 1;
        read_message(&sent, stream, sizeof stream);
    }
    size_t length = write_message(&sent, stream, sizeof stream);
    CHECK(length <= sizeof stream - 4);

    int before = 0;
    for (size_t at = length; at < length + 4; at++) stream[at] = (uint8_t)any();
    for (size_t cut = 0; cut <= length + 4; cut++) {
        message got = sent;
        int decided = read_message(&got, stream, cut);
        CHECK(decided >= before && (decided == sent.count) == (cut >= length));
        CHECK(!memcmp(got.bits, sent.bits, (size_t)decided * sizeof(int)));
        before = decided;
    }
    size_t capacity = (size_t)below(length);
    uint8_t *small = copy_of(stream, capacity), *broken = damaged(stream, length);
    CHECK(write_message(&sent, small, capacity) == length);
    read_message(&sent, broken, length);
    free(small);
    free(broken);
}

/* The test vector of docs/formats/range-coder.md. */
static void print_vector(void) {
    uint8_t stream[16];
    stapes_coder coder;
    stapes_context context = {STAPES_EVEN, 0};
    stapes_start_encoder(&coder, stream, sizeof stream);
    stapes_code_bits(&coder, 0x5A5, 12);
    stapes_code(&coder, 1, 32000);
    stapes_code(&coder, 0, 100);
    for (int at = 0; at < 24; at++) stapes_code_adaptive(&coder, at % 6 == 5, &context);
    size_t length = stapes_finish(&coder);
    for (size_t at = 0; at < length; at++) printf("%02x", stream[at]);
}

/* ---- mel ---- */

/* Returns whether the bytes are a whole stream. Where `values` are given, they must be its values. */
static int read_mel(const uint8_t *stream, size_t length, const int32_t *values, int level) {
    uint8_t *exact = copy_of(stream, length);
    stapes_coder coder;
    stapes_mel_header header;
    stapes_mel_model model;
    int whole = 0;
    stapes_start_decoder(&coder, exact, length);
    stapes_mel_code_header(&coder, &header);
    if (!coder.ended && stapes_mel_valid(&header)) {
        size_t rows = (size_t)stapes_mel_rows(&header), count = rows * (size_t)header.bands;
        stapes_mel_block *blocks = calloc(rows, sizeof *blocks);
        int32_t *got = calloc(count, sizeof *got);
        stapes_mel_start(&model, &header, 0);
        int got_level = stapes_mel_code_clip(&coder, &model, blocks, got, 0);
        whole = !coder.ended;
        for (int32_t at = 0; at < model.frame * header.bands; at++) CHECK(labs(got[at]) <= STAPES_MEL_MOST_VALUE);
        CHECK(!values || (got_level == level && !memcmp(got, values, count * sizeof *got)));
        free(blocks);
        free(got);
    }
    free(exact);
    return whole;
}

/* Encodes as a small device would: one block at a time, with a step that changes. */
static void fuzz_mel(void) {
    static uint8_t stream[1 << 18];
    static int32_t values[256 * STAPES_MEL_BANDS];
    stapes_mel_header header = {below(2) ? 1000 * (1 + below(4)) : 100 + below(4000),
                                below(2) ? 8000 : 1000 + below(10026), 1 + below(STAPES_MEL_BANDS),
                                below(2) ? 100 * (1 + below(30)) : 100 + below(2901)};
    stapes_coder coder;
    stapes_mel_model model;
    int level = below(STAPES_MEL_LEVELS), bits = 10 + below(22), sparseness = 1 << below(8);
    memset(values, 0, sizeof values);
    stapes_start_encoder(&coder, stream, sizeof stream);
    stapes_mel_code_header(&coder, &header);
    stapes_mel_start(&model, &header, below(4) ? below(300) : 0xFFFF);
    while (model.frame < model.frames) {
        int sizes = stapes_mel_largest(&model) - STAPES_MEL_SMALLEST + 1;
        stapes_mel_block block = {(uint8_t)(STAPES_MEL_SMALLEST + below((size_t)sizes)), !below(6), (uint8_t)below(64)};
        size_t count = (size_t)header.bands << block.size;
        int32_t *place = values + model.frame * header.bands, *own = copy_of(place, count * sizeof *own);
        for (size_t at = 0; at < count; at++) own[at] = below((size_t)sparseness) ? 0 : spread(bits);
        if (bits == 31) own[below(count)] = INT32_MIN;
        stapes_mel_code_block(&coder, &model, &block, own);
        memcpy(place, own, count * sizeof *own);
        free(own);
    }
    stapes_mel_code_clip(&coder, &model, NULL, NULL, level);
    size_t length = stapes_finish(&coder);
    CHECK(length <= sizeof stream && read_mel(stream, length, values, level));
    CHECK(!read_mel(stream, length - 1, NULL, 0) && !read_mel(stream, (size_t)below(length), NULL, 0));
    for (int round = 0; round < 4; round++) {
        uint8_t *broken = damaged(stream, length);
        read_mel(broken, length, NULL, 0);
        free(broken);
    }
}

/* ---- digest ---- */

static void invent_lines(stapes_lines *lines, int capacity) {
    int32_t prominence = below(STAPES_DIGEST_UNKNOWN);
    lines->count = below((size_t)capacity + 1);
    for (int at = 0; at < lines->count; at++) {
        lines->prominence[at] = prominence;
        lines->position[at] = below(1024);
        if (!below(3)) prominence -= below((size_t)prominence + 1);
    }
    lines->rest = prominence;
}

static int read_digest(stapes_digest *got, const uint8_t *stream, size_t length) {
    uint8_t *exact = copy_of(stream, length);
    stapes_digest_decode(got, 1, exact, length); /* any bytes are safe in version 1 too */
    int valid = stapes_digest_decode(got, STAPES_DIGEST_VERSION, exact, length);
    CHECK(got->tones.count <= STAPES_DIGEST_TONES && got->impacts.count <= STAPES_DIGEST_IMPACTS);
    free(exact);
    return valid;
}

static void check_lines(const stapes_lines *got, const stapes_lines *sent, int whole) {
    size_t bytes = (size_t)got->count * sizeof(int32_t);
    CHECK(whole ? got->count == sent->count && got->rest == sent->rest : got->count <= sent->count);
    CHECK(!memcmp(got->prominence, sent->prominence, bytes) && !memcmp(got->position, sent->position, bytes));
}

/* What a prefix says must be true, to the precision of the bit plane that it reached. */
static void check_digest(const stapes_digest *got, const stapes_digest *sent) {
    int groups = stapes_digest_groups(sent->bandwidth);
    CHECK(got->level == sent->level && got->duration == sent->duration && got->bandwidth == sent->bandwidth);
    for (int at = 0; at < 4 * groups; at++) CHECK(labs(got->steady[at] - sent->steady[at]) < 2L << got->plane);
    for (int at = 0; at < groups; at++) CHECK(labs(got->transient[at] - sent->transient[at]) < 2L << got->plane);
    check_lines(&got->tones, &sent->tones, got->whole);
    check_lines(&got->impacts, &sent->impacts, got->whole);
    for (int at = 0; at < got->impacts.count; at++) CHECK(got->impacts.harmonics[at] == sent->impacts.harmonics[at]);
}

static void fuzz_digest(void) {
    uint8_t stream[STAPES_DIGEST_MAX_STREAM];
    stapes_digest sent, got;
    int bits = below(17);
    memset(&sent, 0, sizeof sent);
    sent.level = below(512);
    sent.duration = below(2) ? STAPES_DIGEST_TEN_SECONDS : below(256);
    sent.bandwidth = below(2) ? STAPES_DIGEST_FULL_BAND : 10 + below(71);
    for (int at = 0; at < STAPES_DIGEST_BANDS; at++) sent.steady[at] = spread(bits);
    for (int at = 0; at < STAPES_DIGEST_GROUPS; at++) sent.transient[at] = spread(bits);
    invent_lines(&sent.tones, STAPES_DIGEST_TONES);
    invent_lines(&sent.impacts, STAPES_DIGEST_IMPACTS);
    for (int at = 0; at < STAPES_DIGEST_IMPACTS; at++) sent.impacts.harmonics[at] = below(4);
    size_t length = stapes_digest_encode(&sent, stream, sizeof stream);
    CHECK(read_digest(&got, stream, length) && got.whole && !got.plane);
    check_digest(&got, &sent);
    for (int round = 0; round < 4; round++) {
        size_t cut = (size_t)below(length + 1);
        uint8_t *broken = damaged(stream, length), *small = copy_of(broken, cut);
        CHECK(stapes_digest_encode(&sent, small, cut) == cut && !memcmp(small, stream, cut));
        if (read_digest(&got, stream, cut))
            check_digest(&got, &sent);
        else
            CHECK(cut < STAPES_DIGEST_MIN_STREAM);
        read_digest(&got, broken, length);
        read_digest(&got, broken, cut);
        free(broken);
        free(small);
    }
    /* Values out of range may give any digest, but no fault. */
    for (size_t at = 0; at < sizeof sent; at += sizeof(int32_t)) {
        int32_t wild = below(8) ? spread(31) : INT32_MIN;
        if (!below(3)) memcpy((char *)&sent + at, &wild, sizeof wild);
    }
    CHECK(stapes_digest_encode(&sent, stream, sizeof stream) <= sizeof stream);
}

/* ---- The twostage model ---- */

static int read_twostage(const uint8_t *stream, size_t length, int32_t *values, size_t blocks, size_t size) {
    stapes_coder coder;
    stapes_start_decoder(&coder, stream, length);
    return stapes_twostage_code(&coder, values, blocks, size);
}

static void fuzz_twostage(void) {
    size_t blocks = 1 + (size_t)below(3), size = 1 + (size_t)below(100), count = blocks * size;
    int32_t *sent = calloc(count, sizeof *sent), *got = calloc(count, sizeof *got);
    uint8_t stream[24 * 300 + 2];
    stapes_coder coder;
    int bits = below(25), steady = below(2);
    CHECK(sent && got);
    for (size_t at = 0; at < count; at++) sent[at] = steady && at && below(20) ? -sent[at - 1] : spread(bits);
    stapes_start_encoder(&coder, stream, 24 * count + 2);
    CHECK(stapes_twostage_code(&coder, sent, blocks, size));
    size_t length = stapes_finish(&coder);
    CHECK(read_twostage(stream, length, got, blocks, size) && !memcmp(sent, got, count * sizeof *got));
    CHECK(!read_twostage(stream, (size_t)below(length), got, blocks, size));
    uint8_t *broken = damaged(stream, length);
    read_twostage(broken, length, got, blocks, size);
    sent[below(count)] = below(2) ? INT32_MIN : STAPES_TWOSTAGE_MAX_VALUE + 1;
    stapes_start_encoder(&coder, stream, sizeof stream);
    CHECK(!stapes_twostage_code(&coder, sent, blocks, size));
    free(broken);
    free(sent);
    free(got);
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    const char *part = arguments[1];
    void (*run)(void) = !strcmp(part, "coder")      ? fuzz_coder
                        : !strcmp(part, "mel")      ? fuzz_mel
                        : !strcmp(part, "digest")   ? fuzz_digest
                        : !strcmp(part, "twostage") ? fuzz_twostage
                        : !strcmp(part, "vector")   ? print_vector
                                                    : NULL;
    CHECK(run);
    for (int rounds = atoi(arguments[2]); rounds > 0; rounds--) run();
    CHECK(run != fuzz_coder || long_carries > 0);
    return 0;
}
