from pathlib import Path

from petseg.cli.common import Common, Output
from petseg.cli.evaluate import show


def run(*, output: Output = Path("petseg-demo"), seed: int = 0, common: Common = Common()) -> None:
    """Simulate a small scan, segment it, and score the result against the known organs.

    Args:
        output: The folder for the simulated scan, its truth and the results.
        seed: Draws another phantom.
    """
    from petseg import phantom
    from petseg._base.runtime import stage
    from petseg.api.evaluate import evaluate
    from petseg.api.segment import segment
    from petseg.io import outputs
    from petseg.io.images.nifti import write_frames
    from petseg.io.text.sidecar import write_json
    from petseg.store import derivatives
    from petseg.store.manual_work import protect

    outputs.check_free(output, "phantom", force=common.force)
    for base in derivatives.bases(output, "dseg.nii.gz"):
        if base.name.startswith("phantom_"):  # its scan is about to be replaced
            protect(base)
    with common.running():
        simulated = phantom.make(seed=seed)
        with stage("Simulating a scan"), outputs.staged(output, force=common.force) as scratch:
            scan, timing = simulated.scan, simulated.scan.require_timing("The demo")
            write_frames(scratch / "phantom_pet.nii.gz", scan.frames(), scan.grid, scan.n_frames)
            times = {"FrameTimesStart": timing.start.tolist(), "FrameDuration": timing.duration.tolist()}
            write_json(scratch / "phantom_pet.json", times | {"Units": scan.units})
            derivatives.write_segmentation(scratch / "phantom_truth", simulated.truth, simulated.scan.units)
            derivatives.write_curves(scratch / "phantom_truth", simulated.curves, {})
        result = segment(output / "phantom_pet.nii.gz")
        result.save(output, force=common.force)
    show(score for score in evaluate(result, simulated.truth) if score.selection == "three")
    common.tell(f"The simulated scan, its truth and {len(result.curves.labels)} segments are in {output}.")
    common.tell(f"Open {output / result.prefix}_report.html in a browser.")
