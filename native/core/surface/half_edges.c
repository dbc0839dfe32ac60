/* Writes the half-edge table, for a host that moves the result with the cage. */
#include "surface/surface.h"

typedef struct {
    const mt_surface *surface;
    const mt_half_edges *out;
} Writer;

static void write_vertex(const Writer *writer, size_t row, int32_t vertex) {
    writer->out->vertices[row] = vertex;
    writer->out->masks[row] = vertex_mask(writer->surface, vertex);
}

static mt_status write_patches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Writer *writer = context;
    const mt_cage *cage = writer->surface->cage;
    const mt_half_edges *out = writer->out;
    for (int32_t half_edge = 4 * (int32_t)begin; half_edge < 4 * (int32_t)end; half_edge++) {
        int32_t source = half_edge - (cage->half_edge_corners[half_edge] < 0);
        int32_t corner = cage->half_edge_corners[source];
        out->corners[half_edge] = corner;

        out->edges[half_edge] = cage->half_edge_edges[half_edge] + 1;
        out->next[half_edge] = next_half_edge(cage, half_edge);
        store3(out->normals, (size_t)half_edge, corner_normal(writer->surface, corner));
        write_vertex(writer, (size_t)half_edge, cage->half_edge_vertices[source]);
    }
    return MT_OK;
}

mt_status mt_surface_write_half_edges(const mt_surface *surface, const mt_half_edges *table,
                                      mt_job *job) {
    const mt_cage *cage = surface->cage;
    Writer writer = {surface, table};
    for (size_t i = 0; i < 4 * (size_t)cage->loose_vertex_count; i++)
        write_vertex(&writer, 4 * (size_t)cage->patch_count + i, cage->loose_vertices[i / 4]);
    return parallel_for(job, (size_t)cage->patch_count, 16384, write_patches, &writer);
}
