"""Windowed ops as plain loops over the taps, in the precision of their arguments."""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass
class Window:
    kernel: list
    strides: list
    dilations: list
    before: list
    after: list

    def __str__(self):
        return f"strides {self.strides} dilations {self.dilations} pads {self.before + self.after}"

    @property
    def spans(self):
        return (np.array(self.kernel) - 1) * self.dilations + 1

    def taps(self, counts):
        """Each tap, and the elements of the padded tensor that it meets in `counts` steps."""
        for tap in itertools.product(*map(range, self.kernel)):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield tap, (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))

    def counts(self, extents, ceil_mode=False):
        room = np.array(extents) + self.before + self.after - self.spans
        counts = room // self.strides + 1
        if ceil_mode:
            starts_inside = counts * self.strides < np.array(extents) + self.before
            counts += (room % self.strides != 0) & starts_inside
        return [int(count) for count in counts]

    def pad(self, x, value=0):
        border = [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)]
        return np.pad(x, border, constant_values=value)


def conv(x, w, window, groups=1):
    counts = window.counts(x.shape[2:])
    padded = window.pad(x)
    padded = padded.reshape(len(x), groups, w.shape[1], *padded.shape[2:])
    w = w.reshape(groups, len(w) // groups, *w.shape[1:])
    y = sum(
        np.einsum("ngc...,gkc->ngk...", padded[met], w[(..., *tap)])
        for tap, met in window.taps(counts)
    )
    return y.reshape(len(x), w.shape[0] * w.shape[1], *counts)


def conv_transpose(x, w, window, groups=1):
    extents = x.shape[2:]
    full = (np.array(extents) - 1) * window.strides + window.spans
    x = x.reshape(len(x), groups, -1, *extents)
    w = w.reshape(groups, -1, *w.shape[1:])
    y = np.zeros((len(x), groups, w.shape[2], *full), x.dtype)
    for tap, met in window.taps(extents):
        y[met] += np.einsum("ngc...,gck->ngk...", x, w[(..., *tap)])
    y = y.reshape(len(x), -1, *full)
    return pad(y, [0, 0, *-np.array(window.before)], [0, 0, *-np.array(window.after)])


def pad(x, before, after, value=0):
    """Negative amounts crop."""
    border = list(zip(before, after, strict=True))
    grown = np.pad(x, np.maximum(border, 0), constant_values=value)
    kept = zip(border, grown.shape, strict=True)
    return grown[tuple(slice(max(-b, 0), n + min(a, 0)) for (b, a), n in kept)]


def _windows(padded, window, counts, value):
    """The taps stacked on a new first axis; `value` stands past the padding."""
    overhang = [(0, 0), (0, 0), *((0, stride) for stride in window.strides)]
    padded = np.pad(padded, overhang, constant_values=value)
    return np.stack([padded[met] for _, met in window.taps(counts)])


def max_pool(x, window, ceil_mode):
    counts = window.counts(x.shape[2:], ceil_mode)
    return _windows(window.pad(x, -np.inf), window, counts, -np.inf).max(0)


def average_pool(x, window, ceil_mode, count_include_pad):
    counts = window.counts(x.shape[2:], ceil_mode)
    sums = _windows(window.pad(x), window, counts, 0).sum(0)
    counted = window.pad(np.ones_like(x), int(count_include_pad))
    with np.errstate(invalid="ignore"):
        return sums / _windows(counted, window, counts, 0).sum(0)
