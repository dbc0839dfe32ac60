/* The direction of displacement, as in the core's surface/rule.h and surface/carrying.h. */

#define LONGEST_MITRE 3.0
#define LEAST_BLENDED_CLEARANCE 1e-3
#define LEAST_CLEARANCE 1e-9
#define ACROSS_WEIGHT 0.03
#define LEAST_SIDE_WEIGHT 1e-9

/* The rows of a Carrier, which begins with the flat patch in the reference pose. */
#define REST_BLENDED 3
#define REST_UPRIGHT 12
#define POSED_BLENDED 21

/* The first texel of a list's strip. Bands and borders follow the records in `patches`. */
int listed_strip(float list, int i)
{
    return as_index(FETCH(patches, as_index(list) + i).x);
}

/* How far a point lies from a strip's edge in its widths, and the nearest share along that edge. */
vec2 strip_distance(int strip, vec3 point)
{
    vec4 start = FETCH(patches, strip), along = FETCH(patches, strip + 1);
    float t = clamp(dot(point - start.xyz, along.xyz) * along.w, 0.0, 1.0);
    return vec2(length(point - start.xyz - t * along.xyz) * start.w, t);
}

/* Turns the upright direction towards the mitres of the patch's bands. */
vec3 banded_direction(vec3 point, vec3 upright, out float closeness)
{
    closeness = 0.0;
    if (!HAS_STRIPS || coefficients[STRIPS].y == 0.0) {
        return upright;
    }
    vec3 scale = FETCH(layers, 0).xyz, gauge = upright * scale * scale, sum = vec3(0.0);
    gauge /= max(dot(gauge, upright), 1e-30);
    float weights = 0.0;
    for (int i = 0; i < int(coefficients[STRIPS].y); i++) {
        int band = listed_strip(coefficients[STRIPS].x, i);
        vec2 found = strip_distance(band, point);
        float x = found.x, t = found.y;
        if (x >= 1.0) {
            continue;
        }
        vec4 arch = FETCH(patches, band + 6); /* and the length */
        vec3 mitre = arch.xyz * t * (1.0 - t);
        for (int k = 0; k < 2; k++) {
            vec4 end = FETCH(patches, band + 2 + 2 * k); /* mitre and steepness */
            float away = k == 0 ? t : 1.0 - t;
            mitre += end.xyz * (1.0 - away) + FETCH(patches, band + 3 + 2 * k).xyz * max(1.0 - away * end.w, 0.0);
        }
        float weight = (1.0 - x) * arch.w / ((x + 1e-7) * (arch.w + 1.5 * x));
        float shortfall = (1.0 - dot(mitre, gauge)) * min(x * (4.0 + 4.0 / arch.w), 1.0);
        sum += (mitre + upright * shortfall) * weight;
        weights += weight;
        closeness = max(closeness, 1.0 - x);
    }
    vec3 direction = upright * (1.0 - closeness) + sum * (closeness / max(weights, 1e-30));
    return direction * LONGEST_MITRE / max(length(direction * scale), LONGEST_MITRE);
}

/* The current patch's Carrier in `patches`, or -1 if its strips are those of this pose. */
int find_carrier()
{
    vec4 strips = coefficients[STRIPS];
    if (!HAS_STRIPS || strips.y + strips.w == 0.0) {
        return -1;
    }
    vec4 listed = FETCH(patches, as_index(strips.y > 0.0 ? strips.x : strips.z));
    return listed.z == 0.0 ? -1 : as_index(listed.y);
}

/* Three polynomials in `patches`, as columns. */
mat3x4 fetch_polynomials(int first)
{
    return mat3x4(FETCH(patches, first), FETCH(patches, first + 1), FETCH(patches, first + 2));
}

vec3 stored_blend(int first, vec2 at)
{
    return vec4(1.0, at, at.x * at.y) * fetch_polynomials(first);
}

