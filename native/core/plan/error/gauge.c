/* Branch and bound. The enclosure over a cell bounds the error from above, and probes of the
 * surface bound it from below. A cell that neither settles is divided, or is cut along a step. */
#include "plan/error/gauge.h"
#include "base/parallel.h"
#include "enclosure/cell.h"

enum { DEEP = 8, DEEPEST = 40, MOST_CELLS = 1 << 14, MOST_CELLS_FOR_REPORT = 1 << 10 };
/* A piece fails at this share of the tolerance, which leaves the bounds room to converge. The share
 * falls to the second where they are slow to, since a vertex then costs less than a proof. */
static const float FAILING_SHARE = 0.98f, HASTY_SHARE = 0.85f, CELLS_UNTIL_HASTY = 64;
/* Below this share of the tolerance, a bound on a map serves as well as its extreme. */
static const float NEGLIGIBLE_SHARE = 0.9f;
/* A reported error beyond this share of the tolerance is as good as all of it. */
static const float NEARLY_ALL = 0.93f;
/* A step is cut out once it is this straight, and its wall gets vertices this far from it. Both are
 * in reaches. */
static const float STRAIGHT_ENOUGH = 1.0f / 6, WALL = 1.0f / 3;

/* A part of the piece. Points are shares of the way to the piece's second and third corner. */
typedef struct {
    Vec2 corners[3];
    Vec2 stand_ins[3]; /* where a vertex goes if the corner is the worst point */
    int depth;
    bool is_beside_step;
    float bound;
    bool is_settled; /* its enclosure is as tight as rounding allows */
    Step step;
    bool is_singular;
    Vec2 hints[MOST_HINTS];
    int hint_count;
} Part;

typedef struct {
    const Gauge *gauge;
    const Probing *probing;
    const Piece *piece;
    bool is_for_report;
    float limit, rounding;
    bool has_steps;
    Step seams[4]; /* over the whole piece, if the patch has any */
    Vec3 sides[2]; /* of the flat piece in the world, if it `has_steps` */
    float stretch; /* of a displacement, from object space to the world */

    int32_t cells;
    float bound; /* of the parts that are done */
    float found; /* the largest error that a probe has shown */
    Vec2 worst;
    Part whole;
    Part waiting[3 * DEEPEST + 4];
    int waiting_count;
} Search;

mt_status probing_reserve(Probing *probing) {
    TRY(samples_reserve(&probing->samples, MOST_PROBES));
    return samples_reserve(&probing->other_side, MOST_PROBES);
}

void probing_free(Probing *probing) {
    samples_free(&probing->samples);
    samples_free(&probing->other_side);
}

mt_status place_samples(const Gauge *gauge, const Probing *probing, Sample *points, int count) {
    const Samples *samples = &probing->samples;
    /* The lanes past the last point repeat it, so that they read no other texels. */
    for (int i = 0; i < (count + 7) / 8 * 8; i++) {
        samples->u[i] = (float)points[mini(i, count - 1)].x / DOMAIN_SIZE;
        samples->v[i] = (float)points[mini(i, count - 1)].y / DOMAIN_SIZE;
    }
    if (gauge->seam >= 0)
        evaluate_edge(
            (Sampler){gauge->coefficients->surface, gauge->evaluate, samples, &probing->other_side},
            gauge->seam, count);
    else
        gauge->evaluate(gauge->coefficients, samples, 0, (size_t)count);
    for (size_t i = 0; i < (size_t)count; i++) {
        points[i].position = transform_direction(gauge->to_world, sample_position(samples, i));
        TRY(check_position(points[i].position));
    }
    return MT_OK;
}

static Sample nearest_in_domain(const Piece *piece, Vec2 at) {
    const Sample *c = piece->corners;
    double x = c[0].x + (double)at.u * (c[1].x - c[0].x) + (double)at.v * (c[2].x - c[0].x);
    double y = c[0].y + (double)at.u * (c[1].y - c[0].y) + (double)at.v * (c[2].y - c[0].y);
    return (Sample){.x = (int32_t)(x + 0.5), .y = (int32_t)(y + 0.5)};
}

static Vec3 mesh_point(const Piece *piece, Vec2 at) {
    const Sample *c = piece->corners;
    return add(c[0].position, add_scaled(scale(sub(c[1].position, c[0].position), at.u),
                                         sub(c[2].position, c[0].position), at.v));
}

