/* Welds the open borders that an importer split: two open edges whose ends coincide become one.
 * Vertices that merely touch stay apart, and so do closed parts that overlap. */
#include "cage/cage.h"

/* Cells are this many tolerances wide, so most searches visit one. */
enum { CELL = 32 };

/* A hash grid of vertices. Each bucket is a chain through `next`. */
typedef struct {
    const mt_cage *cage;
    float tolerance;
    double cells_per_unit;
    size_t mask;
    int32_t *buckets, *next;
} Grid;

static int64_t cell_of(const Grid *grid, float coordinate, float shift) {
    double at = ((double)coordinate + shift) * grid->cells_per_unit + 0.37;
    return (int64_t)at - ((double)(int64_t)at > at);
}

static int32_t *bucket_of(const Grid *grid, int64_t x, int64_t y, int64_t z, uint64_t weld_class) {
    uint64_t hash = hash_step(hash_step(weld_class, (uint64_t)x), (uint64_t)y);
    return &grid->buckets[hash_step(hash, (uint64_t)z) & grid->mask];
}

/* Returns a vertex of the grid that has this one's position and class. If there is none, it adds
 * and returns this one. */
static int32_t find_or_add(Grid *grid, int32_t vertex) {
    const mt_cage_desc *desc = &grid->cage->desc;
    const uint64_t *classes = desc->weld_classes;
    uint64_t own = classes ? classes[vertex] : 0;
    Vec3 p = load3(desc->positions, (size_t)vertex);
    float radius = grid->tolerance;
    for (int64_t x = cell_of(grid, p.x, -radius); x <= cell_of(grid, p.x, radius); x++)
        for (int64_t y = cell_of(grid, p.y, -radius); y <= cell_of(grid, p.y, radius); y++)
            for (int64_t z = cell_of(grid, p.z, -radius); z <= cell_of(grid, p.z, radius); z++)
                for (int32_t i = *bucket_of(grid, x, y, z, own); i >= 0; i = grid->next[i])
                    if ((!classes || classes[i] == own) &&
                        distance(p, load3(desc->positions, (size_t)i)) <= radius)
                        return i;
    int32_t *bucket =
        bucket_of(grid, cell_of(grid, p.x, 0), cell_of(grid, p.y, 0), cell_of(grid, p.z, 0), own);
    grid->next[vertex] = *bucket;
    return *bucket = vertex;
}

/* Sums for each vertex the hashes of the edges that leave it, less those that arrive. They cancel
 * unless an edge is open or wound alike on both sides. Returns how many corners lie where they do
 * not.
 */
static int32_t find_unbalanced(const mt_cage_desc *desc, uint64_t *balances) {
    const int32_t *vertices = desc->corner_vertices;
    for (int32_t face = 0; face < desc->face_count; face++) {
        int32_t end = desc->face_offsets[face + 1];
        int32_t before = vertices[end - 1];
        for (int32_t corner = desc->face_offsets[face]; corner < end; corner++) {
            int32_t vertex = vertices[corner];
            uint64_t hash =
                hash_step(hash_step(1, (uint64_t)(before + vertex)), (uint64_t)(before ^ vertex));
            /* An edge from a vertex to itself is open whatever else there is. */
            balances[before] += hash;
            balances[vertex] -= vertex == before ? 0 : hash;
            before = vertex;
        }
    }
    int32_t count = 0;
    for (int32_t corner = 0; corner < desc->corner_count; corner++)
        count += balances[vertices[corner]] != 0;
    return count;
}

/* Lists the edges that only one face uses, and counts them. `numbers` gets room for as many. */
static mt_status find_open_edges(const mt_cage_desc *desc, Arena *scratch, Pair **open,
                                 int32_t **numbers, int32_t *count) {
    uint64_t *balances = NEW(scratch, uint64_t, desc->vertex_count);
    TRY_ARENA(scratch);
    int32_t most = find_unbalanced(desc, balances);
    Pair *edges = *open = NEW_UNSET(scratch, Pair, most);
    uint8_t *uses = NEW(scratch, uint8_t, most);
    *numbers = NEW_UNSET(scratch, int32_t, most);
    TRY_ARENA(scratch);
    int32_t listed = 0;
    for (int32_t face = 0; most && face < desc->face_count; face++) {
        for (int32_t corner = desc->face_offsets[face]; corner < desc->face_offsets[face + 1];
             corner++) {
            int32_t vertex = desc->corner_vertices[corner];
            if (!balances[vertex])
                continue;
            int32_t next = desc->corner_vertices[next_corner(desc, face, corner)];
            if (balances[next])
                edges[listed++] = unordered_pair(vertex, next);
        }
    }
    TRY(number_pairs(edges, listed, desc->vertex_count, *numbers, count));
    for (int32_t i = 0; i < listed; i++)
        uses[(*numbers)[i]] = uses[(*numbers)[i]] ? 2 : 1;
    *count = 0;
    for (int32_t i = 0; i < listed; i++)
        if (uses[(*numbers)[i]] == 1)
            edges[(*count)++] = edges[i];
    return MT_OK;
}

mt_status weld_borders(mt_cage *cage, Arena *scratch) {
    const mt_cage_desc *desc = &cage->desc;
    Pair *open;
    int32_t *numbers;
    int32_t count;
    int32_t distinct;
    sets_reset(cage->welded, desc->vertex_count);
    TRY(find_open_edges(desc, scratch, &open, &numbers, &count));
    if (!count)
        return MT_OK;

    Grid grid = {cage, cage->weld_tolerance, 1 / (CELL * (double)cage->weld_tolerance), .mask = 15};
    while (grid.mask < 2 * (size_t)count)
        grid.mask = 2 * grid.mask + 1;
    grid.buckets = NEW_UNSET(scratch, int32_t, grid.mask + 1);
    grid.next = NEW_UNSET(scratch, int32_t, desc->vertex_count);
    int32_t *representatives = NEW_UNSET(scratch, int32_t, desc->vertex_count);
    Pair *merged = NEW_UNSET(scratch, Pair, count);
    Pair *firsts = NEW_UNSET(scratch, Pair, count);
    TRY_ARENA(scratch);
    memset(grid.buckets, -1, (grid.mask + 1) * sizeof *grid.buckets);
    memset(representatives, -1, (size_t)desc->vertex_count * sizeof *representatives);

    for (int32_t i = 0; i < count; i++) {
        int32_t a = open[i].low;
        int32_t b = open[i].high;
        if (representatives[a] < 0)
            representatives[a] = find_or_add(&grid, a);
        if (representatives[b] < 0)
            representatives[b] = find_or_add(&grid, b);
        merged[i] = unordered_pair(representatives[a], representatives[b]);
        if (representatives[a] > representatives[b])
            open[i] = (Pair){b, a};
    }
    TRY(number_pairs(merged, count, desc->vertex_count, numbers, &distinct));
    for (int32_t i = 0, seen = 0; i < count; i++) {
        if (numbers[i] == seen)
            firsts[seen++] = open[i];
        sets_join(cage->welded, open[i].low, firsts[numbers[i]].low);
        sets_join(cage->welded, open[i].high, firsts[numbers[i]].high);
        if (merged[i].low == merged[i].high)
            sets_join(cage->welded, open[i].low, open[i].high);
    }
    sets_flatten(cage->welded, desc->vertex_count);
    return MT_OK;
}
