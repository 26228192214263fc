"""Simulated dynamic scans whose organs and curves are known."""

from petseg.phantom.ellipsoids import TISSUES, Tissue, make
from petseg.phantom.rat import rodent
from petseg.phantom.scanner import Phantom

__all__ = ["TISSUES", "Phantom", "Tissue", "make", "rodent"]
