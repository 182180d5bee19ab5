// An invocation makes four bytes of a row. Neighbours read the same bytes, from the cache.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 8) buffer Weights { int64_t at[]; };
layout(push_constant) uniform Arguments { Band band; View weights; uint point; };

void main() {
    uint place = GROUP * 256 + gl_LocalInvocationIndex, fours = (band.row_bytes + 3) / 4;
    uint x = place % fours * 4, row = place / fours % band.height, frame = place / fours / band.height;
    if (frame >= band.frames) return;

    i64vec4 sums = i64vec4(0);
    for (uint down = 0; down < weights.height; down++) {
        uint start = source_row(band, frame, int(row + down - weights.height / 2));
        for (uint across = 0; across < weights.width; across++) {
            uvec4 values = read_four(band, start, int(x + (across - weights.width / 2) * CHANNELS));
            sums += AT(Weights, weights, down, across) * i64vec4(values);
        }
    }
    i64vec4 rounded = sums + ((1l << point - 1) - 1) + (sums >> point & 1l) >> point;
    write_four(band, frame, row, x, uvec4(clamp(rounded, 0l, 255l)));
}