/* offset_direction with the mitre and bends of the Directions that begin at a texel. */
vec3 followed_direction(int first, vec3 mixed, vec2 at)
{
    vec4 bend = weigh_bends(at, FETCH(patches, first + 4), FETCH(patches, first + 5), FETCH(patches, first + 6),
                            FETCH(patches, first + 7), FETCH(patches, first + 8));
    float mitre = max(bilinear(FETCH(patches, first + 3), at), length(mixed * FETCH(layers, 0).xyz));
    return offset_direction(mixed, mitre, bend);
}

/* The tangents at a point, and a triangle's third side. */
mat3 sides_at(mat3x4 polynomials, vec2 at)
{
    vec3 along_u = vec4(0.0, 1.0, 0.0, at.y) * polynomials, along_v = vec4(0.0, 0.0, 1.0, at.x) * polynomials;
    return mat3(along_u, along_v, along_v - along_u);
}

mat3 crossed(vec3 a, mat3 b)
{
    return mat3(cross(a, b[0]), cross(a, b[1]), cross(a, b[2]));
}

vec3 squares(mat3 a)
{
    return vec3(dot(a[0], a[0]), dot(a[1], a[1]), dot(a[2], a[2]));
}

/* Takes a direction from the reference pose to this one, as the node tree does. */
vec3 carried_direction(int carrier, vec2 at, vec3 direction, float closeness)
{
    mat3 sides = sides_at(fetch_polynomials(carrier), at);
    vec4 first = vec4(1.0, 0.0, 0.0, 0.0), second = first.yxzw;
    vec3 weights = max(weigh_bends(at, first, second, first, second, first.yzxw).xyz, LEAST_SIDE_WEIGHT);
    weights.z *= 1.0 - coefficients[METADATA].x;
    float whole = dot(weights, squares(sides));
    vec3 blended = stored_blend(carrier + REST_BLENDED, at), upright = stored_blend(carrier + REST_UPRIGHT, at);
    bool is_clear = dot(weights, squares(crossed(unit(blended), sides))) > LEAST_BLENDED_CLEARANCE * whole;
    float share = is_clear ? 1.0 - closeness : 1.0;

    vec3 followed = followed_direction(carrier + REST_BLENDED, mix(blended, upright, share), at);
    mat3 beside = crossed(unit(followed), sides);
    float clearance = dot(weights, squares(beside));
    weights = clearance > LEAST_CLEARANCE * whole ? weights / clearance : vec3(0.0);
    vec3 turned = cross(unit(followed), direction), parts = weights * (1.0 - ACROSS_WEIGHT) * dot(beside[0], sides[1]);
    vec3 solution = (turned - (1.0 - ACROSS_WEIGHT) * (beside * (weights * (turned * beside)))) /
                    (ACROSS_WEIGHT + dot(parts, parts.yzx));
    vec3 along = weights * (solution * beside);
    vec3 across = ACROSS_WEIGHT * weights * (cross(solution, unit(followed)) * beside);
    vec3 slide = sides * along + beside * across;
    float height = dot(direction - slide, followed) / max(dot(followed, followed), 1e-20);

    sides = sides_at(mat3x4(coefficients[FLAT], coefficients[FLAT + 1], coefficients[FLAT + 2]), at);
    vec3 mixed = mix(stored_blend(carrier + POSED_BLENDED, at), blend3(DIRECTION, at), share);
    followed = followed_direction(carrier + POSED_BLENDED, mixed, at);
    return followed * height + unit(sides * along + cross(unit(followed), sides * across)) * length(slide);
}

/* The offset for a height of 1. `point` takes the place on the flat patch that strips measure. */
vec3 direction_at(vec2 at, vec4 bend, out vec3 point)
{
    int carrier = find_carrier();
    vec3 upright = offset_direction(blend3(DIRECTION, at), bilinear(coefficients[MITRE], at), bend);
    point = blend3(FLAT, at);
    if (carrier >= 0) {
        upright = followed_direction(carrier + REST_UPRIGHT, stored_blend(carrier + REST_UPRIGHT, at), at);
        point = stored_blend(carrier, at);
    }
    point *= FETCH(layers, 0).xyz;
    float closeness;
    vec3 direction = banded_direction(point, upright, closeness);
    return carrier < 0 ? direction : carried_direction(carrier, at, direction, closeness);
}
