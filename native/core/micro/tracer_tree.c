/* Builds the tracer's tree of boxes. */
#include "base/parallel.h"
#include "micro/tracer.h"
#define LANES WIDTH
#include "base/lanes.h"

/* Below that depth, branches are halved whatever their shape, which keeps within TALLEST. */
enum { DEEPEST_BY_POSITION = 40 };
enum { TOP_DEPTH = 3, SMALL_BRANCH = 2048 };

/* Up to WIDTH triangles that follow one another, each across a side of the one before. Sorting
 * these takes a fraction of the time that single triangles would. */
typedef struct {
    float centre[3];   /* times 6 */
    int32_t triangles; /* WIDTH times the first, plus one less than their count */
} Item;

/* Some items, and where their node or leaf is to hang. */
typedef struct {
    Hook parent;
    int32_t first, count, depth;
} Branch;

/* The top of the tree is divided first, and threads then grow the branches below it. They decide
 * how nodes and leaves are numbered, but not the tree's shape. A node comes after its parent. */
typedef struct {
    mt_tracer *tracer;
    const float *positions;
    const int32_t *triangles;
    Item *items;
    Branch *twigs; /* per leaf */
    int32_t node_count, leaf_count;
    Branch branches[1 << 2 * TOP_DEPTH];
    size_t branch_count;
} Builder;

static bool share_side(const int32_t *one, const int32_t *other) {
    int shared = 0;
    for (int k = 0; k < 3; k++)
        shared += (one[k] == other[0]) | (one[k] == other[1]) | (one[k] == other[2]);
    return shared > 1;
}

static int32_t list_items(Builder *builder, int32_t triangle_count) {
    int32_t count = 0;
    for (int32_t first = 0, last; first < triangle_count; first = last + 1) {
        const int32_t *start = builder->triangles + 3 * (size_t)first, *end = start;
        for (last = first; last + 1 < mini(first + WIDTH, triangle_count); last++, end += 3)
            if (!share_side(end, end + 3))
                break;
        Vec3 sum = {0};
        for (int k = 0; k < 3; k++)
            sum = add(sum, add(load3(builder->positions, (size_t)start[k]),
                               load3(builder->positions, (size_t)end[k])));
        builder->items[count++] = (Item){{sum.x, sum.y, sum.z}, WIDTH * first + (last - first)};
    }
    return count;
}

/* Moves to the front the items in the lower half of the longest side, and returns how many. */
static int32_t partition(Item *items, int32_t count) {
    Floats low = load((const float *)items), high = low;
    for (int32_t i = 1; i < count; i++) {
        Floats centre = load((const float *)(items + i));
        low = choose(centre < low, centre, low);
        high = choose(centre > high, centre, high);
    }
    Vec3 size = {high[0] - low[0], high[1] - low[1], high[2] - low[2]};
    int axis = size.x > maxf(size.y, size.z) ? 0 : size.y > size.z ? 1 : 2;
    float middle = lerpf(low[axis], high[axis], 0.5f);
    int32_t first = 0;
    for (int32_t i = 0; i < count; i++) {
        bool is_low = items[i].centre[axis] < middle;
        Item moved = items[i];
        items[i] = items[first];
        items[first] = moved;
        first += is_low;
    }
    return first;
}

/* Cuts a branch short, and returns the rest. */
static Branch cut(Builder *builder, Branch *branch) {
    int32_t count = branch->count;
    int32_t half =
        branch->depth < DEEPEST_BY_POSITION ? partition(builder->items + branch->first, count) : 0;
    branch->count = half > 0 && half < count ? half : count / 2;
    return (Branch){branch->parent, branch->first + branch->count, count - branch->count,
                    ++branch->depth};
}

static bool fits_leaf(const Builder *builder, Branch branch) {
    int32_t triangles = branch.count;
    for (int32_t i = 0; i < branch.count && triangles <= WIDTH; i++)
        triangles += builder->items[branch.first + i].triangles % WIDTH;
    return triangles <= WIDTH;
}

/* Makes a branch a node, and grows its children. Those below `levels` are left for the threads. */
static void grow(Builder *builder, Branch branch, int levels) {
    Node *nodes = builder->tracer->nodes;
    int32_t node = __atomic_fetch_add(&builder->node_count, 1, __ATOMIC_RELAXED);
    nodes[node] = (Node){.parent = branch.parent};
    nodes[branch.parent.node].children[branch.parent.lane] = node;
    Branch parts[WIDTH] = {branch};
    int count = 1;
    for (; count < WIDTH; count++) {
        Branch *largest = NULL;
        for (Branch *part = parts; part < parts + count; part++)
            if ((!largest || part->count > largest->count) && !fits_leaf(builder, *part))
                largest = part;
        if (!largest)
            break;
        parts[count] = cut(builder, largest);
    }
    for (int lane = 0; lane < count; lane++) {
        Branch part = parts[lane];
        part.parent = (Hook){node, lane};
        if (fits_leaf(builder, part)) {
            int32_t leaf = __atomic_fetch_add(&builder->leaf_count, 1, __ATOMIC_RELAXED);
            builder->twigs[leaf] = part;
            nodes[node].children[lane] = ~leaf;
        } else if (levels > 0 && (levels == 1 || part.count <= SMALL_BRANCH)) {
            builder->branches[builder->branch_count++] = part;
        } else {
            grow(builder, part, levels - 1);
        }
    }
}

