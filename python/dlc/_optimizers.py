"""The settings of the optimizers. Their arithmetic is part of the compiled step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ._errors import Error, real_number

#: By a pattern of parameters, their own `lr` or `weight_decay`.
Groups = Mapping[str, Mapping[str, float]]


def _check_groups(groups: Groups | None) -> None:
    if not isinstance(groups, Mapping | None):
        raise Error(f"groups must be a dict by patterns of names, not {type(groups).__name__}")
    for pattern, settings in (groups or {}).items():
        if not isinstance(settings, Mapping) or not settings.keys() <= {"lr", "weight_decay"}:
            raise Error(f"groups[{pattern!r}] is {settings!r}, but may set lr and weight_decay")
        for name, value in settings.items():
            real_number(f"groups[{pattern!r}][{name!r}]", value)


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent, as `torch.optim.SGD`."""

    __module__ = "dlc"

    lr: float = 1e-3
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    groups: Groups | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name in ("lr", "momentum", "weight_decay"):
            real_number(name, getattr(self, name))
        if self.nesterov and not self.momentum:
            raise Error("nesterov needs a momentum above 0")
        _check_groups(self.groups)


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay, as `torch.optim.AdamW`."""

    __module__ = "dlc"

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2
    groups: Groups | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name in ("lr", "eps", "weight_decay"):
            real_number(name, getattr(self, name))
        is_pair = isinstance(self.betas, tuple | list) and len(self.betas) == 2
        if not is_pair or max(real_number("a beta", beta) for beta in self.betas) >= 1:
            raise Error(f"betas is {self.betas!r}, but must be two numbers below 1")
        _check_groups(self.groups)


Optimizer = SGD | AdamW


class Grouping:
    """The parameters' groups, numbered from the optimizer's own settings on."""

    def __init__(
        self, optimizer: Optimizer, trained: Sequence[str], match: Callable[[str], list[str]]
    ) -> None:
        own: dict[str, dict[str, float]] = {name: {} for name in trained}
        for pattern, settings in (optimizer.groups or {}).items():
            for name in own.keys() & match(pattern):
                own[name].update({key: float(value) for key, value in settings.items()})
        self._lr, decay = float(optimizer.lr), float(optimizer.weight_decay)
        wanted = [(each.get("lr"), each.get("weight_decay", decay)) for each in own.values()]
        #: Each has a rate, or None for the optimizer's, and a weight decay.
        self.groups = list(dict.fromkeys([(None, decay), *wanted]))
        self.numbers = [self.groups.index(each) for each in wanted]

    def step_options(self) -> dict[str, object]:
        if len(self.groups) == 1:
            return {}
        return {
            "groups": ",".join(map(str, self.numbers)),
            "weight-decays": ",".join(str(decay) for _, decay in self.groups[1:]),
        }

    def rates(self, lr: float | None) -> dict[str, float]:
        """By the step's input. `lr` scales the groups' own rates as it does the optimizer's."""
        rate = self._lr if lr is None else real_number("lr", lr)
        rates = {"rate": rate}
        for number, (own, _) in enumerate(self.groups[1:], start=1):
            if own is not None and rate != self._lr and not self._lr:
                raise Error("lr cannot scale the groups' own rates, since the optimizer's is 0")
            scale = 1 if own is None or rate == self._lr else rate / self._lr
            rates[f"rate.{number}"] = rate if own is None else own * scale
        return rates


def step_options(optimizer: Optimizer) -> dict[str, object]:
    """The options of `--dlc-build-step`."""
    options: dict[str, object] = {"weight-decay": float(optimizer.weight_decay)}
    if isinstance(optimizer, SGD):
        options |= {"momentum": float(optimizer.momentum), "nesterov": int(optimizer.nesterov)}
    else:
        first, second = map(float, optimizer.betas)
        options |= {"adamw": 1, "momentum": first, "second-momentum": second}
        options["epsilon"] = float(optimizer.eps)
    return options


def state_names(optimizer: Optimizer) -> list[str]:
    """What the optimizer keeps for each parameter."""
    if isinstance(optimizer, AdamW):
        return ["first_moment", "second_moment"]
    return ["velocity"] if optimizer.momentum else []
