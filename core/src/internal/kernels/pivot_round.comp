// An invocation holds one candidate column in registers. Each step shifts the column up by a row,
// so that the current row is always the first and the loop need not be unrolled.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments {
    View strip;
    Reals candidates, winners;
    Uints zero_pivot;
    uint entrants, has_candidates;
};

#if DOUBLE
#define Vector dvec2
const uint WIDE = 2;
#else
#define Vector vec4
const uint WIDE = 4;
#endif

const uint STRIP = 32, PLACE_BITS = 1023;
const Real STAND_IN = Real(1.0 / 9007199254740992.0);

shared uint best_bids[STRIP];
// Each subgroup offers its best column, with its pivot's reciprocal in the pivot's place. Two
// copies, used in turn, make one barrier a step enough.
shared Vector offers[2][SIZE / SUBGROUP][STRIP / WIDE];
// Bit masks of the front columns that won, and of the steps that other columns won.
shared uint front_winners, outside_steps;

void main() {
    uint place = THREAD, entrant = GROUP * SIZE + place;
    bool is_playing = entrant < entrants;
    uint column = min(entrant, entrants - 1);
    if (has_candidates != 0) column = uint(candidates.at[column]);
    Real entries[STRIP];
    UNROLL(row, STRIP) entries[row] = AT(Reals, strip, row, column);
    if (place < STRIP) best_bids[place] = 0;
    if (place == 0) front_winners = outside_steps = 0;
    barrier();

    uint won_at = STRIP;
    Real eliminated[STRIP];
    [[dont_unroll]] for (uint row = 0; row < STRIP; row++) {
        bool is_zero = entries[0] == 0;
        Real pivot = is_zero ? STAND_IN : entries[0], reciprocal = 1 / pivot;
        uint bid = (magnitude_bits(entries[0]) & ~PLACE_BITS) + (is_zero ? 1 : 2) * (PLACE_BITS + 1);
        bid = is_playing ? bid | ~place & PLACE_BITS : 0;
        if (bid == subgroupMax(bid) && is_playing) {
            atomicMax(best_bids[row], bid);
            UNROLL(i, STRIP / WIDE) {
                Vector offer;
                UNROLL(j, WIDE) offer[j] = i + j == 0 ? reciprocal : entries[i * WIDE + j];
                offers[row % 2][gl_SubgroupID][i] = offer;
            }
        }
        barrier();

        uint winner = ~best_bids[row] & PLACE_BITS;
        Vector offer[STRIP / WIDE];
        UNROLL(i, STRIP / WIDE) offer[i] = offers[row % 2][winner / SUBGROUP][i];
        if (winner == place) {
            is_playing = false;
            won_at = row;
            entries[0] = pivot;
            if (IS_LAST != 0 && is_zero) zero_pivot.at[0] = 1;
        }
        Real multiplier = is_playing ? entries[0] * offer[0].x : 0;
        if (IS_LAST != 0) eliminated[row] = is_playing ? multiplier : entries[0];
        UNROLL(i, STRIP - 1) entries[i] = fma(-multiplier, offer[(i + 1) / WIDE][(i + 1) % WIDE], entries[i + 1]);
    }

    bool has_won = won_at < STRIP;
    if (has_won) winners.at[GROUP * STRIP + won_at] = Real(column);
#if IS_LAST
    if (has_won) {
        UNROLL(row, STRIP) AT(Reals, strip, row, column) = eliminated[row];
        if (column < STRIP) atomicOr(front_winners, 1u << column);
        else atomicOr(outside_steps, 1u << won_at);
    }
    barrier();
    if (has_won && column >= STRIP) {
        // The k-th winner from outside changes places with the k-th front column that lost.
        uint losers = ~front_winners;
        for (int k = bitCount(outside_steps & ((1u << won_at) - 1)); k > 0; k--) losers &= losers - 1;
        winners.at[column] = Real(findLSB(losers));
    }
#endif
}
