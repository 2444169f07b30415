"""Seeded random graphs over every operator and view, with values that stay of order 1."""

import math
import random

from ipubuild import GraphBuilder, Random


class _Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.graph = GraphBuilder()
        self.sources = []
        self.values = [self.source(self.shape(), self.random.choice(["f16", "f16", "f32"]))]

    def length(self):
        return self.random.choice([1, 2, 3, 5, 8, 16, 17, 24, 32, 33, 48, 70])

    def shape(self):
        batch = [self.random.choice([1, 2, 3]) for _ in range(self.random.choice([0, 0, 1, 2]))]
        return (*batch, self.length(), self.length())

    def source(self, shape, precision, deviation=1.0):
        name, data = f"t{len(self.sources)}", Random(deviation)
        if self.random.random() < 0.5:
            self.sources.append(self.graph.input(name, shape, precision, data))
        else:
            self.sources.append(self.graph.weight(name, data, precision, shape))
        return self.sources[-1]

    def partner(self, shape, precision, deviation=1.0):
        """An operand of this shape: an earlier value, a new tensor, or something computed from one."""
        known = [it for it in self.values + self.sources if (it.shape, it.precision) == (shape, precision)]
        if known and deviation == 1 and self.random.random() < 0.6:
            return self.random.choice(known)
        if len(shape) > 1 and self.random.random() < 0.3:
            turned = self.source((*shape[:-2], shape[-1], shape[-2]), precision, deviation)
            return self.graph.transpose(self.graph.gelu(turned) if self.random.random() < 0.5 else turned)
        value = self.source(shape, precision, deviation)
        return self.graph.gelu(value) if self.random.random() < 0.3 else value

    def gemm(self, x):
        if len(x.shape) < 2:
            return self.graph.reshape(x, (1, -1))
        batch = self.random.choice([(), (), x.shape[:-2], x.shape[:-2][-1:]])
        if self.random.random() < 0.25:
            left = self.partner((*batch, self.length(), x.shape[-2]), x.precision, x.shape[-2] ** -0.5)
            return self.graph.gemm(left, x)
        right = self.partner((*batch, x.shape[-1], self.length()), x.precision, x.shape[-1] ** -0.5)
        return self.graph.gemm(x, right)

    def binary(self, x):
        squeezed = tuple(self.random.choice([1, it]) for it in x.shape)
        other = self.partner(self.random.choice([x.shape, x.shape, x.shape[-1:], squeezed, ()]), x.precision)
        operands = self.random.sample([x, other], 2)
        return self.random.choice([self.graph.add, self.graph.add, self.graph.multiply])(*operands)

    def gelu(self, x):
        return self.graph.gelu(x)

    def cast(self, x):
        return self.graph.cast(x, "f32" if x.precision == "f16" else "f16")

    def cached(self, x):
        return self.graph.cached(x)

    def fp8_gemm(self, x):
        if len(x.shape) < 2:
            return x
        scale, deviation = self.random.choice([-4, -2]), 0.25 * x.shape[-1] ** -0.5
        weight = self.graph.weight(
            f"t{len(self.sources)}", Random(deviation), "fp8", (x.shape[-1], self.length()), scale=-8
        )
        self.sources.append(weight)
        return self.graph.gemm(self.graph.cast(x, "fp8", scale=scale), weight)

    def layer_norm(self, x):
        if x.shape[-1] < 16:
            return x
        noisy = self.graph.add(x, self.source(x.shape, x.precision))
        return self.graph.layer_norm(noisy, *(self.source(x.shape[-1:], x.precision, 0.5) for _ in range(2)))

    def rms_norm(self, x):
        if x.shape[-1] < 8:
            return x
        noisy = self.graph.add(x, self.source(x.shape, x.precision))
        return self.graph.rms_norm(noisy, self.source(x.shape[-1:], x.precision, 0.5))

    def reduce(self, x):
        return self.graph.reduce(self.random.choice(["sum" if x.shape[-1] <= 8 else "mean", "max", "min"]), x)

    def expression(self, x):
        """Operators that can be joined, and that do not keep zeros."""
        apply, other = self.graph.pointwise, self.partner(self.random.choice([x.shape, x.shape[-1:]]), x.precision)
        steps = [
            lambda y: apply("sigmoid", y),
            lambda y: apply("softplus", y),
            lambda y: apply("mish", y),
            lambda y: apply("exp", apply("cos", y)),
            lambda y: apply("leaky_relu", y, other),
            lambda y: apply("elu", y, 0.5),
            lambda y: apply("hard_sigmoid", y),
            lambda y: apply("hard_swish", y),
            lambda y: apply("expm1", apply("tanh", y)),
            lambda y: apply("power", apply("add", apply("abs", y), 1), 0.7),
            lambda y: apply("add", y, 0.5),
            lambda y: apply("minimum", apply("maximum", y, other), 1.5),
            lambda y: apply("multiply", y, apply("sigmoid", other)),
            lambda y: apply("log1p", apply("log", apply("add", apply("abs", y), 1))),
        ]
        for step in self.random.sample(steps, self.random.randint(1, 3)):
            x = step(x)
        return x

    def decide(self, x):
        """Steps and choices are taken of a source, since a rounding before one could move it."""
        apply, source = self.graph.pointwise, self.source(x.shape, x.precision)
        function = self.random.choice(["sign", "round", "floor", "ceil", "less", "less_equal", "equal", "argmax"])
        if function == "argmax":
            place = self.graph.cast(self.graph.argmax(source), x.precision)
            return self.graph.add(x, apply("multiply", place, 2 / x.shape[-1]))
        if function in ("less", "less_equal", "equal"):
            return apply("where", apply(function, apply("round", source), 0), x, source)
        return self.graph.add(x, apply(function, source))

    def rotary(self, x):
        if x.shape[-1] % 2:
            return x
        angles = self.source((*x.shape[-2:-1], x.shape[-1] // 2), x.precision)
        return self.graph.rotary(x, self.graph.pointwise("cos", angles), self.graph.pointwise("sin", angles))

    def layers(self, x):
        """Enough GEMMs to be cut into regions, in a loop or not."""
        if len(x.shape) < 2 or x.shape[-1] > 50:
            return x
        iterations, width = self.random.choice([0, 2]), x.shape[-1]

        def matrix():
            source = self.source((iterations,) * bool(iterations) + (width, width), x.precision, 0.5 * width**-0.5)
            return self.graph.each(source) if iterations else source

        def body(y):
            for _ in range(4):
                inner = self.graph.gemm(self.graph.gelu(self.graph.gemm(y, matrix())), matrix())
                y = self.graph.add(inner, self.random.choice([x, y]))
            return y

        return self.graph.repeat(iterations, body, x)[0] if iterations else body(x)

    def bias_gelu(self, x):
        return self.graph.gelu(self.graph.bias(x, self.source(x.shape[-1:], x.precision)))

    def attention(self, x):
        if len(x.shape) < 2:
            return x
        keys = self.random.choice([1, 7, 16, 65, 150])
        key, value = (self.partner((*x.shape[:-2], keys, width), "f16") for width in (x.shape[-1], self.length()))
        scores = (*x.shape[:-1], keys)
        shape = self.random.choice([None, scores, scores[-2:], (*(1 for _ in scores[1:]), keys)])
        mask = shape and self.partner(shape, "f16", 3.0)
        return self.graph.attention(self.graph.cast(x, "f16"), key, value, mask=mask)

    def softmax(self, x):
        return self.graph.softmax(self.graph.cast(x, "f16"))

    def pointwise(self, x):
        function = self.random.choice(["relu", "tanh", "erf", "sqrt", "subtract", "divide"])
        if function in ("relu", "tanh", "erf"):
            return self.graph.pointwise(function, x)
        shape = self.random.choice([x.shape, x.shape[-1:]])
        positive = self.graph.weight(f"p{len(self.values)}_{self.random.random()}", Random(0.2, 2), x.precision, shape)
        if function == "sqrt":
            return self.graph.pointwise(function, self.graph.add(self.graph.multiply(x, x), positive))
        return self.graph.pointwise(function, x, positive)

    def concat(self, x):
        axis = self.random.randrange(len(x.shape))
        shapes = [(*x.shape[:axis], self.length(), *x.shape[axis + 1 :]) for _ in range(self.random.randint(0, 2))]
        parts = [x, *(self.partner(it, x.precision) for it in shapes)]
        return self.graph.concat(self.random.sample(parts, len(parts)), axis)

    def picture(self, x):
        return x if len(x.shape) in (3, 4) else self.graph.reshape(x, (1, -1, x.shape[-1]))

    def conv(self, x):
        x, pick = self.picture(x), self.random.choice
        groups, sizes = pick([1, 1, x.shape[-1]]), [pick([1, 2, 3]) for _ in x.shape[2:]]
        each = (*sizes, x.shape[-1] // groups)
        if math.prod(each) > 1000 or groups > 100:
            return x
        weights = self.partner((*each, groups if groups > 1 else self.length()), x.precision, math.prod(each) ** -0.5)
        options = {"stride": pick([1, 2]), "dilation": pick([1, 1, 2]), "groups": groups}
        if self.random.random() < 0.3:
            return self.graph.conv_transpose(x, weights, **options)
        return self.graph.conv(x, weights, padding=2, **options)

    def pool(self, x):
        x, pick = self.picture(x), self.random.choice
        sizes = [min(pick([2, 3, 9]), length) for length in x.shape[1:-1]]
        modes = {"ceil_mode": pick([False, True]), "count_include_pad": pick([False, True])}
        padding = [pick([0, size // 2]) for size in sizes]
        return self.graph.pool(pick(["max", "mean"]), x, sizes, stride=pick([1, 2]), padding=padding, **modes)

    def resize(self, x):
        x = self.picture(x)
        lengths = [self.random.randint(1, 2 * length) for length in x.shape[1:-1]]
        return self.graph.resize(x, lengths, mode=self.random.choice(["nearest", "linear"]))

    def group_norm(self, x):
        x = self.picture(x)
        vectors = (self.source(x.shape[-1:], x.precision, 0.5) for _ in range(2))
        return self.graph.group_norm(x, *vectors, self.random.choice([1, x.shape[-1]]), 0.1)

    def pad(self, x):
        axis, fill = self.random.randrange(len(x.shape)), self.random.choice([0, 0, 1.5, "edge", "reflect", "wrap"])
        return self.graph.pad(x, axis, self.random.randrange(4), self.random.choice([0, 1, 20]), fill=fill)

    def take(self, x):
        every = range(x.shape[axis := self.random.randrange(len(x.shape))])
        indices = self.random.choice([every[::-1], every[::2], self.random.choices(every, k=self.length())])
        return self.graph.take(x, axis, indices)

    def repeat(self, x):
        iterations, other = self.random.randint(1, 3), self.partner(x.shape, x.precision)
        swap, width = self.random.random() < 0.5, x.shape[-1]

        def body(first, second):
            stepped = self.graph.each(self.source((iterations, width), x.precision, 0.3))
            mixed = self.graph.bias(self.graph.gelu(first), stepped)
            if len(x.shape) > 1 and width < 100:
                matrix = self.graph.each(self.source((iterations, width, width), x.precision, width**-0.5))
                mixed = self.graph.gemm(mixed, matrix)
            return (second, mixed) if swap else (self.graph.add(mixed, other), first)

        return self.random.choice(self.graph.repeat(iterations, body, x, self.random.choice([x, other])))

    def reshape(self, x):
        size, shape = math.prod(x.shape), []
        for _ in range(self.random.randint(1, 3)):
            shape.append(self.random.choice([it for it in range(1, size + 1) if size % it == 0]))
            size //= shape[-1]
        return self.graph.reshape(x, (*shape, size))

    def transpose(self, x):
        return self.graph.transpose(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def slice(self, x):
        axis = self.random.randrange(len(x.shape))
        start = self.random.randrange(x.shape[axis])
        return self.graph.slice(x, axis, start, self.random.randint(start + 1, x.shape[axis]))

    def split(self, x):
        length = x.shape[-1]
        parts = self.graph.split(x, 2 if length % 2 == 0 else [length])
        return self.graph.add(parts[0], parts[-1])

    def broadcast(self, x):
        shape = [self.random.choice([1, 3, 18]) if it == 1 else it for it in (1, *x.shape)]
        return self.graph.broadcast(x, shape) if math.prod(shape) < 20_000 and len(shape) < 5 else x


def random_case(seed):
    """A model, a tile count and settings."""
    maker = _Maker(seed)
    rng = maker.random
    kinds = ["gemm"] * 3 + ["binary"] * 3 + ["gelu", "cast", "reshape", "transpose", "slice", "split", "broadcast"]
    kinds += ["fp8_gemm", "layer_norm", "bias_gelu", "attention", "repeat", "softmax", "pointwise", "concat"]
    kinds += ["rms_norm", "reduce", "expression", "expression", "concat"] + ["layers"] * (seed % 4 == 0)
    kinds += ["conv", "conv", "pool", "resize", "group_norm", "pad", "pad", "take"] * 2 * (seed % 3 == 2)
    kinds += ["decide", "rotary"]
    for _ in range(rng.randint(1, 7)):
        operand = maker.values[-1] if rng.random() < 0.8 else rng.choice(maker.values)
        result = getattr(maker, rng.choice(kinds) if rng.random() < 0.95 else "cached")(operand)
        if math.prod(result.shape) < 20_000:
            maker.values.append(result)
    for index, value in enumerate([maker.values[-1], *rng.sample(maker.values, rng.randint(0, 1))]):
        maker.graph.output(f"y{index}", value)
    settings = {
        "search.weight_copies": rng.choice([None, None, 1, 2]),
        "search.pairing": rng.random() < 0.7,
        "search.attention": rng.choice(["auto", "blocked", "materialized"]),
        "search.finalists": 1,
        "schedule.effort": "fast",
        "diagnostics.materialize": rng.random() < 0.15,
        "search.input_copies": [1, None, 1, 3][seed % 4],
    }
    return maker.graph.finish(), rng.choice([1, 2, 3, 4, 7, 12, 16, 31, 64]), settings
