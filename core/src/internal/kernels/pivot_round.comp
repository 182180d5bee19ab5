// An invocation holds EACH candidate columns in registers. Each step shifts them up by a row, so
// that the current row is always the first and the steps can be a short loop.
layout(local_size_x = SIZE / EACH) in;
// Invocations pass entries to each other through this. In Vulkan's memory model, a barrier makes a write
// to a buffer visible to another invocation only if the buffer is coherent.
layout(buffer_reference, buffer_reference_align = 16 / IN_VECTOR) coherent buffer Coherent { Scalar at[]; };
layout(push_constant) uniform Arguments {
    View strip;
    Reals candidates, winners;
    Coherent eliminated;
    Uints zero_pivot;
    Scalars phases;
    uint entrants, has_candidates;
};

const uint STRIP = 32 / PARTS, HALF = STRIP / 2, PLACE_BITS = 1023, THREADS = SIZE / EACH, SUBGROUPS = THREADS / SUBGROUP;
#define STAND_IN from_real(Real(1.0 / 9007199254740992.0))

// Each subgroup offers its best column, with its pivot's reciprocal in the pivot's place. Two
// copies, used in turn, make one barrier a step enough.
shared uint bids[2][SUBGROUPS];
shared Vector offers[2][SUBGROUPS][STRIP / IN_VECTOR];
// For each step, the place that won it, and that place's column of the strip.
shared uint places[STRIP], columns[STRIP];

// The columns are separate arrays, written out by macros: a compiler keeps only such in registers.
#if EACH == 1
#define FOR_COLUMNS(DO) DO(0)
#elif EACH == 2
#define FOR_COLUMNS(DO) DO(0) DO(1)
#elif EACH == 4
#define FOR_COLUMNS(DO) DO(0) DO(1) DO(2) DO(3)
#else
#define FOR_COLUMNS(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#endif
#define PLACE(c) (c * THREADS + THREAD)

#define LOAD(c) \
    bool is_playing##c = GROUP * SIZE + PLACE(c) < entrants; \
    Scalar entries##c[STRIP]; \
    UNROLL(row, STRIP) entries##c[row] = FAR(Scalars, strip.address, own_columns[c] * PARTS, row, strip.down);

#define BID(c) { \
    uint own = is_playing##c ? bid_for(size_of(entries##c[0]), PLACE(c)) : 0; \
    pivot = own > bid ? entries##c[0] : pivot; \
    bid = max(bid, own); }

