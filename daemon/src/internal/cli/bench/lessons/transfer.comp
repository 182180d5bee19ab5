// An invocation copies or fills 16 bytes. The last may run into a buffer's padding.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { vec4 at[]; };
layout(push_constant) uniform Arguments { View source, target; uint count; };

void main() {
    uint place = GROUP * 256 + gl_LocalInvocationIndex;
    if (4 * place >= target.height * target.width) return;
    Vectors(target.address).at[place] = VARIANT == 0 ? Vectors(source.address).at[place] : vec4(1);
}
