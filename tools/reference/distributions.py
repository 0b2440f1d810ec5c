"""Writes tests/api/prob/scipy.txt: $(tools/environment scipy)/bin/python tools/reference/distributions.py

A line is `quantity ; distribution ; arguments ; expected`. A distribution is a name and its parameters, and a vector
has commas between its numbers. Every input but those of `slope` is exact in f32.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import integrate, special, stats

Case = tuple[Any, ...]


def categorical(weights: Any) -> Any:
    return stats.rv_discrete(values=(np.arange(len(weights)), weights / weights.sum()))


def square(flat: Any) -> Any:
    return flat.reshape(math.isqrt(len(flat)), -1)


FAMILIES: dict[str, Callable[..., Any]] = {
    "Normal": stats.norm,
    "LogNormal": lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
    "HalfNormal": lambda scale: stats.halfnorm(scale=scale),
    "Cauchy": stats.cauchy,
    "HalfCauchy": lambda scale: stats.halfcauchy(scale=scale),
    "StudentT": stats.t,
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "Gamma": lambda a, rate: stats.gamma(a, scale=1 / rate),
    "InverseGamma": lambda a, rate: stats.invgamma(a, scale=rate),
    "Beta": stats.beta,
    "Dirichlet": stats.dirichlet,
    "Bernoulli": stats.bernoulli,
    "Bernoulli/logits": lambda logit: stats.bernoulli(special.expit(logit)),
    "Binomial": lambda n, p: stats.binom(int(n), p),
    "Binomial/logits": lambda n, logit: stats.binom(int(n), special.expit(logit)),
    "Categorical": categorical,
    "Categorical/logits": lambda logits: categorical(special.softmax(logits)),
    "Poisson": stats.poisson,
    "MultivariateNormal": lambda loc, c: stats.multivariate_normal(loc, square(c)),
    "MultivariateNormal/precision": lambda loc, p: stats.multivariate_normal(loc, np.linalg.inv(square(p))),
    "MultivariateNormal/tril": lambda loc, f: stats.multivariate_normal(loc, square(f) @ square(f).T),
}

SPD = [2, 0.5, -0.25, 0.5, 1, 0.375, -0.25, 0.375, 3]
TRIL = [2, 0, 0, -1, 0.5, 0, 0.25, 3, 1]
POINTS = [[0, 0, 0], [1, -2, 3], [1e4, 2, -1e5]]

# Each distribution, and the values for log_prob beside its quantiles.
CASES: list[tuple[Case, Sequence[Any]]] = [
    (("Normal", 1, 2), [-1e4, 2e15]),
    (("Normal", 0, 1e-25), [0, 1e-20]),
    (("LogNormal", 0.5, 0.75), [-1, 0, 1e-35, 1e35]),
    (("LogNormal", 20, 1e-3), []),
    (("HalfNormal", 3), [-1, 0, 1e4]),
    (("Cauchy", -1, 0.5), [-1e35, 1e20]),
    (("HalfCauchy", 5), [-1, 0, 1e35]),
    (("StudentT", 0.25, 0, 1), [1e35]),
    (("StudentT", 1.5, 1, 2), [-1e30]),
    (("StudentT", 9, -2, 0.5), [1e9]),
    (("StudentT", 101, 0, 1), [50]),
    (("StudentT", 1e12, 0, 1), [50]),
    (("Uniform", -1, 3), [-1.5, -1, 3, 4]),
    (("Exponential", 2.5), [-1, 0, 1e30]),
    (("Gamma", 1e-3, 1), [0, 1e-35, 100]),
    (("Gamma", 0.5, 2), [-1, 0]),
    (("Gamma", 1, 3), [0, 1e30]),
    (("Gamma", 4.5, 0.25), [0, 1e-35, 1e6]),
    (("Gamma", 501, 2), []),
    (("Gamma", 1e8, 1e4), [1, 1e8]),
    (("InverseGamma", 0.5, 2), [-1, 0, 1e-20, 1e35]),
    (("InverseGamma", 1.5, 1), []),
    (("InverseGamma", 9, 3), []),
    (("InverseGamma", 1e5, 1e3), []),
    (("Beta", 1e-3, 2e-3), [0, 1, 1e-35]),
    (("Beta", 0.5, 1), [-0.5, 0, 1, 1.5]),
    (("Beta", 1, 3), [0, 1, 1e-30]),
    (("Beta", 2.5, 6), [0, 1e-35, 1 - 2**-24]),
    (("Beta", 1e6, 3e6), [0.9]),
    (("Dirichlet", [0.5, 2, 3]), [[0.25, 0.25, 0.5], [2**-20, 0.5, 0.5 - 2**-20], [0.5, 0, 0.5]]),
    (("Dirichlet", [1, 1, 4]), [[0, 0, 1]]),
    (("Dirichlet", [1e6, 1e6, 2e6]), [[0.25, 0.25, 0.5]]),
    (("Bernoulli", 0.3), [-1, 0, 0.5, 1, 2]),
    (("Bernoulli", 0), [0, 1]),
    (("Bernoulli", 1), [0, 1]),
    (("Bernoulli/logits", 1.5), [0, 1]),
    (("Bernoulli/logits", -60), [0, 1]),
    (("Bernoulli/logits", -math.inf), [0, 1]),
    (("Bernoulli/logits", math.inf), [0, 1]),
    (("Binomial", 12, 0.3), [-1, 0, 1.5, 12, 13]),
    (("Binomial", 0, 0.3), [0, 1]),
    (("Binomial", 5, 0), [0, 1]),
    (("Binomial", 5, 1), [4, 5]),
    (("Binomial", 20, 0.5), [0, 20]),
    (("Binomial", 300, 0.96), [0]),
    (("Binomial", 1e7, 0.25), [0, 1e7]),
    (("Binomial", 1e9, 5e-9), [100]),
    (("Binomial/logits", 50, -0.5), [0, 50]),
    (("Binomial/logits", 4, math.inf), [3, 4]),
    (("Categorical", [1, 0, 2, 5]), [-1, 0, 1, 1.5, 2, 3, 4]),
    (("Categorical/logits", [100, -math.inf, 101, 30]), [0, 1, 2, 3]),
    (("Poisson", 0), [0, 1]),
    (("Poisson", 0.25), [-1, 0.5, 1000]),
    (("Poisson", 9.9), []),
    (("Poisson", 10), [0]),
    (("Poisson", 45), []),
    (("Poisson", 1e7), [0, 2e7]),
    (("MultivariateNormal", [1, 0, -1], SPD), POINTS),
    (("MultivariateNormal/precision", [1, 0, -1], SPD), POINTS),
    (("MultivariateNormal/tril", [1, 0, -1], TRIL), POINTS),
]

PAIRS: list[tuple[Case, Case]] = [
    (("Normal", 1, 2), ("Normal", -1, 0.5)),
    (("Normal", 0, 1), ("Normal", 0, 1.001)),
    (("LogNormal", 0.5, 0.75), ("LogNormal", 0, 2)),
    (("HalfNormal", 3), ("HalfNormal", 2)),
    (("Cauchy", -1, 0.5), ("Cauchy", 2, 3)),
    (("HalfCauchy", 5), ("HalfCauchy", 2)),
    (("Uniform", 0, 1), ("Uniform", -1, 3)),
    (("Exponential", 2.5), ("Exponential", 0.5)),
    (("Gamma", 4.5, 0.25), ("Gamma", 2, 3)),
    (("Gamma", 1e4, 100), ("Gamma", 10100, 100)),
    (("InverseGamma", 9, 3), ("InverseGamma", 2, 1)),
    (("Beta", 2.5, 6), ("Beta", 0.5, 2)),
    (("Bernoulli", 0.3), ("Bernoulli/logits", 1.5)),
    (("Bernoulli", 0), ("Bernoulli", 0.25)),
    (("Bernoulli", 1), ("Bernoulli", 1)),
    (("Bernoulli", 0.3), ("Bernoulli", 1)),
    (("Binomial/logits", 12, -0.5), ("Binomial", 12, 0.3)),
    (("Categorical", [1, 0, 2, 5]), ("Categorical/logits", [0, 1, -1, 2])),
    (("Categorical/logits", [0, 1, -1, 2]), ("Categorical", [1, 0, 2, 5])),
    (("Poisson", 45), ("Poisson", 10)),
    (("Poisson", 0), ("Poisson", 2)),
    (("Poisson", 2), ("Poisson", 0)),
    (("StudentT", 9, -2, 0.5), ("Normal", 1, 2)),
    (("Uniform", -1, 3), ("Normal", 0, 2)),
    (("Beta", 2.5, 6), ("Exponential", 2)),
    (("Beta", 2.5, 6), ("Gamma", 2, 3)),
    (("Exponential", 2), ("Gamma", 2, 3)),
    (("HalfNormal", 3), ("Gamma", 2, 3)),
    (("LogNormal", 0, 0.5), ("Gamma", 2, 3)),
    (("InverseGamma", 9, 3), ("Gamma", 2, 3)),
    (("Dirichlet", [3, 2, 4]), ("Dirichlet", [1, 5, 2])),
    (("MultivariateNormal/precision", [1, 0, -1], SPD), ("MultivariateNormal/tril", [0, 2, 1], TRIL)),
]


def rounded(x: Any) -> Any:
    return np.float64(np.float32(x))


def text(*items: Any) -> str:
    def one(item: Any) -> str:
        return item if isinstance(item, str) else ",".join(f"{x:.17g}" for x in np.atleast_1d(item))

    return " ".join(map(one, items))


def label(case: Case) -> str:
    return text(case[0], *map(rounded, case[1:]))


def frozen(case: Case) -> Any:
    return FAMILIES[case[0]](*map(rounded, case[1:]))


def log_prob(distribution: Any, x: Any) -> Any:
    return distribution.logpmf(x) if hasattr(distribution, "logpmf") else distribution.logpdf(x)


def quantiles(distribution: Any, levels: Any) -> Any:
    """Those that f32 holds as normal numbers, and that are not the last one under 1."""
    points = np.unique(rounded(distribution.ppf(levels)))
    if hasattr(distribution, "logpmf"):
        return points
    return points[(abs(points) > 1e-37) & (abs(points) < 1e38) & (abs(points - 1) > 1e-4)]


def facts(case: Case, values: Sequence[Any]) -> Iterator[str]:
    distribution, name = frozen(case), label(case)
    scalar = hasattr(distribution, "ppf")
    for x in [*map(rounded, values), *(quantiles(distribution, [0.01, 0.6]) if scalar else [])]:
        yield f"log_prob ; {name} ; {text(x)} ; {text(log_prob(distribution, x))}"
    if case[0].startswith("Multivariate"):
        mean, variance = distribution.mean, np.diag(distribution.cov)
    else:
        mean, variance = distribution.mean(), distribution.var()
    if case[0] == "StudentT" and case[1] <= 1:
        mean = math.nan  # SciPy says inf, though the two tails are alike.
    if case[0] != "Cauchy":
        yield f"mean ; {name} ; ; {text(mean)}"
        yield f"variance ; {name} ; ; {text(variance)}"
    if not case[0].startswith(("Binomial", "Poisson")):
        yield f"entropy ; {name} ; ; {text(distribution.entropy())}"
    if scalar:
        points = quantiles(distribution, [0.002, 0.02, *np.arange(1, 10) / 10, 0.92, 0.95, 0.98, 0.998])
        if case[0] == "Beta" and case[1] < 0.01:
            points = rounded([1e-30, 1e-10, 0.5, 0.999])
        yield f"cdf ; {name} ; {text(points)} ; {','.join(f'{p:.7g}' for p in distribution.cdf(points))}"


def divergence(p: Any, q: Any) -> Any:
    """From the definition."""
    if hasattr(p, "logpmf"):
        k = np.arange(200)
        k = k[p.pmf(k) > 0]
        return np.sum(p.pmf(k) * (p.logpmf(k) - q.logpmf(k)))
    if hasattr(p, "cov_object"):
        # The integrand is quadratic, so these 2n points give its mean exactly.
        steps = np.linalg.cholesky(p.cov).T * math.sqrt(p.dim)
        x = p.mean + np.concatenate([steps, -steps])
        return np.mean(p.logpdf(x) - q.logpdf(x))

    def term(x: Any) -> Any:
        own = p.logpdf(x)
        return np.exp(own) * (own - q.logpdf(x))

    if hasattr(p, "alpha"):
        # The substitution flattens the logarithms at the ends.
        t, weights = special.roots_sh_legendre(200)
        nodes, weights = t * t * (3 - 2 * t), weights * 6 * t * (1 - t)
        u, v = (axis.ravel() for axis in np.meshgrid(nodes, nodes))
        areas = (1 - u) * np.outer(weights, weights).ravel()
        return np.sum(term(np.stack([u, (1 - u) * v, (1 - u) * (1 - v)])) * areas)
    ends = p.ppf([0, 1e-6, 0.1, 0.9, 1 - 1e-6, 1])
    return np.sum(integrate.tanhsinh(term, ends[:-1], ends[1:], minlevel=6, atol=1e-16, rtol=1e-13).integral)


def log_quantile(a: float, tail: float, upper: bool) -> float:
    x = special.gammainccinv(a, tail) if upper else special.gammaincinv(a, tail)
    # Under 1e-100, the distribution function is x^a / gamma(a + 1).
    below = math.log1p(-tail) if upper else math.log(tail)
    return math.log(x) if x > 1e-100 else float(below + special.gammaln(a + 1)) / a


def slopes() -> Iterator[str]:
    """The derivative of log(x) for the concentration, by differences of the incomplete gamma function's inverse."""
    sizes = [1e-3, 0.03, 0.5, 1, 2, 2.6, 4, 9, 40, 1e3, 1e5, 1e7, 9e9, 1e11, 1e15]
    for a, tail, upper in itertools.product(sizes, [1e-15, 1e-4, 0.1, 0.45], [False, True]):
        if tail > 1e-5 or a <= 1e5:  # Beyond, SciPy's own tails are coarse.
            step = a * 1e-3
            at = [log_quantile(a + i * step, tail, upper) for i in range(-2, 3)]
            slope = (at[0] - 8 * at[1] + 8 * at[3] - at[4]) / (12 * step)
            yield f"slope ; Gamma {a:g} 1 ; {text(at[2])} ; {slope:.12g}"


def main() -> None:
    with np.errstate(all="ignore"):
        lines = [line for case, values in CASES for line in facts(case, values)]
        lines += [f"kl ; {label(p)} ; {label(q)} ; {text(divergence(frozen(p), frozen(q)))}" for p, q in PAIRS]
    (Path(__file__).parents[2] / "tests/api/prob/scipy.txt").write_text("\n".join([*lines, *slopes(), ""]))


if __name__ == "__main__":
    main()
