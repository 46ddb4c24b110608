"""The settings of the optimizers. Their arithmetic is part of the compiled step."""

from dataclasses import dataclass

from ._errors import Error, real_number


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent, as `torch.optim.SGD`."""

    __module__ = "dlc"

    lr: float = 1e-3
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("lr", "momentum", "weight_decay"):
            real_number(name, getattr(self, name))
        if self.nesterov and not self.momentum:
            raise Error("nesterov needs a momentum above 0")


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay, as `torch.optim.AdamW`."""

    __module__ = "dlc"

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        for name in ("lr", "eps", "weight_decay"):
            real_number(name, getattr(self, name))
        is_pair = isinstance(self.betas, tuple | list) and len(self.betas) == 2
        if not is_pair or max(real_number("a beta", beta) for beta in self.betas) >= 1:
            raise Error(f"betas is {self.betas!r}, but must be two numbers below 1")


Optimizer = SGD | AdamW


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
