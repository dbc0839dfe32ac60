/* View-filtered colour: draws a micro-mesh unlit at 4 x 4 samples a pixel, tile by tile, and gives
 * each visible vertex the mean of its own surface over one pixel around it. */
#include "lattice/lattice.h"

/* These sizes are in samples. The margin holds the windows of the vertices at a tile's border. */
enum { RATE = 4, TILE = 192, MARGIN = RATE / 2 + 1, SPAN = TILE + 2 * MARGIN, MOST_SIDE = 1 << 17 };
enum { FINER_LEVELS = 2 };
/* How far a sample may lie from a vertex's plane, in pixels, and the steepest slope that counts. */
static const float THICKNESS = 2.5f;
static const float STEEPEST = 48;

/* The members of tile i are items[starts[i]] up to items[starts[i + 1]]. */
typedef struct {
    size_t *starts;
    int32_t *items;
} Bins;

/* One thread's samples of a tile. `faces` is -1 where nothing is drawn. */
typedef struct {
    float *depths, *values;
    int32_t *faces;
    Vec2 *uvs;
} Canvas;

typedef struct {
    const mt_filter_desc *desc;
    bool perspective;
    float scale;
    int32_t width, height, columns, rows;
    Vec3 *points;  /* x and y in samples, and the depth; 0 if it is not before the camera */
    Vec3 *normals; /* in the camera's space */
    Bins faces, vertices;
    Canvas *canvases;
} Filter;

typedef struct {
    int32_t left, right, bottom, top;
} Box;

static Vec3 in_camera(const Filter *filter, Vec3 point) {
    const mt_view *view = &filter->desc->view;
    float spread = filter->perspective ? point.z : 1;
    return (Vec3){(point.x / filter->scale + view->left) * spread,
                  (point.y / filter->scale + view->bottom) * spread, -point.z};
}

static mt_status project(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Filter *filter = context;
    const mt_view *view = &filter->desc->view;
    for (size_t i = begin; i < end; i++) {
        Vec3 p = transform_point(view->to_camera, load3(filter->desc->positions, i));
        float spread = filter->perspective ? -p.z : 1;
        Vec3 point = {(p.x / spread - view->left) * filter->scale,
                      (p.y / spread - view->bottom) * filter->scale, -p.z};
        if (-p.z > maxf(view->clip_start, 0) && length(point) < 1e15f)
            filter->points[i] = point;
    }
    return MT_OK;
}

static bool load_corners(const Filter *filter, int32_t face, Vec3 corners[3]) {
    for (size_t k = 0; k < 3; k++)
        corners[k] = filter->points[filter->desc->faces[3 * (size_t)face + k]];
    return corners[0].z > 0 && corners[1].z > 0 && corners[2].z > 0;
}

/* The samples whose centres the corners may cover, within `limits`. */
static Box cover(const Vec3 p[3], Box limits) {
    float left = (float)limits.left;
    float right = (float)limits.right;
    float bottom = (float)limits.bottom;
    float top = (float)limits.top;
    return (Box){(int32_t)(clampf(minf(minf(p[0].x, p[1].x), p[2].x), left, right) + 0.499f),
                 (int32_t)(clampf(maxf(maxf(p[0].x, p[1].x), p[2].x), left, right) + 0.501f),
                 (int32_t)(clampf(minf(minf(p[0].y, p[1].y), p[2].y), bottom, top) + 0.499f),
                 (int32_t)(clampf(maxf(maxf(p[0].y, p[1].y), p[2].y), bottom, top) + 0.501f)};
}

/* The range of tiles that a face or a vertex belongs to. */
static Box tiles_of(const Filter *filter, bool of_face, int32_t item) {
    Vec3 p[3];
    if (!of_face) {
        *p = filter->points[item];
        bool seen = p->z > 0 && p->x >= 0 && p->x < (float)filter->width && p->y >= 0 &&
                    p->y < (float)filter->height;
        int32_t column = seen ? (int32_t)p->x / TILE : 0;
        int32_t row = seen ? (int32_t)p->y / TILE : 0;
        return (Box){column, column + seen, row, row + seen};
    }
    Box box = load_corners(filter, item, p) ? cover(p, (Box){0, filter->width, 0, filter->height})
                                            : (Box){0};
    if (box.left == box.right || box.bottom == box.top)
        return (Box){0};
    return (Box){maxi(box.left - MARGIN, 0) / TILE,
                 mini((box.right + MARGIN - 1) / TILE + 1, filter->columns),
                 maxi(box.bottom - MARGIN, 0) / TILE,
                 mini((box.top + MARGIN - 1) / TILE + 1, filter->rows)};
}

