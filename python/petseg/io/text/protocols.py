"""Protocols: the settings of a run as a TOML file, to repeat it on other scans."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from petseg._base.wording import suggestion
from petseg._core import PetsegError
from petseg.io import outputs
from petseg.io.paths import names_file
from petseg.io.reading import KINDS, Reading
from petseg.io.text.classes import load_classes
from petseg.io.text.tables import plain_key, read_text
from petseg.io.text.timing_files import load_timing
from petseg.model.settings import Settings, SettingsError
from petseg.pvc.options import Options

FORMAT_VERSION = 1

_READING: dict[str, Any] = {"frames": str} | KINDS
_STEPS = ("denoise", "scale", "reduce")
_PER_SCAN = ("mask", "anatomy", "referencemask", "weight", "dose")


@dataclass(frozen=True)
class Protocol(Reading):
    """How to read and segment scans. It names no file, so that it can be shared.

    Attributes:
        settings: How to segment.
        frames: As in `load_scan`. The fields of `Reading`, such as `series`, are given by keyword.

    Example:
        >>> petseg.Protocol(petseg.Settings(segments=40, fwhm=1.9)).save("rats.toml")
        >>> petseg.segment("rat_pet.nii.gz", protocol="rats.toml")
    """

    settings: Settings = field(default_factory=Settings)
    frames: str | None = None

    @classmethod
    def load(cls, source: "Protocol | str | Path | None") -> "Protocol":
        """Read a TOML file whose keys are the options of `petseg segment`. Paths in it count from its folder."""
        if source is None or isinstance(source, Protocol):
            return source or cls()
        import tomllib

        path = Path(source).expanduser()
        try:
            values = _checked(tomllib.loads(read_text(path)))
            for key in ("classes", "frames"):
                if isinstance(values.get(key), str) and (key == "classes" or names_file(path.parent, values[key])):
                    values[key] = str(path.parent / values[key])
            return cls().overridden(**values)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(f'{path.name} is not TOML: {error}. Write lines like method = "lma".') from None
        except SettingsError as error:
            raise SettingsError(f"{path.name}: {error}") from None

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments for `load_scan`."""
        return {name: getattr(self, name) for name in _READING}

    def overridden(self, **values: Any) -> "Protocol":
        """With other values for any of its own fields or its settings'. None changes nothing."""
        given = {name: value for name, value in values.items() if value is not None}
        reading = {name: given.pop(name) for name in _READING if name in given}
        return replace(self, settings=self.settings.updated(**given), **reading)

    def plain(self) -> dict[str, Any]:
        """Its values as JSON or TOML holds them, with the content of any file that they name in place of the name."""
        values = self.settings.given() | {name: value for name, value in self.reading.items() if value is not None}
        if own := [name for name, value in self.settings.record().items() if value == "custom"]:
            raise SettingsError(f"A protocol cannot hold your own object as {own[0]}. Choose one by its name.")
        timing = None if self.frames is None else load_timing(self.frames)
        if correction := Options.from_settings(self.settings):
            values |= correction.as_settings()
        if timing:
            values["frames"] = str(timing)
        if "classes" in values:
            values["classes"] = load_classes(values["classes"], timing).plain()
        return values

    def text(self) -> str:
        import tomli_w

        return "# A petseg protocol.\n" + tomli_w.dumps({"format_version": FORMAT_VERSION} | self.plain())

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the TOML file. `force` overwrites an earlier one."""
        path = Path(path).expanduser()
        with outputs.staged(path.parent, force=force) as scratch:
            (scratch / path.name).write_text(self.text(), "utf-8", newline="\n")


def _checked(content: dict[str, Any]) -> dict[str, Any]:
    """Under their names in Python, whatever their case and hyphens."""
    kinds = {setting.name: setting.type for setting in fields(Settings)} | _READING | {"format_version": int}
    names = {plain_key(name): name for name in kinds}
    values: dict[str, Any] = {}
    if not content:
        raise SettingsError('It holds no settings. For the defaults, write method = "lma" or leave --protocol out.')
    for key, value in content.items():
        if (name := names.get(plain_key(key))) is None:
            raise SettingsError(f"There is no setting {key!r}. {_advice(key, value, list(kinds))}")
        if name in values:
            raise SettingsError(f"{name} is given twice. Remove one.")
        wanted = _READING.get(name, str if kinds[name] == str | None or name in _STEPS else object)
        is_flag = kinds[name] in (bool, bool | None)
        if is_flag and not isinstance(value, bool):
            raise SettingsError(f"Cannot use {name} = {value!r}. Write true or false, without quotes.")
        if not isinstance(value, wanted) or (isinstance(value, bool) and not is_flag) or value == "":
            raise SettingsError(f"Cannot use {name} = {value!r}. Write it as on the command line, and text in quotes.")
        values[name] = str(value) if name == "series" else value
    if (version := values.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise PetsegError(f"The protocol has format version {version}, and this petseg reads {FORMAT_VERSION}.")
    return values


def _advice(key: str, value: Any, names: list[str]) -> str:
    if plain_key(key) in _PER_SCAN:
        return "It belongs to one scan: give it on the command line, or in the table of scans."
    if isinstance(value, dict):
        return f"Remove the line [{key}]: settings stand at the top level."
    return suggestion(key, names, f"Choose from {', '.join(names)}.")
