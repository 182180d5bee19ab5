// Points, and sources as rows of three coordinates and a weight.
#if DOUBLE
#define Real2 dvec2
#define Real3 dvec3
#define Real4 dvec4
#else
#define Real2 vec2
#define Real3 vec3
#define Real4 vec4
#endif

layout(buffer_reference, buffer_reference_align = 16) readonly buffer Sources { Real4 at[]; };