static mt_status fill_bins(const Filter *filter, bool of_faces, Bins *bins, Arena *scratch) {
    size_t tiles = (size_t)filter->columns * (size_t)filter->rows;
    int32_t count = of_faces ? filter->desc->face_count : filter->desc->vertex_count;
    size_t *ends = bins->starts = NEW(scratch, size_t, tiles + 1);
    TRY_ARENA(scratch);
    for (int storing = 0; storing < 2; storing++) {
        for (int32_t item = count; item--;) {
            Box box = tiles_of(filter, of_faces, item);
            for (int32_t row = box.bottom; row < box.top; row++) {
                for (int32_t column = box.left; column < box.right; column++) {
                    if (storing)
                        bins->items[--ends[row * filter->columns + column]] = item;
                    else
                        ends[row * filter->columns + column]++;
                }
            }
        }
        for (size_t tile = 1; !storing && tile <= tiles; tile++)
            ends[tile] += ends[tile - 1];
        if (!storing)
            bins->items = NEW(scratch, int32_t, ends[tiles]);
        TRY_ARENA(scratch);
    }
    return MT_OK;
}

static void sum_normals(const Filter *filter) {
    const mt_filter_desc *desc = filter->desc;
    const float *m = desc->view.to_camera;
    for (size_t face = 0; face < (size_t)desc->face_count; face++) {
        const int32_t *corners = desc->faces + 3 * face;
        Vec3 origin = load3(desc->positions, (size_t)corners[0]);
        Vec3 area =
            cross(transform_direction(m, sub(load3(desc->positions, (size_t)corners[1]), origin)),
                  transform_direction(m, sub(load3(desc->positions, (size_t)corners[2]), origin)));
        for (int k = 0; k < 3; k++)
            filter->normals[corners[k]] = add(filter->normals[corners[k]], area);
    }
}

static void draw_face(const Filter *filter, const Canvas *canvas, int32_t face, int32_t left,
                      int32_t bottom) {
    Vec3 p[3];
    load_corners(filter, face, p);
    Box box = cover(p, (Box){maxi(left, 0), mini(left + SPAN, filter->width), maxi(bottom, 0),
                             mini(bottom + SPAN, filter->height)});
    Vec3 a = sub(p[1], p[0]);
    Vec3 b = sub(p[2], p[0]);
    float unit = 1 / (a.x * b.y - a.y * b.x);
    float nearness[3];
    for (int k = 0; k < 3; k++)
        nearness[k] = filter->perspective ? 1 / p[k].z : 1;
    for (int32_t y = box.bottom; y < box.top; y++) {
        for (int32_t x = box.left; x < box.right; x++) {
            float dx = (float)x + 0.5f - p[0].x;
            float dy = (float)y + 0.5f - p[0].y;
            float u = (dx * b.y - dy * b.x) * unit;
            float v = (dy * a.x - dx * a.y) * unit;
            if (!(u >= -1e-4f && v >= -1e-4f && u + v <= 1.0001f))
                continue;
            float share = 1 / ((1 - u - v) * nearness[0] + u * nearness[1] + v * nearness[2]);
            u *= nearness[1] * share;
            v *= nearness[2] * share;
            float depth = p[0].z + u * a.z + v * b.z;
            size_t at = (size_t)((y - bottom) * SPAN + x - left);
            if (canvas->faces[at] < 0 || depth < canvas->depths[at]) {
                canvas->faces[at] = face;
                canvas->depths[at] = depth;

                canvas->uvs[at] = (Vec2){u, v};
            }
        }
    }
}

/* Colours one sample of the canvas. Finer levels serve as the texture of the faces that are
 * drawn. */
static mt_status colour_sample(const Filter *filter, const Canvas *canvas, size_t at) {
    const mt_filter_desc *desc = filter->desc;
    size_t face = (size_t)canvas->faces[at];
    size_t width = (size_t)desc->width;
    int32_t triangle = desc->face_triangles[face];
    int32_t samples[3];
    const float *corners = desc->corner_patch_uvs + 6 * face;
    float u = canvas->uvs[at].u;
    float v = canvas->uvs[at].v;
    float w = 1 - u - v;
    float weights[3];
    int level = mini(desc->shown[triangle] + FINER_LEVELS, desc->lattice->levels[triangle]);
    samples_around(desc->lattice, triangle, level, w * corners[0] + u * corners[2] + v * corners[4],
                   w * corners[1] + u * corners[3] + v * corners[5], samples, weights);
    const float *entries[3];
    for (int k = 0; k < 3; k++) {
        uint32_t entry = (uint32_t)desc->entries[samples[k]];
        TRY(entry < (uint32_t)desc->entry_count ? MT_OK : MT_BAD_INDEX);
        entries[k] = desc->palette + width * entry;
    }
    for (size_t c = 0; c < width; c++)
        canvas->values[width * at + c] =
            weights[0] * entries[0][c] + weights[1] * entries[1][c] + weights[2] * entries[2][c];
    return MT_OK;
}

static float overlap(int32_t sample, float centre) {
    return minf((float)sample + 1, centre + RATE / 2) - maxf((float)sample, centre - RATE / 2);
}

