"""Every feature through the command line and Python, beside a peer and the time just to read the file.

    python benchmarks/speed.py                                 the four tables
    python benchmarks/speed.py --sizes rat --features segment pvc "method-*" --tables features

The scans are simulated from a new seed, which is printed. "CLI" and peers that are scripts are whole processes;
"Python" is the same work from the same file, with petseg already imported. Slow peers and kernels leave out the larger
sizes unless --everything is given. Full size takes about twenty minutes, and needs 12 GB in the temporary folder.
"""

import argparse
import compileall
import secrets
import shlex
import shutil
import sys
import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from harness import PETSEG, process, seconds, table
from pvc import scipy_gtm
from reading import floor

import petseg
from petseg._base import runtime
from petseg.methods import METHODS


class Size(NamedTuple):
    shape: tuple[int, int, int]
    frames: int
    voxel_mm: float
    fill: float
    segments: int
    points: tuple[int, int]  # voxels by features, for the clusterers alone


SIZES = {
    "tiny": Size((32, 24, 64), 13, 2.0, 0.8, 12, (20_000, 13)),
    "rat": Size((128, 128, 159), 51, 0.8, 0.5, 26, (280_000, 51)),
    "full": Size((440, 440, 354), 13, 1.65, 0.4, 150, (1_500_000, 13)),
}
BLOOD = 8  # the phantom's label
ALL, SMALL, TINY = tuple(SIZES), ("tiny", "rat"), ("tiny",)


class Files:
    """A simulated scan with its truth. The other inputs are made when they are first needed."""

    def __init__(self, folder, size, seed):
        made = petseg.phantom.make(size.shape, size.frames, voxel_mm=size.voxel_mm, fill=size.fill, seed=seed)
        self.folder, self.out, self.fwhm, self.segments = folder, folder / "out", 2 * size.voxel_mm, size.segments
        self.scan, self.truth = folder / "cohort" / "a_pet.nii", folder / "truth.nii.gz"
        petseg.convert(made.scan, self.scan)
        petseg.io.write_labels(self.truth, made.truth.labels, made.scan.grid)
        rows = (f"{index}\t{name}\n" for index, name in made.truth.names.items())
        self.blood = folder / "a_blood.tsv"
        samples = np.column_stack([made.scan.timing.middle, made.curves["blood"]])
        np.savetxt(self.blood, samples, delimiter="\t", header="time\twhole_blood_radioactivity", comments="")
        self.blood.with_suffix(".json").write_text('{"whole_blood_radioactivity": {"Units": "Bq/mL"}}')
        (folder / "truth.tsv").write_text("index\tname\n" + "".join(rows))

    def __getitem__(self, name):
        return shlex.quote(str(getattr(self, name)))

    @cached_property
    def gz(self):
        petseg.convert(self.scan, self.folder / "a_pet.nii.gz")
        return self.folder / "a_pet.nii.gz"

    @cached_property
    def result(self):
        petseg.segment(self.scan, report=False).save(self.folder / "result")
        return self.folder / "result"

    @cached_property
    def labels(self):
        return next(self.result.glob("*_dseg.nii.gz"))

    @cached_property
    def classes(self):
        found = petseg.make_classes([self.scan], [self.truth], use=["muscle", "brain", "liver", "blood"])
        petseg.io.write_classes(self.folder / "classes.tsv", found)
        return self.folder / "classes.tsv"


def script(code):
    """A peer that is a whole process. It gets the scan, the labels, a place to write and a cluster count."""
    start = "import sys, nibabel, numpy as np; scan, truth, out, k = sys.argv[1:]\n"
    command = sys.executable, "-c", start + code
    return cache(lambda f, scan: process(*command, scan, f.truth, f.out / "peer", f["segments"]).seconds)


NIBABEL_INFO = script("print(nibabel.load(scan).header)")
NIBABEL_GZIP = script("nibabel.save(nibabel.load(scan), out + '.nii.gz')")
NIBABEL_TACS = script("""
proxy, labels = nibabel.load(scan, keep_file_open=True).dataobj, np.asarray(nibabel.load(truth).dataobj).ravel("F")
inside = np.flatnonzero(labels); labels = labels[inside].astype(np.intp)
np.savetxt(out, [np.bincount(labels, proxy[..., t].ravel("F")[inside]) for t in range(proxy.shape[3])])""")
PUBLISHED = script("""
from scipy import ndimage, stats
from sklearn import cluster, decomposition, pipeline
frames = nibabel.load(scan).get_fdata(dtype="f4").T
body = frames.sum(axis=0) > frames.sum(axis=0).mean()
curves = stats.zscore(ndimage.gaussian_filter(frames, 1, output=frames)[:, body].T)
labels = body.astype("u1")
labels[body] += pipeline.make_pipeline(decomposition.PCA(5), cluster.KMeans(int(k))).fit_predict(curves).astype("u1")
nibabel.save(nibabel.Nifti1Image(labels.T, None), out + ".nii.gz")""")


