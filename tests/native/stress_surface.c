/* The pipeline from a cage to a filled mesh, and the preview's tables. */
#include "stress.h"

/* The vertices in the background, and the faces meanwhile. The first attribute is on corners. */
static mt_status fill_in_two(const mt_plan *plan, const mt_output *all) {
    mt_output vertices = *all;
    vertices.edge_vertices = vertices.face_offsets = NULL;
    vertices.corner_vertices = vertices.corner_edges = NULL;
    vertices.attributes++;
    vertices.attribute_count--;
    mt_output faces = {.edge_vertices = all->edge_vertices,
                       .face_offsets = all->face_offsets,
                       .corner_vertices = all->corner_vertices,
                       .corner_edges = all->corner_edges,
                       .attributes = all->attributes,
                       .attribute_count = 1};
    mt_job behind = job;
    behind.caller_is_busy = 1;
    mt_task *task;
    mt_status status = mt_fill_start(plan, &vertices, &behind, &task);
    if (status != MT_OK)
        return status;
    status = mt_fill(plan, &faces, &job);
    mt_status other = mt_fill_finish(task);
    return status != MT_OK ? status : other;
}

mt_status fill(const mt_plan *plan, mt_counts counts, mt_shading shading, const Model *model,
               mt_output *out, uint32_t *hash) {
    int64_t v = counts.vertices;
    int64_t f = counts.faces;
    int64_t c = counts.corners;
    mt_attribute attributes[2] = {{MT_ON_CORNERS, MT_BLEND_FLOATS, 8, model->uvs, room(c, 8)},
                                  {MT_ON_POINTS, MT_COPY_NEAREST, 4, model->mask, room(v, 4)}};
    *out = (mt_output){.positions = room(v, 12),
                       .normals = shading == MT_SHADE_FLAT || !f
                                      ? NULL
                                      : room(shading == MT_SHADE_PER_CORNER ? c : v, 12),
                       .edge_vertices = room(counts.edges, 8),
                       .face_offsets = room(f, 4),
                       .corner_vertices = room(c, 4),
                       .corner_edges = room(c, 4),
                       .vertex_patches = room(v, 4),
                       .vertex_patch_uvs = room(v, 12),
                       .vertex_tangent_offsets = below(2) ? room(v, 8) : NULL,
                       .face_patches = room(f, 4),
                       .corner_patch_uvs = room(c, 8),
                       .attributes = attributes,
                       .attribute_count = 2};
    out->vertex_band_terms = out->vertex_tangent_offsets ? room(v, 12) : NULL;
    out->vertex_normals = out->normals && shading == MT_SHADE_PER_CORNER ? room(v, 12) : NULL;
    out->vertex_bases = room(v, 12);
    out->vertex_base_normals = room(v, 12);
    out->vertex_spared_shares = out->vertex_tangent_offsets ? room(v, 12) : NULL;
    mt_status status = below(2) ? mt_fill(plan, out, &job) : fill_in_two(plan, out);
    for (int64_t i = 0; status == MT_OK && i < c; i++) {
        int32_t vertex = out->corner_vertices[i];
        int32_t edge = out->corner_edges[i];
        REQUIRE(vertex >= 0 && vertex < v && edge >= 0 && edge < counts.edges);
        REQUIRE(out->edge_vertices[2 * edge] == vertex ||
                out->edge_vertices[2 * edge + 1] == vertex);
        REQUIRE(isfinite(out->positions[3 * vertex]));
        *hash = *hash * 31 + (uint32_t)vertex;
    }
    for (int64_t i = 0; status == MT_OK && i < 2 * counts.edges; i++)
        REQUIRE(out->edge_vertices[i] >= 0 && out->edge_vertices[i] < v &&
                out->edge_vertices[i] != out->edge_vertices[i ^ 1]);
    return status;
}

