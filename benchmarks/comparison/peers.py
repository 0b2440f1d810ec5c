"""The workloads, and the peers that each is compared with. A new workload or peer is a row in a table here.

A peer is a program that takes `WORKLOAD FOLDER THREADS`, and starts from what `reel-bench --export` wrote to FOLDER.
It takes five steps, and prints a line of JSON with its `version`, its `first_step_ms` and the steps' `results`. Then,
for each number of seconds that it reads from standard input, it times itself as reel-bench does, and prints a line
with `step_ms` and `peak_mb`. So a peer that compiles does so only once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from programs import Command, gpu_peer, libtorch_peer, llama_cpp_peer, plain_peer, python_peer


@dataclass(frozen=True)
class Peer:
    name: str
    library: str
    # Builds the program if need be.
    command: Callable[[], Command]
    # Whether it runs op by op. Eager Reel is compared with only these peers, and traced Reel with all.
    eager: bool = True
    # Set for PyTorch, which has a choice. Compiled code is tried only with the BLAS of the fastest eager code.
    blas: str | None = None
    # Whether it compiles so slowly that its compiled code is kept for later runs.
    keeps_code: bool = False
    # Whether it takes part in the rounds however slow it is, since a target other than the ratio refers to it.
    is_always_timed: bool = False
    # Whether it is shown beside the ratio, and never counts as the fastest peer.
    is_yardstick: bool = False


@dataclass(frozen=True)
class Group:
    """Workloads that one name selects, and how they run unless the user says otherwise."""

    # None for every core.
    threads: int | None = None
    # For each side in each round.
    seconds: float = 1
    modes: tuple[str, ...] = ("eager", "traced")
    runs_by_default: bool = True


GROUPS = {
    "networks": Group(),
    "loops": Group(threads=1),
    "dtypes": Group(threads=1, seconds=0.2, modes=("traced",), runs_by_default=False),
}


@dataclass(frozen=True)
class Workload:
    # All are screened, the contenders are timed, and the fastest is reported.
    peers: tuple[Peer, ...]
    # The floating-point operations of a step's matrix products and convolutions, at the workload's own batch size.
    flops: int = 0
    gpu_peers: tuple[Peer, ...] = ()
    # It runs in mixed precision on a GPU, and is so large that the CPU runs it only when it is named.
    is_for_gpus: bool = False
    # One of GROUPS.
    group: str = "networks"
    # How closely the sides must agree on the CPU: a key of sides.TOLERANCES.
    precision: str = "f32"
    # Whether the results are compared by magnitude, since a decomposition leaves the signs of its vectors open.
    has_free_signs: bool = False
    # Reel's workload that does the same in f32. It takes part in the rounds.
    baseline: str | None = None
    # The bytes of weights that a step reads, if those bound its time.
    weight_bytes: float = 0

    def peers_on(self, device: str) -> tuple[Peer, ...]:
        return self.peers if device == "cpu" else self.gpu_peers


def training_flops(batch: int, multiply_adds: list[int]) -> int:
    """Each layer has a product for its output, its weight's gradient and, but for the first, its input's gradient."""
    return 2 * batch * (3 * sum(multiply_adds) - multiply_adds[0])


def gpt_flops(batch: int, vocabulary: int, context: int, width: int, layers: int) -> int:
    """Causal attention counts half of the scores."""
    return training_flops(batch * context, [0, layers * (12 * width + context) * width, width * vocabulary])


def pytorch(name: str, *options: str, eager: bool = True) -> tuple[Peer, ...]:
    """A peer for each BLAS. On AMD's processors, MKL can run at half the rate of OpenBLAS."""
    command = partial(python_peer, "pytorch", "pytorch.py", *options)
    commands = {"MKL": command, "OpenBLAS": partial(command, openblas=True)}
    return tuple(
        Peer(f"{name}, {blas}", "PyTorch", commands[blas], eager, blas, keeps_code=not eager) for blas in commands
    )


