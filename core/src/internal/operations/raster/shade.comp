// An invocation sums one pixel. `stored` is zero unless triangles are shaded once, and `weight` is
// zero unless this is a probe.
layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
    STRIP;
    uint uncounted, stored, weight;
    int sky[3], unlit[3], lit[3], brightest_gloss, contrast;
};

#define COLOUR(name) ivec3(name[0], name[1], name[2])

uvec2 pixel;

int seen_by(uint plane) {
    return seen.at[(pixel.y * planes + plane) * width + pixel.x].y;
}

ivec3 colour_of(int what, ivec2 position) {
    if (what == 0) return COLOUR(sky);
    Triangle triangle = triangles.at[what - 1];
    ivec2 place = ivec2(pixel.x, top + pixel.y) * SUBPIXELS + position;
    i64vec3 weights = max(weights_at(triangle.corners, place), i64vec3(0));
    int diffuse = blend(weights, triangle.diffuse), gloss = blend(weights, triangle.gloss);
    UNROLL(squaring, 5) gloss = gloss * gloss >> UNIT_BITS;
    ivec3 light = (COLOUR(lit) - COLOUR(unlit)) * diffuse + brightest_gloss * gloss;
    return min(COLOUR(unlit) + (light >> UNIT_BITS), 255);
}

// The triangle whose colour a sample has.
int lent_to(uint plane) {
    int own = seen_by(plane), lent = 0, least = 0x7fffffff;
    if (plane < stored || own == 0) return own;
    for (uint other = 0; other < stored; other++) {
        int what = seen_by(other);
        ivec2 gap = positions.at[other] - positions.at[plane];
        int rank = what == own ? -1 : gap.x * gap.x + gap.y * gap.y;
        if (what != 0 && rank < least) {
            least = rank;
            lent = what;
        }
    }
    return lent;
}

// Shades each triangle once, in the order of their numbers, and counts it for all its samples.
ivec3 sum_by_triangle() {
    ivec3 sum = ivec3(0);
    for (int done = -1, left = int(planes - uncounted); left > 0;) {
        int next = 0x7fffffff, count = 0;
        for (uint plane = uncounted; plane < planes; plane++) {
            int what = lent_to(plane);
            if (what <= done || what > next) continue;
            count = what == next ? count + 1 : 1;
            next = what;
        }
        sum += count * colour_of(next, ivec2(SUBPIXELS / 2));
        done = next;
        left -= count;
    }
    return sum;
}

void main() {
    uint index = GROUP * 128 + gl_LocalInvocationIndex;
    pixel = uvec2(index % width, index / width);
    if (pixel.y >= height || (is_selective != 0 && (sums.at[index].y & MARK) == 0)) return;
    ivec3 sum = ivec3(0), least = ivec3(255), most = ivec3(0);
    // Beyond 64 samples, finding the triangles takes longer than shading each of them again.
    if (stored != 0 && planes <= 64) sum = sum_by_triangle();
    else for (uint plane = 0; plane < planes; plane++) {
        ivec3 colour = colour_of(seen_by(plane), stored != 0 ? ivec2(SUBPIXELS / 2) : positions.at[plane]);
        sum += colour;
        least = min(least, colour);
        most = max(most, colour);
    }
    if (weight != 0) {
        sum = (sum + 2) / 4 * int(weight);
        if (any(greaterThan(most - least, ivec3(contrast)))) sum.z |= MARK;
    }
    sums.at[index] = ivec2(sum.x | sum.y << 16, sum.z);
}
