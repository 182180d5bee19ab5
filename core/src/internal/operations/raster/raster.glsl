// What the stages of the rasteriser share. Each function is explained at its Rust twin.
#define SUBPIXELS 512
#define CLUSTER 64
#define UNIT_BITS 12

struct Triangle {
    ivec2 corners[3];
    int nearness[3], diffuse[3], gloss[3], padding;
};

layout(buffer_reference, buffer_reference_align = 16) buffer Triangles { Triangle at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Boxes { ivec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Pairs { ivec2 at[]; };

// The members of a Strip.
#define STRIP \
    Triangles triangles; Boxes boxes; Pairs positions, seen, sums; \
    uint planes, width, height, top, is_selective

#define MARK (1 << 16)

ivec4 box_of(ivec2 corners[3]) {
    return ivec4(min(corners[0], min(corners[1], corners[2])), max(corners[0], max(corners[1], corners[2])));
}

int64_t area_of(ivec2 a, ivec2 b, ivec2 c) {
    return int64_t(b.x - a.x) * (c.y - a.y) - int64_t(b.y - a.y) * (c.x - a.x);
}

i64vec3 weights_at(ivec2 corners[3], ivec2 place) {
    return i64vec3(area_of(place, corners[1], corners[2]), area_of(place, corners[2], corners[0]),
                   area_of(place, corners[0], corners[1]));
}

int blend(i64vec3 weights, int values[3]) {
    int64_t sum = weights.x * values[0] + weights.y * values[1] + weights.z * values[2];
    return int(uint64_t(sum) / uint64_t(weights.x + weights.y + weights.z));
}
