// An invocation holds EACH candidate columns in registers. Each step shifts them up by a row, so
// that the current row is always the first and the steps can be a short loop.
layout(local_size_x = SIZE / EACH) in;
layout(push_constant) uniform Arguments {
    View strip;
    Reals candidates, winners, eliminated;
    Uints zero_pivot;
    uint entrants, has_candidates;
};

const uint STRIP = 32, HALF = 16, PLACE_BITS = 1023, THREADS = SIZE / EACH, SUBGROUPS = THREADS / SUBGROUP;
const Real STAND_IN = Real(1.0 / 9007199254740992.0);

// Each subgroup offers its best column, with its pivot's reciprocal in the pivot's place. Two
// copies, used in turn, make one barrier a step enough.
shared uint bids[2][SUBGROUPS];
shared Vector offers[2][SUBGROUPS][STRIP / WIDE];
// For each step, the place that won it, and that place's column of the strip.
shared uint places[STRIP], columns[STRIP];

// The columns are separate arrays, written out by macros: a compiler keeps only such in registers.
#if EACH == 1
#define FOR_COLUMNS(DO) DO(0)
#elif EACH == 2
#define FOR_COLUMNS(DO) DO(0) DO(1)
#else
#define FOR_COLUMNS(DO) DO(0) DO(1) DO(2) DO(3)
#endif
#define PLACE(c) (c * THREADS + THREAD)

#define LOAD(c) \
    bool is_playing##c = GROUP * SIZE + PLACE(c) < entrants; \
    Real entries##c[STRIP]; \
    UNROLL(row, STRIP) entries##c[row] = FAR(Reals, strip.address, own_columns[c], row, strip.down);

#define BID(c) { \
    uint own = is_playing##c ? bid_for(entries##c[0], PLACE(c)) : 0; \
    pivot = own > bid ? entries##c[0] : pivot; \
    bid = max(bid, own); }

#define OFFER(c) if ((~best & PLACE_BITS) == PLACE(c)) { \
    UNROLL(i, HALF / WIDE) offers[turn][gl_SubgroupID][i] = VECTOR_AT(entries##c, i * WIDE); \
    if (row < HALF) UNROLL(i, HALF / WIDE) offers[turn][gl_SubgroupID][HALF / WIDE + i] = VECTOR_AT(entries##c, HALF + i * WIDE); \
    offers[turn][gl_SubgroupID][0].x = reciprocal; }

#define ELIMINATE_TOP(c) \
    if (winner == PLACE(c)) columns[row] = own_columns[c]; \
    is_playing##c = is_playing##c && winner != PLACE(c); \
    Real multiplier##c = is_playing##c ? entries##c[0] * offer[0] : 0; \
    if (IS_LAST != 0) eliminated.at[row * SIZE + PLACE(c)] = is_playing##c ? multiplier##c : is_zero && winner == PLACE(c) ? STAND_IN : entries##c[0]; \
    UNROLL(i, HALF - 1) entries##c[i] = fma(-multiplier##c, offer[i + 1], entries##c[i + 1]);

#define ELIMINATE_BOTTOM(c) UNROLL(i, HALF) entries##c[HALF - 1 + i] = fma(-multiplier##c, offer[i], entries##c[HALF + i]);

uint bid_for(Real entry, uint place) {
    return (magnitude_bits(entry) & ~PLACE_BITS) + (entry == 0 ? 1 : 2) * (PLACE_BITS + 1) | ~place & PLACE_BITS;
}

// Writes the winners back eliminated, and says where the columns that they displace come from.
void conclude() {
    const uint ROWS = THREADS / STRIP;
    uint step_index = THREAD % STRIP, column = columns[step_index];
    Real values[STRIP / ROWS];
    UNROLL(i, STRIP / ROWS) values[i] = eliminated.at[(i * ROWS + THREAD / STRIP) * SIZE + places[step_index]];
    UNROLL(i, STRIP / ROWS) AT(Reals, strip, i * ROWS + THREAD / STRIP, column) = values[i];
    if (THREAD >= STRIP || column < STRIP) return;

    // The k-th winner from outside the front changes places with the k-th front column that lost.
    uint losers = ~0u, rank = 0;
    UNROLL(other, STRIP) {
        losers &= columns[other] < STRIP ? ~(1u << columns[other]) : ~0u;
        rank += uint(columns[other] >= STRIP) & uint(other < step_index);
    }
    for (; rank > 0; rank--) losers &= losers - 1;
    winners.at[column] = Real(findLSB(losers));
}

void main() {
    uint own_columns[EACH];
    UNROLL(c, EACH) own_columns[c] = min(GROUP * SIZE + PLACE(c), entrants - 1);
    if (has_candidates != 0) UNROLL(c, EACH) own_columns[c] = uint(candidates.at[own_columns[c]]);
    FOR_COLUMNS(LOAD)

    for (uint row = 0; row < strip.height; row++) {
        uint turn = row % 2, bid = 0;
        Real pivot = 0;
        FOR_COLUMNS(BID)
        Real reciprocal = 1 / (pivot == 0 ? STAND_IN : pivot);
        uint best = subgroupMax(bid);
        bids[turn][gl_SubgroupID] = best;
        FOR_COLUMNS(OFFER)
        barrier();

        UNROLL(subgroup, SUBGROUPS) best = max(best, bids[turn][subgroup]);
        uint winner = places[row] = ~best & PLACE_BITS, offerer = winner % THREADS / SUBGROUP;
        bool is_zero = best < 2 * (PLACE_BITS + 1);
        if (IS_LAST != 0 && is_zero) zero_pivot.at[0] = 1;
        Real offer[HALF];
        UNROLL(i, HALF / WIDE) SPREAD(offers[turn][offerer][i], offer, i * WIDE);
        FOR_COLUMNS(ELIMINATE_TOP)
        if (row < HALF) {
            UNROLL(i, HALF / WIDE) SPREAD(offers[turn][offerer][HALF / WIDE + i], offer, i * WIDE);
            FOR_COLUMNS(ELIMINATE_BOTTOM)
        }
    }

    if (IS_LAST != 0) groupMemoryBarrier();
    barrier();
    if (THREAD < STRIP) winners.at[GROUP * STRIP + THREAD] = Real(columns[THREAD]);
    if (IS_LAST != 0) conclude();
}