static Vec2 point_of(const Vec2 corners[3], Vec2 at) {
    return (Vec2){
        corners[0].u + at.u * (corners[1].u - corners[0].u) + at.v * (corners[2].u - corners[0].u),
        corners[0].v + at.u * (corners[1].v - corners[0].v) + at.v * (corners[2].v - corners[0].v)};
}

/* The way between two points of the flat piece, in the world. */
static Vec3 flat_way(const Search *search, Vec2 from, Vec2 to) {
    return add_scaled(scale(search->sides[0], to.u - from.u), search->sides[1], to.v - from.v);
}

static void measure_sides(Search *search) {
    const Sample *c = search->piece->corners;
    const Bilinear3 *flat = &search->gauge->coefficients->flat;
    Vec2 centre = {(float)(c[0].x + c[1].x + c[2].x) / (3.0f * DOMAIN_SIZE),
                   (float)(c[0].y + c[1].y + c[2].y) / (3.0f * DOMAIN_SIZE)};
    Vec3 along_u = add_scaled(central_u_tangent(flat), twist_of(flat), centre.v - 0.5f);
    Vec3 along_v = add_scaled(central_v_tangent(flat), twist_of(flat), centre.u - 0.5f);
    for (int k = 0; k < 2; k++)
        search->sides[k] = transform_direction(
            search->gauge->to_world,
            add_scaled(scale(along_u, (float)(c[k + 1].x - c[0].x) / DOMAIN_SIZE), along_v,
                       (float)(c[k + 1].y - c[0].y) / DOMAIN_SIZE));
}

static float diameter(const Search *search, const Vec2 corners[3]) {
    float longest_side = 0;
    for (int k = 0; k < 3; k++)
        longest_side =
            maxf(longest_side, length(flat_way(search, corners[k], corners[(k + 1) % 3])));
    return longest_side;
}

/* What lies within a reach of a step is at most that much farther from the mesh, to the side. */
static float with_wall(const Search *search, const Part *part, float error) {
    float reach = search->gauge->reach;
    return part->is_beside_step ? sqrtf(error * error + reach * reach) : error;
}

/* ---- Bounds from above ---- */

/* The linear function with these values at the piece's corners, over a part of it. */
INLINE Model over_part(const Part *part, float first, float second, float third) {
    const Vec2 *c = part->corners;
    return linear(first + ((Floats){c[0].u, c[1].u, c[2].u, c[0].u} * (second - first) +
                           (Floats){c[0].v, c[1].v, c[2].v, c[0].v} * (third - first)),
                  0);
}

/* Writes the step on each side of the domain that is a seam near the cell, and notes the first. */
static void note_seams(const Gauge *gauge, Cell *cell, Step seams[4]) {
    bool is_quad = gauge->is_on_edge || gauge->coefficients->quad;
    Model insets[4] = {cell->v, complement(is_quad ? cell->u : plus(cell->u, cell->v)),
                       is_quad ? complement(cell->v) : cell->u, cell->u};
    for (int k = 0; k < 4; k++) {
        seams[k] = gauge->seam_sides >> k & 1 ? step_at_zero(cell, insets[k], 1) : (Step){0};
        cell->step = earlier(cell->step, seams[k]);
    }
}

/* Makes an edge's offset the mean of all its sides, as evaluate_edge does. */
static void mix_in_sides(const Gauge *gauge, Cell *cell, Model3 *offset) {
    const mt_surface *surface = gauge->coefficients->surface;
    const mt_cage *cage = surface->cage;
    int32_t owner = cage->first_of_edge[gauge->seam];
    Model along_owner = cell->u;
    float count = 1;
    for (int32_t side = owner; (side = cage->next_of_edge[side]) >= 0; count++) {
        PatchCoefficients coefficients;
        Model3 base, other;
        gather_coefficients(surface, side, &coefficients);
        bool reversed = half_edge_rises(cage, side) != half_edge_rises(cage, owner);
        cell->u = reversed ? complement(along_owner) : along_owner;
        enclose_patch(cell, &coefficients, &base, &other);
        *offset = plus3(*offset, other);
    }
    *offset = scaled3(*offset, (Vec3){1 / count, 1 / count, 1 / count});
}