#define OFFER(c) if ((~best & PLACE_BITS) == PLACE(c)) { \
    UNROLL(i, HALF / IN_VECTOR) offers[turn][gl_SubgroupID][i] = VECTOR_OF(entries##c, i * IN_VECTOR); \
    if (row < HALF) UNROLL(i, HALF / IN_VECTOR) offers[turn][gl_SubgroupID][HALF / IN_VECTOR + i] = VECTOR_OF(entries##c, HALF + i * IN_VECTOR); \
    offers[turn][gl_SubgroupID][0].FIRST = reciprocal; }

#define MULTIPLY(c) \
    if (winner == PLACE(c)) columns[row] = own_columns[c]; \
    is_playing##c = is_playing##c && winner != PLACE(c); \
    Scalar multiplier##c = is_playing##c ? times(entries##c[0], offer[0]) : Scalar(0); \
    if (IS_LAST != 0) eliminated.at[row * SIZE + PLACE(c)] = is_playing##c ? multiplier##c : is_zero && winner == PLACE(c) ? STAND_IN : entries##c[0];

#define ELIMINATE_TOP(c) UNROLL(i, HALF - 1) entries##c[i] = add_times(entries##c[i + 1], -multiplier##c, offer[i + 1]);

#define ELIMINATE_BOTTOM(c) UNROLL(i, HALF) entries##c[HALF - 1 + i] = add_times(entries##c[HALF + i], -multiplier##c, offer[i]);

uint bid_for(Real entry, uint place) {
    return (magnitude_bits(entry) & ~PLACE_BITS) + (entry == 0 ? 1 : 2) * (PLACE_BITS + 1) | ~place & PLACE_BITS;
}

void set_origin(uint column, uint origin) {
    UNROLL(part, PARTS) winners.at[column * PARTS + part] = Real(origin * PARTS + part);
}

// Writes the winners back eliminated, and the origins of them and of the columns that they displace.
void conclude() {
    const uint ROWS = min(THREADS / STRIP, STRIP);
    uint step_index = THREAD % STRIP, column = columns[step_index], first = THREAD / STRIP;
    if (first >= ROWS) return;
    Scalar values[STRIP / ROWS];
    UNROLL(i, STRIP / ROWS) values[i] = eliminated.at[(i * ROWS + first) * SIZE + places[step_index]];
#if IS_COMPLEX
    UNROLL(i, STRIP / ROWS) {
        uint row = i * ROWS + first;
        Scalar phase = phase_of(eliminated.at[row * SIZE + places[row]]);
        if (step_index <= row) values[i] = times(values[i], phase);
        if (step_index == row) {
            values[i].y = 0;
            phases.at[row] = phase;
        }
    }
#endif
    UNROLL(i, STRIP / ROWS) FAR(Scalars, strip.address, column * PARTS, i * ROWS + first, strip.down) = values[i];
    if (first == 0) set_origin(step_index, column);
    if (first > 0 || column < STRIP) return;

    // The k-th winner from outside the front changes places with the k-th front column that lost.
    uint losers = ~0u, rank = 0;
    UNROLL(other, STRIP) {
        losers &= columns[other] < STRIP ? ~(1u << columns[other]) : ~0u;
        rank += uint(columns[other] >= STRIP) & uint(other < step_index);
    }
    for (; rank > 0; rank--) losers &= losers - 1;
    set_origin(column, findLSB(losers));
}

void main() {
    uint own_columns[EACH];
    UNROLL(c, EACH) own_columns[c] = min(GROUP * SIZE + PLACE(c), entrants - 1);
    if (has_candidates != 0) UNROLL(c, EACH) own_columns[c] = uint(candidates.at[own_columns[c]]);
    FOR_COLUMNS(LOAD)

    for (uint row = 0; row < strip.height; row++) {
        uint turn = row % 2, bid = 0;
        Scalar pivot = Scalar(0);
        FOR_COLUMNS(BID)
        Scalar reciprocal = reciprocal_of(pivot == Scalar(0) ? STAND_IN : pivot);
        uint best = subgroupMax(bid);
        bids[turn][gl_SubgroupID] = best;
        FOR_COLUMNS(OFFER)
        barrier();

        UNROLL(subgroup, SUBGROUPS) best = max(best, bids[turn][subgroup]);
        uint winner = places[row] = ~best & PLACE_BITS, offerer = winner % THREADS / SUBGROUP;
        bool is_zero = best < 2 * (PLACE_BITS + 1);
        if (IS_LAST != 0 && is_zero) zero_pivot.at[0] = 1;
        Scalar offer[HALF];
        UNPACK(offers[turn][offerer][0], offer, 0);
        FOR_COLUMNS(MULTIPLY)
        UNROLL(i, HALF / IN_VECTOR - 1) UNPACK(offers[turn][offerer][i + 1], offer, (i + 1) * IN_VECTOR);
        FOR_COLUMNS(ELIMINATE_TOP)
        if (row < HALF) {
            UNROLL(i, HALF / IN_VECTOR) UNPACK(offers[turn][offerer][HALF / IN_VECTOR + i], offer, i * IN_VECTOR);
            FOR_COLUMNS(ELIMINATE_BOTTOM)
        }
    }

    if (IS_LAST != 0) groupMemoryBarrier();
    barrier();
    if (IS_LAST != 0) conclude();
    else if (THREAD < STRIP) winners.at[GROUP * STRIP + THREAD] = Real(columns[THREAD]);
}
