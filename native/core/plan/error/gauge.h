/* Measures how far one triangle of the mesh, or one segment of an edge, lies from the surface.
 *
 * The error is the world distance between mesh and surface at the same (u, v), at every point. No
 * mesh can follow a jump, so within `reach` of one the mesh is its wall and is not compared. */
#pragma once

#include "kernels/kernels.h"
#include "plan/error/delaunay.h"

/* What is measured against. Threads may share it. */
typedef struct {
    const PatchCoefficients *coefficients; /* for an edge, those of a half-edge along it */
    EvaluateKernel *evaluate;
    const mt_job *job;
    const float *to_world; /* a 3x4 matrix that keeps the world's lengths, without a turn */
    float reach;
    int32_t seam;        /* an edge on which the mean of all sides is wanted, or -1 */
    unsigned seam_sides; /* a bit for each side of the domain where the surface may jump */
    bool is_on_edge;
} Gauge;

/* One thread's scratch. It starts zeroed. */
typedef struct {
    Samples samples, other_side;
} Probing;

mt_status probing_reserve(Probing *probing);
void probing_free(Probing *probing);

/* A triangle. A segment repeats its second corner. */
typedef struct {
    Sample corners[3];
    unsigned fixed_sides; /* a bit for each side that must not get a vertex */
} Piece;

typedef struct {
    bool fails;
    bool has_room; /* if it fails: for `worst`, which is not set otherwise */
    float error;   /* the one found if the piece fails, or else a bound on all of it */
    Sample worst;  /* if it fails: the vertex to add, which lies within it */
} Verdict;

/* Fills in a sample's position. It fails with MT_TOO_HIGH if that lies absurdly far out. */
mt_status locate_sample(const Gauge *gauge, const Probing *probing, Sample *sample);
/* Proves that a piece lies within the tolerance, or finds a point where it does not or only just
 * does. */
mt_status judge_piece(const Gauge *gauge, const Probing *probing, const Piece *piece,
                      float tolerance, Verdict *verdict);
/* Raises `error` to a piece's own. That is at most `bound`, and is found to within a few percent.
 */
mt_status include_error(const Gauge *gauge, const Probing *probing, const Piece *piece, float bound,
                        float *error);

/* Fails with MT_TOO_HIGH for a position that no real surface has. The search for a tolerance that
 * fits would take minutes, and squared errors soon overflow. */
static inline mt_status check_position(Vec3 position) {
    return dot(position, position) < 1e24f ? MT_OK : MT_TOO_HIGH;
}