static void enclose_part(Search *search, Part *part) {
    const Gauge *gauge = search->gauge;
    const Sample *c = search->piece->corners;
    const float UNIT = 1.0f / DOMAIN_SIZE;
    Cell cell;
    cell.u = over_part(part, (float)c[0].x * UNIT, (float)c[1].x * UNIT, (float)c[2].x * UNIT);
    cell.v = over_part(part, (float)c[0].y * UNIT, (float)c[1].y * UNIT, (float)c[2].y * UNIT);
    cell.reach = search->has_steps ? gauge->reach : 0;
    for (int k = 0; search->has_steps && k < 2; k++)
        cell.sides[k] = flat_way(search, part->corners[0], part->corners[k + 1]);
    float limit = search->limit / search->stretch;
    cell.negligible = NEGLIGIBLE_SHARE * limit / (float)(1 + part->depth * part->depth * 3);
    cell.decisive = part->depth || search->is_for_report || gauge->seam >= 0 ? INFINITY : limit;
    cell.noise = direction_noise(gauge->coefficients->surface, limit / 1000);
    cell.scan = scan_to_suit(gauge->evaluate);
    cell.step = (Step){0};
    cell.is_singular = false;
    cell.hint_count = 0;
    if (gauge->seam_sides)
        note_seams(gauge, &cell, part->depth ? (Step[4]){0} : search->seams);

    Model3 base, offset;
    enclose_patch(&cell, gauge->coefficients, &base, &offset);
    if (gauge->seam >= 0)
        mix_in_sides(gauge, &cell, &offset);
    Model3 p = plus3(base, offset);
    const float *m = gauge->to_world;
    Model3 error = {minus(component(p, (Vec3){m[0], m[1], m[2]}),
                          over_part(part, c[0].position.x, c[1].position.x, c[2].position.x)),
                    minus(plus(scaled(p.y, m[5]), scaled(p.z, m[6])),
                          over_part(part, c[0].position.y, c[1].position.y, c[2].position.y)),
                    minus(scaled(p.z, m[10]),
                          over_part(part, c[0].position.z, c[1].position.z, c[2].position.z))};
    part->bound = with_wall(search, part, minf(longest(error), INFINITY));
    part->is_settled = part->depth > 2 && maxf(maxf(unevenness(error.x), unevenness(error.y)),
                                               unevenness(error.z)) <= search->rounding;
    part->step = cell.step;
    part->is_singular = cell.is_singular;
    part->hint_count = cell.hint_count;
    memcpy(part->hints, cell.hints, sizeof part->hints);
    search->cells++;
}

/* ---- Bounds from below ---- */

static bool is_on_fixed_side(const Piece *piece, Vec2 at) {
    const float NEAR = 1e-6f;
    return ((at.v < NEAR) | (1 - at.u - at.v < NEAR) << 1 | (at.u < NEAR) << 2) &
           piece->fixed_sides;
}

/* Lists the points at which to probe a part. Its corners come first, unless they are the mesh's. */
static int list_probes(const Gauge *gauge, const Part *part, bool is_thorough, Vec2 *points) {
    static const Vec2 IN_TRIANGLE[] = {
        {0.5f, 0},      {0.5f, 0.5f},   {0, 0.5f},      {0.333f, 0.333f},
        {0.25f, 0},     {0.75f, 0},     {0.75f, 0.25f}, {0.25f, 0.75f},
        {0, 0.75f},     {0, 0.25f},     {0.17f, 0.17f}, {0.66f, 0.17f},
        {0.17f, 0.66f}, {0.42f, 0.16f}, {0.42f, 0.42f}, {0.16f, 0.42f}};
    int count = 0;
    for (; part->depth && count < 3; count++)
        points[count] = part->corners[count];
    for (int k = 0; k < part->hint_count; k++)
        points[count++] = point_of(part->corners, part->hints[k]);
    int more = is_thorough ? 16 : 4;
    for (int k = 0; k < more; k++) {
        Vec2 on_edge = {is_thorough ? (float)(k + 1) / 18 : k < 3 ? (float)(k + 1) / 4 : 0.4f, 0};
        points[count++] = point_of(part->corners, gauge->is_on_edge ? on_edge : IN_TRIANGLE[k]);
    }
    return count;
}