def scipy_correction(f, path):
    scan, labels = petseg.io.load_scan(path), petseg.io.load_labels(f.truth).labels
    sigma = f.fwhm * petseg.filters.SIGMA_PER_FWHM / scan.grid.voxel_mm[::-1]
    return seconds(lambda: scipy_gtm((frame.T for frame in scan.frames()), labels.T, sigma), 1)


class Peer(NamedTuple):
    name: str = ""
    time: Callable | None = None
    sizes: tuple[str, ...] = ()
    whole_process: bool = True


class Feature(NamedTuple):
    """A command, with attributes of `Files` in braces, and the same work in Python."""

    command: str
    call: Callable
    peer: Peer = Peer()


def segmenting(scan="scan", peer=Peer(), report=False, **options):  # noqa: B008 - a tuple
    """An option that is True takes its value from `Files`."""

    def call(f):
        given = {name: getattr(f, name) if value is True else value for name, value in options.items()}
        petseg.segment(getattr(f, scan), report=report, **given).save(f.out)

    flags = (f"--{name} {{{name}}}" if value is True else f"--{name} {value}" for name, value in options.items())
    command = f"segment {{{scan}}} -o {{out}} --{'' if report else 'no-'}report {' '.join(flags)}"
    return Feature(command, call, peer)


def correcting(method, **others):
    command = f"pvc {{scan}} {{truth}} --fwhm {{fwhm}} --method {method} -o {{out}}"
    return Feature(command, lambda f: petseg.correct(f.scan, f.truth, f.fwhm, method=method), **others)


def fitting(model, maps=False):
    command = f"fit {{result}} --model {model} --blood {{blood}} -o {{out}} {'--maps --scan {scan}' * maps}"
    return Feature(
        command,
        lambda f: petseg.fit(f.result, model, blood=f.blood, maps=maps, scan=f.scan if maps else None).save(f.out),
    )


BASELINE = Peer("published k-means pipeline", PUBLISHED, SMALL)
TACS = Peer("nibabel and NumPy", NIBABEL_TACS, ALL)
FEATURES = {
    "info": Feature("info {scan}", lambda f: petseg.info(f.scan), Peer("nibabel", NIBABEL_INFO, ALL)),
    "convert": Feature(
        "convert {scan} -o {out}/a.nii.gz",
        lambda f: petseg.convert(f.scan, f.out / "a.nii.gz"),
        Peer("nibabel", NIBABEL_GZIP, SMALL),
    ),
    "segment": segmenting(peer=BASELINE),
    "segment-gz": segmenting("gz", BASELINE),
    "report": segmenting(report=True),
    "anatomy": Feature(
        "segment {scan} --anatomy {truth} -o {out} --no-report",
        lambda f: petseg.segment(f.scan, anatomy=f.truth, report=False).save(f.out),
    ),
    "preset": segmenting(peer=BASELINE, preset="jaakkola", method="kmeans", segments=True),
    "tacs": Feature("tacs {scan} {truth} -o {out}", lambda f: petseg.tacs(f.scan, f.truth), TACS),
    "tacs-gz": Feature("tacs {gz} {truth} -o {out}", lambda f: petseg.tacs(f.gz, f.truth), TACS),
    "pvc": correcting("gtm", peer=Peer("SciPy, beside Python", scipy_correction, SMALL, False)),
    **{f"pvc-{method}": correcting(method) for method in ("sgtm", "rbv", "yang")},
    "input-function": Feature(
        "input-function {scan} --fwhm {fwhm} --region {truth} --label 8 --samples {blood} -o {out}",
        lambda f: petseg.blood(f.scan, f.fwhm, region=f.truth, label=BLOOD, samples=f.blood).save(f.out),
    ),
    "fit": fitting("2tcm-irreversible"),
    "fit-patlak-maps": fitting("patlak", maps=True),
    "fit-2tcm-maps": fitting("2tcm-irreversible", maps=True),
    "lesions": Feature("lesions {scan} -o {out}", lambda f: petseg.lesions(f.scan).save(f.out)),
    "classes": Feature(
        "classes {scan} {truth} -o {out}/classes.tsv", lambda f: petseg.make_classes([f.scan], [f.truth])
    ),
    "supervised": segmenting(method="supervised", classes=True),
    "evaluate": Feature("evaluate {labels} {truth}", lambda f: petseg.evaluate(f.labels, f.truth)),
    "edit": Feature("edit {result} --cut 10 -o {out}", lambda f: petseg.load(f.result).cut(10).save(f.out)),
    "export": Feature("export {result} --format tac -o {out}", lambda f: petseg.export(f.result, "tac", f.out)),
    "recluster": Feature(
        "recluster {scan} {truth} 4 -o {out}", lambda f: petseg.recluster(f.scan, f.truth, 4).save(f.out)
    ),
    "combine": Feature(
        "combine {scan} {labels} {truth} -o {out}",
        lambda f: petseg.combine(f.scan, [f.labels, f.truth]).save(f.out),
    ),
    "compare": Feature(
        "compare {scan} {truth} --method kmeans,gmm -o {out}",
        lambda f: petseg.compare([(f.scan, f.truth)], f.out, method=["kmeans", "gmm"]),
    ),
    "batch": Feature("batch {folder}/cohort -o {out}", lambda f: petseg.batch(f.scan.parent, f.out)),
    **{f"method-{name}": segmenting(method=name) for name in METHODS if name not in ("lma", "supervised")},
    **{
        f"denoise-{name}": segmenting(method="minibatch", denoise=name)
        for name in ("median", "wavelet", "tv", "nlmeans")
    },
}


