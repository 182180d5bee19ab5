// A workgroup takes one sample position in a tile. It lists the clusters whose boxes touch the tile,
// then their triangles that do, a few clusters at a time, and each pixel tries those.
#define THREADS (TILE * TILE)
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments { STRIP; uint first, end; };

shared uint cluster_count, clusters[THREADS];
// The count runs on from one list of triangles to the next, so it need not be reset.
shared uint triangle_count, listed[THREADS];
shared ivec4 listed_boxes[THREADS];

bool touch(ivec4 a, ivec4 b) {
    return all(lessThanEqual(ivec4(a.xy, b.xy), ivec4(b.zw, a.zw)));
}

void try_triangle(uint index, ivec2 place, inout ivec2 best) {
    i64vec3 weights = weights_at(triangles.at[index].corners, place);
    if ((weights.x | weights.y | weights.z) <= 0) return;
    ivec2 found = ivec2(blend(weights, triangles.at[index].nearness), index + 1);
    if (found.x > best.x || (found.x == best.x && found.y > best.y)) best = found;
}

void main() {
    uint thread = gl_LocalInvocationIndex, plane = GROUP % planes, across = (width + TILE - 1) / TILE;
    uvec2 corner = TILE * uvec2(GROUP / planes % across, GROUP / planes / across);
    uvec2 pixel = corner + uvec2(thread % TILE, thread / TILE);
    ivec2 origin = ivec2(0, top * SUBPIXELS) + positions.at[plane];
    ivec2 place = origin + ivec2(pixel * SUBPIXELS);
    ivec4 tile = origin.xyxy + ivec4(corner, corner + TILE - 1) * SUBPIXELS;
    bool is_wanted = pixel.x < width && pixel.y < height;
    if (is_wanted && is_selective != 0) is_wanted = (sums.at[pixel.y * width + pixel.x].y & MARK) != 0;

    if (thread == 0) cluster_count = triangle_count = 0;
    barrier();
    uint cluster = first / CLUSTER + thread;
    if (cluster * CLUSTER < end && touch(boxes.at[cluster], tile)) clusters[atomicAdd(cluster_count, 1)] = cluster;
    barrier();

    ivec2 best = ivec2(0);
    uint tried = 0;
    for (uint next = 0; next < cluster_count; next += THREADS / CLUSTER) {
        uint slot = next + thread / CLUSTER;
        uint index = slot < cluster_count ? clusters[slot] * CLUSTER + thread % CLUSTER : end;
        if (index < end) {
            ivec4 box = box_of(triangles.at[index].corners);
            if (touch(box, tile)) {
                uint at = atomicAdd(triangle_count, 1) - tried;
                listed[at] = index;
                listed_boxes[at] = box;
            }
        }
        barrier();
        uint count = triangle_count - tried;
        for (uint at = 0; at < count && is_wanted; at++) {
            if (touch(listed_boxes[at], place.xyxy)) try_triangle(listed[at], place, best);
        }
        tried += count;
        barrier();
    }

    uint at = (pixel.y * planes + plane) * width + pixel.x;
    if (is_wanted && (first == 0 || (best.y != 0 && best.x >= seen.at[at].x))) seen.at[at] = best;
}