/* Writes the way from the piece to the surface, at each of some points. */
static mt_status measure_errors(const Gauge *gauge, const Probing *probing, const Piece *piece,
                                const Vec2 *points, int count, Vec3 *errors) {
    Sample samples[MOST_PROBES];
    for (int i = 0; i < count; i++)
        samples[i] = nearest_in_domain(piece, points[i]);
    TRY(place_samples(gauge, probing, samples, count));
    for (int i = 0; i < count; i++)
        errors[i] = sub(samples[i].position, mesh_point(piece, points[i]));
    return MT_OK;
}

/* The index of the longest of some vectors. */
static int longest_of(const Vec3 *errors, int count) {
    int index = 0;
    float most = 0;
    for (int i = 0; i < count; i++) {
        index = dot(errors[i], errors[i]) > most ? i : index;
        most = maxf(dot(errors[i], errors[i]), most);
    }
    return index;
}

/* Notes the worst probe of a part, and writes its error. */
static mt_status probe_part(Search *search, const Part *part, float *largest) {
    Vec2 points[MOST_PROBES];
    Vec3 errors[MOST_PROBES];
    /* A program leaves few hints, so more probes look for its worst point. */
    int count = list_probes(search->gauge, part,
                            !part->depth && has_program(search->gauge->coefficients), points);
    TRY(measure_errors(search->gauge, search->probing, search->piece, points, count, errors));
    *largest = 0;
    for (int i = 0; i < count; i++) {
        float error = with_wall(search, part, length(errors[i]));
        *largest = maxf(*largest, error);
        if (!(error > search->found) ||
            (!search->is_for_report && is_on_fixed_side(search->piece, points[i])))
            continue;
        search->found = error;
        search->worst = part->depth && i < 3 ? part->stand_ins[i] : points[i];
    }
    return MT_OK;
}

/* ---- Division ---- */

/* Encloses a new part. It waits if it is beyond the limit, with the worst of its kin on top. */
static void add_part(Search *search, Part *part, int first_of_kin) {
    enclose_part(search, part);
    if (part->bound <= search->limit) {
        search->bound = maxf(search->bound, part->bound);
        return;
    }
    int i = search->waiting_count++;
    for (; i > first_of_kin && search->waiting[i - 1].bound > part->bound; i--)
        search->waiting[i] = search->waiting[i - 1];
    search->waiting[i] = *part;
}

/* Points with their stand-ins, which become the corners of new parts. */
typedef struct {
    Vec2 points[6], stand_ins[6];
    int count;
} Outline;

static void add_point(Outline *outline, const Part *part, int from, int to, float share,
                      float stand_in_share) {
    outline->points[outline->count] = lerp2(part->corners[from], part->corners[to], share);
    outline->stand_ins[outline->count++] =
        lerp2(part->stand_ins[from], part->stand_ins[to], stand_in_share);
}

static void add_triangle(Search *search, const Part *parent, const Outline *outline,
                         const int corners[3], bool is_cut, int first_of_kin) {
    Part part;
    part.depth = parent->depth + 1;
    part.is_beside_step = is_cut || parent->is_beside_step;
    for (int k = 0; k < 3; k++) {
        part.corners[k] = outline->points[corners[k]];
        part.stand_ins[k] = outline->stand_ins[corners[k]];
    }
    add_part(search, &part, first_of_kin);
}

static void divide(Search *search, const Part *part) {
    static const int QUARTERS[4][3] = {{0, 1, 5}, {1, 2, 3}, {5, 3, 4}, {3, 5, 1}};
    static const int HALVES[2][3] = {{0, 1, 1}, {1, 2, 2}};
    Outline outline = {.count = 0};
    for (int k = 0; k < 6; k++)
        add_point(&outline, part, k / 2, (k / 2 + 1) % 3, k % 2 * 0.5f, k % 2 * 0.5f);
    bool is_on_edge = search->gauge->is_on_edge;
    for (int k = 0, first = search->waiting_count; k < (is_on_edge ? 2 : 4); k++)
        add_triangle(search, part, &outline, is_on_edge ? HALVES[k] : QUARTERS[k], false, first);
}

