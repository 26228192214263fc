"""What a series says of its units, its tracer and its subject."""

from typing import Any

from petseg.io.images.dicom.slices import Slice, number
from petseg.io.images.stored import tracer_facts
from petseg.model.scan import Subject

_UNITS = {"BQML": "Bq/mL", "CNTS": "counts", "CPS": "counts/s", "CM2ML": "cm2/mL{SUVbsa}", "US": None}
_SUV_TYPES = {"LBM": "SUVlbm", "LBMJAMES128": "SUVlbm(James128)", "LBMJANMA": "SUVlbm(Janma)", "IBW": "SUVibw"}
_COPIED = {
    "Manufacturer": "Manufacturer",
    "ManufacturersModelName": "ManufacturerModelName",
    "BodyPart": "BodyPartExamined",
    "TracerName": "Radiopharmaceutical",
    "ReconMethodName": "ReconstructionMethod",
    "ReconFilterType": "ConvolutionKernel",
    "AttenuationCorrection": "AttenuationCorrectionMethod",
}


def units(attributes: dict[str, str], image: Slice) -> tuple[str | None, str]:
    """The units of the values, and the private tag that must multiply them for that, if any."""
    if image.ranges:
        return image.ranges[0].units.replace("/ml", "/mL"), ""
    stated = (attributes.get("Units") or attributes.get("RescaleType", "")).upper()
    if stated == "CNTS" and "PHILIPS" in attributes.get("Manufacturer", "").upper():
        for tag, meaning in (("PhilipsActivityScale", "Bq/mL"), ("PhilipsSUVScale", "g/mL")):
            if number(getattr(image.tags, tag)) > 0:
                return meaning, tag
    if stated == "GML":
        kind = attributes.get("SUVType") or "BW"
        return "g/mL" if kind == "BW" else f"g/mL{{{_SUV_TYPES.get(kind, 'SUV' + kind.lower())}}}", ""
    return _UNITS.get(stated, stated), ""


def tracer(attributes: dict[str, str]) -> dict[str, Any]:
    dose = number(attributes.get("RadionuclideTotalDose"))
    # Classic files should have Bq and enhanced ones MBq, and both are found with the other. No dose is near the limit.
    dose_bq = dose * 1e6 if dose < 1e4 else dose
    return tracer_facts(attributes.get("Radionuclide", ""), number(attributes.get("RadionuclideHalfLife")), dose_bq)


def acquisition(attributes: dict[str, str]) -> dict[str, Any]:
    return {key: attributes[keyword] for key, keyword in _COPIED.items() if attributes.get(keyword)} | tracer(
        attributes
    )


def subject(attributes: dict[str, str]) -> Subject:
    """Grams and centimetres, typed where kilograms and metres belong, are told by their size."""
    weight, height = number(attributes.get("PatientWeight")), number(attributes.get("PatientSize"))
    return Subject(
        weight / (1000 if weight >= 1000 else 1) if weight > 0 else None,
        height / (100 if height > 3 else 1) if height > 0 else None,
        attributes.get("PatientSex") or None,
    )
