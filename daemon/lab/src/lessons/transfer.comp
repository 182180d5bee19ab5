// An invocation copies or fills four vectors. The last may run into a buffer's padding.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { vec4 at[]; };
layout(push_constant) uniform Arguments { View source, target; uint count; };

void main() {
    uint first = GROUP * 4 * 256 + gl_LocalInvocationIndex, last = (target.height * target.width - 1) / 4;
    vec4 values[4];
    UNROLL(i, 4) values[i] = VARIANT == 0 ? Vectors(source.address).at[min(first + i * 256, last)] : vec4(1);
    UNROLL(i, 4) if (first + i * 256 <= last) Vectors(target.address).at[first + i * 256] = values[i];
}
