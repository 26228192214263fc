"""A result as one image, for a notebook or a slide."""

from PIL import Image, ImageDraw, ImageFont

from petseg.report import markup
from petseg.report.findings import Findings
from petseg.report.scene import Panel, Scene, ruler_mm

_MARGIN = 26
_INK = "#c9d1dc"


def picture(result: Findings, *, dpi: float = 110, only_organs: bool = False) -> Image.Image:
    """The scan, its organs and their curves, with a legend. `.save("a.png")` writes it.

    Args:
        result: From `petseg.segment` or `petseg.load`.
        dpi: Pixels to an inch. The picture is 12 inches wide.
        only_organs: Leave out the outlines of the hot spots.
    """
    from petseg.report import drawing

    return drawing.poster(result, dpi, only_organs=only_organs)


def png(result: Findings) -> bytes:
    return markup.encoded(picture(result), "png", compress_level=3)


def thumbnail(result: Findings) -> str:
    """The organs over the scan, from the front and the side, as a data URL."""
    scene = Scene(result, 30_000, only_organs=True)
    return markup.jpeg(_side_by_side([scene.glass(view) for view in scene.views]), 14_000)


def _side_by_side(panels: list[Panel]) -> Image.Image:
    """Panels of one scale in a row, with their sides and a scale bar."""
    height = max(panel.image.height for panel in panels)
    widths = [max(panel.image.width, 70) for panel in panels]
    sheet = Image.new("RGB", (sum(widths) + 8 * (len(panels) + 1), height + 2 * _MARGIN))
    draw, font, left = ImageDraw.Draw(sheet), ImageFont.load_default(13), 8
    for panel, width in zip(panels, widths, strict=True):
        sheet.paste(panel.image, (left + (width - panel.image.width) // 2, _MARGIN))
        draw.text((left + 8, 7), panel.sides[0], _INK, font, "la")
        draw.text((left + width - 8, 7), panel.sides[1], _INK, font, "ra")
        left += width + 8
    mm = ruler_mm(panels[0].size_mm[0])
    bottom, length = height + 2 * _MARGIN - 6, mm * panels[0].image.width / panels[0].size_mm[0]
    draw.line((12, bottom, 12 + length, bottom), _INK, 2)
    draw.text((12, bottom - 4), f"{mm:g} mm", _INK, font, "ld")
    return sheet
