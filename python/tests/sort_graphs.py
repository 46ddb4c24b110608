"""Seeded cases of `dlc.argsort`, `dlc.prefix` and `dlc.suppress`, with NumPy's results."""

import numpy as np
from cases import WIDE, Case

NUMBERS = [np.float32, np.float64, np.int8, np.int16, np.int32, np.int64]
NUMBERS += [np.uint8, np.uint16, np.uint32, np.uint64]
ORDERS = ["random", "sorted", "reversed", "equal", "few", "extreme"]
UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def keys(random, shape, dtype, order):
    """Random bits, among which are NaNs of every kind, or else the values that rank specially."""
    dtype = np.dtype(dtype)
    x = random.integers(256, size=(*shape, dtype.itemsize), dtype=np.uint8)
    x = x[..., 0] < random.choice([3, 128]) if dtype.kind == "b" else x.view(dtype)[..., 0]
    if order == "extreme" and dtype.kind == "f":
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
        return random.choice(np.array(pool, dtype), shape)
    if order == "extreme" and dtype.kind != "b":
        return random.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), shape)
    if order in ("equal", "few") and x.size:
        return random.choice(x.ravel()[: 1 if order == "equal" else 7], shape)
    if order in ("sorted", "reversed"):
        x = random.choice(x.ravel(), shape) if x.size else x  # With ties.
        return np.sort(x)[..., :: 1 if order == "sorted" else -1].copy()
    return x


def argsort(x, count, descending):
    with np.errstate(invalid="ignore"):
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, kind="stable")[..., :count]


def sort_case(random, shape, count, dtype, order):
    x, descending = keys(random, shape, dtype, order), random.random() < 0.5
    text = f"%y = dlc.argsort {'descending' * descending} $a : $A -> $Y"
    return Case(text, [x], argsort(x, count, descending), dtype=np.int64)


def prefix(x, combiner, axis, reverse):
    """In extended precision, if `x` holds floats."""
    flip = (lambda array: np.flip(array, axis)) if reverse else np.asarray
    dtype = WIDE if x.dtype.kind == "f" else x.dtype
    return flip(UFUNCS[combiner].accumulate(flip(x), axis, dtype))


def prefix_case(random, shape, axis, dtype, combiner):
    reverse = random.random() < 0.5
    text = f"%y = dlc.prefix {combiner} $a axis {axis} {'reverse' * reverse} : $A"
    if np.dtype(dtype).kind != "f":
        x = keys(random, shape, dtype, "random") | 1
        return Case(text, [x], prefix(x, combiner, axis, reverse))
    x = random.standard_normal(shape)
    x = (1 + x / 100 if combiner == "mul" else x).astype(dtype)
    expected = prefix(x, combiner, axis, reverse)
    if combiner == "add":
        return Case(text, [x], expected, ulps=4, scale=prefix(abs(x), "add", axis, reverse))
    # Each factor rounds once, in any order.
    return Case(text, [x], expected, ulps=shape[axis] / 2 if combiner == "mul" else 0)


def boxes(random, batch, count, dtype):
    """On a coarse grid, so that many overlaps are at the threshold. A few are no boxes at all."""
    low = random.integers(0, 4 + count**0.5 * 2, (batch, count, 2))
    ends = np.concatenate([low, low + random.integers(0, 7, low.shape)], 2).astype(dtype)
    odd = random.choice([np.nan, np.inf, -np.inf, -1], ends.shape)
    return np.where(random.random(ends.shape) < 0.01, odd, ends).astype(dtype)


def suppress(ends, candidates, threshold, most):
    result = np.full((*candidates.shape[:2], most), -1)
    for batch, row in np.ndindex(candidates.shape[:2]):
        own, kept = ends[batch], []
        with np.errstate(all="ignore"):
            areas = (own[:, 2:] - own[:, :2]).prod(1)
            for box in candidates[batch, row]:
                if not 0 <= box < len(own) or len(kept) == most:
                    continue
                low = np.maximum(own[kept, :2], own[box, :2])
                sides = np.minimum(own[kept, 2:], own[box, 2:]) - low
                ratios = sides.prod(1) / (areas[kept] + areas[box] - sides.prod(1))
                if not ((sides > 0).all(1) & (ratios > threshold)).any():
                    kept.append(box)
        result[batch, row, : len(kept)] = kept
    return result


def suppress_case(random, shape, count, most, dtype):
    ends = boxes(random, shape[0], count, dtype)
    candidates = random.integers(-2, count + 2, shape)
    threshold = dtype(random.choice([0, 0.2, 0.25, 1 / 3, 0.5]))
    expected = suppress(ends, candidates, threshold, most)
    text = "%y = dlc.suppress $a[$b] above $c : $sig"
    return Case(text, [ends, candidates, threshold], expected, dtype=np.int64)


def random_cases(seed):
    """Lengths on each side of a vector, a group, a merge and a change of method."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    cases = []
    for lengths in [(1, 2, 15, 16, 17), (31, 33, 49, 97), (193, 256, 257, 700), (1100, 4097)] * 2:
        length = pick(*lengths)
        count = pick(1, max(length // 40, 1), length // 3, length)
        rows = pick((), (2,)) if length > 100 else pick((1,), (2, 3), (70,))
        dtype = pick(np.float32, np.float32, np.bool_, *NUMBERS)
        cases.append(sort_case(random, (*rows, length), count, dtype, pick(*ORDERS, "random")))
    for lengths in [(1, 31, 32), (33, 64, 100), (1024, 1025, 2100), (1024, 1025, 2100)]:
        shape = (pick(1, 3), pick(*lengths), *pick((), (), (1,), (3, 7), (70,))[: pick(1, 2)])
        dtype = pick(np.float32, np.float64, pick(*NUMBERS))
        cases.append(prefix_case(random, shape, 1, dtype, pick("add", "add", *UFUNCS)))
    for count in (pick(0, 1, 17), pick(60, 300)):
        shape = (pick(1, 2), pick(1, 3), pick(count, 40))
        cases.append(suppress_case(random, shape, count, pick(1, 20, 310), pick(*NUMBERS[:2])))
    return cases