def timed(f, work):
    """Each piece of work starts with an empty folder to write in."""
    shutil.rmtree(f.out, ignore_errors=True)
    f.out.mkdir()
    return work()


def measure(f, feature, with_peer):
    words = shlex.split(feature.command.format_map(f))
    quiet = [] if words[0] in ("info", "evaluate") else ["--quiet"]
    scan = f.gz if "{gz}" in feature.command else f.scan
    command = timed(f, lambda: process(*PETSEG, *words, *quiet))
    call = timed(f, lambda: seconds(lambda: feature.call(f), 1))
    least = seconds(lambda: floor(scan), 1) if str(scan) in words else ""
    peer = timed(f, lambda: feature.peer.time(f, scan)) if with_peer else ""
    ours = command.seconds if feature.peer.whole_process else call
    compared = (feature.peer.name, peer, peer / ours) if with_peer else ("", "", "")
    return command.seconds, command.peak_gib, call, least, *compared


def feature_rows(options):
    for size in options.sizes:
        chosen = {name: feature for name, feature in FEATURES.items() if options.wants(name)}
        with TemporaryDirectory() as folder:
            files = Files(Path(folder), SIZES[size], options.seed) if chosen else None
            for name, feature in chosen.items():
                with_peer = feature.peer.time and (options.everything or size in feature.peer.sizes)
                yield size, name, *measure(files, feature, with_peer)


# The steps on arrays, which have no command: the benchmark and function that time each, its sizes and arguments.
# The filters come last, since faiss fails once SimpleITK is imported.
KERNELS = {
    "kmeans": ("cluster.kmeans", SMALL, lambda size: (*size.points, size.segments)),
    "gmm": ("cluster.gmm", SMALL, lambda size: (size.points[0], 5, size.segments)),
    "nnls": ("supervised.nnls", SMALL, lambda size: (*size.points, 4)),
    "gaussian": ("filters.gaussian", ALL, lambda size: [size.shape]),
    "median": ("filters.median", SMALL, lambda size: [size.shape]),
    "nlmeans": ("filters.nlm", TINY, lambda size: [size.shape]),
}


def kernel_rows(options):
    for (name, (function, sizes, given)), size in product(KERNELS.items(), options.sizes):
        if options.wants(name) and (options.everything or size in sizes):
            work, peer_name, peer, ours, *_ = resolve_name(function)(*given(SIZES[size]), options.seed)
            yield size, work, ours, peer_name, peer, peer / ours


