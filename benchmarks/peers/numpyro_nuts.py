"""The model of examples/eight_schools.cc on NumPyro, in f32, with that program's options.

It samples twice, and prints a line of JSON after each run: the first as soon as it has the draws, and the second, which
compiles nothing, with its `seconds`. Both runs have the same seed, and so the same draws, which it saves.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro
from definitions import SIGMA, Y
from numpyro.distributions import HalfCauchy, Normal
from numpyro.infer import MCMC, NUTS


def model() -> None:
    mu = numpyro.sample("mu", Normal(0, 5))
    tau = numpyro.sample("tau", HalfCauchy(5))
    with numpyro.plate("schools", len(Y)):
        eta = numpyro.sample("eta", Normal(0, 1))
        numpyro.sample("effects", Normal(mu + tau * eta, np.array(SIGMA)), obs=np.array(Y))


def sampler(options: argparse.Namespace) -> Callable[[jax.Array], Any]:
    """A whole run is one compiled function: MCMC.run alone would compile its loop again in every call."""

    def run(key: jax.Array, chains: int = 1) -> Any:
        mcmc = MCMC(
            NUTS(model, target_accept_prob=options.target_acceptance),
            num_warmup=options.warmup,
            num_samples=options.draws,
            num_chains=chains,
            chain_method="vectorized",
            progress_bar=False,
        )
        mcmc.run(key)
        return mcmc.get_samples(group_by_chain=chains == options.chains and options.method == "vectorized")

    if options.method == "vectorized":
        return jax.jit(lambda key: run(key, options.chains))  # type: ignore[no-any-return]
    chains = jax.pmap(run) if options.method == "parallel" else jax.jit(lambda keys: jax.lax.map(run, keys))
    return lambda key: chains(jax.random.split(key, options.chains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["sequential", "parallel", "vectorized"])
    for name in ("--chains", "--warmup", "--draws", "--threads", "--seed"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--target-acceptance", type=float, required=True)
    parser.add_argument("--output", required=True)
    options = parser.parse_args()

    # XLA sizes its thread pools by this when it starts.
    os.environ["PJRT_NPROC"] = str(options.threads)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    numpyro.set_host_device_count(options.chains if options.method == "parallel" else 1)
    numpyro.enable_validation(False)

    sample, key = sampler(options), jax.random.PRNGKey(options.seed)
    jax.block_until_ready(sample(key))
    print(json.dumps({"version": f"NumPyro {numpyro.__version__} on JAX {jax.__version__}"}), flush=True)
    began = time.perf_counter()
    draws = jax.block_until_ready(sample(key))
    seconds = time.perf_counter() - began
    np.savez(options.output, **draws)
    print(json.dumps({"seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
