/* Runs the whole core on awkward meshes, for the sanitizers to watch. Built with WRAPPED and the
 * linker's --wrap, it also fails each allocation in turn and cancels at each one. */
#include "stress.h"

enum { MOST_BLOCKS = 320 };

mt_job job;
static long countdown;
static int cancels;

#ifdef WRAPPED
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);

static int refused(void) {
    if (__atomic_sub_fetch(&countdown, 1, __ATOMIC_RELAXED) != 0)
        return 0;
    __atomic_store_n(&job.cancel, cancels, __ATOMIC_RELAXED);
    return !cancels;
}
void *__wrap_malloc(size_t size) {
    return refused() ? NULL : __real_malloc(size);
}
void *__wrap_calloc(size_t n, size_t size) {
    return refused() ? NULL : __real_calloc(n, size);
}
void *__wrap_realloc(void *old, size_t size) {
    return refused() ? NULL : __real_realloc(old, size);
}
#define own_calloc __real_calloc
#else
#define own_calloc calloc
#endif

static uint32_t seed;
int below(int limit) {
    return (int)((seed = seed * 1664525u + 1013904223u) >> 8) % limit;
}
float between(float low, float high) {
    return low + (high - low) * (float)below(1000) / 999;
}

static void *blocks[MOST_BLOCKS];
static int block_count;

void *room(int64_t count, size_t size) {
    REQUIRE(block_count < MOST_BLOCKS);
    return blocks[block_count++] = own_calloc((size_t)count + !count, size);
}

/* Makes a bumpy grid, or else faces thrown at random between points that may coincide. */
static void make_model(Model *model, int tidy) {
    for (int i = 0; i < VERTICES; i++) {
        model->positions[3 * i] = (float)(tidy ? i % SIDE : below(3));
        model->positions[3 * i + 1] = (float)(tidy ? i / SIDE : below(3));
        model->positions[3 * i + 2] = tidy ? between(0, 0.4f) : (float)below(2);
        model->mask[i] = between(0, 1);
    }
    int32_t count = model->offsets[0] = 0;
    for (int face = 0; face < FACES; face++) {
        int first = face / 3 * SIDE + face % 3;
        int ring[4] = {first, first + 1, first + SIDE + 1, first + SIDE};
        for (int k = 0, size = 3 + below(2); k < size; k++, count++) {
            model->corners[count] = tidy ? ring[k] : below(VERTICES);
            model->uvs[2 * count] = between(0, 1);
            model->uvs[2 * count + 1] = between(0, 1);
            model->sharp[count] = below(5) == 0;
        }
        model->offsets[face + 1] = count;
        model->flat[face] = below(4) == 0;
    }
    model->loose[0] = below(VERTICES);
    model->loose[1] = below(VERTICES);
    for (int i = 0; i < MAP * MAP; i++)
        model->values[i] = i % MAP < MAP / 2 ? 0 : between(0, 1);
}

static mt_status run(int trial, uint32_t *hash) {
    Model model = {0};
    seed = (uint32_t)trial;
    job.cancel = 0;
    make_model(&model, trial % 3);
    mt_view view = {
        below(3), {1, 0, 0, -1, 0, 1, 0, -1, 0, 0, 1, -2}, -0.4f, 0.4f, -0.3f, 0.3f, 150, 0.1f};
    mt_status status = stress_surface(trial, &model, &view, hash);
    THEN(stress_map(hash));
    THEN(stress_weights(hash));
    THEN(stress_levels(hash));
    THEN(stress_micromesh(trial, &model, &view, hash));
    THEN(stress_formats(&model, hash));
    while (block_count)
        free(blocks[--block_count]);
    return status;
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    uint32_t hash = 0;
    uint32_t ignored = 0;
    job.threads = 3;
    for (int trial = 0; trial < atoi(arguments[1]); trial++)
        REQUIRE(run(trial, &hash) == MT_OK);
    REQUIRE(stress_terrain(&hash) == MT_OK);
    REQUIRE(stress_dense_cage(&hash) == MT_OK);
    while (block_count)
        free(blocks[--block_count]);
    job.threads = 1;
    /* The terrain is too slow to fail each allocation in turn. */
    for (long failing = 1, reached = atoi(arguments[2]); reached; failing += 1 + failing / 8) {
        countdown = failing;
        mt_status status = stress_terrain(&ignored);
        reached = countdown <= 0;
        REQUIRE(status == (reached ? MT_NO_MEMORY : MT_OK));
    }
    for (int trial = 0; trial < atoi(arguments[2]); trial++) {
        for (long failing = 1, reached = 1; reached;
             failing += 1 + failing / 200 * (failing / 20)) {
            for (cancels = 0; cancels < 2; cancels++) {
                countdown = failing;
                mt_status status = run(trial, &ignored);
                reached = countdown <= 0;
                REQUIRE(cancels ? status == MT_OK || status == MT_CANCELLED
                                : status == (reached ? MT_NO_MEMORY : MT_OK));
            }
        }
    }
    printf("%s %08x\n", mt_instruction_set(&job), hash);
    return 0;
}