def inductor(name: str, *options: str) -> tuple[Peer, ...]:
    """torch.compile as it comes, and with each of its options for speed in turn added."""
    return (
        *pytorch(name, *options, eager=False),
        *pytorch(f"{name}, cpp_wrapper", *options, "--cpp-wrapper", eager=False),
        *pytorch(f"{name}, cpp_wrapper, max-autotune", *options, "--cpp-wrapper", "--max-autotune", eager=False),
    )


def jax(unroll: int = 1) -> Peer:
    command = partial(python_peer, "jax", "jax_jit.py", f"--unroll={unroll}")
    name = "JAX" if unroll == 1 else f"JAX, unroll={unroll}"
    return Peer(name, "JAX", command, eager=False, is_always_timed=unroll == 1)


def mlx() -> tuple[Peer, ...]:
    command = partial(python_peer, "mlx", "mlx_steps.py", openblas=True)
    compiled = Peer("MLX, compiled", "MLX", partial(command, "--compile"), eager=False, keeps_code=True)
    return Peer("MLX", "MLX", command), compiled


LIBTORCH = Peer("LibTorch", "PyTorch", libtorch_peer)
PYTORCH = pytorch("PyTorch eager")
PYTORCH_CHANNELS_LAST = pytorch("PyTorch eager, channels-last", "--channels-last")
TORCH_COMPILE = inductor("torch.compile", "--compile")
TORCH_COMPILE_CHANNELS_LAST = inductor("torch.compile, channels-last", "--compile", "--channels-last")
TORCH_COMPILE_LOSS = inductor("torch.compile of the loss", "--compile-loss")
UNTUNED_TORCH_COMPILE_LOSS = pytorch("torch.compile of the loss", "--compile-loss", eager=False)
MLX = mlx()
JAX = jax()
PLAIN = Peer("plain C++", "C++", plain_peer, eager=False, is_always_timed=True, is_yardstick=True)


def gpu_peers(*options: str, compiling: str = "--compile", with_jax: bool = True) -> tuple[Peer, ...]:
    """`options` are for PyTorch."""
    script = ["pytorch.py", "--device=cuda", *options]
    jitted = Peer("JAX", "JAX", partial(gpu_peer, "jax_jit.py", "--device=cuda", "--unroll=10"), eager=False)
    return (
        Peer("PyTorch eager", "PyTorch", partial(gpu_peer, *script)),
        Peer("PyTorch, CUDA graph", "PyTorch", partial(gpu_peer, *script, "--cuda-graph"), eager=False),
        Peer(
            "torch.compile, CUDA graph", "PyTorch", partial(gpu_peer, *script, compiling, "--cuda-graph"), eager=False
        ),
        *([jitted] if with_jax else []),
    )


PERCEPTRON = Workload(
    (*PYTORCH, *TORCH_COMPILE, JAX, *MLX), training_flops(128, [784 * 512, 512 * 512, 512 * 10]), gpu_peers()
)
loop = partial(Workload, group="loops", precision="f64")
LOOP = loop((JAX, jax(unroll=4), PLAIN))
STENCIL = loop((JAX, jax(unroll=2), PLAIN))

dtypes = partial(Workload, group="dtypes")
PYTORCH_MKL = PYTORCH[:1]
LLAMA_CPP = Peer("llama.cpp", "llama.cpp", llama_cpp_peer)
SCREENED_JAX = replace(JAX, is_always_timed=False)
# JAX's linear algebra runs on OpenBLAS, so PyTorch tries that library only where its products take the time.
ARRAY_PEERS = (*PYTORCH_MKL, SCREENED_JAX)
F64 = dtypes(ARRAY_PEERS, precision="f64")
F64_PRODUCTS = dtypes((*PYTORCH, SCREENED_JAX), precision="f64")
SYSTEM = dtypes(ARRAY_PEERS, precision="f64, ill-conditioned")
DECOMPOSITION = replace(SYSTEM, has_free_signs=True)

SMOLLM2_WEIGHTS = 49152 * 576 + 30 * 576 * (2 * 576 + 2 * 192 + 3 * 1536)


