// What every shader starts with. The device defines SUBGROUP, and a kernel may define DOUBLE.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

// A Region of layout.rs.
struct View {
    uint64_t address;
    uint height, width, down, across;
};

layout(buffer_reference, buffer_reference_align = 4) buffer Uints { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };

// An element of a view, to read or to assign.
#define AT(Buffer, view, row, column) Buffer(view.address).at[(row) * view.down + (column) * view.across]

// Workgroups are numbered in one dimension, though a device may start them in two.
#define GROUP (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)

// An invocation's place in its workgroup, such that a subgroup's places are consecutive.
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)

#define UNROLL(index, count) [[unroll]] for (uint index = 0; index < (count); index++)

#ifdef DOUBLE
#if DOUBLE
#define Real double
#define Reals Doubles
layout(buffer_reference, buffer_reference_align = 8) buffer Doubles { double at[]; };

// The leading 32 bits of a magnitude. As integers they order magnitudes, with NaN on top.
uint magnitude_bits(double value) { return unpackDouble2x32(value).y & 0x7fffffffu; }

// Exact for subnormal values too, which a device may flush in a plain conversion.
double widen(uint bits) {
    if ((bits & 0x7f800000u) != 0) return double(uintBitsToFloat(bits));
    double magnitude = double(bits & 0x7fffffu) * packDouble2x32(uvec2(0, (1023 - 149) << 20));
    return bits >> 31 == 0 ? magnitude : -magnitude;
}
#else
#define Real float
#define Reals Floats
uint magnitude_bits(float value) { return floatBitsToUint(value) & 0x7fffffffu; }
#endif
#endif
