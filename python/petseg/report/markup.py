"""What the pages share: their templates, and images inside them."""

from base64 import b64encode
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from PIL import Image

from petseg._base.wording import counted
from petseg._core import __version__
from petseg.report import text


def render(template: str, **values: Any) -> str:
    """A page in which every value is escaped."""
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": text.figure, "counted": counted, "shortened": text.shortened}
    environment.tests["placeholder"] = lambda name: name.startswith("segment_")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    # Styles and scripts are copied, since compiling them as templates would only take time.
    environment.globals["source"] = lambda name: loader.get_source(environment, name)[0]
    return environment


def script_json(value: Any) -> str:
    """JSON that cannot close the script element in which it stands."""
    return str(htmlsafe_json_dumps(value, separators=(",", ":")))


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def png(image: Image.Image) -> str:
    return address(encoded(image, "png", compress_level=3), "png")


def jpeg(image: Image.Image, most_bytes: int = 110_000) -> str:
    """Scattered clusters compress badly, and lose quality rather than swell the page."""
    for quality in (90, 70, 40, 15):
        if len(content := encoded(image, "jpeg", quality=quality, subsampling=0)) <= most_bytes:
            break
    return address(content, "jpeg")