/* Adds the point where a side, which leaves a corner that is clear of the step, comes within its
 * reach. If the side goes on to the step, the point's stand-in lies on the wall. */
static void add_crossing(Outline *outline, const Part *part, Floats distances, int clear,
                         int other) {
    float fall = distances[clear] - distances[other];
    float level = distances[other] < WALL / 3 ? WALL : 1;
    add_point(outline, part, clear, other, (distances[clear] - 1) / fall,
              (distances[clear] - level) / fall);
}

/* Keeps what lies beyond the step's reach, on either side. */
static void cut_out_step(Search *search, const Part *part) {
    bool is_on_edge = search->gauge->is_on_edge;
    int first = search->waiting_count;
    search->bound = maxf(search->bound, search->gauge->reach);
    for (float side = -1; side <= 1; side += 2) {
        Floats distances = part->step.distances * side;
        Outline outline = {.count = 0};
        for (int k = 0; k < (is_on_edge ? 2 : 3); k++) {
            int next = (k + 1) % 3;
            if (distances[k] > 1)
                add_point(&outline, part, k, k, 0, 0);
            if ((distances[k] > 1) != (distances[next] > 1))
                add_crossing(&outline, part, distances, distances[k] > 1 ? k : next,
                             distances[k] > 1 ? next : k);
        }
        if (is_on_edge && outline.count >= 2)
            add_triangle(search, part, &outline, (int[]){0, 1, 1}, true, first);
        for (int k = 2; !is_on_edge && k < outline.count; k++)
            add_triangle(search, part, &outline, (int[]){0, k - 1, k}, true, first);
    }
}

/* ---- The search ---- */

static bool has_failed(const Search *search) {
    /* A vertex beside a fixed side may make a sliver, so it needs the full reason. */
    float haste =
        search->piece->fixed_sides ? 0 : minf((float)(search->cells - 1) / CELLS_UNTIL_HASTY, 1);
    return !search->is_for_report &&
           search->found > search->limit * lerpf(FAILING_SHARE, HASTY_SHARE, haste);
}

static bool is_near_seam(const Search *search, Vec2 at) {
    bool is_near = false;
    for (const Step *seam = search->seams; seam < search->seams + 4; seam++) {
        Floats d = seam->distances;
        is_near |=
            seam->order && d[0] + at.u * (d[1] - d[0]) + at.v * (d[2] - d[0]) < 1 + seam->blur;
    }
    return is_near;
}

/* Most pieces beside a seam fail for their own relief, which shows without cutting the seam out.
 * That counts only where it is worse than the jumps. */
static mt_status probe_beside_seam(Search *search) {
    Part whole = search->whole;
    whole.depth = 1; /* so that the corners are probed too */
    Vec2 points[MOST_PROBES];
    Vec3 errors[MOST_PROBES];
    int count = list_probes(search->gauge, &whole, false, points);
    TRY(measure_errors(search->gauge, search->probing, search->piece, points, count, errors));
    int worst = longest_of(errors, count);
    if (worst >= 3 && length(errors[worst]) > search->limit &&
        !is_near_seam(search, points[worst]) && !is_on_fixed_side(search->piece, points[worst])) {
        search->found = length(errors[worst]);
        search->worst = points[worst];
    }
    return MT_OK;
}

/* Takes the part on top: it is done with, or shows a failure, or gives way to smaller ones. */
static mt_status visit_part(Search *search) {
    Part part = search->waiting[--search->waiting_count];
    float reach = search->gauge->reach;
    if (!search->has_steps && part.depth == DEEP)
        measure_sides(search);
    float size =
        search->has_steps || part.depth >= DEEP ? diameter(search, part.corners) : INFINITY;
    if (part.step.order && (size < reach || part.depth == DEEPEST)) {
        search->bound = maxf(search->bound, minf(part.bound, reach));
        return MT_OK;
    }
    if (part.step.order && part.bound > search->limit) {
        if (part.step.blur <= STRAIGHT_ENOUGH)
            cut_out_step(search, &part);
        else
            divide(search, &part);
        return MT_OK;
    }
    float largest = 0;
    if (part.bound > search->limit)
        TRY(probe_part(search, &part, &largest));
    if (search->is_for_report)
        search->limit = maxf(search->limit, search->found * (part.is_singular ? 1.08f : 1.01f));
    if (part.bound <= search->limit)
        search->bound = maxf(search->bound, part.bound);
    else if (part.is_singular && size < reach / 2)
        search->bound = maxf(search->bound, minf(largest, search->limit));
    else if (part.is_settled || part.depth == DEEPEST || (part.depth >= DEEP && size < reach / 16))
        search->bound = maxf(search->bound, largest);
    else if (!has_failed(search))
        divide(search, &part);
    return MT_OK;
}

