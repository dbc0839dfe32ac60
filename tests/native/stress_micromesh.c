/* Lattices, their plans and colours, the tracer, measuring and the file's codes. */
#include "stress.h"

enum { TRIANGLES = 2 * FACES, SIDES = 3 * TRIANGLES };

static mt_status trace(const Model *model, const int32_t *triangles) {
    mt_tracer *tracer = NULL;
    mt_status status =
        mt_tracer_create(model->positions, VERTICES, triangles, TRIANGLES, &job, &tracer);
    mt_trace_desc desc = {VERTICES,
                          model->values + MAP / 2,
                          below(2) ? model->positions : NULL,
                          model->mask,
                          below(3) - 1,
                          room(VERTICES, 4),
                          room(VERTICES, 8),
                          room(VERTICES, 4)};
    THEN(mt_trace(tracer, &desc, &job));
    mt_tracer_free(tracer);
    return status;
}

/* Measures a result against its surface, against the cage, and from the one to the other. */
static mt_status measure(const Model *model, const int32_t *triangles, const mt_surface *surface,
                         const uint8_t *levels, mt_counts counts, const mt_output *out) {
    mt_tracer *tracer = NULL;
    int32_t count = (int32_t)(counts.faces < 40 ? counts.faces : 40);
    mt_status status =
        mt_tracer_create(model->positions, VERTICES, triangles, TRIANGLES, &job, &tracer);
    for (int kind = 0; kind < 3; kind++) {
        mt_measure_desc desc = {(int32_t)counts.vertices,
                                count,
                                out->positions,
                                out->corner_vertices,
                                kind < 2 ? surface : NULL,
                                out->face_patches,
                                out->corner_patch_uvs,
                                levels,
                                kind ? tracer : NULL,
                                1,
                                0.5f,
                                0,
                                1,
                                room(count, 4),
                                room(count, 4),
                                room(count, 4),
                                room(count, 4)};
        THEN(mt_measure(&desc, &job));
    }
    mt_tracer_free(tracer);
    return status;
}

/* Samples a surface, sieves some slabs of that mesh against it, and lists the faces in doubt. */
static mt_status sieve(const mt_lattice *lattice, int32_t size, const uint8_t *levels,
                       const mt_surface *surface, const mt_plan *plan) {
    float *positions = room(size, 12);
    int32_t chosen[40];
    for (int i = 0; i < 40; i++)
        chosen[i] = below(size);
    mt_status status = mt_surface_sample(
        &(mt_sample_desc){surface, lattice, plan, NULL, (size_t)size, positions, NULL, NULL, NULL},
        &job);
    THEN(mt_surface_sample(&(mt_sample_desc){surface, lattice, NULL, chosen, 40, NULL, room(40, 12),
                                             room(40, 4), room(40, 4)},
                           &job));
    mt_slab slabs[TRIANGLES];
    uint8_t detail[TRIANGLES];
    size_t cells = 0;
    for (int t = 0; t < TRIANGLES; t++) {
        int n = 1 << levels[t], first = below(n), end = first + below(n - first + 1);
        slabs[t] = (mt_slab){t, first, end};
        detail[t] = (uint8_t)below(5);
        cells += (size_t)((n - first) * (n - first) - (n - end) * (n - end));
    }
    uint8_t *doubtful = room((int64_t)cells, 1);
    THEN(mt_sieve(&(mt_sieve_desc){lattice, positions, slabs, TRIANGLES, surface, detail, 0.05f,
                                   1e-3f, 0, doubtful, room(TRIANGLES, 4), room(TRIANGLES, 4),
                                   room(TRIANGLES, 4)},
                  &job));
    size_t most = cells + TRIANGLES * 3 * 32, count;
    return THEN(mt_lattice_faces(
        &(mt_faces_desc){lattice, slabs, TRIANGLES, below(2) ? doubtful : NULL, most,
                         room((int64_t)most, 12), room((int64_t)most, 4), room((int64_t)most, 24)},
        &count));
}

