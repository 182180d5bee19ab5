// A workgroup writes 16 rows of 64 entries. So square a tile is read well either way round.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View stored, target; uint first, top, left; };

void main() {
    uint groups_in_row = (target.width + 63) / 64;
    uint row = GROUP / groups_in_row * 16 + THREAD / 16;
    UNROLL(i, 4) {
        uint column = GROUP % groups_in_row * 64 + i * 16 + THREAD % 16;
        Place place = locate(top + row, left + column);
        if (row < target.height && column < target.width && place.row - first < stored.height)
            AT(Doubles, target, row, column) = entry_at(place, READ(stored, place.row - first, place.column));
    }
}
