/* It leaves out the mesh's gaps. An inner edge belongs to the earlier of its two half-edges, so
 * runs of triangles can number theirs at the same time, once all are counted. */
#include "plan/error/refinement.h"

enum { TRIANGLES_PER_RUN = 1 << 15 };

typedef struct {
    const Delaunay *mesh;
    Pattern *pattern;
    int32_t *numbers;     /* per slot of a vertex: its point */
    int32_t *first_edges; /* per run */
} Writer;

static mt_status count_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Writer *writer = context;
    int32_t count = 0;
    /* A gap's twins are 0. */
    for (int32_t i = (int32_t)begin; i < (int32_t)end; i++)
        for (int k = 0; k < 3; k++)
            count += writer->mesh->triangles.items[i].twins[k] > 3 * i + k;
    writer->first_edges[begin / TRIANGLES_PER_RUN + 1] = count;
    return MT_OK;
}

/* The pattern's corner for a half-edge. Each unused vertex before it has left out six. */
static int32_t corner_of(const Writer *writer, int32_t half_edge) {
    int32_t vertex = (half_edge / 3 + writer->mesh->boundary_count + 2) / 2;
    return half_edge - 6 * (vertex - writer->numbers[vertex]);
}

static mt_status write_faces(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Writer *writer = context;
    const Pattern *pattern = writer->pattern;
    int32_t edge = writer->first_edges[begin / TRIANGLES_PER_RUN];
    for (int32_t i = (int32_t)begin; i < (int32_t)end; i++) {
        const Triangle *triangle = &writer->mesh->triangles.items[i];
        if (triangle->vertices[0] == UNUSED)
            continue;
        int32_t corner = corner_of(writer, 3 * i);
        int32_t *points = pattern->corner_points + corner;
        pattern->face_offsets[corner / 3] = corner;
        for (int k = 0; k < 3; k++)
            points[k] = writer->numbers[triangle->vertices[k]];
        for (int k = 0; k < 3; k++) {
            int32_t twin = triangle->twins[k];
            if (twin < 0)
                pattern->corner_edges[corner + k] = points[k];
            if (twin < 3 * i + k)
                continue;
            pattern->corner_edges[corner + k] = pattern->boundary_count + edge;
            pattern->corner_edges[corner_of(writer, twin)] = pattern->boundary_count + edge;
            pattern->inner_edges[2 * edge] = mini(points[k], points[(k + 1) % 3]);
            pattern->inner_edges[2 * edge++ + 1] = maxi(points[k], points[(k + 1) % 3]);
        }
    }
    return MT_OK;
}

static mt_status write_all(Writer *writer, mt_job *job, Subpatch *subpatch) {
    const Delaunay *mesh = writer->mesh;
    int32_t points = 0;
    for (size_t i = 0; i < mesh->vertices.count; i++) {
        writer->numbers[i] = points;
        points += mesh->vertices.items[i].x != UNUSED;
    }
    int32_t inside = points - mesh->boundary_count;
    count_triangulation(subpatch, mesh->boundary_count, inside);
    Refinement *refinement = malloc(sizeof *refinement + 2 * (size_t)inside * sizeof(float));
    TRY(refinement ? MT_OK : MT_NO_MEMORY);
    *refinement =
        (Refinement){.u = (float *)(refinement + 1), .v = (float *)(refinement + 1) + inside};
    subpatch->refinement = refinement;
    for (size_t i = (size_t)mesh->boundary_count, next = 0; i < mesh->vertices.count; i++) {
        const Sample *sample = &mesh->vertices.items[i];
        if (sample->x == UNUSED)
            continue;
        refinement->u[next] = (float)sample->x / DOMAIN_SIZE;
        refinement->v[next++] = (float)sample->y / DOMAIN_SIZE;
    }

    Pattern *pattern = writer->pattern = &refinement->pattern;
    TRY(pattern_begin(pattern, mesh->boundary_count, inside));
    pattern->face_count = subpatch->faces;
    pattern->corner_count = pattern->rim_corner_count = subpatch->corners;
    pattern->inner_edge_count = pattern->rim_edge_count = subpatch->edges;
    pattern->face_offsets[subpatch->faces] = subpatch->corners;
    size_t count = mesh->triangles.count;
    size_t before_last = (count - 1) / TRIANGLES_PER_RUN;
    TRY(parallel_for(job, before_last * TRIANGLES_PER_RUN, TRIANGLES_PER_RUN, count_edges, writer));
    writer->first_edges[0] = 0;
    for (size_t run = 0; run < before_last; run++)
        writer->first_edges[run + 1] += writer->first_edges[run];
    return parallel_for(job, count, TRIANGLES_PER_RUN, write_faces, writer);
}

mt_status write_refinement(const Delaunay *mesh, mt_job *job, Subpatch *subpatch) {
    size_t runs = mesh->triangles.count / TRIANGLES_PER_RUN + 1;
    int32_t *numbers = malloc((mesh->vertices.count + runs) * sizeof *numbers);
    TRY(numbers ? MT_OK : MT_NO_MEMORY);
    Writer writer = {mesh, .numbers = numbers, .first_edges = numbers + mesh->vertices.count};
    mt_status status = write_all(&writer, job, subpatch);
    free(numbers);
    return status;
}
