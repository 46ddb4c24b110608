"""Random pinned graphs that use the primitives in ways no network op does."""

import math
import random
from dataclasses import dataclass

import numpy as np
from extents import Extent, at_least, declarations, index_map, size_at, tensor_type, varies

SIZES = [1, 1, 2, 3, 5, 7, 8, 13, 16, 17, 24, 33, 70]
DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "ui8": np.uint8}
MAX_ELEMENTS = 12_000
MAX_TERMS = 1_500_000


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        return tensor_type(self.shape, self.element)


def identity(rank):
    return [f"d{i}" for i in range(rank)]


class Graph:
    ELEMENTS = ("f32",) * 5 + ("f64", "f64", "i32", "ui8")

    def __init__(self, seed, ops, ranges=None):
        """`ranges` has the lowest and highest size of each dimension that shapes may use."""
        self.ranges = ranges or {}
        dims = [Extent(high, f"#{name}") for name, (_, high) in self.ranges.items()]
        self.sizes = SIZES + 4 * dims
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.element = self.random.choice(self.ELEMENTS)
        self.scalar = self.element.lstrip("u")
        self.is_float = self.element.startswith("f")
        self.lines, self.arguments, self.inputs = [], [], {}
        self.unused, self.used = [], []
        kinds = [self.arithmetic] * 4 + [self.move] * 3 + [self.accumulate] * 2
        kinds += [self.tile, self.look_up, self.reshape, self.concat, self.scatter]
        kinds += [self.contract] * self.products()
        for _ in range(ops):
            self.random.choice(kinds)(self.pick())

    def products(self):
        return 4 if self.is_float else 0

    def text(self):
        results = self.unused + [t for t in self.used if self.chance(0.08)]
        types = ", ".join(t.type for t in results)
        named = ", ".join(f'{t.type} {{dlc.name = "y{i}"}}' for i, t in enumerate(results))
        return "\n".join(
            [
                *declarations(self.ranges),
                f"func.func @main({', '.join(self.arguments)}) -> ({named}) {{",
                *self.lines,
                f"return {', '.join(t.name for t in results)} : {types}",
                "}",
            ]
        )

    def chance(self, probability):
        return self.random.random() < probability

    def feeds(self, **sizes):
        return {
            name: draw([size_at(extent, sizes) for extent in shape])
            for name, (shape, draw) in self.inputs.items()
        }

    def feed(self, shape, element, draw):
        name = f"x{len(self.inputs)}"
        tensor = Tensor("%" + name, tuple(shape), element)
        # Drawn at once where that can be, so that a seed keeps the values that found a fault.
        values = None if varies(*shape) else draw(shape)
        self.inputs[name] = tuple(shape), draw if values is None else lambda _: values
        self.arguments.append(f'{tensor.name}: {tensor.type} {{dlc.name = "{name}"}}')
        return tensor

    def indices(self, shape, size):
        return self.feed(shape, "i64", lambda at: self.numbers.integers(-1, int(size) + 1, at))

    def draw(self, shape):
        if self.is_float:
            values = np.asarray(self.numbers.standard_normal(shape))
            values[np.asarray(self.numbers.random(shape) < 0.02)] = -0.0
        else:
            values = np.asarray(self.numbers.integers(-200, 200, shape))
        return values.astype(DTYPES[self.element])

    def fresh(self, shape, constant=False):
        if not constant or 0 in shape or varies(*shape):
            return self.feed(shape, self.element, self.draw)
        values = self.draw(shape)
        tensor = Tensor(f"%c{len(self.lines)}", tuple(shape), self.element)
        data = values.tobytes()[: values.itemsize if self.chance(0.1) else None]
        self.lines.append(f'{tensor.name} = dlc.constant dense<"0x{data.hex()}"> : {tensor.type}')
        return tensor

    def pick(self):
        if self.unused and self.chance(0.7):
            tensor = self.unused.pop()
        elif self.used and self.chance(0.5):
            tensor = self.random.choice(self.used)
        else:
            tensor = None
        while tensor is None:
            shape = self.random.choices(self.sizes, k=self.random.randint(1, 4))
            tensor = self.fresh(shape) if math.prod(shape) <= MAX_ELEMENTS else None
        self.used.append(tensor)
        return tensor

    def emit(self, shape, text):
        """`text` ends where the result's type goes."""
        tensor = Tensor(f"%t{len(self.lines)}", tuple(shape), self.element)
        self.lines.append(f"{tensor.name} = {text} {tensor.type}")
        if tensor.shape and 0 < math.prod(shape) <= MAX_ELEMENTS:
            self.unused.append(tensor)
        else:
            self.unused.insert(0, self.flat_copy(tensor))

    def flat_copy(self, tensor):
        size = math.prod(tensor.shape)
        flat = Tensor(tensor.name + "f", (size,), self.element)
        self.lines.append(f"{flat.name} = dlc.reshape {tensor.name} : {tensor.type} -> {flat.type}")
        return flat

    def map(self, shape, reads, body, results, loops=None, tile=(), writes=None, table=None):
        loops = list(shape if loops is None else loops)
        operands = [tensor for tensor, _ in reads]
        parameters = [f"%a{i}: {t.element.lstrip('u')}" for i, t in enumerate(operands)]
        text = f"dlc.map ({', '.join(t.name for t in operands)})"
        if table:
            text += f" tables({table.name})"
            parameters.append(f"%table: {table.type}")
            operands.append(table)
        text += f" loops {loops}" + (f" tile {list(tile)}" if tile else "")
        text += f" reads [{', '.join(index_map(len(loops), at) for _, at in reads)}]"
        text += f" writes {index_map(len(loops) + len(tile), writes or identity(len(loops)))}"
        text += f" {{\n^bb0({', '.join(parameters)}):\n{body}\n"
        text += f"dlc.yield {', '.join(results)} : {', '.join([self.scalar] * len(results))}\n}}"
        self.emit(shape, f"{text} : ({', '.join(t.type for t in operands)}) ->")

    def binary(self, result, a, b):
        names = ["addf", "subf", "mulf", "maximumf", "minimumf"]
        name = self.random.choice(names if self.is_float else ["addi", "muli", "xori", "maxsi"])
        return f"{result} = arith.{name} {a}, {b} : {self.scalar}\n"

    def arithmetic(self, x):
        rank = len(x.shape)
        alike = [t for t in self.used if t.shape == x.shape]
        kept = [i for i in range(rank) if self.chance(0.6)]
        if self.chance(0.5):
            other = (self.random.choice(alike), identity(rank))
        else:
            self.random.shuffle(kept)
            fresh = self.fresh([x.shape[i] for i in kept], self.chance(0.5))
            other = (fresh, [f"d{i}" for i in kept])
        number = self.random.choice(["0.0", "-0.0", "0.5"]) if self.is_float else "3"
        body = f"%k = arith.constant {number} : {self.scalar}\n" + self.binary("%v0", "%a0", "%a1")
        steps = self.random.choice([0, 0, 1, 2, 14])
        for i in range(steps):
            body += self.binary(f"%v{i + 1}", f"%v{i}", self.random.choice(["%k", "%k", "%a0"]))
        self.map(x.shape, [(x, identity(rank)), other], body, [f"%v{steps}"])

    def move(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        order = sorted(order) if self.chance(0.4) else order
        shape, at = [], [""] * len(order)
        for loop, axis in enumerate(order):
            size, step, start = x.shape[axis], 1, 0
            if self.chance(0.3):
                step = self.random.choice([1, 1, 2, -1])
                start = self.random.randint(-2, 2) + (size - 1 if step < 0 else 0)
                size = at_least(size // abs(step) + self.random.randint(-2, 3), 0)
            shape.append(size)
            at[axis] = f"d{loop} * {step} + {start}"
        self.map(shape, [(x, at)], "", ["%a0"])

    def tile(self, x):
        rank = len(x.shape)
        axis, count = self.random.randrange(rank), self.random.randint(2, 4)
        loops, writes, reads = list(x.shape), identity(rank), []
        loops[axis] = (loops[axis] + count - 1) // count
        writes[axis] = f"d{axis} * {count} + d{rank}"
        for offset in range(-1, count):
            reads.append((x, identity(rank)))
            reads[-1][1][axis] = f"d{axis} * {count} + {offset}"
        body = "".join(self.binary(f"%v{i}", f"%a{i}", f"%a{i + 1}") for i in range(count))
        self.map(x.shape, reads, body, [f"%v{i}" for i in range(count)], loops, [count], writes)

    def look_up(self, x):
        rank = len(x.shape)
        count = self.random.choice(SIZES[:8])
        rows = self.indices([count], x.shape[0])
        body = "".join(f"%i{i} = dlc.index {i}\n" for i in range(1, rank))
        indices = ", ".join(["%a0"] + [f"%i{i}" for i in range(1, rank)])
        body += f"%v = dlc.read %table[{indices}] : {x.type} -> {self.scalar}"
        self.map((count, *x.shape[1:]), [(rows, ["d0"])], body, ["%v"], table=x)

    def reshape(self, x):
        if varies(*x.shape):
            cut = self.random.randint(0, len(x.shape))
            shape = [math.prod(x.shape[:cut]), *x.shape[cut:]][:: self.random.choice([1, -1])]
            return self.emit(shape, f"dlc.reshape {x.name} : {x.type} ->")
        shape, left = [], math.prod(x.shape)
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, 72) if left % n == 0]))
            left //= shape[-1] if left else 1
        self.emit([left, *shape], f"dlc.reshape {x.name} : {x.type} ->")

    def concat(self, x):
        axis = self.random.randrange(len(x.shape))

        def without_axis(shape):
            return len(shape), shape[:axis], shape[axis + 1 :]

        fitting = [t for t in self.used if without_axis(t.shape) == without_axis(x.shape)]
        parts = [x, *self.random.choices(fitting, k=self.random.randint(1, 2))]
        shape = list(x.shape)
        shape[axis] = sum(t.shape[axis] for t in parts)
        names, types = ", ".join(t.name for t in parts), ", ".join(t.type for t in parts)
        self.emit(shape, f"dlc.concat {names} axis {axis} : ({types}) ->")

    def scatter(self, x):
        if len(x.shape) != 3:
            return self.move(x)
        batch, size, width = x.shape
        count = self.random.choice([0, 1, 5])
        rows = self.indices((batch, count), size)
        reads_own_rows = self.random.random() < 0.3
        shape = (batch, count)
        updates = self.indices(shape, size) if reads_own_rows else self.fresh((*shape, width))
        how = self.random.choice(["", "add", "max"])
        return self.emit(
            x.shape,
            f"dlc.scatter_rows {how} {x.name}[{rows.name}], {updates.name}"
            f" : ({x.type}, {rows.type}, {updates.type}) ->",
        )

    def windows(self, x):
        """Gives each axis of `x` a loop over results, a loop of the sum, or both."""
        loops, over, at = [], [], []
        summed = self.random.randrange(len(x.shape))
        for axis, size in enumerate(x.shape):
            role = self.random.choice(["sum", "window"] + ["keep"] * (3 * (axis != summed)))
            if role == "keep":
                at.append(f"d{len(loops)}")
                loops.append(size)
            elif role == "sum":
                at.append(f"s{len(over)}")
                over.append(size)
            else:
                stride, pad = self.random.choice([1, 1, 2]), self.random.randint(0, 2)
                at.append(f"d{len(loops)} * {stride} + s{len(over)} - {pad}")
                loops.append(at_least(size // stride + self.random.randint(-1, 1), 1))
                over.append(self.random.randint(1, 4))
        return loops, over, at

    def order(self, over):
        block = [self.random.choice([1, 3, 8, 256, 256]) for _ in over]
        fan_in, lanes = self.random.choice([2, 3, 32]), self.random.choice([1, 1, 1, 4, 16])
        return f"order <block = {block}, fan_in = {fan_in}, lanes = {lanes}>"

    @staticmethod
    def sum_map(loops, over, indices):
        for i in range(len(over)):
            indices = [index.replace(f"s{i}", f"d{len(loops) + i}") for index in indices]
        return index_map(len(loops) + len(over), indices)

    def accumulate(self, x):
        loops, over, at = self.windows(x)
        how = self.random.choice(["add", "add", "mul", "max", "min"])
        self.emit(
            loops,
            f"dlc.accumulate {how} {x.name} over {over} read {self.sum_map(loops, over, at)}"
            f" {self.order(over)} : {x.type} ->",
        )

    def contract(self, x):
        loops, over, at = self.windows(x)
        axes = [(f"s{i}", n) for i, n in enumerate(over)]
        axes += [(f"d{i}", n) for i, n in enumerate(loops) if self.chance(0.25)]
        columns = self.random.choice(SIZES)
        if self.chance(0.8) and math.prod([*loops, *over, columns]) < MAX_TERMS:
            axes.append((f"d{len(loops)}", columns))
            loops.append(columns)
        self.random.shuffle(axes)
        x, w = self.factors(x, [n for _, n in axes])
        order = self.random.sample(range(len(loops)), len(loops))
        shape, writes = [loops[i] for i in order], [f"d{i}" for i in order]
        if len(order) > 1 and self.chance(0.3):
            writes[:2] = [f"{writes[0]} * {shape[1]} + {writes[1]}"]
            shape[:2] = [shape[0] * shape[1]]
        reads = [self.sum_map(loops, over, indices) for indices in (at, [i for i, _ in axes])]
        self.emit_product(
            shape,
            f"dlc.contract {x.name}, {w.name} loops {loops} over {over} reads [{', '.join(reads)}]"
            f" writes {index_map(len(loops), writes)} {self.order(over)}"
            f" : ({x.type}, {w.type}) ->",
        )

    def factors(self, x, shape):
        return x, self.fresh(shape, self.chance(0.6))

    emit_product = emit


class NarrowGraph(Graph):
    """Its products are of bytes, or of floats that a map decodes from narrow constants."""

    ELEMENTS = ("f32", "ui8", "ui8")

    def products(self):
        return 12

    def convert(self, x, element, body):
        """`body` takes `%a` to `%y`."""
        y, same = Tensor(f"%n{len(self.lines)}", x.shape, element), identity(len(x.shape))
        at = index_map(len(x.shape), same)
        self.lines.append(
            f"{y.name} = dlc.map ({x.name}) loops {list(x.shape)} reads [{at}] writes {at} {{\n"
            f"^bb0(%a: {x.element.lstrip('u')}):\n{body}\ndlc.yield %y : {element.lstrip('u')}\n"
            f"}} : ({x.type}) -> {y.type}"
        )
        return y

    def with_any_sign(self, x):
        negate = "%c = arith.constant 0 : i8\n%y = arith.subi %c, %a : i8"
        return self.convert(x, "i8", negate) if self.chance(0.4) else x

    def factors(self, x, shape):
        if varies(*shape) or 0 in shape or self.chance(0.25):
            x, w = super().factors(x, shape)
            return (x, w) if self.is_float else (self.with_any_sign(x), self.with_any_sign(w))
        element, spare = self.random.choice(["i8", "ui8"]), self.random.choice([0, 0, 1, 4, 6])
        values = np.asarray(self.numbers.integers(0, 256, shape))
        values = values.astype(np.int8 if element == "i8" else np.uint8) >> spare
        w = Tensor(f"%c{len(self.lines)}", tuple(shape), element)
        self.lines.append(f'{w.name} = dlc.constant dense<"0x{values.tobytes().hex()}"> : {w.type}')
        if not self.is_float:
            return self.with_any_sign(x), w
        decode = "%f = arith.sitofp %a : i8 to f32\n%c = arith.constant 0.3 : f32\n"
        decode += "%g = arith.addf %f, %c : f32\n%y = arith.mulf %g, %c : f32"
        return x, self.convert(w, "f32", decode)

    def emit_product(self, shape, text):
        if self.is_float:
            return self.emit(shape, text)
        sums = Tensor(f"%s{len(self.lines)}", tuple(shape), "i32")
        self.lines.append(f"{sums.name} = {text} {sums.type}")
        # A byte that every bit of the sum can change.
        fold = "%p = arith.constant 251 : i32\n%r = arith.remui %a, %p : i32\n"
        y = self.convert(sums, "ui8", fold + "%y = arith.trunci %r : i32 to i8")
        return self.emit(shape, f"dlc.reshape {y.name} : {y.type} ->")
