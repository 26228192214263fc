"""Simulated dynamic scans whose organs and curves are known: the demo's, the tests' and the benchmarks' input."""

from petseg.phantom.ellipsoids import TISSUES, Phantom, Tissue, make

__all__ = ["TISSUES", "Phantom", "Tissue", "make"]
