/* A surface as tables: its patches, its layers and their maps. */
#include "preview/texels.h"

enum { SURFACE_TEXELS = 3, LAYER_TEXELS = 4, MAP_TEXELS = 2 + MAX_LEVELS };
/* The other values of mt_mapping follow BY_BOX. */
enum { BY_UV, BY_TILES, BY_BOX };

static void describe_layer(const mt_layer *layer, int64_t first_map, Texel *texels) {
    const float *m = layer->transform;
    int mapping = !layer->uvs ? BY_BOX + (int)layer->mapping : layer->tiles ? BY_TILES : BY_UV;
    texels[0] = (Texel){layer->strength, layer->midlevel, layer->filter, layer->bicubic != 0};
    texels[1] =
        (Texel){(float)layer->kind, (float)mapping, (float)first_map, (float)layer->tile_count};
    texels[2] = (Texel){m[0], m[1], m[2], 0};
    texels[3] = (Texel){m[3], m[4], m[5], 0};
}

static void describe_map(const mt_map *map, int32_t tile, int64_t first_height, Texel *texels) {
    texels[0] = (Texel){map->low, map->high, (float)map->wrap_u, (float)map->wrap_v};
    texels[1] = (Texel){(float)map->level_count, (float)tile, 0, 0};
    for (int i = 0; i < MAX_LEVELS; i++) {
        Level level = map->levels[mini(i, map->level_count - 1)];
        texels[2 + i] = (Texel){(float)level.width, (float)level.height, (float)level.stride,
                                stored_index(first_height + level.origin)};
    }
}

mt_layer_sizes mt_preview_layers(const mt_surface *surface, float *floats, float *heights) {
    const mt_surface_desc *desc = &surface->desc;
    Texel *texels = (Texel *)floats;
    mt_layer_sizes sizes = {.texels = SURFACE_TEXELS + LAYER_TEXELS * (int64_t)desc->layer_count};
    sizes.has_strips = surface->band_index.strip_count || surface->border_index.strip_count;
    if (texels) {
        Vec3 unit = load3(desc->unit_scale, 0);
        Vec3 inverse = surface->inverse_scale;
        texels[0] = (Texel){unit.x, unit.y, unit.z, surface->border_slack};
        texels[1] = (Texel){inverse.x, inverse.y, inverse.z, floor_slack(surface)};
        texels[2] = (Texel){desc->up[0], desc->up[1], desc->up[2], surface->floor};
    }
    for (int32_t i = 0; i < desc->layer_count; i++) {
        const mt_layer *layer = &desc->layers[i];
        sizes.has_mappings |= !layer->uvs || layer->tiles;
        sizes.has_vectors |= layer->kind != MT_HEIGHT;
        sizes.has_bicubic |= layer->bicubic != 0;
        if (texels)
            describe_layer(layer, sizes.texels, texels + SURFACE_TEXELS + LAYER_TEXELS * i);
        for (int32_t k = 0, channels = layer_channels(layer); k < layer->tile_count * channels;
             k++) {
            const mt_map *map = layer->maps[k];
            if (texels)
                describe_map(map, layer->tiles ? layer->tiles[k / channels] : 0, sizes.heights,
                             texels + sizes.texels);
            if (heights)
                copy_map(map, heights + sizes.heights);
            sizes.texels += MAP_TEXELS;
            sizes.heights += (int64_t)map->texel_count;
            sizes.maps_digest = hash_step(sizes.maps_digest, (uintptr_t)map);
        }
    }
    return sizes;
}

/* Where one kind of strips lies in the table of patches: their lists, then themselves. */
typedef struct {
    const StripIndex *index;
    const void *strips;
    int64_t strip_texels, first_list, first_strip, end;
} StripTable;

static StripTable place_strips(const mt_surface *surface, const StripIndex *index,
                               const void *strips, size_t size, int64_t first) {
    int64_t texels = (int64_t)(size / sizeof(Texel));
    int64_t lists = index->starts ? index->starts[surface->cage->patch_count] : 0;
    return (StripTable){index, strips,        texels,
                        first, first + lists, first + lists + texels * index->strip_count};
}

static StripTable place_bands(const mt_surface *surface) {
    return place_strips(surface, &surface->band_index, surface->bands, sizeof(Band),
                        (int64_t)surface->cage->patch_count * MT_PATCH_TEXELS);
}

static StripTable place_borders(const mt_surface *surface) {
    return place_strips(surface, &surface->border_index, surface->borders, sizeof(Strip),
                        place_bands(surface).end);
}

