/* A tree of bounding boxes, which finds the items that overlap a box or lie along a segment. */
#pragma once

#include "base/support.h"
#include "base/vec.h"

typedef struct {
    Vec3 low, high;
} Box;

static inline Box box_between(Vec3 a, Vec3 b) {
    return (Box){min3(a, b), max3(a, b)};
}
static inline Box box_union(Box a, Box b) {
    return (Box){min3(a.low, b.low), max3(a.high, b.high)};
}
static inline Box box_widened(Box box, float margin) {
    Vec3 margins = {margin, margin, margin};
    return (Box){sub(box.low, margins), add(box.high, margins)};
}
static inline bool boxes_overlap(const Box *a, const Box *b) {
    return (a->low.x <= b->high.x) & (a->low.y <= b->high.y) & (a->low.z <= b->high.z) &
           (b->low.x <= a->high.x) & (b->low.y <= a->high.y) & (b->low.z <= a->high.z);
}

/* Nodes lie in depth-first order, so a node is a leaf if `next` follows it at once. */
typedef struct {
    Box box;
    int32_t first, end; /* its places in the tree's order */
    int32_t next;       /* the first node that is not below it */
} BoxNode;

/* It starts zeroed. */
typedef struct {
    const Box *boxes; /* per item; borrowed */
    int32_t *order;   /* the item at each place; near items have near places */
    LIST(BoxNode) nodes;
} BoxTree;

mt_status box_tree_build(BoxTree *tree, const Box *boxes, int32_t count);
void box_tree_free(BoxTree *tree);

/* One search. Give it a tree and a box; the rest may start zeroed. */
typedef struct {
    const BoxTree *tree;
    Box box;
    int32_t least; /* earlier places are left out */
    bool is_segment;
    Vec3 origin, inverse;
    int32_t node, place, end;
} BoxSearch;

static inline BoxSearch search_along(const BoxTree *tree, Vec3 from, Vec3 to) {
    Vec3 d = sub(to, from);
    return (BoxSearch){tree, box_between(from, to), .is_segment = true, .origin = from,
                       .inverse = {fabsf(d.x) > 1e-20f ? 1 / d.x : 1e20f,
                                   fabsf(d.y) > 1e-20f ? 1 / d.y : 1e20f,
                                   fabsf(d.z) > 1e-20f ? 1 / d.z : 1e20f}};
}

static inline bool search_meets(const BoxSearch *search, const Box *box) {
    if (!boxes_overlap(&search->box, box))
        return false;
    if (!search->is_segment)
        return true;
    Box times = box_between(mul(sub(box->low, search->origin), search->inverse),
                            mul(sub(box->high, search->origin), search->inverse));
    return maxf(maxf(times.low.x, times.low.y), times.low.z) <=
           minf(minf(times.high.x, times.high.y), times.high.z) + 1e-4f;
}

/* The next item whose box the search meets, or -1. */
static inline int32_t next_found(BoxSearch *search) {
    const BoxTree *tree = search->tree;
    for (;;) {
        while (search->place < search->end) {
            int32_t item = tree->order[search->place++];
            if (search_meets(search, &tree->boxes[item]))
                return item;
        }
        if ((size_t)search->node >= tree->nodes.count)
            return -1;
        const BoxNode *node = &tree->nodes.items[search->node];
        if (node->end <= search->least || !search_meets(search, &node->box)) {
            search->node = node->next;
        } else if (node->next == ++search->node) {
            search->place = maxi(node->first, search->least);
            search->end = node->end;
        }
    }
}
