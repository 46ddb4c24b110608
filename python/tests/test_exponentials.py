"""The accuracy of exp, log and their relatives."""

import numpy as np
import pytest
from cases import WIDE, Case

# The bounds in ulps that docs/math.md states.
FUNCTIONS = {
    "exp": (np.exp, 1.1),
    "expm1": (np.expm1, 2.0),
    "log": (np.log, 1.0),
    "log1p": (np.log1p, 1.0),
    "tanh": (np.tanh, 2.5),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 2.5),
}


def arguments(dtype, count):
    """Every binade, the range where the functions bend, and the corners."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal])
    corners = np.array([0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    spreads = [random.uniform(-reach, reach, count) for reach in (1, 4, 20, -edges[2] + 5)]
    near_edges = edges[:, None] + np.linspace(-1, 1, 101)
    ordinary = np.concatenate([*spreads, near_edges.ravel()]).astype(dtype)
    return np.concatenate([patterns, ordinary, corners, -corners])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [5_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_error_in_ulps(check, dtype, count):
    x, cases = arguments(dtype, count), []
    with np.errstate(all="ignore"):
        for name, (function, ulps) in FUNCTIONS.items():
            exact = function(x.astype(WIDE))
            binade = np.ldexp(WIDE(0.5), np.frexp(exact)[1]) * (exact != 0)
            cases.append(Case(f"%y = dlc.{name} $a : $A", [x], exact, ulps, binade))
    results = dict(zip(FUNCTIONS, check(cases), strict=True))
    for name in ("expm1", "log1p", "tanh"):
        assert (np.signbit(results[name]) == np.signbit(x))[x == 0].all()
    assert (results["exp"][x == 0] == 1).all()
    assert (results["exp"][x == -np.inf] == 0).all()
