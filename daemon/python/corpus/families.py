"""The families of systems. Each gives A and B, using only the arithmetic of `portable`."""

from collections.abc import Callable

import numpy as np

from .draw import Draw
from .portable import Array, exp, product, squared_size, ten_to, times, total

Pair = tuple[Array, Array]
FAMILIES: dict[str, Callable[[Draw], Pair]] = {}


def family(make: Callable[[Draw], Pair]) -> Callable[[Draw], Pair]:
    FAMILIES[make.__name__] = make
    return make


@family
def random(draw: Draw) -> Pair:
    return draw.with_rhs(draw.matrix() + draw.choice([0, 0, 1]))


@family
def integer(draw: Draw) -> Pair:
    """Whole numbers, with a whole solution. An odd diagonal among even entries is not singular."""
    a = 2 * np.rint(draw.choice([1, 5, 100]) * draw.matrix()) + np.eye(draw.n)
    return a, product(a, np.rint(9 * draw.columns()) + np.eye(draw.n, 1) * 10)


@family
def graded_rows(draw: Draw) -> Pair:
    a, b = draw.with_rhs(draw.matrix())
    rows = draw.grades(draw.decades / 3)
    return rows * a, draw.choice([rows * b, b])


@family
def graded_columns(draw: Draw) -> Pair:
    return draw.with_rhs(draw.matrix() * draw.grades(draw.decades / 3).T)


@family
def graded_both(draw: Draw) -> Pair:
    a, b = draw.with_rhs(draw.matrix() * draw.grades(draw.decades / 6).T)
    rows = draw.grades(draw.decades / 6)
    return rows * a, rows * b


@family
def graded_entries(draw: Draw) -> Pair:
    """Each entry has a scale of its own, which no scaling of rows and columns undoes."""
    decades = draw.number(1, draw.digits)
    return draw.with_rhs(draw.matrix() * ten_to(draw.uniform(-decades, decades, draw.n, draw.n)))


@family
def graded_rhs(draw: Draw) -> Pair:
    a = draw.choice([draw.matrix(), draw.tridiagonal(-1, 4, -1), np.tril(draw.matrix(), -1) / 4])
    scales = ten_to(draw.uniform(-draw.decades / 3, draw.decades / 3, draw.width))
    return a + np.eye(draw.n), draw.columns() * draw.grades(draw.decades / 3) * scales


@family
def graded_solution(draw: Draw) -> Pair:
    a = draw.choice([draw.matrix(), draw.tridiagonal(-1, 4, -1)])
    return a, product(a, draw.columns() * draw.grades(draw.decades / 3))


@family
def decaying(draw: Draw) -> Pair:
    """B is unit vectors, and X falls geometrically away from their ones."""
    a = draw.tridiagonal(-1, draw.choice([2.1, 4, 10, 1000]), -1)
    return a, np.eye(draw.n)[:, np.arange(draw.width) * 7 % draw.n]


@family
def other_units(draw: Draw) -> Pair:
    """One unknown, or one equation, is in very different units."""
    dominant = draw.matrix() + draw.n * np.eye(draw.n)
    a = draw.choice([draw.tridiagonal(-1, 4, -1), draw.matrix(), dominant, np.eye(draw.n)])
    units = np.ones(draw.n)
    decades = draw.choice([draw.digits + 1, draw.number(3, draw.decades / 2)])
    units[draw.choice(range(draw.n))] = ten_to(draw.choice([-decades, decades]))
    return a * draw.choice([units, units, units[:, None]]), draw.columns()


@family
def vandermonde(draw: Draw) -> Pair:
    """Polynomial interpolation. Only points near the unit circle allow a high degree."""
    if draw.is_complex:
        points = draw.phases(draw.n)[: 3 * draw.digits]
    else:
        count = min(draw.n, draw.choice(range(4, draw.digits + 3)))
        low, high = draw.choice([(1, 100), (0, 1), (-1, 1), (1, 2), (-50, 50)])
        even = low + (high - low) * np.arange(count) / (count - 1)
        points = draw.choice([even, draw.uniform(low, high, count)])
    powers = [np.ones_like(points)]
    while len(powers) < len(points):
        powers.append(times(powers[-1], points))
    a = np.array(draw.choice([powers, powers[::-1]]))
    return draw.with_rhs(draw.choice([a.T, a.T, a]))


