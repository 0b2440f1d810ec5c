"""Prints the coefficients of erfinv in device/cpu/simd/special_functions-inl.h, and the error of their polynomial.

Run it with `$(tools/environment scipy)/bin/python`.
"""

import mpmath

TERMS = 36


def scaled_erfinv(t: mpmath.mpf) -> mpmath.mpf:
    """erfinv(x) / (x sqrt(q)), where q = 9 - log(1 - x^2) and t = 22.5 / q - 1.5."""
    q = 22.5 / (t + 1.5)
    x = mpmath.sqrt(-mpmath.expm1(9 - q))
    return mpmath.erfinv(x) / (x * mpmath.sqrt(q)) if x else mpmath.sqrt(mpmath.pi / q) / 2


def main() -> None:
    mpmath.mp.dps = 60
    last = 1 - mpmath.mpf(2) ** -53
    lowest = 22.5 / (9 - mpmath.log(1 - last**2)) - 1.5
    coefficients, error = mpmath.chebyfit(scaled_erfinv, [lowest, 1], TERMS, error=True, asc=False)
    print(", ".join(repr(float(coefficient)) for coefficient in coefficients))
    print("error:", mpmath.nstr(error, 2))


if __name__ == "__main__":
    main()
