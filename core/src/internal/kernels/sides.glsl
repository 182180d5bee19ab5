// A Sides of sides.rs.
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int at[]; };

#if IS_SINGLE
#define READ(view, row, column) unpackDouble2x32(widen(AT(Uints, view, row, column)))
#else
#define READ(view, row, column) AT(Words, view, row, column)
#endif