/* Checks that a packed cage comes back, and that a spoilt code does no harm. */
static mt_status code_cage(const int32_t *triangles) {
    int32_t positions[3 * VERTICES], sources[SIDES];
    for (int i = 0; i < 3 * VERTICES; i++)
        positions[i] = below(2) ? below(1 << 20) : INT32_MAX - below(9);
    mt_cage_code code = {VERTICES,
                         TRIANGLES,
                         0,
                         0,
                         room(2 * SIDES, 1),
                         room(SIDES, 4),
                         room(VERTICES, 12),
                         room(SIDES, 4),
                         room(VERTICES, 12)};
    mt_status status = mt_cage_pack(triangles, positions, &code, sources);
    code.triangles = room(SIDES, 4);
    code.positions = room(code.vertex_count, 12);
    THEN(mt_cage_unpack(&code));
    for (int i = 0; status == MT_OK && i < SIDES; i++)
        REQUIRE(code.positions[3 * code.triangles[i]] == positions[3 * triangles[sources[i]]]);
    for (int i = 0; status == MT_OK && i < 6; i++) {
        code.steps[below(code.step_count)] = (uint8_t)below(6);
        code.references[below(SIDES)] = below(40) - 9;
        status = mt_cage_unpack(&code);
        status = status == MT_BAD_INDEX ? MT_OK : status;
    }
    return status;
}

static mt_status use_tables(const mt_lattice *lattice, const int32_t *starts, const float *heights,
                            const uint8_t *shown) {
    int32_t size = starts[MT_MAX_LEVEL + 1];
    int32_t count = starts[2] - starts[1];
    int32_t *parents = room(size, 8);
    int32_t *owners = room(size, 4);
    int32_t *samples = room(size, 4);
    float *patch_uvs = room(size, 8);
    REQUIRE(mt_lattice_parents(lattice, 0, size, parents) == MT_OK);
    REQUIRE(mt_lattice_patch_uvs(lattice, 0, size, owners, patch_uvs) == MT_OK);
    REQUIRE(mt_lattice_parents(lattice, 1, size + 1, parents) == MT_BAD_INDEX);
    mt_lattice_areas(lattice, room(TRIANGLES, 4), room(size, 4));
    mt_status status = mt_lattice_locate(lattice, NULL, 1, owners + starts[1],
                                         patch_uvs + 2 * starts[1], (size_t)count, &job, samples);
    for (int32_t i = 0; status == MT_OK && i < count; i++)
        REQUIRE(samples[i] == starts[1] + i);
    THEN(mt_lattice_locate(lattice, shown, MT_MAX_LEVEL, owners, patch_uvs, (size_t)size, &job,
                           samples));
    THEN(mt_lattice_compare(lattice, heights, heights, 1, between(0, 0.2f), &job,
                            room(TRIANGLES, 4 * (MT_MAX_LEVEL + 1)),
                            room(TRIANGLES, 4 * (MT_MAX_LEVEL + 1))));
    int32_t firsts[TRIANGLES];
    for (int i = 0; i < TRIANGLES; i++)
        firsts[i] = below(3 * TRIANGLES + 3) - 3;
    THEN(mt_lattice_match(
        &(mt_match_desc){lattice, lattice, firsts, patch_uvs, 2, heights, room(size, 8)}, &job));
    THEN(mt_lattice_count_faces(lattice, shown, room(TRIANGLES, 8)));
    mt_round_desc rounding = {lattice, 0, 0, 2, patch_uvs, 1e4, 1 + below(16), 0.6f, room(size, 8)};
    for (int level = 1; (rounding.begin = rounding.end) < size; level++) {
        rounding.end = starts[level];
        THEN(mt_samples_round(&rounding, &job));
    }
    THEN(mt_samples_average(lattice, 1 + below(MT_MAX_LEVEL), heights, 2, patch_uvs));
    THEN(mt_samples_restore(lattice, 1, owners, count, 1, 1, samples));
    return THEN(mt_keys_find((int32_t[]){3, 0, 5}, 3, room(size, 4), size, 1, samples));
}

