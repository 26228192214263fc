"""Which kinetic model is fitted, and how."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from petseg._base.units import number
from petseg._base.wording import suggestion
from petseg.model.settings import SettingsError

__all__ = ["COMPARTMENTAL", "GRAPHICAL", "MODELS", "WITH_REFERENCE", "Model", "Options"]

Model = Literal["patlak", "logan", "ma1", "1tcm", "2tcm-irreversible", "2tcm", "reference-logan", "srtm", "auto"]

MODELS: tuple[str, ...] = get_args(Model)
COMPARTMENTAL = ("1tcm", "2tcm-irreversible", "2tcm")
GRAPHICAL = ("patlak", "logan", "ma1", "reference-logan")
WITH_REFERENCE = ("reference-logan", "srtm")


@dataclass(frozen=True)
class Options:
    """A kinetic model with its settings.

    Attributes:
        model: One of `MODELS`. "auto" takes the compartment model with the lowest AIC for each curve.
        t_star: Graphical models use the frames whose middle is this many minutes after the injection, or later.
            None: a third of the time to the scan's end,
            or the start of the last three frames if that is earlier.
        reference: The name or number of the reference region. None: that of supervised clustering.
        blood_volume: Fix vB, from 0 to 0.95. None: compartment models fit it, and graphical models take 0.
        delay: Fix the seconds by which tissue lags behind the blood curve. None: fitted or 0, like `blood_volume`.
        reference_k2: The reference's efflux rate k2' per minute, for "reference-logan". None: its term is left out.
        subject: Which of several animals to fit. None: each, with the blood in its own image.
    """

    model: str
    t_star: float | None = None
    reference: str | None = None
    blood_volume: float | None = None
    delay: float | None = None
    reference_k2: float | None = None
    subject: str | None = None

    def __post_init__(self) -> None:
        spellings = {model.replace("-", ""): model for model in MODELS}
        if (model := spellings.get(re.sub(r"[-_ ]", "", str(self.model).lower()))) is None:
            raise SettingsError(f"There is no model {self.model!r}. {suggestion(self.model, MODELS)}")
        object.__setattr__(self, "model", model)
        for name in ("reference", "subject"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(given))
        with_blood = tuple(model for model in MODELS if model not in WITH_REFERENCE)
        self._check_applies("reference", WITH_REFERENCE)
        self._check_number("t_star", GRAPHICAL, 0, 1e6, "minutes after the injection, such as 20")
        self._check_number("blood_volume", with_blood, 0, 0.95, "a fraction from 0 to 0.95, such as 0.05")
        self._check_number("delay", with_blood, -600, 600, "seconds from -600 to 600")
        self._check_number("reference_k2", ("reference-logan",), 1e-4, 100, "a rate per minute, such as 0.15")

    @property
    def needs_blood(self) -> bool:
        return self.model not in WITH_REFERENCE

    @property
    def candidates(self) -> tuple[str, ...]:
        """The models that are fitted, from the simplest."""
        return COMPARTMENTAL if self.model == "auto" else (self.model,)

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that are not fitted, with their values."""
        return {name: value for name, value in (("vB", self.blood_volume), ("delay", self.delay)) if value is not None}

    def given(self) -> dict[str, Any]:
        """The attributes that are set."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def _check_applies(self, name: str, models: tuple[str, ...]) -> None:
        if getattr(self, name) is not None and self.model not in models:
            raise SettingsError(
                f"--{name.replace('_', '-')} is for {', '.join(models)}, not for {self.model}. Leave it out."
            )

    def _check_number(self, name: str, models: tuple[str, ...], lowest: float, highest: float, wanted: str) -> None:
        if (given := getattr(self, name)) is None:
            return
        self._check_applies(name, models)
        if (value := number(given)) is None or not lowest <= value <= highest:
            raise SettingsError(f"Cannot use --{name.replace('_', '-')} {given}. Give {wanted}.")
        object.__setattr__(self, name, value)
