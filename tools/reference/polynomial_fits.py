"""Prints the coefficients of the polynomials in device/cpu/simd/*_functions-inl.h, the highest first, and their errors.

Run it with `$(tools/environment scipy)/bin/python`.
"""

from collections.abc import Callable
from functools import partial

import mpmath
import numpy as np
from mpmath import mpf

Function = Callable[[mpf], mpf]


def show(name: str, function: Function, low: float, high: float, terms: int) -> None:
    coefficients, error = mpmath.chebyfit(function, [low, high], terms, error=True, asc=False)
    print(name, "error", mpmath.nstr(error, 2), ":", ", ".join(repr(float(c)) for c in coefficients))


def show_weighted(name: str, function: Function, weight: Function, high: float, terms: int) -> None:
    """Minimises the largest weighted error from 0 to `high`, by Lawson's reweighted least squares."""
    points = np.linspace(high / 4000, high, 4000)
    weights, values = (np.array([float(f(mpf(x))) for x in points]) for f in (weight, function))
    powers, emphasis = np.vander(points, terms), np.ones_like(points)
    for _ in range(200):
        scale = weights * np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(powers * scale[:, None], values * scale)[0]
        errors = abs(powers @ coefficients - values) * weights
        emphasis *= errors / errors.mean()
    print(name, f"error {errors.max():.2g} :", ", ".join(repr(float(c)) for c in coefficients))


def scaled_erfinv(t: mpf) -> mpf:
    """erfinv(x) / (x sqrt(q)), where q = 9 - log(1 - x^2) and t = 22.5 / q - 1.5."""
    q = 22.5 / (t + 1.5)
    x = mpmath.sqrt(-mpmath.expm1(9 - q))
    return mpmath.erfinv(x) / (x * mpmath.sqrt(q)) if x else mpmath.sqrt(mpmath.pi / q) / 2


def central_erfinv(t: mpf) -> mpf:
    """erfinv(x) / x, where t = -log(1 - x^2) - 3."""
    x = mpmath.sqrt(-mpmath.expm1(-3 - t))
    return mpmath.erfinv(x) / x if x else mpmath.sqrt(mpmath.pi) / 2


def central_erf(square: mpf) -> mpf:
    """erf(x) / x - 1."""
    return mpmath.hyp1f1(0.5, 1.5, -square) * 2 / mpmath.sqrt(mpmath.pi) - 1


def scaled_erfc(centre: float, t: mpf) -> mpf:
    """erfc(x) exp(x^2) (1 + 2x) - 5/4, where t = (x - centre) / (x + centre)."""
    x = centre * (1 + t) / (1 - t)
    return mpmath.erfc(x) * mpmath.exp(x * x) * (1 + 2 * x) - 1.25


def main() -> None:
    mpmath.mp.dps = 60
    show("exp, f64", lambda r: mpmath.hyp1f1(1, 3, r) / 2, -0.3467, 0.3467, 11)
    for dtype, terms in ("f32", 10), ("f64", 21):
        show(f"log, {dtype}", lambda f: -mpmath.hyp2f1(1, 2, 3, -f) / 2, -1 / 3, 1 / 3, terms)
    show("erf, f32", central_erf, 0, 1, 7)
    show("erf, f64", central_erf, 0, 0.25, 9)
    show_weighted("fast_erf", lambda x: mpmath.log(mpmath.erfc(x)) / x, lambda x: x * mpmath.erfc(x), 4, 8)
    show("erfc, f32", partial(scaled_erfc, 2), -0.6, 0.64, 11)
    show("erfc, f64", partial(scaled_erfc, 4), -7 / 9, 0.737, 23)
    show("erfinv, f32", central_erfinv, -3, 3, 11)
    last = 1 - mpf(2) ** -53
    show("erfinv, f64", scaled_erfinv, 22.5 / (9 - mpmath.log(1 - last**2)) - 1.5, 1, 36)


if __name__ == "__main__":
    main()
