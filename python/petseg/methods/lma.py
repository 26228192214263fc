"""Local Means Analysis as a method, and as the source of other methods' parcels."""

from petseg import lma
from petseg.methods.clustering.preprocessing import BODIES
from petseg.methods.kinds import OnImage, Outcome, Task
from petseg.model.settings import choose


def _run(task: Task) -> Outcome:
    mask, body = task.mask, task.settings.body if task.mask is None else "given"
    # The analysis finds the usual body itself, in a pass that it needs anyway.
    if mask is None and body not in (None, "auto"):
        mask = choose(BODIES, "body", body)(task.scan)
    hierarchy = lma.analyse(task.scan, mask, task.anatomy, task.settings.segments or 0)
    segments = task.settings.segments or hierarchy.default
    return Outcome(*hierarchy.cut(segments), chosen={"segments": segments, "body": body}, hierarchy=hierarchy)


LMA = OnImage(_run, {"segments": None, "body": None})
