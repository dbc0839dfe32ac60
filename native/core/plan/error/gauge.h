/* Measures how far one triangle of the mesh, or one segment of an edge, lies from the surface.
 *
 * The error is the world distance between mesh and surface at the same (u, v), at every point. No
 * mesh can follow a jump, so within `reach` of one the mesh is its wall and is not compared. */
#pragma once

#include "enclosure/field.h"
#include "plan/error/revision.h"

enum { MOST_PROBES = 32 };

/* What is measured against. Threads may share it. */
typedef struct {
    const PatchCoefficients *coefficients; /* for an edge, those of a half-edge along it */
    EvaluateKernel *evaluate;
    const mt_job *job;
    const float *to_world; /* a 3x4 matrix that keeps the world's lengths, without a turn */
    float tolerance;       /* the whole, of which a judgement gets a share */
    float reach;
    int32_t seam;        /* an edge on which the mean of all sides is wanted, or -1 */
    unsigned seam_sides; /* a bit for each side of the domain where the surface may jump */
    bool is_on_edge;
    const BoxTree *strict; /* optional: as in a Revision. An error there includes what is left. */
    HeightField field;     /* if the patch is one */
    int32_t seam_margin;   /* in such a patch, no point this far from the sides is near a seam */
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
    bool is_inner;        /* no corner lies on the patch's boundary */
} Piece;

typedef struct {
    bool fails;
    bool has_room; /* if it fails: for a vertex */
    float error;   /* the one found if the piece fails, or else a bound on all of it */
    int32_t x, y;  /* if it fails: a point within it, which is that vertex if there is room */
} Verdict;

/* Fills in the positions of up to MOST_PROBES samples. It fails with MT_TOO_HIGH if one lies
 * absurdly far out. */
mt_status place_samples(const Gauge *gauge, const Probing *probing, Sample *points, int count);
/* Proves that a piece lies within the tolerance, or finds a point where it does not or only just
 * does. */
mt_status judge_piece(const Gauge *gauge, const Probing *probing, const Piece *piece,
                      float tolerance, Verdict *verdict);
/* judge_piece for up to MOST_SCANS pieces of a patch, which is quicker on a height field. */
mt_status judge_pieces(const Gauge *gauge, const Probing *probing, const Piece *pieces, int count,
                       float tolerance, Verdict *verdicts);
/* Raises `error` to a piece's own. That is at most `bound`, and is found to within a few percent.
 */
mt_status include_error(const Gauge *gauge, const Probing *probing, const Piece *piece, float bound,
                        float *error);

/* Fails with MT_TOO_HIGH for a position that no real surface has. The search for a tolerance that
 * fits would take minutes, and squared errors soon overflow. */
static inline mt_status check_position(Vec3 position) {
    return dot(position, position) < 1e24f ? MT_OK : MT_TOO_HIGH;
}
