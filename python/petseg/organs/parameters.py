"""The constants of the search for organs. Lengths are a person's: a smaller subject is enlarged to match."""

from dataclasses import dataclass

__all__ = ["Parameters"]


@dataclass(frozen=True)
class Parameters:
    """One set serves every tracer and both species."""

    coarse_mm: float = 8.0
    fine_mm: float = 4.0
    offset: float = 0.3
    favour_hot: float = 2.5
    strain: float = 0.002
    stiffness: float = 2.0
    node_mm: float = 24.0
    schedule: tuple[tuple[float, int], ...] = ((12, 5), (8, 5), (5, 4))
    least_spread: float = 0.06
    trust: float = 0.8
    leak: float = 0.08
    implausible: float = 0.05
    border_prior: float = 4.0
    border_contrast: float = 0.15
    border_rounds: int = 3
    urine_level: float = 0.4
    seek: bool = True
    side_margin: float = 0.02
