/* The cage by slots, for a host that moves the result with it. */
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
    for (int32_t slot = 4 * (int32_t)begin; slot < 4 * (int32_t)end; slot++) {
        int32_t source = slot - (cage->slot_corners[slot] < 0), corner = cage->slot_corners[source];
        out->corners[slot] = corner, out->edges[slot] = cage->slot_edges[slot] + 1;
        out->next[slot] = next_slot(cage, slot);
        store3(out->normals, (size_t)slot, corner_normal(writer->surface, corner));
        write_vertex(writer, (size_t)slot, cage->slot_vertices[source]);
    }
    return MT_OK;
}

mt_status mt_surface_write_half_edges(const mt_surface *surface, const mt_half_edges *slots,
                                      mt_job *job) {
    const mt_cage *cage = surface->cage;
    Writer writer = {surface, slots};
    for (size_t i = 0; i < 4 * (size_t)cage->loose_vertex_count; i++)
        write_vertex(&writer, 4 * (size_t)cage->patch_count + i, cage->loose_vertices[i / 4]);
    return parallel_for(job, (size_t)cage->patch_count, 16384, write_patches, &writer);
}