mt_status stress_micromesh(int trial, const Model *model, const mt_view *view, uint32_t *hash) {
    int32_t triangles[SIDES];
    int32_t offsets[TRIANGLES + 1] = {0};
    int32_t identity[TRIANGLES];
    int32_t starts[MT_MAX_LEVEL + 2];
    uint8_t levels[TRIANGLES], splits[SIDES];
    uint64_t classes[VERTICES];
    for (int t = 0; t < TRIANGLES; t++) {
        int first = trial % 3 ? t / 6 * SIDE + t / 2 % 3 : below(VERTICES);
        int ring[3] = {0, t % 2 ? SIDE + 1 : 1, t % 2 ? SIDE : SIDE + 1};
        for (int k = 0; k < 3; k++) {
            triangles[3 * t + k] = (first + ring[k]) % VERTICES;
            splits[3 * t + k] = below(4) == 0;
        }
        offsets[t + 1] = 3 * t + 3;
        identity[t] = t;
        levels[t] = (uint8_t)below(6);
        classes[t % VERTICES] = (uint64_t)t;
    }
    mt_lattice_desc lattice_desc = {VERTICES,
                                    TRIANGLES,
                                    triangles,
                                    levels,
                                    below(2) ? splits : NULL,
                                    below(2) ? MT_MAX_LEVEL : 3};
    mt_cage_desc cage_desc = {.vertex_count = VERTICES,
                              .face_count = TRIANGLES,
                              .corner_count = SIDES,
                              .positions = model->positions,
                              .face_offsets = offsets,
                              .corner_vertices = triangles,
                              .weld_classes = classes};
    mt_plan_desc plan_desc = random_plan(trial % 4, model, view);
    plan_desc.levels = levels;
    mt_lattice *lattice = NULL;
    mt_cage *cage = NULL;
    mt_surface *surface = NULL;
    mt_plan *plan = NULL;
    mt_counts counts = {0};
    mt_output out = {0};
    mt_status status = mt_lattice_create(&lattice_desc, &lattice, starts);
    int32_t size = status ? 0 : starts[MT_MAX_LEVEL + 1];
    float *heights = room(size, 4);
    for (int32_t i = 0; i < size; i++)
        heights[i] = between(-0.05f, 0.05f);
    mt_surface_desc surface_desc = {.positions = model->positions,
                                    .phong = (float)below(2),
                                    .unit_scale = {1, 1, 1},
                                    .lattice = lattice,
                                    .heights = heights,
                                    .height_bound = 0.05f,
                                    .patch_triangles = identity,
                                    .own_normals = below(2)};
    int8_t side_bands[SIDES];
    for (int i = 0; i < SIDES; i++)
        side_bands[i] = (int8_t)(below(3) - 1);
    if (below(2)) {
        surface_desc.side_bands = side_bands;
        surface_desc.band_relief[1] = (float)below(3);
        surface_desc.spared_faces = below(2) ? splits : NULL;
    }
    THEN(mt_cage_create(&cage_desc, &job, &cage));
    THEN(mt_surface_create(cage, &surface_desc, &job, &surface));
    THEN(mt_plan_create(surface, &plan_desc, &job, &plan, &counts));
    THEN(fill(plan, counts, mt_cage_get_tables(cage)->shading, model, &out, hash));
    THEN(use_tables(lattice, starts, heights, mt_plan_get_levels(plan)));
    if (status == MT_OK && view->projection != MT_PANORAMIC)
        status = mt_view_filter(
            &(mt_filter_desc){*view, (int32_t)counts.vertices, (int32_t)counts.faces, out.positions,
                              out.corner_vertices, out.face_patches, out.corner_patch_uvs, lattice,
                              mt_plan_get_levels(plan), room(size, 4), model->mask, 1, 3,
                              room(counts.vertices, 12)},
            &job);
    THEN(trace(model, triangles));
    THEN(measure(model, triangles, surface, mt_plan_get_levels(plan), counts, &out));
    for (int t = 0; t < TRIANGLES; t++)
        levels[t] = levels[t] < lattice_desc.most ? levels[t] : (uint8_t)lattice_desc.most;
    THEN(sieve(lattice, size, levels, surface, plan));
    THEN(code_cage(triangles));
    mt_plan_free(plan);
    mt_surface_free(surface);
    mt_cage_free(cage);
    mt_lattice_free(lattice);
    return status;
}
