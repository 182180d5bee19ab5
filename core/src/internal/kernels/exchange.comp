// LANES invocations share a row. Each reads EACH pivots and the columns that they displace, and
// writes them once the whole row has been read.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View matrix; Reals origins; uint pivots, undoes; };

// A wrong number among the origins may spoil the factors, but must not reach beyond them.
uint origin_of(uint column) { return min(uint(origins.at[column]), matrix.width - 1); }

void main() {
    uint row = GROUP * (256 / LANES) + THREAD / LANES;
    uvec2 targets[EACH];
    Real pivot[EACH], displaced[EACH];
    UNROLL(i, EACH) {
        uint front = min(i * LANES + THREAD % LANES, pivots - 1), origin = origin_of(front);
        // A pivot that was at the front already displaces nothing, and is simply moved twice.
        uvec2 to = uvec2(front, origin < pivots ? front : origin);
        uvec2 from = uvec2(origin, origin_of(to.y));
        targets[i] = undoes == 0 ? to : from;
        from = undoes == 0 ? from : to;
        pivot[i] = AT(Reals, matrix, min(row, matrix.height - 1), from.x);
        displaced[i] = AT(Reals, matrix, min(row, matrix.height - 1), from.y);
    }
    groupMemoryBarrier();
    barrier();
    UNROLL(i, EACH) if (row < matrix.height && i * LANES + THREAD % LANES < pivots) {
        AT(Reals, matrix, row, targets[i].x) = pivot[i];
        AT(Reals, matrix, row, targets[i].y) = displaced[i];
    }
}