static void open_search(Search *search, const Gauge *gauge, const Probing *probing,
                        const Piece *piece, float limit) {
    const Sample *c = piece->corners;
    search->gauge = gauge;
    search->probing = probing;
    search->piece = piece;
    search->cells = search->waiting_count = 0;
    search->bound = search->found = 0;
    float size = 0;
    for (int k = 0; k < 3; k++)
        size = maxf(size, maxf(maxf(fabsf(c[k].position.x), fabsf(c[k].position.y)),
                               fabsf(c[k].position.z)));
    search->rounding = 2 * FLT_EPSILON * size;
    search->limit = maxf(limit, (gauge->is_on_edge ? 3 : 4) * search->rounding);
    Vec3 direction = bilinear3_at(&gauge->coefficients->direction, 0, 0);
    Vec3 moved = transform_direction(gauge->to_world, direction);
    search->stretch = sqrtf(maxf(dot(moved, moved) / dot(direction, direction), 1e-30f));
    search->has_steps =
        gauge->seam >= 0 || gauge->seam_sides || may_have_steps(gauge->coefficients);
    if (search->has_steps)
        measure_sides(search);
    Part *whole = &search->whole;
    whole->depth = 0;
    whole->is_beside_step = false;
    for (int k = 0; k < 3; k++)
        whole->corners[k] = whole->stand_ins[k] = domain_corner(gauge->is_on_edge ? !!k : k, 3);
    add_part(search, whole, 0);
    /* Detail without end is followed only down to triangles of a reach. */
    if (search->waiting_count && whole->is_singular &&
        diameter(search, whole->corners) < gauge->reach) {
        search->waiting_count = 0;
        search->bound = gauge->reach;
    }
}

static mt_status run_search(Search *search, int32_t most_cells) {
    for (int32_t visits = 1; search->waiting_count && !has_failed(search); visits++) {
        if (search->cells > most_cells)
            break;
        TRY(visits % 256 ? visit_part(search) : check_cancel(search->gauge->job));
    }
    return MT_OK;
}

/* Whether a sample may become a vertex of the piece. One that all but lies on a corner or a fixed
 * side would leave a triangle without area. */
static bool has_room_for(const Piece *piece, const Sample *sample) {
    enum { MARGIN = 8 };
    const Sample *c = piece->corners;
    for (int k = 0; k < 3; k++) {
        const Sample *next = &c[(k + 1) % 3];
        int64_t side = maxi(abs(next->x - c[k].x), abs(next->y - c[k].y));
        if (orientation(&c[k], next, sample) < (piece->fixed_sides >> k & 1 ? MARGIN * side : 0) ||
            maxi(abs(sample->x - c[k].x), abs(sample->y - c[k].y)) < MARGIN)
            return false;
    }
    return true;
}

/* The verdict on a piece that fails. Its vertex is as near to the worst point as has room. Only a
 * piece that is too small has none. */
static Verdict failing_at(const Gauge *gauge, const Piece *piece, Vec2 worst, float error) {
    Vec2 centre = gauge->is_on_edge ? (Vec2){0.5f, 0} : (Vec2){1.0f / 3, 1.0f / 3};
    for (float share = 0; share <= 1; share = share ? 4 * share : 0x1p-20f) {
        Sample nearest = nearest_in_domain(piece, lerp2(worst, centre, share));
        /* On an edge it is even, so that the middle between two lies exactly on their chord. */
        nearest.x &= gauge->is_on_edge ? ~1 : ~0;
        static const int STEPS[5][2] = {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}};
        for (int k = 0; k < (gauge->is_on_edge ? 1 : 5); k++) {
            Sample sample = {.x = nearest.x + STEPS[k][0], .y = nearest.y + STEPS[k][1]};
            if (has_room_for(piece, &sample))
                return (Verdict){true, true, error, sample.x, sample.y};
        }
    }
    return (Verdict){true, false, error, piece->corners[0].x, piece->corners[0].y};
}

