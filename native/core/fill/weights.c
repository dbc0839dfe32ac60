/* Vertex groups, which are sparse, and so not carried like the other attributes. */
#include "base/parallel.h"

enum { RUN = 4096 };

typedef LIST(mt_weight) Weights;

struct mt_weights {
    Arena arena;
    Weights *runs;
    size_t run_count;
};

/* One group's weights at the corners of a patch. */
typedef struct {
    int32_t group;
    float at[4];
} Corners;

typedef struct {
    const mt_weights_desc *desc;
    mt_weights *owner;
    mt_vertex_weights *out;
    Corners *scratch; /* a row for each group and worker */
} Blending;

void mt_weights_pack(const mt_vertex_weights *vertices, int32_t count, mt_weight *weights) {
    for (int32_t vertex = 0; vertex < count; vertex++)
        for (int32_t i = 0; i < vertices[vertex].count; i++)
            *weights++ = vertices[vertex].weights[i];
}

/* Lists the groups that a patch's corners have, in rising order. Returns their number. */
static int32_t gather_patch(const mt_weights_desc *desc, const int32_t *vertices, Corners *found) {
    int32_t count = 0;
    for (int corner = 0; corner < 4; corner++) {
        int32_t place = 0;
        for (int64_t i = desc->starts[vertices[corner]]; i < desc->starts[vertices[corner] + 1];
             i++) {
            mt_weight entry = desc->weights[i];
            /* A vertex's groups mostly rise too, so the search goes on from the last. */
            while (place && (place == count || found[place].group > entry.group))
                place--;
            while (place < count && found[place].group < entry.group)
                place++;
            if (place == count || found[place].group != entry.group) {
                memmove(found + place + 1, found + place,
                        (size_t)(count++ - place) * sizeof *found);
                found[place] = (Corners){.group = entry.group};
            }
            found[place].at[corner] = entry.weight;
        }
    }
    return count;
}

static mt_status blend_run(void *context, size_t begin, size_t end, int worker) {
    const Blending *blending = context;
    const mt_weights_desc *desc = blending->desc;
    Corners *groups = blending->scratch + (size_t)worker * (size_t)desc->group_count;
    Weights *list = &blending->owner->runs[begin / RUN];
    int32_t count = 0;
    for (size_t vertex = begin; vertex < end; vertex++) {
        const int32_t *corners = desc->patch_vertices + 4 * (size_t)desc->patches[vertex];
        if (vertex == begin || desc->patches[vertex] != desc->patches[vertex - 1])
            count = gather_patch(desc, corners, groups);
        float u = desc->patch_uvs[3 * vertex], v = desc->patch_uvs[3 * vertex + 1];
        float opposite = corners[2] == corners[3] ? 0 : u * v;
        float shares[4] = {1 - u - (v - opposite), u - opposite, opposite, v - opposite};
        TRY(RESERVE(*list, count));
        size_t first = list->count;
        for (const Corners *each = groups; each < groups + count; each++) {
            float weight = 0;
            for (int k = 0; k < 4; k++)
                weight += shares[k] * each->at[k];
            /* Less than this is the rounding of a share that is 0 on an edge. */
            if (weight > 1e-6f)
                PUSH(*list) = (mt_weight){each->group, weight < 1 ? weight : 1};
        }
        blending->out[vertex] = (mt_vertex_weights){.count = (int32_t)(list->count - first)};
    }
    /* Only now has the list stopped moving. */
    for (size_t vertex = begin, used = 0; vertex < end; vertex++) {
        mt_vertex_weights *row = &blending->out[vertex];
        row->weights = row->count ? list->items + used : NULL;
        used += (size_t)row->count;
    }
    return MT_OK;
}

static mt_status blend(const mt_weights_desc *desc, mt_job *job, mt_vertex_weights *vertices,
                       mt_weights *owner) {
    size_t count = (size_t)desc->vertex_count, runs = (count + RUN - 1) / RUN;
    Blending blending = {desc, owner, vertices, NULL};
    blending.scratch = NEW(&owner->arena, Corners, (size_t)worker_count(job) * desc->group_count);
    owner->runs = NEW(&owner->arena, Weights, runs);
    TRY_ARENA(&owner->arena);
    owner->run_count = runs;
    return parallel_for(job, count, RUN, blend_run, &blending);
}

mt_status mt_weights_create(const mt_weights_desc *desc, mt_job *job, mt_vertex_weights *vertices,
                            mt_weights **weights) {
    *weights = calloc(1, sizeof **weights);
    mt_status status = *weights ? blend(desc, job, vertices, *weights) : MT_NO_MEMORY;
    if (status != MT_OK) {
        mt_weights_free(*weights);
        *weights = NULL;
    }
    return status;
}

void mt_weights_free(mt_weights *weights) {
    if (!weights)
        return;
    for (size_t run = 0; run < weights->run_count; run++)
        free(weights->runs[run].items);
    arena_free(&weights->arena);
    free(weights);
}
