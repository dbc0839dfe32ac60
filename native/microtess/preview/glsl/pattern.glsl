/* The core's pattern/row.c and pattern/pattern.c, turned round: each point or rung is found from
 * its number. */

#define ONE 65536
#define MAX_FACTOR 64
#define BAND_FLOATS 128

struct Shape {
    int sides;
    int boundary;
    ivec4 edges;
    ivec2 inside;
    int even_bands;
    ivec4 first_rungs; /* of the outermost bands */
};

int interior_count(Shape shape)
{
    int n = shape.inside.x, rings = n / 2;
    if (shape.sides == 4) {
        return (n - 1) * (shape.inside.y - 1);
    }
    return (n & 1) == 1 ? 3 * rings * rings : 3 * rings * (rings - 1) + 1;
}

/* One point of a row, in units of 1 / ONE. A row is its segments, its coarse segments and their
 * blend. */
int row_point(ivec3 row, int index)
{
    if (2 * index == row.x) {
        return ONE / 2;
    }
    int i = min(index, row.x - index), pairs = row.y / 2;
    int growing = row.z == 0 ? row.x : pairs > 0 ? 2 * (pairs - (1 << findMSB(pairs))) + 1 : 0;
    uint coarse = uint((i - int(i > growing)) * ((ONE + row.y / 2) / row.y));
    uint fine = uint(i * ((ONE + row.x / 2) / row.x));
    int x = int((uint(ONE - row.z) * coarse + uint(row.z) * fine + 32768u) >> 16);
    return i == index ? x : ONE - x;
}

vec2 triangle_interior_point(ivec3 row, int index)
{
    int ring = 1, count = row.x - 2;
    for (; count > 0 && index >= 3 * count; ring++, count -= 2) {
        index -= 3 * count;
    }
    if (count <= 0) {
        return vec2(float(ONE / 3) / float(ONE));
    }
    int side = index / count, i = index - side * count;
    int inset = (row_point(row, ring) * 43690 + ONE / 2) >> 16;
    int along = row_point(row, side == 0 ? ring + i : row.x - ring - i) - (inset + 1) / 2;
    ivec2 point = side == 0 ? ivec2(along, inset) :
                  side == 1 ? ivec2(along, ONE - inset - along) : ivec2(inset, along);
    return vec2(point) / float(ONE);
}

vec2 interior_point(int sides, ivec3 row_u, ivec3 row_v, int index)
{
    if (sides == 3) {
        return triangle_interior_point(row_u, index);
    }
    int j = index / (row_u.x - 1), i = index - j * (row_u.x - 1);
    return vec2(row_point(row_u, i + 1), row_point(row_v, j + 1)) / float(ONE);
}

int grid_point(Shape shape, int i, int j)
{
    return shape.boundary + (j - 1) * (shape.inside.x - 1) + i - 1;
}

ivec4 ring_segments(Shape shape, int ring)
{
    ivec2 n = shape.inside - 2 * ring;
    return ring == 0 ? shape.edges : shape.sides == 4 ? n.xyxy : ivec4(n.xxx, 0);
}

int total(ivec4 a)
{
    return a.x + a.y + a.z + a.w;
}

/* In which of four runs of these lengths an index falls, and where in it. */
ivec2 split(ivec4 lengths, int index)
{
    ivec4 ends = ivec4(lengths.x, lengths.x + lengths.y, total(lengths) - lengths.w, total(lengths));
    ivec4 passed = ivec4(lessThanEqual(ends, ivec4(index)));
    return ivec2(total(passed), index - total(passed * lengths));
}

/* Point i along one side of a ring. */
int ring_point(Shape shape, int ring, int side, int i)
{
    if (ring > 0 && shape.sides == 4) {
        ivec2 last = shape.inside - ring;
        return side == 0 ? grid_point(shape, ring + i, ring) :
               side == 1 ? grid_point(shape, last.x, ring + i) :
               side == 2 ? grid_point(shape, last.x - i, last.y) :
                           grid_point(shape, ring, last.y - i);
    }
    ivec4 segments = ring_segments(shape, ring);
    int around = i + total(segments * ivec4(lessThan(ivec4(0, 1, 2, 3), ivec4(side))));
    int first = ring > 0 ? shape.boundary + 3 * (ring - 1) * (shape.inside.x - ring) : 0;
    return first + (around < total(segments) ? around : 0);
}

/* Where the band between a side of this ring and the ring outside it begins in `bands`. */
int band_start(Shape shape, int ring, int side)
{
    int outer = ring_segments(shape, ring - 1)[side], row = ring_segments(shape, ring)[side] + 2;
    return ((shape.even_bands * MAX_FACTOR + outer - 1) * MAX_FACTOR + row - 1) * BAND_FLOATS;
}

/* The rungs of each side's band. Beyond the first ring, a band has as many as outer segments. */
ivec4 band_rungs(Shape shape, int ring)
{
    return ring == 1 ? shape.first_rungs : ring_segments(shape, ring - 1);
}

ivec2 ring_rung(Shape shape, int ring, int index)
{
    ivec2 on_side = split(band_rungs(shape, ring), max(index - 1, 0));
    int side = on_side.x, start = band_start(shape, ring, side);
    int code = index == 0 ? 0 : int(FETCH(bands, start + on_side.y + 1).x);
    return ivec2(ring_point(shape, ring - 1, side, code / BAND_FLOATS),
                 ring_point(shape, ring, side, code % BAND_FLOATS));
}

/* A rung of what an odd inside leaves within the last ring, in cells of three rungs. */
ivec2 central_rung(Shape shape, int ring, int index)
{
    ivec4 cell = ivec4(0, 1, 2, 3);
    bool cut_bd = true;
    if (shape.sides == 3) {
        cell = ring_point(shape, ring, 0, 0) + ivec4(0, 1, 2, 2);
    }
    else if (ring > 0) {
        ivec2 n = shape.inside, at = ring + (n.x > n.y ? ivec2(index / 3, 0) : ivec2(0, index / 3));
        cell = grid_point(shape, at.x, at.y) + ivec4(0, 1, n.x, n.x - 1);
        cut_bd = n.x > n.y || all(equal(2 * at + 1, n));
    }
    ivec4 strip = cut_bd ? cell.xywz : cell.yzxw;
    return index % 3 == 0 ? strip.xx : index % 3 == 1 ? strip.yz : strip.ww;
}

int ring_count(Shape shape)
{
    return min(shape.inside.x, shape.inside.y) / 2;
}

int rung_count(Shape shape)
{
    ivec2 n = shape.inside;
    int rings = ring_count(shape), central = (min(n.x, n.y) & 1) * 3 * (abs(n.x - n.y) + 1);
    int inner = (rings - 1) * shape.sides * (n.x + n.y - 2 * rings) / 2;
    return central + (rings > 0 ? 2 + rings + total(shape.first_rungs) + inner : 0);
}

/* The two points of a rung. The strip winds inward ring by ring. It begins and ends in a doubled
 * point, so that the triangles that lead from one subpatch to the next have no area. */
ivec2 pattern_rung(Shape shape, int index)
{
    int rings = ring_count(shape), ring = 1;
    if (rings == 0) {
        return central_rung(shape, 0, index);
    }
    if (index == 0) {
        return ivec2(0);
    }
    for (index--; ring <= rings && index > total(band_rungs(shape, ring)); ring++) {
        index -= total(band_rungs(shape, ring)) + 1;
    }
    if (ring <= rings) {
        return ring_rung(shape, ring, index);
    }
    return index == 0 ? ivec2(ring_point(shape, rings, 0, 0)) :
                        central_rung(shape, rings, index - 1);
}
