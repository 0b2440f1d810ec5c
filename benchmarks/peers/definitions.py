"""The numbers in the workloads' definitions, as benchmarks/workloads.cc has them."""

from typing import NamedTuple

# AdamW. All but the rate are the defaults of both Reel and PyTorch.
LEARNING_RATE = 1e-4
BETAS = (0.9, 0.999)
EPS = 1e-8
WEIGHT_DECAY = 1e-2

# hmc: the trajectory, and the eight schools' effects with their standard errors.
LEAPS = 10
LEAP_SIZE = 0.1
Y = (28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0)
SIGMA = (15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0)

NORM_EPS = 1e-5
NORM_MOMENTUM = 0.1

LSTM_VOCABULARY = 10000
LSTM_STEPS = 20


class GptSizes(NamedTuple):
    vocabulary: int
    context: int
    heads: int
    layers: int


GPT_SMALL = GptSizes(vocabulary=256, context=128, heads=4, layers=4)
GPT2 = GptSizes(vocabulary=50304, context=1024, heads=12, layers=12)
