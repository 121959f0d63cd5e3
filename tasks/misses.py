"""The words for a figure that has missed its limit."""


def miss_text(value: float, limit: float, decimals: int) -> str:
    """`value` to so many decimals, or to as many more as it takes to show on which side of `limit` it lies."""
    side = int(value > limit) - int(value < limit)
    texts = (f"{value:.{places}f}" for places in range(decimals, 18))
    return next((text for text in texts if (float(text) - limit) * side > 1e-12 or not side), str(value))


def missed(value: float, limit: float, decimals: int, unit: str = "") -> str:
    """Such as `1.98 cm, under 2` or `6%, above 5%`. A narrow miss is never rounded to its limit."""
    value, limit = float(value), float(limit)
    bounds = (float(f"{limit:.{digits}g}") for digits in range(3, 18))
    bound = next(bound for bound in bounds if bound == limit or (value - bound) * (value - limit) > 0)
    side = "under" if value < limit else "above"
    return f"{miss_text(value, bound, decimals)}{unit}, {side} {bound:.15g}{unit if unit == '%' else ''}"
