"""Each region's fit, drawn over its data."""

from typing import Any

import numpy as np
from markupsafe import Markup

from petseg._base.arrays import Doubles
from petseg.kinetics.fits import Fit, Fits
from petseg.report import markup, text
from petseg.report.findings import Findings
from petseg.report.scales import Scale

__all__ = ["page", "section", "sentences"]

MOST_DRAWN = 100
"""Shared among the models. Further regions stand only in the table of parameters."""
_MOST_POINTS = 100

_NAMES = {
    "patlak": "Patlak's graphical analysis",
    "logan": "Logan's graphical analysis",
    "ma1": "multilinear analysis (MA1)",
    "reference-logan": "Logan's graphical analysis with a reference region",
    "srtm": "the simplified reference tissue model",
    "1tcm": "the one-tissue compartment model",
    "2tcm-irreversible": "the irreversible two-tissue compartment model",
    "2tcm": "the two-tissue compartment model",
    "auto": "the one-tissue, irreversible or reversible two-tissue compartment model, whichever had the lowest AIC",
}
_WIDTH, _HEIGHT = 250, 130
_AXES = {
    "patlak": ("∫Cp / Cp (min)", "C / Cp"),
    "logan": ("∫Cp / C (min)", "∫C / C (min)"),
    "ma1": ("∫Cp / C (min)", "∫C / C (min)"),
    "reference-logan": ("∫Cr / C (min)", "∫C / C (min)"),
}


def section(result: Findings) -> Markup | None:
    """The fits of every model, as a piece of the report in which each value is escaped."""
    return _section(list(result.fits.values())) if result.fits else None


def sentences(result: Findings) -> list[str]:
    """For the paragraph on methods."""
    return [
        f"The {'corrected ' if fits.corrected else ''}curves were fitted with {_NAMES[fits.model]}"
        + ("" if fits.options.t_star is None else f" from {text.figure(fits.options.t_star)} min")
        + (f", with blood from {fits.source}." if fits.options.needs_blood else f", with {fits.source} as reference.")
        for fits in result.fits.values()
    ]


def page(fits: Fits, name: str) -> str:
    """A report of one model's fits alone."""
    facts = {"Model": fits.model, "Input": fits.source, "Regions fitted": f"{len(fits.fitted)} of {len(fits)}"}
    body = _section([fits])
    return markup.render("section.html", name=name, facts=facts, warnings=fits.warnings, section=body, data={})


def _section(every: list[Fits]) -> Markup:
    models, most = [], MOST_DRAWN // len(every)
    for fits in every:
        named_first = sorted(fits.regions, key=lambda fit: fit.name.startswith("segment_"))
        cards = [_card(fit, fits) for fit in [fit for fit in named_first if fit.model][:most]]
        unfitted = [fit for fit in named_first if not fit.model][: 2 * most]
        unshown = len(fits) - len(cards) - len(unfitted)
        models.append({"fits": fits, "cards": cards, "unfitted": unfitted, "unshown": unshown})
    return Markup(markup.render("fits.html", models=models, width=_WIDTH, height=_HEIGHT))


def _card(fit: Fit, fits: Fits) -> dict[str, Any]:
    if line := fit.line:
        x, y, titles = line.x, line.y, _AXES[fits.model]
        used = line.used & np.isfinite(x + y)  # MA1 also uses frames without activity, which have no point
        model_x = np.array([0, x[used].max()])
        model_y = line.intercept + line.slope * model_x
        across = Scale(x[used], is_root=False)
    else:
        x, y, model_y = (np.asarray(values) for values in (fit.minutes, fit.measured, fit.predicted))
        used, model_x, titles = np.ones(len(x), bool), x, ("minutes, on a square-root scale", fits.units or "activity")
        across = Scale(x, is_root=True)
    up = Scale(np.concatenate([y[used], model_y[-1:] if line else model_y]), is_root=False)

    def placed(x: Doubles, y: Doubles) -> list[str]:
        points = np.column_stack([_WIDTH * across.share(x), _HEIGHT * (1 - up.share(y))])
        return [f"{left:.1f},{top:.1f}" for left, top in points[:: 1 + len(points) // _MOST_POINTS]]

    is_early = ~used & np.isfinite(x + y)
    return {
        "fit": fit,
        "parameters": [(name, unit) for name, unit in fits.parameters.items() if name in fit.values],
        "used": placed(x[used], y[used]),
        "early": placed(x[is_early], y[is_early]),
        "model": " ".join(placed(model_x, model_y)),
        "x_ticks": [(round(_WIDTH * share, 1), value) for share, value in across.ticks()],
        "y_ticks": [(round(_HEIGHT * (1 - share), 1), value) for share, value in up.ticks()],
        "titles": titles,
    }
