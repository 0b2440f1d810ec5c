"""Writes tests/api/prob/mpmath.txt: $(tools/environment scipy)/bin/python tools/reference/large_parameters.py

It has the textbook formulas at 150 digits, for parameters at which their terms cancel in f64. The lines are like those
of distributions.py, and every input is exact in f32. What is expected is two vectors. The first is the result and its
derivatives for all inputs in order. The second is how far each of those can move when every input is rounded to f64.
"""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mpmath import digamma, exp, log, loggamma, mp, mpf, pi

mp.dps = 150
Case = tuple[Any, ...]


def log_beta(*a: Any) -> Any:
    return sum(map(loggamma, a)) - loggamma(sum(a))


def dirichlet(x: Any, a: Any) -> Any:
    return sum((each - 1) * log(share) for share, each in zip(x, a, strict=True)) - log_beta(*a)


def binomial(k: Any, n: Any, p: Any) -> Any:
    return loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1) + k * log(p) + (n - k) * log(1 - p)


def student_t(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    return -log_beta(df / 2, mpf(0.5)) - log(scale * df**0.5) - (df + 1) / 2 * log(1 + ((x - loc) / scale) ** 2 / df)


def dirichlet_cross_entropy(a: Any, b: Any) -> Any:
    return log_beta(*b) - sum((y - 1) * (digamma(x) - digamma(sum(a))) for x, y in zip(a, b, strict=True))


def gamma_cross_entropy(mean: Any, mean_log: Any, a: Any, rate: Any) -> Any:
    return loggamma(a) - a * log(rate) - (a - 1) * mean_log + rate * mean


LOG_PROB: dict[str, Callable[..., Any]] = {
    "Gamma": lambda x, a, rate: -gamma_cross_entropy(x, log(x), a, rate),
    "InverseGamma": lambda x, a, rate: a * log(rate) - loggamma(a) - (a + 1) * log(x) - rate / x,
    "Beta": lambda x, a, b: dirichlet([x, 1 - x], [a, b]),
    "Dirichlet": dirichlet,
    "StudentT": student_t,
    "Poisson": lambda k, rate: k * log(rate) - rate - loggamma(k + 1),
    "Binomial": binomial,
    "Binomial/logits": lambda k, n, logit: binomial(k, n, 1 / (1 + exp(-logit))),
}

ENTROPY: dict[str, Callable[..., Any]] = {
    "Gamma": lambda a, rate: a - log(rate) + loggamma(a) + (1 - a) * digamma(a),
    "InverseGamma": lambda a, rate: a + log(rate) + loggamma(a) - (1 + a) * digamma(a),
    "Beta": lambda a, b: dirichlet_cross_entropy([a, b], [a, b]),
    "Dirichlet": lambda a: dirichlet_cross_entropy(a, a),
    "StudentT": lambda df, _, scale: (
        (df + 1) / 2 * (digamma((df + 1) / 2) - digamma(df / 2)) + log(scale * df**0.5) + log_beta(df / 2, mpf(0.5))
    ),
    "LogNormal": lambda loc, scale: loc + log(scale) + (1 + log(2 * pi)) / 2,
}

# The means of x and of log(x).
MEANS: dict[str, Callable[..., Any]] = {
    "Gamma": lambda a, rate: (a / rate, digamma(a) - log(rate)),
    "InverseGamma": lambda a, rate: (rate / (a - 1), log(rate) - digamma(a)),
    "Beta": lambda a, b: (a / (a + b), digamma(a) - digamma(a + b)),
    "LogNormal": lambda loc, scale: (exp(loc + scale**2 / 2), loc),
}


def divergence(name: str, p: Any, other: str, q: Any) -> Any:
    if other == "Gamma":
        return gamma_cross_entropy(*MEANS[name](*p), *q) - ENTROPY[name](*p)
    if name == "InverseGamma":
        return divergence("Gamma", p, "Gamma", q)
    if name == "Poisson":
        return p[0] * log(p[0] / q[0]) + q[0] - p[0]
    if name == "Binomial":
        return p[0] * (p[1] * log(p[1] / q[1]) + (1 - p[1]) * log((1 - p[1]) / (1 - q[1])))
    return (dirichlet_cross_entropy(p, q) if name == "Beta" else dirichlet_cross_entropy(*p, *q)) - ENTROPY[name](*p)


def rounded(x: Any) -> Any:
    if isinstance(x, list):
        return list(map(rounded, x))
    return mpf(struct.unpack("f", struct.pack("f", x))[0])


def flattened(inputs: list[Any]) -> list[Any]:
    return [x for each in inputs for x in (each if isinstance(each, list) else [each])]


def text(item: Any, digits: int = 17) -> str:
    return ",".join(f"{float(x):.{digits}g}" for x in flattened([item]))


def expected(formula: Callable[..., Any], inputs: list[Any]) -> str:
    def at(flat: list[Any]) -> Any:
        rest = iter(flat)
        return formula(*([next(rest) for _ in each] if isinstance(each, list) else next(rest) for each in inputs))

    def moved(flat: list[Any], i: int, step: Any) -> list[Any]:
        return [*flat[:i], flat[i] + step, *flat[i + 1 :]]

    def results(flat: list[Any]) -> list[Any]:
        value, step = at(flat), mpf(10) ** -70
        return [value, *((at(moved(flat, i, step)) - value) / step for i in range(len(flat)))]

    flat = flattened(inputs)
    exact = results(flat)
    nearby = [results(moved(flat, i, x / 2**53)) for i, x in enumerate(flat)]
    return f"{text(exact)} {text([sum(abs(other[i] - x) for other in nearby) for i, x in enumerate(exact)], 2)}"


def label(case: Case) -> str:
    return " ".join([case[0], *(text(rounded(x)) for x in case[1:])])


def parameters(case: Case) -> list[Any]:
    return list(map(rounded, case[1:]))


def log_prob(case: Case, value: Any) -> str:
    x = rounded(value)
    return f"log_prob ; {label(case)} ; {text(x)} ; {expected(LOG_PROB[case[0]], [x, *parameters(case)])}"


def kl(p: Case, q: Case) -> str:
    def formula(*inputs: Any) -> Any:
        return divergence(p[0], inputs[: len(p) - 1], q[0], inputs[len(p) - 1 :])

    return f"kl ; {label(p)} ; {label(q)} ; {expected(formula, parameters(p) + parameters(q))}"


def facts(n: float) -> Iterator[str]:
    near = 1 + n**-0.5  # One standard deviation away.
    shares = [0.25, 0.25 + 2**-25, 0.5 - 2**-25]
    for case, values in [
        (("Gamma", n, n / 4), [4, 4 * near, 1e-30]),
        (("InverseGamma", n, n * 4), [4 * near, 9]),
        (("Beta", n, 2 * n), [near / 3, 0.9]),
        (("Beta", 2.5, n), [3 / n]),
        (("Dirichlet", [n, n, 2 * n]), [shares]),
        (("Dirichlet", [n, 0.5, n]), [[0.5, 2**-25, 0.5 - 2**-25]]),
        (("StudentT", n, 1, 2), [4]),
        (("Poisson", n * near), [round(n), 3]),
        (("Binomial", round(n), 0.25), [round(n * near / 4), 0]),
        (("Binomial", round(n), 5 / n), [3]),
        (("Binomial/logits", round(n), 0), [round(n * near / 2)]),
        (("Binomial/logits", round(n), -200), [round(n / 2)]),
    ]:
        yield from (log_prob(case, value) for value in values)
        if case[0] in ENTROPY:
            yield f"entropy ; {label(case)} ; ; {expected(ENTROPY[case[0]], parameters(case))}"
    for p, q in [
        (("Gamma", n, n), ("Gamma", 2 * n, 2 * n)),
        (("Gamma", n, 3), ("Gamma", n * near, 3)),
        (("Gamma", n, 3), ("Gamma", 0.5, 1 / n)),
        (("InverseGamma", n, 1), ("InverseGamma", 2 * n, 2 * near)),
        (("Beta", n, 3 * n), ("Beta", 2 * n * near, 6 * n)),
        (("Beta", 2, n), ("Beta", 3, 5 * n)),
        (("Beta", n, n), ("Beta", 1, 1)),
        (("Dirichlet", [n, 2, 2 * n]), ("Dirichlet", [4 * n, 0.5, 8 * n])),
        (("Poisson", n), ("Poisson", n * near)),
        (("Binomial", round(n), 0.3), ("Binomial", round(n), 0.3 * near)),
        (("Beta", n, n), ("Gamma", n, 2 * n)),
        (("InverseGamma", n, n), ("Gamma", 2 * n, 2 * n)),
        (("LogNormal", 0, n**-0.5), ("Gamma", n, n)),
    ]:
        yield kl(p, q)


def main() -> None:
    lines = [line for n in [17, 1001, 1e7, 1e14, 1e25] for line in facts(n)]
    (Path(__file__).parents[2] / "tests/api/prob/mpmath.txt").write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
