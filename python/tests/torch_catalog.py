"""PyTorch's layers, activations and losses, each as a function of a `[batch, 4, 6, 6]` tensor."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_oracle import Formula

#: By group and name.
CATALOG = {}


def define(group, /, **entries):
    CATALOG[group] = entries


def on(view, layer):
    return Formula(lambda m, x: m.layer(view(x)), layer=layer)


def rows(x):
    return x.flatten(1, 2)


def flat(x):
    return x.flatten(1)[:, :12]


def line(x):
    return x.flatten(2)


def cube(x):
    return x.unflatten(1, (1, 4))


def halves(x):
    return x[:, :2], x[:, 2:]


def of_halves(function):
    return lambda x: function(*halves(x))


def first(layer, *views):
    return Formula(lambda m, x: m.layer(*(view(x) for view in views))[0], layer=layer)


def classes(x, count=4):
    """Labels that follow from nothing that has a gradient."""
    return (torch.arange(x.shape[0]) * 7 + 1) % count


def signs(x):
    return classes(x, 2).to(x.dtype) * 2 - 1


def shares(x):
    return torch.linspace(0, 1, 12, dtype=x.dtype).expand(x.shape[0], 12)


def probabilities(x):
    return (flat(x) / 8).clamp(-10, 10).sigmoid()


def scores(x):
    return flat(x)[:, :4]


def three(x):
    return [x[:, part].flatten(1) for part in range(3)]


torch.manual_seed(0)
WEIGHTS = torch.tensor([0.5, 1, 2, 3])
SOME_KEYS = torch.arange(24)[:, None] % 5 > torch.arange(24) % 3

define(
    "activations",
    **{
        name: getattr(nn, name)()
        for name in [
            "CELU",
            "ELU",
            "GELU",
            "Hardshrink",
            "Hardsigmoid",
            "Hardswish",
            "Hardtanh",
            "LeakyReLU",
            "LogSigmoid",
            "Mish",
            "PReLU",
            "ReLU",
            "ReLU6",
            "SELU",
            "SiLU",
            "Sigmoid",
            "Softplus",
            "Softshrink",
            "Softsign",
            "Tanh",
            "Tanhshrink",
            "Softmax2d",
        ]
    },
    tanh_gelu=nn.GELU("tanh"),
    channel_prelu=nn.PReLU(4),
    glu=nn.GLU(1),
    threshold=nn.Threshold(1, -2),
    steep_softplus=nn.Softplus(2, 5),
    softmax=nn.Softmax(1),
    softmin=nn.Softmin(2),
    log_softmax=nn.LogSoftmax(3),
)
define(
    "functions",
    **{
        name: getattr(torch, name)
        for name in [
            "abs",
            "atan",
            "asinh",
            "ceil",
            "cos",
            "erf",
            "erfc",
            "floor",
            "frac",
            "neg",
            "round",
            "sign",
            "sin",
            "square",
            "trunc",
            "nan_to_num",
        ]
    },
    **{
        name: lambda x, name=name: getattr(torch, name)(x.clamp(-20, 20) / 21)
        for name in [
            "acos",
            "asin",
            "atanh",
            "cosh",
            "exp",
            "exp2",
            "expm1",
            "log1p",
            "sinh",
            "tan",
        ]
    },
    **{
        name: lambda x, name=name: getattr(torch, name)(x.abs() + 1.5)
        for name in ["acosh", "log", "log10", "log2", "reciprocal", "rsqrt", "sqrt"]
    },
    # On a grid, since just beside zero PyTorch's own formula cancels in f32.
    sinc=lambda x: torch.sinc(x.detach().round() / 8 + (x - x.detach())),
    tiny_log1p=lambda x: (x * 1e-9).log1p() * 1e9,
    tiny_expm1=lambda x: (x * 1e-9).expm1() * 1e9,
    cube=lambda x: x**3,
    root_at_zero=lambda x: x.abs().sqrt(),
    power_of_two=lambda x: 2 ** (x / 16),
    clamp=lambda x: x.clamp(-1, 1),
    clamp_min=lambda x: x.clamp(min=0),
    logit=lambda x: probabilities(x).logit(1e-2),
)
define(
    "pairs",
    **{
        name: of_halves(getattr(torch, name))
        for name in ["add", "logaddexp", "maximum", "minimum", "mul", "sub"]
    },
    div=of_halves(lambda a, b: a / (b * b + 1)),
    pow=of_halves(lambda a, b: (a.abs() / 50).pow(b.abs().clamp(max=3) + 1)),
    atan2=of_halves(lambda a, b: torch.atan2(a, b + 0.3)),
    xlogy=of_halves(lambda a, b: torch.xlogy(a, b.abs() + 1)),
    lerp=of_halves(lambda a, b: a.lerp(b, 0.25)),
    addcmul=of_halves(lambda a, b: a.addcmul(a, b, value=0.5)),
    clamp_by=of_halves(lambda a, b: a.clamp(min=b)),
    where=of_halves(lambda a, b: torch.where(a > b, a, b * 2)),
    remainder=lambda x: x % 0.75,
    fmod=lambda x: x.fmod(0.75),
    max_with_zero=lambda x: torch.max(x, torch.zeros_like(x)),
    einsum=of_halves(lambda a, b: torch.einsum("bcij,bdjk->bcdik", a, b)),
)
define(
    "reductions",
    **{
        name: lambda x, name=name: getattr(torch, name)(x, 2)
        for name in ["amax", "amin", "cumsum", "logsumexp", "mean", "std", "sum", "var"]
    },
    max=lambda x: x.max(1).values,
    min=lambda x: x.min(3).values,
    max_of_all=lambda x: x.max(),
    prod=lambda x: (x / 50 + x.sign()).prod(1),
    cumprod=lambda x: (x / 50 + x.sign()).cumprod(1),
    var_mean=lambda x: sum(torch.var_mean(x, (1, 2), correction=0)),
    norm=lambda x: x.norm(dim=1),
    one_norm=lambda x: x.norm(1, dim=1),
    three_norm=lambda x: x.norm(3, dim=1),
    max_norm=lambda x: x.norm(torch.inf, dim=1),
    normalize=lambda x: F.normalize(x, eps=1e-3),
    sort=lambda x: x.sort(dim=2, stable=True).values,
    cosine=of_halves(nn.CosineSimilarity(eps=1e-3)),
    distance=of_halves(nn.PairwiseDistance()),
    cdist=of_halves(lambda a, b: torch.cdist(rows(a), rows(b))),
    over_the_batch=lambda x: x - x.mean(0) * x.var(0),
)
define(
    "movement",
    flip=lambda x: x.flip(1, 3),
    roll=lambda x: x.roll(2, 2),
    repeat=lambda x: x.repeat(1, 2, 1, 1),
    interleave=lambda x: x.repeat_interleave(2, 1),
    strided=lambda x: x[:, 1:, ::2],
    chunk=lambda x: torch.stack(x.chunk(2, 1)[::-1], 2),
    unbind=lambda x: x.unbind(1)[2],
    tril=lambda x: x.tril(1),
    diagonal=lambda x: x.diagonal(1, 2, 3),
    windows=lambda x: x.unfold(2, 3, 2),
    gather=lambda x: x.gather(1, x.argsort(dim=1, stable=True)[:, :2]),
    pick=lambda x: x[torch.arange(x.shape[0]), classes(x)],
    index=lambda x: x[:, [3, 0, 3]],
    select=lambda x: x.index_select(2, torch.tensor([1, 1, 4])),
    scatter=lambda x: x.scatter(1, x.argmax(1, keepdim=True), x[:, :1] * 3),
    scatter_add=lambda x: x.scatter_add(1, (x > 0).long(), x * 2),
    assign=lambda x: (y := x.clone(), y[:, 1:3].copy_(x[:, :2] * 2))[0],
    masked_fill=lambda x: x.masked_fill(x > 0, 2),
    masked=lambda x: x[x >= 0].square().sum(),
    shuffle=nn.PixelShuffle(2),
    unshuffle=nn.PixelUnshuffle(2),
    channels=nn.ChannelShuffle(2),
    unfold=nn.Unfold(3, padding=1, stride=2),
    fold=on(line, nn.Fold(7, 2)),
    zeros=nn.ZeroPad2d((1, 0, 2, -1)),
    constant=nn.ConstantPad2d(1, 3.0),
    reflect=nn.ReflectionPad2d(2),
    replicate=nn.ReplicationPad2d(2),
    circular=nn.CircularPad2d(1),
    nearest=nn.Upsample(scale_factor=2),
    bilinear=nn.Upsample(size=(9, 4), mode="bilinear"),
    corners=nn.UpsamplingBilinear2d(scale_factor=2),
    bicubic=nn.Upsample(scale_factor=1.5, mode="bicubic"),
    linear=on(line, nn.Upsample(scale_factor=2, mode="linear")),
    trilinear=on(cube, nn.Upsample(scale_factor=2, mode="trilinear")),
    grid=lambda x: F.grid_sample(
        x, (x[:, :2].permute(0, 2, 3, 1) + 0.1).sin(), align_corners=False
    ),
)
define(
    "layers",
    linear=nn.Linear(6, 5),
    bilinear=Formula(lambda m, x: m.layer(*three(x)[:2]), layer=nn.Bilinear(36, 36, 2)),
    conv1d=on(line, nn.Conv1d(4, 6, 3, stride=2, dilation=2)),
    conv2d=nn.Conv2d(4, 6, 3, padding="same", groups=2),
    reflecting=nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
    conv3d=on(cube, nn.Conv3d(1, 2, 2)),
    transposed1d=on(line, nn.ConvTranspose1d(4, 2, 4, 2, 1)),
    transposed2d=nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
    transposed3d=on(cube, nn.ConvTranspose3d(1, 2, 2, 2)),
    weight_norm=nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 1)),
    embedding=on(lambda x: (x > 0).long() + (x > 1), nn.Embedding(3, 5, padding_idx=1)),
    bag=on(lambda x: (flat(x) > 0).long() + (flat(x) > 1), nn.EmbeddingBag(3, 5)),
    max_pool1d=on(line, nn.MaxPool1d(3, 2, 1)),
    max_pool2d=nn.MaxPool2d(3, 2, ceil_mode=True),
    max_pool3d=on(cube, nn.MaxPool3d(2)),
    unpool=lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    avg_pool1d=on(line, nn.AvgPool1d(3, 2, 1)),
    avg_pool2d=nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    avg_pool3d=on(cube, nn.AvgPool3d(2)),
    lp_pool=lambda x: F.lp_pool2d(x.abs() + 0.1, 2, 2),
    adaptive_avg=nn.AdaptiveAvgPool2d((4, 1)),
    adaptive_avg1d=on(line, nn.AdaptiveAvgPool1d(5)),
    adaptive_max=nn.AdaptiveMaxPool2d(2),
    global_max=on(line, nn.AdaptiveMaxPool1d(1)),
)
define(
    "norms",
    batch1d=on(line, nn.BatchNorm1d(4, eps=0.01)),
    batch2d=nn.BatchNorm2d(4, eps=0.01),
    batch3d=on(cube, nn.BatchNorm3d(1, eps=0.01)),
    functional=lambda x: F.batch_norm(x, None, None, training=True, eps=0.01),
    fixed=lambda x: F.batch_norm(x, WEIGHTS.to(x.dtype), WEIGHTS.to(x.dtype)),
    group=nn.GroupNorm(2, 4, eps=0.01),
    instance=nn.InstanceNorm2d(4, eps=0.01, affine=True),
    tracking=nn.InstanceNorm2d(4, eps=0.01, track_running_stats=True),
    layer=nn.LayerNorm([6, 6], eps=0.01),
    rms=nn.RMSNorm(6, eps=0.01),
    response=nn.LocalResponseNorm(3),
)
define(
    "sequences",
    rnn=first(nn.RNN(6, 5, batch_first=True), rows),
    relu_rnn=first(nn.RNN(6, 5, 2, "relu", bias=False, batch_first=True), rows),
    gru=first(nn.GRU(6, 5, 2, batch_first=True, bidirectional=True), rows),
    lstm=first(nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True), rows),
    last_cell=Formula(lambda m, x: m.layer(rows(x).transpose(0, 1))[1][1][0], layer=nn.LSTM(6, 5)),
    projecting=first(nn.LSTM(6, 5, proj_size=2, batch_first=True), lambda x: x[:, 0, :3]),
    # Wide enough that some units stay unsaturated, and give the gradient a scale.
    rnn_cell=on(flat, nn.RNNCell(12, 64)),
    gru_cell=on(flat, nn.GRUCell(12, 64)),
    lstm_cell=first(nn.LSTMCell(12, 64), flat),
)
define(
    "attention",
    heads=first(nn.MultiheadAttention(6, 2, batch_first=True), *[lambda x: rows(x).tanh()] * 3),
    encoder=on(lambda x: rows(x).tanh(), nn.TransformerEncoderLayer(6, 2, 8, 0, batch_first=True)),
    decoder=Formula(
        lambda m, x: m.layer(*map(rows, halves(x.tanh()))),
        layer=nn.TransformerDecoderLayer(6, 2, 8, 0, "gelu", batch_first=True, norm_first=True),
    ),
    causal=lambda x: F.scaled_dot_product_attention(x.tanh(), x.sin(), x, is_causal=True),
    hidden_rows=lambda x: F.scaled_dot_product_attention(*[rows(x).tanh()] * 3, SOME_KEYS),
    biased=lambda x: F.scaled_dot_product_attention(
        *[rows(x).tanh()] * 3, SOME_KEYS.to(x.dtype).log(), scale=0.3
    ),
    grouped=lambda x: F.scaled_dot_product_attention(x.tanh(), *halves(x.sin()), enable_gqa=True),
)
define(
    "losses",
    l1=of_halves(nn.L1Loss()),
    mse=of_halves(nn.MSELoss(reduction="sum")),
    huber=of_halves(nn.HuberLoss(delta=2)),
    smooth_l1=of_halves(nn.SmoothL1Loss(reduction="none")),
    cross_entropy=lambda x: F.cross_entropy(scores(x), classes(x), ignore_index=1),
    weighted=lambda x: F.cross_entropy(
        scores(x), classes(x), WEIGHTS.to(x.dtype), ignore_index=1, label_smoothing=0.1
    ),
    soft=lambda x: F.cross_entropy(flat(x), shares(x) / 6),
    pixels=lambda x: F.cross_entropy(x, x.argmin(1), reduction="none"),
    nll=lambda x: F.nll_loss(x, x.argmin(1), WEIGHTS.to(x.dtype)),
    bce=lambda x: F.binary_cross_entropy(probabilities(x / 4), shares(x)),
    with_logits=lambda x: F.binary_cross_entropy_with_logits(
        flat(x), shares(x), pos_weight=shares(x)[0] + 1
    ),
    kl=lambda x: F.kl_div(flat(x).log_softmax(1), shares(x) / 6, reduction="batchmean"),
    poisson=lambda x: F.poisson_nll_loss(flat(x) / 16, shares(x) * 4, full=True),
    gaussian=lambda x: F.gaussian_nll_loss(*three(x)[:2], three(x)[2].abs() + 0.5),
    ranking=lambda x: F.margin_ranking_loss(flat(x)[:, 0], flat(x)[:, 1], signs(x)),
    hinge=lambda x: F.hinge_embedding_loss(flat(x)[:, 0], signs(x)),
    soft_margin=lambda x: F.soft_margin_loss(flat(x)[:, 0] / 2, signs(x)),
    multi_label=lambda x: F.multilabel_soft_margin_loss(flat(x), shares(x)),
    multi_label_margin=lambda x: F.multilabel_margin_loss(
        scores(x), torch.stack([classes(x), classes(x, 3) - 1, classes(x, 2), classes(x)], 1)
    ),
    log_probability=lambda x: torch.distributions.Normal(three(x)[0], 2).log_prob(three(x)[1]),
    multi_margin=lambda x: F.multi_margin_loss(scores(x), classes(x)),
    cosine=lambda x: F.cosine_embedding_loss(three(x)[0] + 0.1, three(x)[1] - 0.2, signs(x), -0.5),
    triplet=lambda x: F.triplet_margin_loss(*three(x)),
)