def narrow_token(bits: float, *peers: Peer) -> Workload:
    return dtypes(peers, precision="narrow logits", baseline="llama-f32", weight_bytes=SMOLLM2_WEIGHTS * bits / 8)


WORKLOADS = {
    "add16": Workload((LIBTORCH,)),
    "chain": Workload((LIBTORCH,)),
    "hmc": Workload((*PYTORCH, *TORCH_COMPILE, JAX, jax(unroll=10), *MLX), gpu_peers=gpu_peers()),
    "mlp": PERCEPTRON,
    "mlp-custom": PERCEPTRON,
    "cnn": Workload(
        (*PYTORCH, *PYTORCH_CHANNELS_LAST, *TORCH_COMPILE_CHANNELS_LAST, JAX, *MLX),
        training_flops(64, [28 * 28 * 9 * 32, 14 * 14 * 9 * 32 * 64, 3136 * 128, 128 * 10]),
        gpu_peers("--channels-last"),
    ),
    # torch.compile leaves nn.LSTM to its eager kernel, so no one graph holds the step.
    "lstm": Workload(
        (*PYTORCH, *TORCH_COMPILE_LOSS, JAX, *MLX),
        training_flops(20 * 20, [0, 2 * 400 * 800, 200 * 10000]),
        gpu_peers(compiling="--compile-loss"),
    ),
    "gpt-small": Workload(
        (*PYTORCH, *TORCH_COMPILE, *UNTUNED_TORCH_COMPILE_LOSS, JAX, *MLX), gpt_flops(8, 256, 128, 128, 4), gpu_peers()
    ),
    "per-example": Workload((*pytorch("torch.func"), *TORCH_COMPILE, *MLX)),
    "gpt2": Workload(PYTORCH, gpu_peers=gpu_peers(compiling="--compile-loss", with_jax=False), is_for_gpus=True),
    "resnet50": Workload(
        PYTORCH_CHANNELS_LAST,
        gpu_peers=gpu_peers("--channels-last", compiling="--compile-loss", with_jax=False),
        is_for_gpus=True,
    ),
    "rk4": LOOP,
    "rk4-grad": LOOP,
    "indexed": LOOP,
    "indexed-grad": LOOP,
    "carry-write": LOOP,
    "kalman-grad": loop((JAX, jax(unroll=4))),
    "heat": STENCIL,
    "heat-roll": STENCIL,
    "heat-set": STENCIL,
    "heat-grad": STENCIL,
    "nbody": loop((JAX, PLAIN)),
    "matmul-f64": F64_PRODUCTS,
    "cholesky": F64,
    "solve": SYSTEM,
    "qr": DECOMPOSITION,
    "eigh": DECOMPOSITION,
    "svd": DECOMPOSITION,
    "lstsq": F64,
    "matmul-4x4": F64,
    "solve-4x4": SYSTEM,
    "cholesky-4x4": F64,
    "gp": F64_PRODUCTS,
    "erfc-f64": F64,
    "tanh-f64": F64,
    "depthwise": dtypes(PYTORCH_MKL, precision="f32, long sums"),
    "isin": dtypes(PYTORCH_MKL),
    "set-slices": dtypes(ARRAY_PEERS),
    "matmul-bf16": dtypes(PYTORCH_MKL, precision="bf16 product"),
    "gpt-autocast": dtypes(PYTORCH_MKL, precision="bf16 loss", baseline="gpt-small"),
    "llama-lora": dtypes(PYTORCH_MKL, precision="bf16 loss"),
    "llama-f32": dtypes((LLAMA_CPP, *PYTORCH), precision="f32, long sums", weight_bytes=SMOLLM2_WEIGHTS * 4),
    "llama-bf16": narrow_token(16, LLAMA_CPP, *PYTORCH_MKL),
    # The scales take half a bit for each weight.
    "llama-8bit": narrow_token(8.5, LLAMA_CPP),
    "llama-4bit": narrow_token(4.5, LLAMA_CPP),
}
