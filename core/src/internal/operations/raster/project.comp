// A workgroup projects one cluster.
layout(local_size_x = CLUSTER) in;
layout(push_constant) uniform Arguments {
    Triangles triangles;
    Boxes boxes;
    Uints mesh;
    uint count;
    int rows[3][4], lights[2][3];
};

shared int bounds[4];

void light_corner(uint vertex, uint corner, inout Triangle triangle) {
    i64vec3 place = i64vec3(0);
    ivec2 light = ivec2(0);
    UNROLL(axis, 3) {
        UNROLL(row, 3) place[row] += int64_t(rows[row][axis]) * int(mesh.at[6 * vertex + axis]);
        light += ivec2(lights[0][axis], lights[1][axis]) * int(mesh.at[6 * vertex + 3 + axis]);
    }
    ivec3 seen = ivec3(place >> 30) + ivec3(rows[0][3], rows[1][3], rows[2][3]);
    triangle.corners[corner] = seen.xy;
    triangle.nearness[corner] = seen.z;
    triangle.diffuse[corner] = abs(light.x) >> UNIT_BITS;
    triangle.gloss[corner] = abs(light.y) >> UNIT_BITS;
}

void main() {
    uint thread = gl_LocalInvocationIndex, index = GROUP * CLUSTER + thread;
    if (thread < 4) bounds[thread] = thread < 2 ? 0x7fffffff : -0x7fffffff;
    barrier();
    if (index < count) {
        Triangle triangle;
        triangle.padding = 0;
        UNROLL(corner, 3) light_corner(3 * index + corner, corner, triangle);
        if (area_of(triangle.corners[0], triangle.corners[1], triangle.corners[2]) < 0) {
            light_corner(3 * index + 2, 1, triangle);
            light_corner(3 * index + 1, 2, triangle);
        }
        triangles.at[index] = triangle;
        ivec4 box = box_of(triangle.corners);
        UNROLL(axis, 2) {
            atomicMin(bounds[axis], box[axis]);
            atomicMax(bounds[2 + axis], box[2 + axis]);
        }
    }
    barrier();
    if (thread == 0 && index < count) boxes.at[GROUP] = ivec4(bounds[0], bounds[1], bounds[2], bounds[3]);
}
