"""A sample's bits depend neither on its batch nor on masked padding."""

import numpy as np
from cases import Case, bits, normal

NETWORK = """
%c = dlc.conv $a, $b pads [1, 1, 1, 1] : ($A, $B) -> tensor<Nx20x6x6xf32>
%r = dlc.sigmoid %c : tensor<Nx20x6x6xf32>
%p = dlc.average_pool %r kernel [2, 2] : tensor<Nx20x6x6xf32> -> tensor<Nx20x5x5xf32>
%m = dlc.reduce mean %p [2, 3] {keep_dims} : tensor<Nx20x5x5xf32> -> tensor<Nx20x1x1xf32>
%s = dlc.sub %p, %m : (tensor<Nx20x5x5xf32>, tensor<Nx20x1x1xf32>) -> tensor<Nx20x5x5xf32>
%f = dlc.reshape %s : tensor<Nx20x5x5xf32> -> tensor<Nx500xf32>
%g = dlc.gemm %f, $c : (tensor<Nx500xf32>, $C) -> $Y
%y = dlc.softmax %g axis 1 : $Y
"""


def test_batches_of_1_5_and_64(check_bits):
    x = normal([64, 40, 6, 6], np.float32)
    weights = [normal([20, 40, 3, 3], np.float32) / 20, normal([500, 10], np.float32)]
    alone, few, many = check_bits(
        [
            Case(
                NETWORK.replace("N", str(n)), [x[:n], *weights], np.empty((n, 10)), constants=(1, 2)
            )
            for n in (1, 5, 64)
        ]
    )
    assert bits(alone) == bits(many[:1])
    assert bits(few) == bits(many[:5])


def test_masked_padding(check_bits):
    """Attention over 70 positions, then the same among masked ones."""
    text = "%p = dlc.softmax $a axis 1 : $A\n%y = dlc.gemm %p, $b : $sig"
    scores, values = normal([3, 70], np.float32), normal([9000, 5], np.float32)
    masked = np.pad(scores, [(0, 0), (0, 9000 - 70)], constant_values=-np.inf)
    results = check_bits(
        [Case(text, [masked[:, :n], values[:n]], np.empty((3, 5))) for n in (70, 71, 300, 9000)]
    )
    assert len({bits(result) for result in results}) == 1