@family
def chebyshev(draw: Draw) -> Pair:
    """Interpolation by Chebyshev's polynomials, at points between his own and even ones."""
    even = (2 * np.arange(draw.n) + 1) / draw.n - 1
    clustered = even * (3 - even * even) / 2
    points = clustered + (even - clustered) * min(1, draw.number(0, 3 * draw.digits / draw.n))
    values = [np.ones(draw.n), points]
    while len(values) < draw.n:
        values.append(2 * points * values[-1] - values[-2])
    return draw.with_rhs(np.array(values).T)


@family
def hilbert(draw: Draw) -> Pair:
    """Hilbert's matrix: a small one, or a large one with a ridge on its diagonal."""
    n = draw.n if draw.n > 64 else min(draw.n, draw.choice(range(3, draw.digits)))
    ridge = ten_to(-draw.number(2, draw.digits)) if n > 64 else 0
    a = 1 / (np.arange(n)[:, None] + np.arange(n) + draw.choice([1, 1, 2, 0.5]))
    return draw.with_rhs(a + ridge * np.eye(n))


@family
def cauchy(draw: Draw) -> Pair:
    """1 / (s - t). It is the worse conditioned, the further t is shifted from among s."""
    s = np.arange(draw.n) + draw.uniform(0, 0.3, draw.n)
    t = np.arange(draw.n) + draw.uniform(0.5, 0.8, draw.n) + draw.choice(range(draw.digits // 3))
    return draw.with_rhs(1 / (s[:, None] - t))


@family
def radial_basis(draw: Draw) -> Pair:
    """Gaussian interpolation of a smooth function, or of noise, at random points in a square."""
    u, v = draw.uniform(0, 1, 2, draw.n, 1)
    sharpness = draw.n * ten_to(draw.number(-draw.digits / 8, 0.3))
    a = exp(-sharpness * (squared_size(u - u.T) + squared_size(v - v.T)))
    smooth = exp(u * v * draw.uniform(-2, 2, draw.width))
    return a, draw.choice([smooth, draw.columns()])


@family
def markov(draw: Draw) -> Pair:
    """The stationary distribution of a chain whose groups of states are barely coupled."""
    group = np.arange(draw.n) % draw.choice([2, 3, 5])
    coupling = np.where(group[:, None] == group, 1, ten_to(-draw.number(0, draw.digits - 2)))
    moves = draw.uniform(0, 1, draw.n, draw.n) * coupling
    a = np.eye(draw.n) - moves / total(moves)
    a[-1] = 1
    return a, np.eye(draw.n)[:, -1:]


@family
def m_matrix(draw: Draw) -> Pair:
    """The times that a chain with rates of many sizes takes to leak away."""
    rates = ten_to(draw.uniform(-4, 0, draw.n, draw.n)) * (draw.uniform(0, 1, draw.n, draw.n) < 0.2)
    rates = (rates + draw.tridiagonal(0.1, 0, 0.1)) * (1 - np.eye(draw.n))
    leaving = total(rates.T) * (1 + ten_to(-draw.number(1, draw.digits - 1)))
    return np.diag(leaving) - rates, draw.uniform(0, 1, draw.n, draw.width)


@family
def saddle_point(draw: Draw) -> Pair:
    """[[H, C'], [C, 0]] with a graded diagonal in H, as in an interior-point method."""
    a = draw.matrix()
    a = a + a.conj().T
    free = draw.n - max(1, draw.n // draw.choice([3, 4, 10]))
    a[:free, :free] *= draw.choice([0, 1])
    a += np.diag(draw.grades(draw.digits / 2)[:, 0])
    a[free:, free:] = 0
    return draw.with_rhs(draw.choice([a, a[::-1, ::-1]]))


@family
def growth(draw: Draw) -> Pair:
    """Wilkinson's matrix and its kin: partial pivoting nearly doubles an entry at each step."""
    below = draw.choice([np.ones((draw.n, draw.n)), draw.uniform(0.8, 1, draw.n, draw.n)])
    a = np.eye(draw.n) - np.tril(below, -1)
    a[:, -1] = draw.choice([np.ones(draw.n), draw.uniform(0.5, 1, draw.n)])
    return draw.with_rhs(draw.choice([a, a.T]))


@family
def shooting(draw: Draw) -> Pair:
    """Multiple shooting for a boundary-value problem: well conditioned, yet its factors grow."""
    n = draw.n + draw.n % 2
    step = draw.number(0.05, 0.4)
    fast = exp(step * 5 / 6)
    slow = exp(-step * 7 / 6)
    flow = np.array([[fast + slow, fast - slow], [fast - slow, fast + slow]]) / 2
    a = np.eye(n) - np.kron(np.eye(n // 2, k=-1), flow) + np.eye(n, k=n - 2)
    return draw.with_rhs(draw.choice([a, a.T]))


@family
def triangular(draw: Draw) -> Pair:
    """The condition grows exponentially with the order, so large ones get a heavier diagonal."""
    weight = draw.number(0.5, 2) * np.sqrt(max(1, draw.n / draw.digits / 8))
    a = np.triu(draw.matrix(), 1) + np.diag(weight * draw.uniform(0.3, 1, draw.n))
    return draw.with_rhs(draw.choice([a, a.T, a[draw.permutation(draw.n)]]))


@family
def kahan(draw: Draw) -> Pair:
    """Kahan's triangle, which is ill conditioned with no small pivot to show it."""
    cosine = min(0.9, draw.number(0.3, 2.3) * draw.digits / draw.n)
    rows = np.cumprod(np.full(draw.n, np.sqrt(1 - cosine * cosine)))[:, None]
    a = rows * (np.eye(draw.n) - cosine * np.triu(np.ones((draw.n, draw.n)), 1))
    return draw.with_rhs(draw.choice([a, a.T]))


@family
def conditioned(draw: Draw) -> Pair:
    """Singular values that fall geometrically, to a condition from 1e2 to 1e18 in f64."""
    decades = draw.number(2, draw.digits + 2)
    values = ten_to(-decades * np.arange(draw.n) / (draw.n - 1))
    return draw.with_rhs(draw.with_singular_values(values))


@family
def clustered(draw: Draw) -> Pair:
    """All singular values but one are equal. That one is the smallest, or the largest."""
    small = ten_to(-draw.number(2, draw.digits))
    values = np.where(np.arange(draw.n) < draw.choice([1, draw.n - 1]), 1, small)
    return draw.with_rhs(draw.with_singular_values(values))


@family
def near_singular(draw: Draw) -> Pair:
    """One row, or column, is nearly a combination of the others."""
    a = draw.matrix()
    gap = ten_to(-draw.number(draw.digits / 3, draw.digits - 0.5))
    a[-1:] = product(draw.entries(1, draw.n - 1), a[:-1]) + gap * a[-1:]
    a = a[draw.permutation(draw.n)]
    return draw.with_rhs(draw.choice([a, a.T]))


@family
def normal_equations(draw: Draw) -> Pair:
    """C'C for correlated columns of unequal sizes, as in a regression."""
    shared = draw.entries(draw.n + 5, 1) * ten_to(draw.number(0, draw.digits / 3))
    c = (draw.entries(draw.n + 5, draw.n) + shared) * draw.grades(3).T
    return product(c.conj().T, c), product(c.conj().T, draw.entries(draw.n + 5, draw.width))


def correlations(draw: Draw) -> Array:
    """Gaussian or exponential, of points on a line, with noise that may be next to none."""
    places = draw.uniform(0, draw.number(1, draw.n), draw.n, 1)
    gaps = np.abs(places - places.T)
    noise = ten_to(-draw.number(0, draw.digits - 2))
    return np.asarray(exp(-draw.choice([gaps, gaps * gaps])) + noise * np.eye(draw.n))


def in_other_units(draw: Draw, a: Array) -> Pair:
    """Scales a symmetric matrix on both sides, so that it stays Hermitian to the last bit."""
    units = draw.grades(draw.decades / 8)
    a = a * (units * units.T)
    if draw.is_complex:
        phases = draw.phases(draw.n, 1)
        lower = np.tril(times(phases * a, phases.conj().T), -1)
        a = lower + lower.conj().T + np.diag(np.diag(a))
    return draw.with_rhs(a)


@family
def covariance(draw: Draw) -> Pair:
    return in_other_units(draw, correlations(draw))


@family
def indefinite(draw: Draw) -> Pair:
    """A covariance less a little of its diagonal, which looks positive definite and may not be."""
    shift = ten_to(-draw.number(1, draw.digits - 2))
    return in_other_units(draw, correlations(draw) - shift * np.eye(draw.n))


@family
def subnormal(draw: Draw) -> Pair:
    """A and B, or B and X, or a few of the equations, lie where underflow is gradual."""
    a = draw.matrix() + np.sqrt(draw.n) * np.eye(draw.n)
    b = draw.columns()
    tiny = ten_to(-draw.decades - draw.number(-2, draw.digits / 3))
    rows = np.where(draw.uniform(0, 1, draw.n, 1) < 0.3, tiny, 1)
    return draw.choice([(tiny * a, tiny * b), (a, tiny * b), (rows * a, rows * b)])


@family
def near_overflow(draw: Draw) -> Pair:
    """A and B, or A alone, or B and X, are so large that their norms may overflow."""
    a = draw.matrix() / draw.n + np.eye(draw.n) / 2
    b = draw.columns()
    huge = ten_to(draw.decades - draw.number(0, 2))
    return draw.choice([(huge * a, huge * b), (huge * a, 1e6 * b), (a, huge / 100 * b)])


@family
def sparse(draw: Draw) -> Pair:
    """A shuffled block triangle with few entries, and a B that leaves exact zeros in X."""
    kept = draw.uniform(0, draw.n, draw.n, draw.n) < 3
    a = draw.matrix() * kept + np.diag(draw.uniform(0.5, 2, draw.n))
    b = draw.columns()
    half = draw.n // 2
    a[half:, :half] = b[half:] = 0
    rows = draw.permutation(draw.n)
    return a[rows][:, draw.permutation(draw.n)], b[rows]


@family
def toeplitz(draw: Draw) -> Pair:
    """Constant diagonals: random, a Gaussian blur, or the correlations of a slow process."""
    lags = np.arange(1 - draw.n, draw.n)
    blur = exp(-lags * lags / draw.number(1, draw.digits))
    correlations = exp(-np.abs(lags) * ten_to(-draw.number(0, draw.digits / 2)))
    diagonals = draw.choice([draw.entries(len(lags)), blur, correlations])
    return draw.with_rhs(diagonals[np.arange(draw.n)[:, None] - np.arange(draw.n) + draw.n - 1])


@family
def diffusion(draw: Draw) -> Pair:
    """Finite differences with jumping conductivities and a drift. A penalty may fix one end."""
    k = ten_to(draw.uniform(0, draw.number(0, draw.digits / 2), draw.n + 1))
    a = np.diag(k[:-1] + k[1:]) - np.diag(k[1:-1], 1) - np.diag(k[1:-1], -1)
    a += draw.choice([0, 1, 100]) * draw.tridiagonal(-1, 0, 1)
    a[0, 0] += draw.choice([0, 1e30])
    return a, draw.columns()