static mt_status grow_branches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Builder *builder = context;
    for (size_t i = begin; i < end; i++)
        grow(builder, builder->branches[i], 0);
    return MT_OK;
}

static void set_lane(Lanes3 *lanes, int32_t lane, Vec3 value) {
    lanes->x[lane] = value.x;
    lanes->y[lane] = value.y;
    lanes->z[lane] = value.z;
}

static void set_box(mt_tracer *tracer, Hook hook, Vec3 low, Vec3 high) {
    set_lane(&tracer->nodes[hook.node].low, hook.lane, low);
    set_lane(&tracer->nodes[hook.node].high, hook.lane, high);
}

static mt_status fill_leaves(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Builder *builder = context;
    for (size_t i = begin; i < end; i++) {
        Branch twig = builder->twigs[i];
        Leaf *leaf = &builder->tracer->leaves[i];
        *leaf = (Leaf){.triangles = {-1, -1, -1, -1}, .parent = twig.parent};
        Vec3 low = {INFINITY, INFINITY, INFINITY}, high = scale(low, -1);
        for (int32_t item = twig.first, lane = 0; item < twig.first + twig.count; item++) {
            int32_t code = builder->items[item].triangles;
            for (int32_t k = 0; k <= code % WIDTH; k++, lane++) {
                Triangle own =
                    triangle_of(builder->positions, builder->triangles, code / WIDTH + k);
                leaf->triangles[lane] = own.index;
                set_lane(&leaf->origin, lane, own.origin);
                set_lane(&leaf->along_u, lane, own.along_u);
                set_lane(&leaf->along_v, lane, own.along_v);
                Vec3 b = add(own.origin, own.along_u), c = add(own.origin, own.along_v);
                low = min3(min3(low, own.origin), min3(b, c));
                high = max3(max3(high, own.origin), max3(b, c));
            }
        }
        float margin = OVERLAP * distance(low, high) + 3e-7f * length(high);
        Vec3 margins = {margin, margin, margin};
        set_box(builder->tracer, twig.parent, sub(low, margins), add(high, margins));
    }
    return MT_OK;
}

static void enclose_nodes(mt_tracer *tracer, int32_t count) {
    for (const Node *node = tracer->nodes + count - 1; node > tracer->nodes; node--) {
        Vec3 low = get_lane(&node->low, 0), high = get_lane(&node->high, 0);
        for (int lane = 1; lane < WIDTH && node->children[lane]; lane++) {
            low = min3(low, get_lane(&node->low, lane));
            high = max3(high, get_lane(&node->high, lane));
        }
        set_box(tracer, node->parent, low, high);
    }
}

static mt_status build(Builder *builder, int32_t triangle_count, Arena *scratch, mt_job *job) {
    mt_tracer *tracer = builder->tracer;
    builder->items = NEW_UNSET(scratch, Item, triangle_count);
    TRY_ARENA(scratch);
    int32_t count = list_items(builder, triangle_count);
    builder->twigs = NEW_UNSET(scratch, Branch, count);
    /* A node with another below it has all its children, and any other has over WIDTH triangles. */
    tracer->nodes = NEW_UNSET(&tracer->memory, Node, mini(count, triangle_count / 3 + 1));
    TRY_ARENA(scratch);
    TRY_ARENA(&tracer->memory);
    grow(builder, (Branch){.count = count}, TOP_DEPTH);
    TRY(parallel_for(job, builder->branch_count, 1, grow_branches, builder));
    tracer->leaves = NEW_UNSET(&tracer->memory, Leaf, builder->leaf_count);
    TRY_ARENA(&tracer->memory);
    TRY(parallel_for(job, (size_t)builder->leaf_count, 8192, fill_leaves, builder));
    enclose_nodes(tracer, builder->node_count);
    return MT_OK;
}

mt_status mt_tracer_create(const float *positions, int32_t vertex_count, const int32_t *triangles,
                           int32_t triangle_count, mt_job *job, mt_tracer **result) {
    *result = NULL;
    TRY(triangle_count ? MT_OK : MT_BAD_ARGUMENT);
    TRY(check_triangles(positions, vertex_count, triangles, triangle_count));
    Builder builder = {calloc(1, sizeof(mt_tracer)), positions, .triangles = triangles};
    TRY(builder.tracer ? MT_OK : MT_NO_MEMORY);
    Arena scratch = {0};
    mt_status status = build(&builder, triangle_count, &scratch, job);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = builder.tracer;
    else
        mt_tracer_free(builder.tracer);
    return status;
}

void mt_tracer_free(mt_tracer *tracer) {
    if (tracer)
        arena_free(&tracer->memory);
    free(tracer);
}