def growth_times(options, folder, shape=(56, 44, 96), frames=12, regions=20):
    """Seconds for each step, on a scan in memory. The regions are cells of a lattice through the body."""
    made = petseg.phantom.make(shape, frames, seed=options.seed)
    scan = petseg.Scan.from_array(
        np.stack([f.T for f in made.scan.frames()]).T, made.scan.grid.affine, made.scan.timing
    )
    x, y, z = np.ogrid[tuple(map(slice, shape))]
    cells = 1 + 2 * x // shape[0] + 2 * (2 * y // shape[1]) + 4 * (regions // 4 * z // shape[2])
    labels = np.asfortranarray(cells * (made.truth.labels > 0), np.uint32)
    segment = partial(petseg.segment, scan, segments=regions, report=False)
    found, blood = segment(), petseg.blood(scan, 2, region=made.truth.labels, label=BLOOD)
    curves = petseg.tacs(scan, labels)
    steps = {
        "segment": segment,
        "report": lambda: petseg.report.html(segment(report=True)),
        "method-kmeans": lambda: segment(method="kmeans"),
        "method-gmm": lambda: segment(method="gmm"),
        "tacs": lambda: petseg.tacs(scan, labels),
        "pvc": lambda: petseg.correct(scan, labels, 2),
        "pvc-yang": lambda: petseg.correct(scan, labels, 2, method="yang"),
        "input-function": lambda: petseg.blood(scan, 2, region=made.truth.labels, label=BLOOD),
        "fit": lambda: petseg.fit(curves, "2tcm-irreversible", blood=blood),
        "fit-2tcm-maps": lambda: petseg.fit(found, "2tcm-irreversible", blood=blood, maps=True),
        "lesions": lambda: petseg.lesions(scan, report=False),
        "classes": lambda: petseg.make_classes([scan], [made.truth]),
        "recluster": lambda: petseg.recluster(scan, labels, int(labels[shape[0] // 2, shape[1] // 2, shape[2] // 2])),
        "combine": lambda: petseg.combine(scan, [found.segmentation, labels]),
        "convert": lambda: petseg.convert(scan, folder / "scan.nii.gz", force=True),
        "save": lambda: found.save(folder / "result", force=True),
        "export": lambda: petseg.export(folder / "result", "tac", folder / "exported", force=True),
        "evaluate": lambda: petseg.evaluate(found, labels),
        "edit": lambda: found.cut(regions - 1).labels,
    }
    return {name: seconds(step, 2) for name, step in steps.items() if options.wants(name)}


def growth_rows(options):
    larger = (120, 96, 205)
    with TemporaryDirectory() as folder:
        sizes = {}, {"shape": larger}, {"frames": 120}, {"regions": 200}
        base, *grown = (growth_times(options, Path(folder, str(index)), **size) for index, size in enumerate(sizes))
    return ((name, first, *(times[name] / first for times in grown)) for name, first in base.items())


def cohort_times(options, scans):
    """Seconds for each step that takes many scans."""
    with TemporaryDirectory() as folder:
        cases = [Files(Path(folder, str(index)), SIZES["tiny"], options.seed + index) for index in range(scans)]
        (root := Path(folder, "all")).mkdir()
        for index, case in enumerate(cases):
            petseg.convert(case.scan, root / f"rat{index}_pet.nii")
        pairs = [(case.scan, case.truth) for case in cases]
        steps = {
            "batch": lambda: petseg.batch(root, Path(folder, "batch"), force=True),
            "compare": lambda: petseg.compare(pairs, method=["kmeans", "gmm"]),
            "classes": lambda: petseg.make_classes(*zip(*pairs, strict=True)),
        }
        return {name: seconds(step, 2) for name, step in steps.items() if options.wants(name)}


def cohort_rows(options):
    few, many = (cohort_times(options, scans) for scans in (4, 40))
    return ((name, first, many[name] / first) for name, first in few.items())


TABLES = {
    "features": (
        ["size", "feature", "CLI s", "GiB", "Python s", "floor s", "peer", "peer s", "peer / petseg"],
        feature_rows,
    ),
    "kernels": (["size", "work", "petseg s", "peer", "peer s", "peer / petseg"], kernel_rows),
    "growth": (["56x44x96, 12 frames, 20 regions", "s", "factor at 10x voxels", "frames", "regions"], growth_rows),
    "cohort": (["4 tiny scans", "s", "factor at 10x scans"], cohort_rows),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=ALL)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    names = ", ".join([*FEATURES, *KERNELS])
    parser.add_argument("--features", nargs="+", default=["*"], metavar="PATTERN", help=f"of {names}")
    parser.add_argument("--everything", action="store_true", help="every peer and kernel at every size")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    arguments.wants = lambda name: any(fnmatch(name, pattern) for pattern in arguments.features)
    warnings.simplefilter("ignore", UserWarning)
    print(f"Seed {arguments.seed}, {runtime.thread_count()} threads, {petseg._core.simd_level()}\n")
    compileall.compile_dir(petseg.__path__[0], quiet=1)  # as pip does when it installs
    began = time.perf_counter()
    for header, rows in map(TABLES.get, arguments.tables):
        table(header, rows(arguments))
        print()
    print(f"{time.perf_counter() - began:.0f} s in all")
