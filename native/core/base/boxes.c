/* Builds a tree of boxes by sorting their centres along a Morton curve (Lauterbach et al., Fast BVH
 * Construction on GPUs, 2009). */
#include "base/boxes.h"

enum { LEAF_SIZE = 6, AXIS_BITS = 10, STEPS = 1 << AXIS_BITS };

/* Puts two zeros between the bits of a coordinate, which runs from 0 to STEPS. */
static uint64_t spread_bits(float coordinate) {
    uint64_t x = (uint64_t)clampf(coordinate, 0, STEPS - 1);
    x = (x | x << 16) & 0x030000FF;
    x = (x | x << 8) & 0x0300F00F;
    x = (x | x << 4) & 0x030C30C3;
    return (x | x << 2) & 0x09249249;
}

/* Writes each item's Morton code above its index. */
static void make_keys(const Box *boxes, int32_t count, uint64_t *keys) {
    Box all = boxes[0];
    for (int32_t i = 1; i < count; i++)
        all = box_union(all, boxes[i]);
    Vec3 size = sub(all.high, all.low);
    float unit = STEPS / maxf(maxf(size.x, size.y), maxf(size.z, 1e-30f));
    for (int32_t i = 0; i < count; i++) {
        Vec3 at = scale(sub(lerp3(boxes[i].low, boxes[i].high, 0.5f), all.low), unit);
        uint64_t code = spread_bits(at.x) | spread_bits(at.y) << 1 | spread_bits(at.z) << 2;
        keys[i] = code << 32 | (uint64_t)i;
    }
}

/* One pass of a radix sort. */
static void sort_by_digit(const uint64_t *keys, int32_t count, int shift, uint64_t *sorted) {
    int32_t starts[STEPS + 1] = {0};
    for (int32_t i = 0; i < count; i++)
        starts[(keys[i] >> shift) % STEPS + 1]++;
    for (int digit = 1; digit < STEPS; digit++)
        starts[digit] += starts[digit - 1];
    for (int32_t i = 0; i < count; i++)
        sorted[starts[(keys[i] >> shift) % STEPS]++] = keys[i];
}

/* The first place at which the highest bit that varies is set. Keys are distinct. */
static int32_t find_split(const uint64_t *keys, int32_t low, int32_t high) {
    int bit = 63 - __builtin_clzll(keys[low] ^ keys[high]);
    while (high - low > 1) {
        int32_t middle = low + (high - low) / 2;
        if (keys[middle] >> bit & 1)
            high = middle;
        else
            low = middle;
    }
    return high;
}

static mt_status add_node(BoxTree *tree, const uint64_t *keys, int32_t first, int32_t end) {
    TRY(RESERVE(tree->nodes, 1));
    size_t index = tree->nodes.count++;
    Box box = tree->boxes[tree->order[first]];
    if (end - first <= LEAF_SIZE) {
        for (int32_t place = first + 1; place < end; place++)
            box = box_union(box, tree->boxes[tree->order[place]]);
    } else {
        int32_t split = find_split(keys, first, end - 1);
        TRY(add_node(tree, keys, first, split));
        size_t second = tree->nodes.count;
        TRY(add_node(tree, keys, split, end));
        box = box_union(tree->nodes.items[index + 1].box, tree->nodes.items[second].box);
    }
    tree->nodes.items[index] = (BoxNode){box, first, end, (int32_t)tree->nodes.count};
    return MT_OK;
}

mt_status box_tree_build(BoxTree *tree, const Box *boxes, int32_t count) {
    tree->boxes = boxes;
    if (!count)
        return MT_OK;
    Arena scratch = {0};
    uint64_t *keys = NEW(&scratch, uint64_t, count);
    uint64_t *sorted = NEW(&scratch, uint64_t, count);
    tree->order = malloc((size_t)count * sizeof *tree->order);
    mt_status status = MT_NO_MEMORY;
    if (tree->order && !scratch.failed) {
        make_keys(boxes, count, keys);
        sort_by_digit(keys, count, 32, sorted);
        sort_by_digit(sorted, count, 32 + AXIS_BITS, keys);
        sort_by_digit(keys, count, 32 + 2 * AXIS_BITS, sorted);
        for (int32_t place = 0; place < count; place++)
            tree->order[place] = (int32_t)(uint32_t)sorted[place];
        status = add_node(tree, sorted, 0, count);
    }
    arena_free(&scratch);
    return status;
}

void box_tree_free(BoxTree *tree) {
    free(tree->order);
    free(tree->nodes.items);
    *tree = (BoxTree){0};
}