static void filter_vertex(const Filter *filter, const Canvas *canvas, int32_t vertex, int32_t left,
                          int32_t bottom) {
    size_t width = (size_t)filter->desc->width;
    Vec3 point = filter->points[vertex];
    Vec3 position = in_camera(filter, point);
    Vec3 normal = filter->normals[vertex];
    normal = normalize(scale(normal, 1 / (fabsf(normal.x) + fabsf(normal.y) + fabsf(normal.z))));
    float pixel = (filter->perspective ? point.z : 1) / filter->desc->view.focal;
    float facing = fabsf(filter->perspective ? dot(normal, normalize(position)) : normal.z);
    float deepest = pixel * (THICKNESS + minf(1 / facing, STEEPEST));
    float sums[MT_MAX_COMPONENTS] = {0};
    float total = 0;
    int32_t x0 = (int32_t)point.x - RATE / 2;
    int32_t y0 = (int32_t)point.y - RATE / 2;
    for (int32_t y = y0; y <= y0 + RATE; y++) {
        for (int32_t x = x0; x <= x0 + RATE; x++) {
            size_t at = (size_t)((y - bottom) * SPAN + x - left);
            if (canvas->faces[at] < 0 || fabsf(canvas->depths[at] - point.z) > deepest)
                continue;
            Vec3 there =
                in_camera(filter, (Vec3){(float)x + 0.5f, (float)y + 0.5f, canvas->depths[at]});
            if (!(fabsf(dot(sub(there, position), normal)) <= THICKNESS * pixel))
                continue;
            float weight = overlap(x, point.x) * overlap(y, point.y);
            for (size_t c = 0; c < width; c++)
                sums[c] += weight * canvas->values[width * at + c];
            total += weight;
        }
    }
    for (size_t c = 0; total >= 1 && c < width; c++)
        filter->desc->values[width * (size_t)vertex + c] = sums[c] / total;
}

static mt_status filter_tiles(void *context, size_t begin, size_t end, int worker) {
    const Filter *filter = context;
    const Canvas *canvas = &filter->canvases[worker];
    for (size_t tile = begin; tile < end; tile++) {
        const size_t *faces = filter->faces.starts + tile;
        const size_t *vertices = filter->vertices.starts + tile;
        int32_t left = (int32_t)tile % filter->columns * TILE - MARGIN;
        int32_t bottom = (int32_t)tile / filter->columns * TILE - MARGIN;
        if (vertices[0] == vertices[1])
            continue;
        memset(canvas->faces, -1, SPAN * SPAN * sizeof *canvas->faces);
        for (size_t i = faces[0]; i < faces[1]; i++)
            draw_face(filter, canvas, filter->faces.items[i], left, bottom);
        for (size_t at = 0; at < SPAN * SPAN; at++)
            if (canvas->faces[at] >= 0)
                TRY(colour_sample(filter, canvas, at));
        for (size_t i = vertices[0]; i < vertices[1]; i++)
            filter_vertex(filter, canvas, filter->vertices.items[i], left, bottom);
    }
    return MT_OK;
}

static mt_status run(Filter *filter, mt_job *job, Arena *scratch) {
    const mt_filter_desc *desc = filter->desc;
    filter->points = NEW(scratch, Vec3, desc->vertex_count);
    filter->normals = NEW(scratch, Vec3, desc->vertex_count);
    filter->canvases = NEW(scratch, Canvas, worker_count(job));
    for (int i = 0; !scratch->failed && i < worker_count(job); i++)
        filter->canvases[i] = (Canvas){
            NEW(scratch, float, SPAN *SPAN), NEW(scratch, float, SPAN * SPAN * desc->width),
            NEW(scratch, int32_t, SPAN *SPAN), NEW(scratch, Vec2, SPAN * SPAN)};
    TRY_ARENA(scratch);
    TRY(parallel_for(job, (size_t)desc->vertex_count, 32768, project, filter));
    sum_normals(filter);
    TRY(fill_bins(filter, true, &filter->faces, scratch));
    TRY(fill_bins(filter, false, &filter->vertices, scratch));
    return parallel_for(job, (size_t)filter->columns * (size_t)filter->rows, 1, filter_tiles,
                        filter);
}

mt_status mt_view_filter(const mt_filter_desc *desc, mt_job *job) {
    const mt_view *view = &desc->view;
    Filter filter = {.desc = desc,
                     .perspective = view->projection == MT_PERSPECTIVE,
                     .scale = RATE * view->focal};
    float width = (view->right - view->left) * filter.scale;
    float height = (view->top - view->bottom) * filter.scale;
    if (view->projection == MT_PANORAMIC || desc->width < 1 || desc->width > MT_MAX_COMPONENTS ||
        (desc->vertex_count | desc->face_count) < 0 ||
        !(width >= 1 && width <= MOST_SIDE && height >= 1 && height <= MOST_SIDE))
        return MT_BAD_ARGUMENT;
    for (size_t i = 0; i < 3 * (size_t)desc->face_count; i++)
        if ((uint32_t)desc->faces[i] >= (uint32_t)desc->vertex_count ||
            (uint32_t)desc->face_triangles[i / 3] >= (uint32_t)desc->lattice->triangle_count)
            return MT_BAD_INDEX;
    filter.width = (int32_t)(width + 0.5f);
    filter.height = (int32_t)(height + 0.5f);
    filter.columns = (filter.width + TILE - 1) / TILE;
    filter.rows = (filter.height + TILE - 1) / TILE;
    Arena scratch = {0};
    mt_status status = run(&filter, job, &scratch);
    arena_free(&scratch);
    return status;
}
