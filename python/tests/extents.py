"""Extents for test graphs: numbers, or expressions of dimensions that MLIR and Python both read."""

import re


class Extent(int):
    """As an int, its value at the highest sizes, which bounds the work of a test."""

    def __new__(cls, value, text):
        extent = super().__new__(cls, value)
        extent.text = text
        return extent

    def __str__(self):
        return self.text

    __repr__ = __str__

    def __format__(self, _):
        return self.text

    def __eq__(self, other):
        return str(self) == str(other)

    def __ne__(self, other):
        return not self == other

    def __hash__(self):
        return hash(self.text)

    def __add__(self, other):
        return Extent(int(self) + int(other), f"({self} + {other})")

    def __mul__(self, other):
        if other == 0:
            return 0
        return Extent(int(self) * int(other), f"({self} * {other})")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __floordiv__(self, other):
        return Extent(int(self) // other, f"floordiv({self}, {other})")


def varies(*extents):
    return any(isinstance(extent, Extent) for extent in extents)


def at_least(extent, least):
    value = max(int(extent), least)
    return Extent(value, f"max({extent}, {least})") if varies(extent) else value


def size_at(extent, sizes):
    return eval(str(extent).replace("#", ""), {"floordiv": int.__floordiv__}, sizes)


def tensor_type(shape, element):
    axes = "".join("?x" if varies(extent) else f"{extent}x" for extent in shape)
    encoding = f", #dlc.extents<{', '.join(map(str, shape))}>" if varies(*shape) else ""
    return f"tensor<{axes}{element}{encoding}>"


def declarations(ranges):
    return [f'#{name} = #dlc.dim<"{name}", {low}, {high}>' for name, (low, high) in ranges.items()]


def index_map(loops, indices):
    """`indices` are linear in `d0`, `d1`..."""
    if not any("#" in index for index in indices):
        names = ", ".join(f"d{i}" for i in range(loops))
        return f"affine_map<({names}) -> ({', '.join(indices)})>"

    def at(index, loop):
        return re.sub(r"\bd(\d+)", lambda found: str(int(int(found[1]) == loop)), index)

    axes = (
        [*(f"({at(index, loop)}) - ({at(index, None)})" for loop in range(loops)), at(index, None)]
        for index in indices
    )
    return f"#dlc.index_map<{', '.join('<' + ', '.join(axis) + '>' for axis in axes)}>"