static void write_strips(StripTable table, Texel *texels) {
    for (int64_t i = table.first_list; i < table.first_strip; i++) {
        int64_t strip = table.index->strips[i - table.first_list];
        texels[i] = (Texel){stored_index(table.first_strip + table.strip_texels * strip), 0, 0, 0};
    }
    if (table.index->strip_count)
        memcpy(texels + table.first_strip, table.strips,
               (size_t)(table.end - table.first_strip) * sizeof(Texel));
}

static float stored_list(const StripTable *table, int32_t patch) {
    return stored_index(table->first_list +
                        (table->index->starts ? table->index->starts[patch] : 0));
}

static bool has_carriers(const mt_surface *surface) {
    return surface->rest && surface->corner_sectors;
}

int64_t mt_preview_patch_texels(const mt_surface *surface) {
    return place_borders(surface).end +
           (has_carriers(surface) ? CARRIER_TEXELS * (int64_t)surface->cage->patch_count : 0);
}

typedef struct {
    const mt_surface *surface;
    const float *uvs;
    PatchRecord *records;
    StripTable bands, borders;
} Writer;

static void add_mapping(const PatchCoefficients *coefficients, PatchRecord *record) {
    record->mask = coefficients->mask;
    record->uv_per_length = coefficients->uv_per_length;
    if (!coefficients->layer->uvs) {
        record->box = coefficients->box;
        record->box_normal = coefficients->box_normal;
        return;
    }
    record->s = coefficients->s;
    record->t = coefficients->t;
    record->low = coefficients->low;

    record->high = coefficients->high;
    if (coefficients->layer->kind == MT_TANGENT_VECTOR) {
        record->tangent = coefficients->tangent;
        record->handedness = coefficients->handedness;
    }
}

static void add_shading(const Writer *writer, int32_t patch, PatchRecord *record) {
    const mt_cage *cage = writer->surface->cage;
    int sides = patch_sides(cage, patch);
    float u[4] = {0};
    float v[4] = {0};
    for (int k = 0; writer->uvs && k < sides; k++) {
        Vec2 uv = load2(writer->uvs, (size_t)cage->half_edge_corners[4 * patch + k]);
        u[k] = uv.u;
        v[k] = uv.v;
    }
    record->shading_u = bilinear(u, sides);
    record->shading_v = bilinear(v, sides);
    record->shades_flat = cage->shading == MT_SHADE_FLAT && record->layer < 0;
}

/* Writes a patch's carrier after the strips, and points its first listed strip to that. */
static void add_carrier(const Writer *writer, int32_t patch,
                        const PatchCoefficients *coefficients) {
    Texel *texels = (Texel *)writer->records;
    int64_t first = writer->borders.end + CARRIER_TEXELS * (int64_t)patch;
    memcpy(texels + first, coefficients->carried ? &coefficients->carrier : &(Carrier){0},
           sizeof(Carrier));
    if (!coefficients->carried)
        return;
    const StripTable *table = coefficients->bands.count ? &writer->bands : &writer->borders;
    Texel *listed = &texels[table->first_list + table->index->starts[patch]];
    listed->y = stored_index(first);
    listed->z = 1;
}

static mt_status write_patches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Writer *writer = context;
    for (int32_t patch = (int32_t)begin; patch < (int32_t)end; patch++) {
        PatchCoefficients coefficients;
        gather_coefficients(writer->surface, 4 * patch, &coefficients);
        PatchRecord record = {.flat = coefficients.flat,
                              .direction = coefficients.direction,
                              .normal = coefficients.normal,
                              .mitre = coefficients.mitre,
                              .quad = coefficients.quad,
                              .layer = -1,
                              .band_list = stored_list(&writer->bands, patch),
                              .band_count = (float)coefficients.bands.count,
                              .border_list = stored_list(&writer->borders, patch),
                              .border_count = (float)coefficients.borders.count};
        memcpy(record.bends, coefficients.bends, sizeof record.bends);
        if (coefficients.layer) {
            record.layer = (float)(SURFACE_TEXELS + LAYER_TEXELS * (coefficients.layer -
                                                                    writer->surface->desc.layers));
            add_mapping(&coefficients, &record);
        }
        add_shading(writer, patch, &record);
        if (has_carriers(writer->surface))
            add_carrier(writer, patch, &coefficients);
        writer->records[patch] = record;
    }
    return MT_OK;
}

mt_status mt_preview_patches(const mt_surface *surface, const float *uvs, mt_job *job,
                             float *patches) {
    TRY(surface->has_programs ? MT_BAD_ARGUMENT : MT_OK);
    Writer writer = {surface, uvs, (PatchRecord *)patches, place_bands(surface),
                     place_borders(surface)};
    write_strips(writer.bands, (Texel *)patches);
    write_strips(writer.borders, (Texel *)patches);
    return parallel_for(job, (size_t)surface->cage->patch_count, 2048, write_patches, &writer);
}
