"""Local Means Analysis as a method."""

from petseg import lma
from petseg.bodies import Bodies
from petseg.lma import parcels
from petseg.methods.kinds import OnImage, Outcome, Task
from petseg.model.settings import Settings


def _begin(bodies: Bodies, settings: Settings) -> parcels.Draft:
    return parcels.draft(bodies, settings.segments or 0)


def _run(task: Task) -> Outcome:
    hierarchy = lma.build(task.scan, task.pooled, task.zones, task.settings.segments or 0, draft=task.begun)
    segments = task.settings.segments or hierarchy.default
    runs, totals, names, colors, columns = hierarchy.level(segments)
    chosen = {"segments": segments}
    return Outcome(runs, totals, names, chosen, hierarchy=hierarchy, colors=colors, columns=columns)


LMA = OnImage(
    _run, {"segments": None, "body": None, "drop_frames": None, "with_anatomy": None, "organs": True}, begin=_begin
)
