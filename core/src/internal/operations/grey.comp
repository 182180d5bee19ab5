// An invocation takes 16 pixels, with no regard to rows. The last may run into a buffer's padding.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { uvec4 at[]; };
layout(push_constant) uniform Arguments { Vectors source, target; uint source_vectors, level; };

#define BYTE(index) bitfieldExtract(loaded[(index) / 16][(index) / 4 % 4], int((index) % 4 * 8), 8)

void main() {
    uint place = GROUP * 256 + gl_LocalInvocationIndex;
    if (place * CHANNELS >= source_vectors) return;
    uvec4 loaded[CHANNELS], result = uvec4(0);
    UNROLL(i, CHANNELS) loaded[i] = source.at[min(place * CHANNELS + i, source_vectors - 1)];
    UNROLL(pixel, 16) {
#if CHANNELS == 3
        uint thousandths = 299 * BYTE(3 * pixel) + 587 * BYTE(3 * pixel + 1) + 114 * BYTE(3 * pixel + 2) + 500;
#else
        uint thousandths = 1000 * BYTE(pixel);
#endif
        uint value = HAS_LEVEL == 0 ? thousandths / 1000 : thousandths >= 1000 * level ? 255 : 0;
        result[pixel / 4] |= value << pixel % 4 * 8;
    }
    target.at[place] = result;
}
