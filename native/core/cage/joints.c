/* Finds T-junctions: an open edge along which other open edges run back, and end in its middle. */
#include "base/boxes.h"
#include "cage/cage.h"

/* A vertex on an edge was rounded apart from that edge's ends, so it gets this many times the
 * tolerance for welding. */
static const float LOOSENESS = 4;

typedef struct {
    int32_t half_edge, vertices[2];
    Vec3 ends[2], heading;
    float length;
} OpenEdge;

typedef LIST(Pair) Joints;

static OpenEdge open_edge(const mt_cage *cage, int32_t half_edge) {
    int32_t from = cage->half_edge_vertices[half_edge];
    int32_t to = cage->half_edge_vertices[next_half_edge(cage, half_edge)];
    Vec3 a = load3(cage->desc.positions, (size_t)from);
    Vec3 b = load3(cage->desc.positions, (size_t)to);
    return (OpenEdge){half_edge, {from, to}, {a, b}, normalize(sub(b, a)), distance(a, b)};
}

static bool lies_along(const OpenEdge *shorter, const OpenEdge *longer, float tolerance) {
    for (int k = 0; k < 2; k++)
        if (length(cross(sub(shorter->ends[k], longer->ends[0]), longer->heading)) > tolerance)
            return false;
    return true;
}

/* Whether an end of the other edge stays near this one in every pose. */
static bool deforms_alike(const mt_cage *cage, const OpenEdge *edge, const OpenEdge *other,
                          int end) {
    const uint64_t *classes = cage->desc.weld_classes;
    for (int k = 0; classes && k < 2; k++)
        if (classes[other->vertices[end]] == classes[edge->vertices[k]] ||
            other->vertices[!end] == edge->vertices[k])
            return true;
    return !classes;
}

/* Appends those ends of the other edge that lie in the middle of this one. */
static mt_status add_joints(const mt_cage *cage, const OpenEdge *edge, const OpenEdge *other,
                            Joints *joints) {
    float tolerance = LOOSENESS * cage->weld_tolerance;
    bool is_longer = other->length > edge->length;
    if (dot(edge->heading, other->heading) > -0.99f ||
        cage->patch_faces[edge->half_edge / 4] == cage->patch_faces[other->half_edge / 4] ||
        !lies_along(is_longer ? edge : other, is_longer ? other : edge, tolerance))
        return MT_OK;
    for (int k = 0; k < 2; k++) {
        float along = dot(sub(other->ends[k], edge->ends[0]), edge->heading);
        if (minf(along, edge->length - along) > 2 * tolerance &&
            deforms_alike(cage, edge, other, k)) {
            TRY(RESERVE(*joints, 1));
            PUSH(*joints) = (Pair){cage->half_edge_corners[edge->half_edge], other->vertices[k]};
        }
    }
    return MT_OK;
}

static bool is_open(const mt_cage *cage, int32_t edge) {
    int32_t half_edge = cage->first_of_edge[edge];
    return cage->next_of_edge[half_edge] < 0 &&
           cage->corner_edges[cage->half_edge_corners[half_edge]] == edge;
}

static mt_status search(mt_cage *cage, Arena *scratch, BoxTree *tree, Joints *joints) {
    int32_t count = 0;
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
        count += is_open(cage, edge);
    OpenEdge *edges = NEW(scratch, OpenEdge, count);
    Box *boxes = NEW(scratch, Box, count);
    TRY_ARENA(scratch);
    for (int32_t edge = 0, i = 0; i < count; edge++) {
        if (!is_open(cage, edge))
            continue;
        edges[i] = open_edge(cage, cage->first_of_edge[edge]);
        boxes[i] = box_widened(box_between(edges[i].ends[0], edges[i].ends[1]),
                               2 * LOOSENESS * cage->weld_tolerance);
        i++;
    }
    TRY(box_tree_build(tree, boxes, count));
    for (int32_t i = 0; i < count; i++) {
        BoxSearch near = search_along(tree, edges[i].ends[0], edges[i].ends[1]);
        for (int32_t other; (other = next_found(&near)) >= 0;)
            TRY(add_joints(cage, &edges[i], &edges[other], joints));
    }
    cage->joints = NEW(&cage->memory, Pair, joints->count);
    TRY_ARENA(&cage->memory);
    for (; (size_t)cage->joint_count < joints->count; cage->joint_count++)
        cage->joints[cage->joint_count] = joints->items[cage->joint_count];
    return MT_OK;
}

mt_status find_joints(mt_cage *cage, Arena *scratch) {
    BoxTree tree = {0};
    Joints joints = {0};
    mt_status status = search(cage, scratch, &tree, &joints);
    box_tree_free(&tree);
    free(joints.items);
    return status;
}
