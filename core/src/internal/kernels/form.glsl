// A Form of form.rs. HALF is 0 for none, 1 for the lower and 2 for the upper.

struct Place { uint row, column; bool is_negated, is_zero; };

Place locate(uint row, uint column) {
    uint part = (row ^ column) & IS_COMPLEX;
    uvec2 at = (IS_TRANSPOSED != 0 ? uvec2(column, row) : uvec2(row, column)) >> IS_COMPLEX;
    bool is_mirrored = HALF == 1 ? at.x < at.y : HALF == 2 && at.x > at.y;
    if (is_mirrored) at = at.yx;
    bool is_zero = IS_HERMITIAN != 0 ? part == 1 && at.x == at.y : is_mirrored;
    return Place(at.x, (at.y << IS_COMPLEX) + part, part == 1 && ((column & 1) == 1) != is_mirrored, is_zero);
}

// The sign is changed as a bit, because a device may flush subnormal values in arithmetic.
double entry_at(Place place, double stored) {
    return place.is_zero ? 0 : packDouble2x32(unpackDouble2x32(stored) ^ uvec2(0, uint(place.is_negated) << 31));
}

// A stored real, as f64.
#if IS_SINGLE
#define READ(view, row, column) widen(AT(Uints, view, row, column))
#else
#define READ(view, row, column) AT(Doubles, view, row, column)
#endif
