"""What the contrasts show and what they rule out, in sentences."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..stats import Estimate
from .contrasts import LEVEL, Contrast, excluded_differences
from .figures import figure
from .wording import listed, number, rounded_up, to_uncertainty

Arms = Mapping[str, Mapping[str, Estimate]]  # by arm and measure
_NAMED = 3  # more measures than this are counted, and not named


def state_verdict(arms: Arms, contrasts: Sequence[Contrast]) -> list[str]:
    """The conclusion comes first."""
    if len(arms) == 1:
        ((arm, figures),) = arms.items()
        means = {figure(name): to_uncertainty(v.mean, v.high - v.mean) for name, v in figures.items() if v.seeds}
        found = [f"a {own.words} of {own.with_unit(mean)}" for own, mean in means.items()]
        return [f"There is one arm, {arm}, so nothing is compared.", *([f"It has {listed(found)}."] if found else [])]
    if not any(contrast.difference.seeds > 1 for contrast in contrasts):
        return ["The seeds cannot tell the arms apart: that takes at least two per arm, each with final figures."]
    tested = [contrast for contrast in contrasts if contrast.difference.seeds > 1]
    clear = [contrast for contrast in tested if contrast.p_adjusted < LEVEL]
    differing, rest = _words(clear), [words for words in _words(tested) if words not in _words(clear)]
    lines = [f"The arms differ in {listed(differing)}.", *(_sentence(arms, c) for c in clear)] if clear else []
    if rest:
        counted = f"any of the {'other ' * bool(clear)}{len(rest)} measures"
        named = counted if len(rest) > _NAMED else listed(rest, "or")
        lines.append(f"The seeds cannot tell the arms apart in {named}.")
    if bounds := [_bound(arms, name, bound) for name, bound in excluded_differences(contrasts).items()]:
        lines.append(f"Where they cannot tell, their 95% intervals exclude a difference of over {listed(bounds)}.")
    for name in dict.fromkeys(contrast.figure for contrast in tested):
        if all(math.isnan(contrast.p_value) for contrast in tested if contrast.figure == name):
            value = figure(name).with_unit(number(next(arms[c.arm][name].mean for c in tested if c.figure == name)))
            lines.append(f"All compared seeds have the same {figure(name).words}, {value}.")
    hints = [contrast for contrast in tested if contrast.p_value < LEVEL <= contrast.p_adjusted]
    count = sum(math.isfinite(contrast.p_value) for contrast in tested)
    return lines + [f"Perhaps chance, among {count} comparisons: {_sentence(arms, c)}" for c in hints]


def _words(contrasts: Sequence[Contrast]) -> list[str]:
    return list(dict.fromkeys(figure(contrast.figure).words for contrast in contrasts))


def _sentence(arms: Arms, contrast: Contrast) -> str:
    own, uncertainty = figure(contrast.figure), contrast.difference.high - contrast.difference.mean
    means = (arms[arm][contrast.figure].mean for arm in (contrast.arm, contrast.baseline))
    return (
        f"{contrast.arm} has a {'higher' if contrast.difference.mean > 0 else 'lower'} {own.words} than "
        f"{contrast.baseline}: {own.with_unit(' against '.join(to_uncertainty(mean, uncertainty) for mean in means))}."
    )


def _bound(arms: Arms, name: str, bound: float) -> str:
    """Such as "0.31 m/s (13%) in push margin". The share is of the arms' mean, where the figure has a natural zero."""
    own, mean = figure(name), float(np.nanmean([figures[name].mean for figures in arms.values()]))
    share = f" ({math.ceil(100 * bound / mean):,}%)" if own.better and mean > 0 else ""
    return f"{own.with_unit(rounded_up(bound))}{share} in {own.words}"