/* A segment's errors must also lie within the tolerance of one another. Otherwise a sliver beside
 * it would fail with its apex at either extreme, and new vertices would hug it without end. So the
 * segment, moved to the middle of its errors, must hold half the tolerance. */
static mt_status judge_spread(Search *search, bool *fails) {
    const Piece *piece = search->piece;
    Vec2 points[MOST_PROBES];
    Vec3 errors[MOST_PROBES];
    int count = list_probes(search->gauge, &search->whole, true, points);
    TRY(measure_errors(search->gauge, search->probing, search->piece, points, count, errors));
    Vec3 largest = {0};
    Vec3 opposite = {0};
    search->worst = (Vec2){0.5f, 0};
    for (int i = 0; i < count; i++) {
        /* Probes on the wall of a step do not count. */
        float from_end = minf(points[i].u, 1 - points[i].u);
        if (length(errors[i]) > 1.01f * search->bound ||
            (search->has_steps && from_end * length(search->sides[0]) < search->gauge->reach))
            errors[i] = (Vec3){0};
        if (length(errors[i]) > length(largest)) {
            largest = errors[i];
            search->worst = points[i];
        }
    }
    for (int i = 0; i < count; i++)
        opposite =
            distance(errors[i], largest) > distance(opposite, largest) ? errors[i] : opposite;
    Piece moved = *piece;
    for (int k = 0; k < 3; k++)
        moved.corners[k].position = add(piece->corners[k].position, lerp3(largest, opposite, 0.5f));
    Search half;
    half.is_for_report = false;
    open_search(&half, search->gauge, search->probing, &moved, search->limit / 2);
    TRY(run_search(&half, MOST_CELLS));
    *fails = has_failed(&half);
    search->found = search->bound;
    return MT_OK;
}

static mt_status judge_by_search(const Gauge *gauge, const Probing *probing, const Piece *piece,
                                 float tolerance, Verdict *verdict) {
    Search search;
    search.is_for_report = false;
    open_search(&search, gauge, probing, piece, tolerance);
    if (search.waiting_count && search.whole.step.order && !gauge->is_on_edge &&
        !may_have_steps(gauge->coefficients))
        TRY(probe_beside_seam(&search));
    TRY(run_search(&search, MOST_CELLS));
    *verdict = (Verdict){.error = search.bound};
    bool fails = has_failed(&search);
    if (!fails && search.waiting_count) {
        /* Smaller pieces are quicker to prove. */
        fails = true;
        search.found = search.limit;
        search.worst = point_of(search.waiting[0].corners, (Vec2){1.0f / 3, 1.0f / 3});
    }
    if (!fails && gauge->is_on_edge && search.bound > search.limit / 2)
        TRY(judge_spread(&search, &fails));
    if (fails)
        *verdict = failing_at(gauge, piece, search.worst, search.found);
    return MT_OK;
}

static bool is_strict(const Gauge *gauge, const Piece *piece) {
    return gauge->strict &&
           triangle_meets_any(gauge->strict, &gauge->coefficients->flat, piece->corners);
}

mt_status judge_piece(const Gauge *gauge, const Probing *probing, const Piece *piece,
                      float tolerance, Verdict *verdict) {
    if (is_strict(gauge, piece)) {
        Gauge strict = *gauge;
        strict.reach *= STRICT_SHARE;
        float left = (1 - STRICT_SHARE) * gauge->tolerance;
        TRY(judge_by_search(&strict, probing, piece, tolerance - left, verdict));
        verdict->error += left;
        return MT_OK;
    }
    return judge_by_search(gauge, probing, piece, tolerance, verdict);
}

/* ---- Height fields ---- */

