/* Runs the whole core on awkward meshes, for the sanitizers to watch. Built with WRAPPED and the
 * linker's --wrap, it also fails each allocation in turn and cancels at each one. */
#include "microtess.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
    if (!(condition))                                                                              \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { SIDE = 4, VERTICES = SIDE * SIDE, FACES = 9, MAP = 40, OUTPUTS = 13 };

static mt_job job;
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
static int below(int limit) {
    return (int)((seed = seed * 1664525u + 1013904223u) >> 8) % limit;
}
static float between(float low, float high) {
    return low + (high - low) * (float)below(1000) / 999;
}

typedef struct {
    float positions[3 * VERTICES], mask[VERTICES], uvs[8 * FACES], values[MAP * MAP];
    int32_t offsets[FACES + 1], corners[4 * FACES], loose[2];
    uint8_t flat[FACES], sharp[4 * FACES];
} Model;

/* A bumpy grid, or else faces thrown at random between points that may coincide. */
static void make_model(Model *model, int tidy) {
    for (int i = 0; i < VERTICES; i++) {
        model->positions[3 * i] = (float)(tidy ? i % SIDE : below(3));
        model->positions[3 * i + 1] = (float)(tidy ? i / SIDE : below(3));
        model->positions[3 * i + 2] = tidy ? between(0, 0.4f) : (float)below(2);
        model->mask[i] = between(0, 1);
    }
    int32_t count = model->offsets[0] = 0;
    for (int face = 0; face < FACES; face++) {
        int first = face / 3 * SIDE + face % 3,
            ring[4] = {first, first + 1, first + SIDE + 1, first + SIDE};
        for (int k = 0, size = 3 + below(2); k < size; k++, count++) {
            model->corners[count] = tidy ? ring[k] : below(VERTICES);
            model->uvs[2 * count] = between(0, 1), model->uvs[2 * count + 1] = between(0, 1);
            model->sharp[count] = below(5) == 0;
        }
        model->offsets[face + 1] = count, model->flat[face] = below(4) == 0;
    }
    model->loose[0] = below(VERTICES), model->loose[1] = below(VERTICES);
    for (int i = 0; i < MAP * MAP; i++)
        model->values[i] = i % MAP < MAP / 2 ? 0 : between(0, 1);
}

/* Each array has its exact size, so that the sanitizer sees any overrun. */
static mt_status fill(const mt_plan *plan, mt_counts counts, mt_shading shading, const Model *model,
                      uint32_t *hash) {
    int64_t v = counts.vertices, f = counts.faces, c = counts.corners;
    int64_t words[OUTPUTS] = {3 * v,
                              3 * (shading == MT_SHADE_PER_CORNER ? c : v),
                              2 * counts.edges,
                              f,
                              c,
                              c,
                              v,
                              3 * v,
                              2 * v,
                              f,
                              2 * c,
                              2 * c,
                              v};
    void *a[OUTPUTS];
    for (int i = 0; i < OUTPUTS; i++)
        a[i] = own_calloc((size_t)words[i] + !words[i], 4);
    mt_attribute attributes[2] = {{MT_ON_CORNERS, MT_BLEND_FLOATS, 8, model->uvs, a[11]},
                                  {MT_ON_POINTS, MT_COPY_NEAREST, 4, model->mask, a[12]}};
    mt_output out = {a[0],  shading == MT_SHADE_FLAT ? NULL : a[1],
                     a[2],  a[3],
                     a[4],  a[5],
                     a[6],  a[7],
                     a[8],  a[9],
                     a[10], attributes,
                     2};
    mt_status status = mt_fill(plan, &out, &job);
    for (int64_t i = 0; status == MT_OK && i < c; i++) {
        int32_t vertex = out.corner_vertices[i], edge = out.corner_edges[i];
        REQUIRE(vertex >= 0 && vertex < v && edge >= 0 && edge < counts.edges);
        REQUIRE(out.edge_vertices[2 * edge] == vertex || out.edge_vertices[2 * edge + 1] == vertex);
        REQUIRE(isfinite(out.positions[3 * vertex]));
        *hash = *hash * 31 + (uint32_t)vertex;
    }
    for (int i = 0; i < OUTPUTS; i++)
        free(a[i]);
    return status;
}

static mt_plan_desc random_plan(int trial, const Model *model, const mt_view *view) {
    return (mt_plan_desc){.mode = trial % 5,
                          .partition = below(4),
                          .inside = below(3),
                          .factor = below(2) ? between(1, 9) : 70,
                          .near_distance = 1,
                          .far_distance = 4,
                          .edge_length = between(0.03f, 0.5f),
                          .pixels = between(2, 9),
                          .tolerance = between(0.02f, 0.1f),
                          .to_world = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0},
                          .views = view,
                          .view_count = 1,
                          .outside = below(3),
                          .coarsen_back = below(2),
                          .density = below(3) ? NULL : model->mask,
                          .quads = below(2),
                          .max_triangles = below(4) ? 200000 : 900};
}

static mt_status run(int trial, uint32_t *hash) {
    Model model;
    seed = (uint32_t)trial, job.cancel = 0;
    make_model(&model, trial % 3);
    mt_cage_desc cage_desc = {VERTICES,
                              FACES,
                              model.offsets[FACES],
                              0,
                              1,
                              model.positions,
                              model.offsets,
                              model.corners,
                              NULL,
                              model.loose,
                              NULL,
                              below(2) ? model.flat : NULL,
                              below(2) ? model.sharp : NULL,
                              NULL,
                              below(2)};
    mt_map_desc map_desc = {model.values,
                            below(3) ? MAP : 1 + below(MAP),
                            below(3) ? MAP : 1 + below(MAP),
                            below(4),
                            below(4),
                            below(2) / 255.0f,
                            model.uvs,
                            below(3)};
    mt_view view = {
        below(3), {1, 0, 0, -1, 0, 1, 0, -1, 0, 0, 1, -2}, -0.4f, 0.4f, -0.3f, 0.3f, 150, 0.1f};
    mt_plan_desc plan_desc = random_plan(trial, &model, &view);
    mt_cage *cage = NULL;
    mt_map *map = NULL;
    mt_surface *surface = NULL;
    mt_task *task = NULL;
    mt_plan *plan = NULL;
    mt_counts counts;
    mt_status status = mt_cage_create(&cage_desc, &job, &cage);
    status = status ? status : mt_map_create(&map_desc, &job, &map);
    mt_layer layer = {below(3),  (const mt_map *[]){map, map, map},
                      NULL,      1,
                      model.uvs, {1, 0, 0, 0, 1, 0},
                      0.1f,      0.5f,
                      1,         below(2)};
    if (layer.kind == MT_HEIGHT && below(2))
        layer.uvs = NULL;
    mt_surface_desc surface_desc = {
        model.positions, NULL,     below(2) ? model.mask : NULL, &layer, 1, NULL, NULL,
        (float)below(2), {1, 2, 1}};
    status = status ? status : mt_surface_create(cage, &surface_desc, &job, &surface);
    status = status ? status : mt_plan_start(surface, &plan_desc, &job, &task);
    status = status ? status : mt_plan_finish(task, &plan, &counts);
    status = status ? status : fill(plan, counts, mt_cage_get_tables(cage)->shading, &model, hash);
    mt_plan_free(plan), mt_surface_free(surface), mt_map_free(map), mt_cage_free(cage);
    return status;
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    uint32_t hash = 0, ignored = 0;
    job.threads = 3;
    for (int trial = 0; trial < atoi(arguments[1]); trial++)
        REQUIRE(run(trial, &hash) == MT_OK);
    job.threads = 1;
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
