// A workgroup takes a tile of 1024 bytes by TILE_ROWS. It keeps the sum of each column of the
// square in shared memory, and slides those sums down the tile.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { Band band; };

const uint SIDE = 2 * RADIUS + 1, AREA = SIDE * SIDE;
const uint REACH = RADIUS * CHANNELS, FOURS = 256 + (2 * REACH + 3) / 4;

// The column of byte 4 j + i is at [i][j], so that neighbours use different banks.
shared uint columns[4][FOURS];

void main() {
    uint tiles_across = (band.row_bytes + 1023) / 1024, tiles_down = (band.height + TILE_ROWS - 1) / TILE_ROWS;
    uint frame = GROUP / tiles_across / tiles_down, id = gl_LocalInvocationIndex;
    if (frame >= band.frames) return;
    int top = int(GROUP / tiles_across % tiles_down * TILE_ROWS), left = int(GROUP % tiles_across * 1024);
    uint needed = min(FOURS, (band.row_bytes - left + 2 * REACH + 3) / 4);

    for (int row = top; row < min(top + TILE_ROWS, band.height); row++) {
        for (uint four = id; four < needed; four += 256) {
            int x = left + int(4 * four - REACH);
            uvec4 sums = uvec4(0);
            if (row == top) {
                for (int down = -RADIUS; down <= RADIUS; down++) sums += read_four(band, source_row(band, frame, row + down), x);
            } else {
                UNROLL(i, 4) sums[i] = columns[i][four];
                sums += read_four(band, source_row(band, frame, row + RADIUS), x);
                sums -= read_four(band, source_row(band, frame, row - RADIUS - 1), x);
            }
            UNROLL(i, 4) columns[i][four] = sums[i];
        }
        barrier();
        uvec4 squares = uvec4(AREA / 2);
        for (uint across = 0; across < SIDE; across++) UNROLL(i, 4) {
            uint offset = across * CHANNELS + i;
            squares[i] += columns[offset % 4][id + offset / 4];
        }
        write_four(band, frame, row, left + 4 * id, squares / AREA);
        barrier();
    }
}