/* Finds the worst point that the scans of a piece show, and its error. */
static mt_status find_worst_scanned(const Gauge *gauge, const Probing *probing, const Piece *piece,
                                    const FieldScans *scans, int index, Vec2 *worst, float *error) {
    if (gauge->field.view_count == 1) {
        const Deviations *own = &scans->views[0][index];
        int side = own->found[ABOVE_PLANE] > own->found[BELOW_PLANE];
        *worst = own->places[side];
        *error = gauge->field.gains[0] * own->found[side];
        return MT_OK;
    }
    /* The views' sum is known only where it is probed. */
    Part whole = {.corners = {{0, 0}, {1, 0}, {0, 1}}};
    for (int k = 0; k < 2 * gauge->field.view_count; k++)
        if (scans->views[k / 2][index].found[k % 2] > 0)
            whole.hints[whole.hint_count++] = scans->views[k / 2][index].places[k % 2];
    Vec2 points[MOST_PROBES];
    Vec3 errors[MOST_PROBES];
    int count = list_probes(gauge, &whole, false, points);
    TRY(measure_errors(gauge, probing, piece, points, count, errors));
    int longest = longest_of(errors, count);
    *worst = points[longest];
    *error = length(errors[longest]);
    return MT_OK;
}

/* Judges a piece by its scans, or by a search if those do not settle it. */
static mt_status judge_scanned(const Gauge *gauge, const Probing *probing, const Piece *piece,
                               const FieldScans *scans, int index, float tolerance,
                               Verdict *verdict) {
    *verdict = (Verdict){.error = scans->bounds[index]};
    if (verdict->error <= tolerance)
        return MT_OK;
    Vec2 worst;
    float found;
    TRY(find_worst_scanned(gauge, probing, piece, scans, index, &worst, &found));
    if (found > FAILING_SHARE * tolerance) {
        *verdict = failing_at(gauge, piece, worst, found);
        int32_t beyond =
            gauge->coefficients->quad ? maxi(verdict->x, verdict->y) : verdict->x + verdict->y;
        if (mini(mini(verdict->x, verdict->y), DOMAIN_SIZE - beyond) >= gauge->seam_margin)
            return MT_OK;
    }
    return judge_by_search(gauge, probing, piece, tolerance, verdict);
}

static DomainTriangle in_domain(const Piece *piece) {
    DomainTriangle triangle;
    const Sample *c = piece->corners;
    store(triangle.u, to_floats((Ints){c[0].x, c[1].x, c[2].x, c[0].x}) * (1.0f / DOMAIN_SIZE));
    store(triangle.v, to_floats((Ints){c[0].y, c[1].y, c[2].y, c[0].y}) * (1.0f / DOMAIN_SIZE));
    return triangle;
}

mt_status judge_pieces(const Gauge *gauge, const Probing *probing, const Piece *pieces, int count,
                       float tolerance, Verdict *verdicts) {
    DomainTriangle triangles[MOST_SCANS];
    int scanned[MOST_SCANS];
    int scan_count = 0;
    for (int i = 0; i < count; i++) {
        triangles[scan_count] = in_domain(&pieces[i]);
        /* A vertex on the boundary need not lie on the patch's own surface. */
        if (gauge->field.view_count && pieces[i].is_inner && !is_strict(gauge, &pieces[i]) &&
            is_field_over(&gauge->field, &triangles[scan_count]))
            scanned[scan_count++] = i;
        else
            TRY(judge_piece(gauge, probing, &pieces[i], tolerance, &verdicts[i]));
    }
    if (!scan_count)
        return MT_OK;
    FieldScans scans;
    scan_field(&gauge->field, scan_to_suit(gauge->evaluate), triangles, scan_count,
               NEGLIGIBLE_SHARE * tolerance, tolerance, &scans);
    for (int i = 0; i < scan_count; i++)
        TRY(judge_scanned(gauge, probing, &pieces[scanned[i]], &scans, i, tolerance,
                          &verdicts[scanned[i]]));
    return MT_OK;
}

/* ---- The report ---- */

mt_status include_error(const Gauge *gauge, const Probing *probing, const Piece *piece, float bound,
                        float *error) {
    /* A closer look costs more than the proof did, and here it could gain but a few percent. */
    if (bound <= *error || (bound <= gauge->tolerance && *error > NEARLY_ALL * gauge->tolerance) ||
        is_strict(gauge, piece)) {
        *error = maxf(*error, bound);
        return MT_OK;
    }
    Search search;
    search.is_for_report = true;
    open_search(&search, gauge, probing, piece, *error);
    TRY(run_search(&search, MOST_CELLS_FOR_REPORT));
    *error = maxf(*error, search.waiting_count ? bound : minf(search.bound, bound));
    return MT_OK;
}
