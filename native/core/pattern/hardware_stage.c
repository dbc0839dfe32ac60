/* The fixed-function stage on its own: factors in, one pattern out. */
#include "pattern/pattern.h"

/* Writes the isoline pattern, and returns the number of its points. */
static int32_t isolines(mt_partition partition, const float *factors, float *points,
                        int32_t *indices, int32_t *index_count) {
    Row density = hardware_row(factors[0], MT_INTEGER);
    Row detail = hardware_row(factors[1], partition);
    float u[MAX_FACTOR + 1], v[MAX_FACTOR + 1];
    row_points(detail, u);
    row_points(density, v);
    int32_t count = 0;
    for (int32_t j = 0; j < density.segments; j++) {
        for (int32_t i = 0; i <= detail.segments; i++, count++) {
            points[2 * count] = u[i];
            points[2 * count + 1] = v[j];
            if (i > 0) {
                indices[(*index_count)++] = count - 1;
                indices[(*index_count)++] = count;
            }
        }
    }
    return count;
}

/* Writes the tri or quad pattern. */
static mt_status faces(int sides, mt_partition partition, bool reversed, const float *factors,
                       float *points, int32_t *point_count, int32_t *indices,
                       int32_t *index_count) {
    Shape shape = {.sides = sides};
    Row inside[2] = {hardware_row(factors[sides], partition),
                     hardware_row(factors[2 * sides - 3], partition)};
    float u[MT_PATTERN_POINTS], v[MT_PATTERN_POINTS], along[MAX_FACTOR + 1];
    int32_t count = 0;
    for (int k = 0; k < sides; k++) {
        /* Direct3D starts with the side u = 0, which is our last. */
        Row row = hardware_row(factors[(k + 1) % sides], partition);
        row_points(row, along);
        shape.edge[k] = row.segments;
        for (int32_t i = 0; i < row.segments; i++, count++) {
            Vec2 at =
                lerp2(domain_corner(k, sides), domain_corner((k + 1) % sides, sides), along[i]);
            u[count] = at.u;
            v[count] = at.v;
        }
    }
    bool bare = count == sides && inside[0].segments == 1 && inside[1].segments == 1;
    for (int axis = 0; axis < 2; axis++) {
        if (!bare && inside[axis].segments == 1)
            inside[axis] = hardware_row(1 + 1.0f / ONE, partition);
        shape.inside[axis] = inside[axis].segments;
    }
    pattern_interior_points(sides, inside, u + count, v + count);

    Pattern pattern = {0};
    TRY(pattern_build(&pattern, &shape));
    *point_count = pattern.point_count;
    *index_count = pattern.corner_count;
    for (int32_t i = 0; i < pattern.point_count; i++) {
        points[2 * i] = u[i];
        points[2 * i + 1] = v[i];
    }
    for (int32_t i = 0; i < pattern.corner_count; i++)
        indices[i] = pattern.corner_points[reversed ? i + 2 - 2 * (i % 3) : i];
    pattern_free(&pattern);
    return MT_OK;
}

mt_status mt_pattern(mt_domain domain, mt_partition partition, mt_primitive primitive,
                     const float *factors, float *points, int32_t *point_count, int32_t *indices,
                     int32_t *index_count) {
    *point_count = *index_count = 0;
    if (primitive != MT_POINT && (primitive == MT_LINE) != (domain == MT_ISOLINE))
        return MT_BAD_ARGUMENT;
    int edges = domain == MT_TRI ? 3 : domain == MT_QUAD ? 4 : 2;
    for (int k = 0; k < edges; k++)
        if (!(factors[k] > 0))
            return MT_OK;
    if (edges == 2)
        *point_count = isolines(partition, factors, points, indices, index_count);
    else
        TRY(faces(edges, partition, primitive == MT_CCW, factors, points, point_count, indices,
                  index_count));
    if (primitive == MT_POINT) {
        *index_count = *point_count;
        for (int32_t i = 0; i < *point_count; i++)
            indices[i] = i;
    }
    return MT_OK;
}
