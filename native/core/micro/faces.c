/* Lists the faces of some of a micro-mesh's cells, with its samples as their vertices. */
#include "micro/slabs.h"
#include "pattern/pattern.h"

/* A cell at level 0 whose three sides have the most segments gives fewer faces than this. */
enum { MOST_PARTS = 3 << MT_MAX_LEVEL };

typedef struct {
    const mt_faces_desc *desc;
    size_t count;
    Pattern parts; /* of one cell */
} Lister;

static inline mt_status list_face(Lister *lister, int32_t triangle, const int32_t samples[3],
                                  const Vec2 at[3]) {
    const mt_faces_desc *desc = lister->desc;
    TRY(lister->count < desc->room ? MT_OK : MT_OVER_BUDGET);
    size_t face = lister->count++;
    desc->face_patches[face] = triangle;
    memcpy(desc->faces + 3 * face, samples, 3 * sizeof *samples);
    if (desc->corner_patch_uvs)
        memcpy(desc->corner_patch_uvs + 6 * face, at, 3 * sizeof *at);
    return MT_OK;
}

/* The patch UV of a point on the pattern's boundary. */
static Vec2 on_boundary(const Shape *shape, int32_t point) {
    int side = 0;
    while (point >= shape->edge[side])
        point -= shape->edge[side++];
    return lerp2(domain_corner(side, 3), domain_corner((side + 1) % 3, 3),
                 (float)point / (float)shape->edge[side]);
}

/* Adds the faces of lower cell (i, j), which lies at a side that may be finer than it. */
static mt_status add_divided_cell(Lister *lister, int32_t triangle, int32_t i, int32_t j) {
    const mt_lattice *lattice = lister->desc->lattice;
    Pattern *parts = &lister->parts;
    parts->face_count = parts->corner_count = 0;
    add_dyadic_cell(parts, i, j);
    /* The one corner that may lie inside the triangle. */
    float step = 1 / (float)parts->shape.inside[0];
    Vec2 inner = {(float)(i + !i) * step, (float)(j + !j) * step};
    for (int32_t face = 0; face < parts->face_count; face++) {
        int32_t samples[3];
        Vec2 at[3];
        for (int k = 0; k < 3; k++) {
            int32_t point = parts->corner_points[3 * face + k];
            at[k] = point < parts->boundary_count ? on_boundary(&parts->shape, point) : inner;
            samples[k] = nearest_sample(lattice, stored_levels(lattice), MT_MAX_LEVEL, triangle,
                                        at[k].u, at[k].v);
        }
        TRY(list_face(lister, triangle, samples, at));
    }
    return MT_OK;
}

/* The finest sample at a point of a triangle's grid, so that its neighbours have the same. */
static inline int32_t grid_sample(const mt_lattice *lattice, int32_t triangle, int level,
                                  int32_t interior, int32_t i, int32_t j) {
    int32_t n = 1 << level;
    return i && j && i + j < n ? interior + INTERIOR_INDEX(n, i, j)
                               : nearest_sample(lattice, stored_levels(lattice), MT_MAX_LEVEL,
                                                triangle, (float)i / (float)n, (float)j / (float)n);
}

static mt_status list_slab(Lister *lister, mt_slab slab, const uint8_t *wanted) {
    const mt_lattice *lattice = lister->desc->lattice;
    int32_t triangle = slab.triangle;
    int level = lattice->levels[triangle];
    int32_t n = 1 << level, interior = first_interior(lattice, triangle, level);
    float step = 1 / (float)n;
    Shape *shape = &lister->parts.shape;
    *shape = (Shape){.sides = 3, .inside = {n, n}, .dyadic = true};
    for (int k = 0; k < 3; k++)
        shape->edge[k] = segments_along(lattice, 3 * triangle + k);
    lister->parts.boundary_count = shape_boundary_count(shape);
    for (int32_t j = slab.first_row; j < slab.end_row; j++) {
        for (int32_t cell = 0, last = 2 * (n - j - 1); cell <= last; cell++) {
            if (wanted && !*wanted++)
                continue;
            int32_t i = cell / 2, upper = cell % 2;
            if (!upper && ((!j && shape->edge[0] > n) || (cell == last && shape->edge[1] > n) ||
                           (!i && shape->edge[2] > n))) {
                TRY(add_divided_cell(lister, triangle, i, j));
                continue;
            }
            int32_t is[3] = {i + upper, i + 1, i}, js[3] = {j, j + upper, j + 1}, samples[3];
            Vec2 at[3];
            for (int k = 0; k < 3; k++) {
                samples[k] = grid_sample(lattice, triangle, level, interior, is[k], js[k]);
                at[k] = (Vec2){(float)is[k] * step, (float)js[k] * step};
            }
            TRY(list_face(lister, triangle, samples, at));
        }
    }
    return MT_OK;
}

static mt_status list_slabs(Lister *lister, Arena *scratch) {
    const mt_faces_desc *desc = lister->desc;
    lister->parts.face_offsets = NEW_UNSET(scratch, int32_t, MOST_PARTS);
    lister->parts.corner_points = NEW_UNSET(scratch, int32_t, 3 * MOST_PARTS + 1);
    TRY_ARENA(scratch);
    for (size_t i = 0, cells = 0; i < desc->slab_count; i++) {
        TRY(list_slab(lister, desc->slabs[i], desc->wanted ? desc->wanted + cells : NULL));
        cells += slab_cells(desc->lattice, desc->slabs[i]);
    }
    return MT_OK;
}

mt_status mt_lattice_faces(const mt_faces_desc *desc, size_t *count) {
    TRY(check_slabs(desc->lattice, desc->slabs, desc->slab_count));
    Lister lister = {.desc = desc};
    Arena scratch = {0};
    mt_status status = list_slabs(&lister, &scratch);
    arena_free(&scratch);
    *count = lister.count;
    return status;
}
