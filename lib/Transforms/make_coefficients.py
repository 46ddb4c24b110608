"""Writes Coefficients.h, beside this file. Needs mpmath and clang-format-22."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import mpmath as mp

mp.mp.prec = 1400

HEADER = """\
// Written by make_coefficients.py. A polynomial starts with its constant term.
#ifndef DLC_LIB_TRANSFORMS_COEFFICIENTS_H
#define DLC_LIB_TRANSFORMS_COEFFICIENTS_H

namespace dlc {{

{}
}} // namespace dlc

#endif // DLC_LIB_TRANSFORMS_COEFFICIENTS_H
"""


def fit(function: Callable[[mp.mpf], mp.mpf], low: float, high: float, error: float) -> list[float]:
    """The shortest Chebyshev interpolant that stays within `error`."""
    with mp.workprec(200):
        for count in range(2, 60):
            coefficients, reached = mp.chebyfit(function, [low, high], count, error=True)
            if reached < error:
                return [float(c) for c in reversed(coefficients)]
    raise ValueError("no polynomial is close enough")


def tail(function: Callable[[mp.mpf], mp.mpf], power: int) -> Callable[[mp.mpf], mp.mpf]:
    """`function(x) / x**power`, as a function of z = x * x."""
    return lambda z: function(x := mp.sqrt(max(z, mp.mpf(2) ** -100))) / x**power


def digits(value: mp.mpf, bits: int, count: int) -> list[float]:
    """The digits of a fraction in base 2**bits, each divided by the base."""
    return [float(int(value * 2 ** (bits * (i + 1))) % 2**bits) / 2**bits for i in range(count)]


def tables(width: int, ulp: float, erf_end: float) -> Iterator[tuple[str, str, list[float]]]:
    centre = (1 + erf_end) / 2
    yield (
        f"kErfNear{width}",
        "erf(x) / x - 1 in z = x^2, for |x| <= 1.",
        fit(tail(lambda x: mp.erf(x) - x, 1), 0, 1, ulp / 8),
    )
    yield (
        f"kErfFar{width}",
        f"1 - erf(x) in x - {centre}, for 1 <= x <= {erf_end}.",
        fit(lambda t: mp.erfc(t + centre), 1 - centre, erf_end - centre, ulp / 8),
    )
    yield (
        f"kSinTail{width}",
        "(sin(x) - x) / x^3 in z = x^2, for |x| <= pi / 4.",
        fit(tail(lambda x: mp.sin(x) - x, 3), 0, 0.62, ulp / 16),
    )
    yield (
        f"kCosTail{width}",
        "(cos(x) - 1) / x^2 in z = x^2, for |x| <= pi / 4.",
        fit(tail(lambda x: mp.cos(x) - 1, 2), 0, 0.62, ulp / 16),
    )
    yield (
        f"kAtanTail{width}",
        "(atan(x) - x) / x^3 in z = x^2, for |x| <= 1.",
        fit(tail(lambda x: mp.atan(x) - x, 3), 0, 1, ulp / 8),
    )


def main() -> None:
    turns = 1 / (2 * mp.pi)
    arrays = [
        *tables(32, 2.0**-24, 4.0),
        *tables(64, 2.0**-53, 6.0),
        ("kTurnDigits29", "1 / (2 pi) in base 2^29, each digit over 2^29.", digits(turns, 29, 7)),
        ("kTurnDigits53", "1 / (2 pi) in base 2^53, each digit over 2^53.", digits(turns, 53, 23)),
    ]
    body = "".join(
        f"/// {comment}\ninline constexpr double {name}[] = {{{', '.join(map(repr, values))}}};\n"
        for name, comment, values in arrays
    )
    path = Path(__file__).with_name("Coefficients.h")
    path.write_text(HEADER.format(body))
    subprocess.run(["clang-format-22", "-i", path], check=True)


if __name__ == "__main__":
    main()