mt_plan_desc random_plan(int trial, const Model *model, const mt_view *view) {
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

static mt_status write_half_edges(const mt_surface *surface, const mt_cage *cage) {
    const mt_cage_tables *tables = mt_cage_get_tables(cage);
    int32_t rows = 4 * tables->patch_count;
    int32_t all = rows + 4 * tables->loose_vertex_count;
    mt_half_edges half_edges = {room(rows, 4), room(all, 4), room(rows, 4),
                                room(rows, 4), room(all, 4), room(rows, 12)};
    return mt_surface_write_half_edges(surface, &half_edges, &job);
}

static mt_status preview(const mt_plan *plan, const mt_surface *surface, const Model *model) {
    static float bands[MT_BAND_FLOATS];
    static int has_bands;
    mt_status status = has_bands ? MT_OK : mt_preview_bands(bands);
    has_bands = status == MT_OK;
    mt_layer_sizes layers = mt_preview_layers(surface, NULL, NULL);
    mt_preview_layers(surface, room(layers.texels, 16), room(layers.heights, 4));
    float *patches = room(mt_preview_patch_texels(surface), 16);
    mt_plan_sizes sizes = mt_preview_sizes(plan);
    double to_clip[16] = {1, 0, 0, -2, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
    double moved[16] = {1, 0, 0, -1.5, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
    mt_cull_desc cull = {patches, .to_clip = to_clip};
    mt_culled culled = {room(sizes.subpatches, 4), room(sizes.subpatches, 4), 0};
    THEN(mt_preview_patches(surface, model->uvs, &job, patches));
    THEN(mt_preview_edges(plan, &job, room(sizes.edge_samples, 16)));
    THEN(mt_preview_pins(plan, surface, &job, room(sizes.pins, 12)));
    THEN(mt_preview_cull(plan, surface, &cull, &job, &culled));
    cull = (mt_cull_desc){patches, moved, to_clip, {0, 0, 0, 9}};
    THEN(mt_preview_cull(plan, surface, &cull, &job, &culled));
    return THEN(mt_preview_subpatches(plan, &(mt_strips_desc){bands, culled.depths, NULL, 1},
                                      room(sizes.subpatches, 16 * MT_SUBPATCH_TEXELS), room(2, 4),
                                      &(mt_seen){0}));
}

/* A closed prism, right side out or not, whose relief collides in its notch. One face has a vertex
 * on another's edge in every other trial. */
static mt_status stress_solid(int trial, const mt_map *map) {
    static const float POSITIONS[] = {0, 0, 0,     2, -0.3f, 0, 1, 0, 0,    2, 0.3f, 0, 0,   0,
                                      1, 2, -0.3f, 1, 1,     0, 1, 2, 0.3f, 1, 0,    0, 0.5f};
    int32_t corners[] = {3, 2, 1, 0, 4, 5, 6, 7, 0, 1, 5, 4, 1, 2,
                         6, 5, 2, 3, 7, 6, 3, 0, 4, 7, 8, 4, 7};
    int32_t offsets[] = {0, 4, 8, 12, 16, 20, 24, 27};
    int has_joint = trial % 2;
    corners[22] = has_joint ? 8 : 4;
    for (int face = 0, reverses = below(2); reverses && face < 6; face++) {
        int32_t second = corners[4 * face + 1];
        corners[4 * face + 1] = corners[4 * face + 3];
        corners[4 * face + 3] = second;
    }
    mt_cage_desc cage_desc = {9,
                              6 + has_joint,
                              offsets[6 + has_joint],
                              .positions = POSITIONS,
                              .face_offsets = offsets,
                              .corner_vertices = corners,
                              .flat_faces = (uint8_t[]){1, 1, 1, 1, 1, 1, 1},
                              .round_flat = 1,
                              .keep_creases = 1,
                              .find_joints = 1};
    mt_layer layer = {.maps = &map,
                      .tile_count = 1,
                      .transform = {0.1f, 0, 0, 0, 0.1f, 0},
                      .strength = 0.3f,
                      .midlevel = -1};
    mt_surface_desc surface_desc = {.positions = POSITIONS,
                                    .layers = &layer,
                                    .layer_count = 1,
                                    .phong = 0.5f,
                                    .unit_scale = {1, 1, 1},
                                    .spared_faces = (uint8_t[7]){1},
                                    .up = {0, 0, 1},
                                    .outward = 1};
    mt_plan_desc plan_desc = {.mode = below(2) ? MT_ERROR : MT_FIXED,
                              .factor = 4,
                              .tolerance = 0.2f,
                              .to_world = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0},
                              .max_triangles = 9000,
                              .avoid_collisions = 1};
    mt_cage *cage = NULL;
    mt_surface *surface = NULL;
    mt_plan *plan = NULL;
    mt_counts counts = {0};
    mt_solid_measures measures = {0};
    mt_status status = mt_cage_create(&cage_desc, &job, &cage);
    THEN(mt_surface_create(cage, &surface_desc, &job, &surface));
    THEN(mt_plan_create(surface, &plan_desc, &job, &plan, &counts));
    mt_output out = {.positions = room(counts.vertices, 12),
                     .corner_vertices = room(counts.corners, 4)};
    THEN(mt_fill(plan, &out, &job));
    THEN(mt_measure_solid(out.positions, (int32_t)counts.vertices, out.corner_vertices,
                          (int32_t)counts.faces, &job, &measures));
    REQUIRE(status != MT_OK || measures.crossings == counts.crossings);
    size_t lowered = status == MT_OK ? mt_plan_get_lowered(plan, NULL) : 0;
    float *boxes = room((int64_t)lowered, 24);
    REQUIRE(status != MT_OK || mt_plan_get_lowered(plan, boxes) == lowered);
    REQUIRE(status != MT_OK || (lowered > 0) == counts.lowered);
    REQUIRE(status != MT_OK || (mt_cage_get_tables(cage)->joint_count > 0) == has_joint);
    mt_plan_free(plan);
    mt_surface_free(surface);
    mt_cage_free(cage);
    return status;
}

mt_status stress_terrain(uint32_t *hash) {
    enum { TEXELS = 96 };
    static const float POSITIONS[] = {0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0};
    static float values[TEXELS * TEXELS];
    for (int i = 0; i < TEXELS * TEXELS; i++)
        values[i] = between(0, 1);
    mt_cage_desc cage_desc = {4,
                              1,
                              4,
                              .positions = POSITIONS,
                              .face_offsets = (int32_t[]){0, 4},
                              .corner_vertices = (int32_t[]){0, 1, 2, 3}};
    mt_map_desc map_desc = {values, TEXELS, TEXELS, .type = MT_FLOAT32, .unit = 1};
    mt_plan_desc plan_desc = {.mode = MT_ERROR,
                              .tolerance = 0.2f,
                              .to_world = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0},
                              .max_triangles = 100000};
    mt_cage *cage = NULL;
    mt_map *map = NULL;
    mt_surface *surface = NULL;
    mt_plan *plan = NULL;
    mt_counts counts = {0};
    mt_status status = mt_cage_create(&cage_desc, &job, &cage);
    THEN(mt_map_create(&map_desc, &job, &map));
    mt_layer layer = {.maps = (const mt_map *[]){map},
                      .tile_count = 1,
                      .uvs = (float[]){0, 0, 1, 0, 1, 1, 0, 1},
                      .transform = {1, 0, 0, 0, 1, 0},
                      .strength = 1};
    mt_surface_desc surface_desc = {
        .positions = POSITIONS, .layers = &layer, .layer_count = 1, .unit_scale = {1, 1, 1}};
    THEN(mt_surface_create(cage, &surface_desc, &job, &surface));
    THEN(mt_plan_create(surface, &plan_desc, &job, &plan, &counts));
    REQUIRE(status != MT_OK || (counts.triangles > 16000 && counts.error <= plan_desc.tolerance));
    *hash = *hash * 31 + (uint32_t)counts.triangles;
    mt_plan_free(plan);
    mt_surface_free(surface);
    mt_map_free(map);
    mt_cage_free(cage);
    return status;
}

mt_status stress_surface(int trial, const Model *model, const mt_view *view, uint32_t *hash) {
    mt_cage_desc cage_desc = {.vertex_count = VERTICES,
                              .face_count = FACES,
                              .corner_count = model->offsets[FACES],
                              .loose_edge_count = 1,
                              .positions = model->positions,
                              .face_offsets = model->offsets,
                              .corner_vertices = model->corners,
                              .loose_edges = model->loose};
    cage_desc.flat_faces = below(2) ? model->flat : NULL;
    cage_desc.sharp_corners = below(2) ? model->sharp : NULL;
    cage_desc.round_flat = below(2);
    cage_desc.keep_creases = cage_desc.find_joints = below(2);
    mt_map_desc map_desc = {model->values,
                            below(3) ? MAP : 1 + below(MAP),
                            below(3) ? MAP : 1 + below(MAP),
                            below(4),
                            below(4),
                            below(2) / 255.0f,
                            (int32_t[]){0, 1, 2, -1, 3, 4, 5, 6},
                            below(3),
                            model->uvs,
                            {1, 0, 0, 0, 1, 0},
                            MT_FLOAT32,
                            1};
    mt_plan_desc plan_desc = random_plan(trial, model, view);
    if (trial % 7 == 6) {
        plan_desc.line_density = 1 + below(9);
        plan_desc.line_detail = between(1, 99);

        plan_desc.upright_lines = below(2);
    }
    mt_cage *cage = NULL;
    mt_map *map = NULL;
    mt_surface *surface = NULL;
    mt_task *task = NULL;
    mt_plan *plan = NULL;
    mt_counts counts;
    mt_status status = mt_cage_create(&cage_desc, &job, &cage);
    THEN(mt_map_create(&map_desc, &job, &map));
    THEN(mt_map_sample(map, model->uvs, model->mask, 13, below(2), &job, room(13, 4)));
    mt_layer layer = {below(3),
                      (const mt_map *[]){map, map, map},
                      NULL,
                      1,
                      model->uvs,
                      {1, 0, 0, 0, 1, 0},
                      0.1f,
                      0.5f,
                      1,
                      below(2),
                      .mapping = below(3)};
    if (layer.kind == MT_HEIGHT && below(2))
        layer.uvs = NULL;
    mt_program *program = NULL;
    mt_program_desc program_desc = random_program(map, model);
    if (below(2)) {
        THEN(stress_program(&program_desc, model, &program));
        layer.program = program;
        layer.tile_count = 0;
    }
    /* Error mode would be slow on a random program, or on faces that hold a projection's axis. So
     * it only measures those. */
    if (layer.program || (!layer.uvs && layer.mapping != MT_TRIPLANAR))
        plan_desc.tolerance = 1e6f;
    mt_surface_desc surface_desc = {.positions = model->positions,
                                    .mask = below(2) ? model->mask : NULL,
                                    .layers = &layer,
                                    .layer_count = 1,
                                    .phong = (float)below(2),
                                    .unit_scale = {1, 2, 1}};
    if (below(2)) {
        surface_desc.spared_faces = model->sharp;
        surface_desc.fade = (float)below(2);
        surface_desc.up[2] = (float)below(2);
    }
    mt_surface *rest = NULL;
    if (plan_desc.mode != MT_ERROR && below(2))
        THEN(mt_surface_create(cage, &surface_desc, &job, &rest));
    surface_desc.reference = rest;
    THEN(mt_surface_create(cage, &surface_desc, &job, &surface));
    if (status == MT_OK)
        mt_surface_write_bands(surface, room(mt_cage_get_tables(cage)->patch_count, 4), room(2, 4));
    THEN(mt_surface_measure_detail(surface, 0.1f, &job, room(2 * FACES, 4)));
    THEN(mt_plan_start(surface, &plan_desc, &job, &task));
    THEN(mt_plan_finish(task, &plan, &counts));
    THEN(fill(plan, counts, mt_cage_get_tables(cage)->shading, model, &(mt_output){0}, hash));
    THEN(write_half_edges(surface, cage));
    THEN(stress_normal_map(surface, mt_cage_get_tables(cage)->patch_count, model));
    if (plan_desc.mode != MT_ERROR && !plan_desc.line_density && !plan_desc.quads &&
        layer.kind == MT_HEIGHT && !program)
        THEN(preview(plan, surface, model));
    if (trial % 3 == 0)
        THEN(stress_solid(trial, map));
    mt_plan_free(plan);
    mt_surface_free(surface);
    mt_surface_free(rest);
    mt_program_free(program);
    mt_map_free(map);
    mt_cage_free(cage);
    return status;
}
