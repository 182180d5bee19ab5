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

// The Real at start + count * stride. Where many share a start, each address is one instruction.
#define FAR(Buffer, address, start, count, stride) \
    Buffer(address + uint64_t(start) * (16 / WIDE) + uint64_t(count) * ((stride) * (16 / WIDE))).at[0]

// Workgroups are numbered in one dimension, though a device may start them in two.
#define GROUP (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)

// An invocation's place in its workgroup, such that a subgroup's places are consecutive.
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)

// Keep the count constant and the body short, or a compiler may move the arrays out of registers.
#define UNROLL(index, count) [[unroll]] for (uint index = 0; index < (count); index++)

// Real is the precision asked for, and a Vector is the WIDE of them that make 16 bytes.
#ifdef DOUBLE
#if DOUBLE
#define Real double
#define Reals Doubles
#define Vector dvec2
#define WIDE 2
#define VECTOR_AT(array, at) dvec2(array[at], array[at + 1])
#define SPREAD(vector, array, at) { dvec2 v = vector; array[at] = v.x; array[at + 1] = v.y; }
layout(buffer_reference, buffer_reference_align = 8) buffer Doubles { double at[]; };

// The leading 32 bits of a magnitude. As integers they order magnitudes, with NaN on top.
uint magnitude_bits(double value) { return unpackDouble2x32(value).y & 0x7fffffffu; }

// The leading 26 bits of a value. The product of two such is exact.
double high_half(double value) { return packDouble2x32(unpackDouble2x32(value) & uvec2(0xf8000000u, ~0u)); }

// The value with the 24 bits of a float. A compiler may drop a conversion there and back.
double round_to_single(double value) { return uint64BitsToDouble(doubleBitsToUint64(value) + (1 << 28) >> 29 << 29); }

// Exact for subnormal values too, which a device may flush in a plain conversion.
double widen(uint bits) {
    if ((bits & 0x7f800000u) != 0) return double(uintBitsToFloat(bits));
    double magnitude = double(bits & 0x7fffffu) * packDouble2x32(uvec2(0, (1023 - 149) << 20));
    return bits >> 31 == 0 ? magnitude : -magnitude;
}
#else
#define Real float
#define Reals Floats
#define Vector vec4
#define WIDE 4
#define VECTOR_AT(array, at) vec4(array[at], array[at + 1], array[at + 2], array[at + 3])
#define SPREAD(vector, array, at) { vec4 v = vector; array[at] = v.x; array[at + 1] = v.y; array[at + 2] = v.z; array[at + 3] = v.w; }
uint magnitude_bits(float value) { return floatBitsToUint(value) & 0x7fffffffu; }
#endif
#endif
