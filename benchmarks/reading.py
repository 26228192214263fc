"""Reading scans: NIfTI beside nibabel and the time just to read the bytes, and DICOM beside dcm2niix.
Also what a compressed or DICOM scan adds to a whole run, beside the time to decode it once.

python benchmarks/reading.py [--files 10000] [--only nifti|dicom|run] [--scan SCAN]
"""

import argparse
import io
import sys
import tempfile
from collections import deque
from pathlib import Path

import dcm2niix
import nibabel
import numpy as np
from harness import PETSEG, process, seconds, table
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

import petseg

PASSES = 3
OURS = f"""import sys, petseg
scan = petseg.io.load_scan(sys.argv[1])
for _ in range({PASSES}): [frame.max() for frame in scan.frames()]"""
# nibabel at its best: frame by frame, with the file kept open.
NIBABEL = f"""import sys, nibabel, numpy
proxy = nibabel.load(sys.argv[1], keep_file_open=True).dataobj
for _ in range({PASSES}): [numpy.asarray(proxy[..., t], "f4").max() for t in range(proxy.shape[3])]"""


def floor(path):
    buffer = bytearray(2**20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def nifti_rows(folder):
    scan = petseg.phantom.make((128, 128, 160), frames=30).scan
    data = np.stack(list(scan.frames()), axis=-1)
    petseg.convert(scan, folder / "float32.nii")
    petseg.convert(scan, folder / "gzip.nii.gz")
    nibabel.save(nibabel.Nifti1Image(data, scan.grid.affine, dtype=np.int16), folder / "int16.nii")
    for name in ("float32.nii", "int16.nii", "gzip.nii.gz"):
        ours, theirs = (process(sys.executable, "-c", code, folder / name, repeats=2) for code in (OURS, NIBABEL))
        least = PASSES * seconds(lambda path=folder / name: floor(path))
        yield name, ours.seconds, theirs.seconds, theirs.seconds / ours.seconds, least, ours.peak_gib


def write_series(folder, stored):
    """A series with as many elements in each header as a scanner writes. `stored` has shape (frames, z, y, x)."""
    frames, slices, side, _ = stored.shape
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    pixels = stored[0, 0]
    image.update(dict(  # noqa: C408
        SOPClassUID=uid.PositronEmissionTomographyImageStorage, SOPInstanceUID="1.2.3.4.999999", Modality="PT",
        StudyInstanceUID="1.2.3", SeriesInstanceUID="1.2.3.4", SeriesNumber=1, Manufacturer="SIEMENS", Units="BQML",
        SeriesType=["DYNAMIC", "IMAGE"], ImageType=["ORIGINAL", "PRIMARY"], SeriesDate="20200101", SeriesTime="100000",
        StudyDate="20200101", StudyTime="100000", AcquisitionDate="20200101", AcquisitionTime="111111",
        ActualFrameDuration=60_000, InstanceNumber=888888, ImagePositionPatient=[0, 0, "777777"], PixelSpacing=[2, 2],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0], SliceThickness=2, RescaleSlope="6.6666", RescaleIntercept=0,
        Rows=side, Columns=side, SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", BitsAllocated=16,
        BitsStored=16, HighBit=15, PixelRepresentation=1, PixelData=pixels.tobytes(), NumberOfSlices=slices,
    ))  # fmt: skip
    block = image.private_block(0x0009, "BENCHMARK", create=True)
    for element in range(150):
        block.add_new(element, "LO", "filler value")
    image.save_as(saved := io.BytesIO(), enforce_file_format=True)
    header = saved.getvalue()[: -pixels.nbytes]
    folder.mkdir()
    for index in range(frames * slices):  # patching the placeholders is a hundred times quicker than saving each file
        frame, z = divmod(index, slices)
        time = f"{10 + frame // 60}{frame % 60:02}00"
        own = {"999999": 100_000 + index, "888888": index + 1, "777777": 2 * z, "6.6666": 1 + frame % 7 / 8}
        content = header.replace(b"111111", time.encode())
        for placeholder, value in own.items():
            content = content.replace(placeholder.encode(), f"{value:<6}".encode())
        (folder / f"{index}.dcm").write_bytes(content + stored[frame, z].tobytes())


def run_rows(folder, source):
    """One scan, segmented from a plain file, a gzipped one and DICOM."""
    source = petseg.io.load_scan(source or petseg.phantom.make((128, 128, 160), frames=30).scan)
    scale = 30_000 / max(frame.max() for frame in source.frames())
    write_series(series := folder / "dicom", np.stack([(scale * frame.T).astype("<i2") for frame in source.frames()]))
    plain, zipped = (petseg.convert(source, folder / name)[0] for name in ("plain.nii", "zipped.nii.gz"))
    options = "-o", folder / "out", "--force", "--quiet", "--no-report"
    runs = {scan: process(*PETSEG, "segment", scan, *options, repeats=2) for scan in (plain, zipped, series)}
    for scan, run in runs.items():
        once = seconds(lambda scan=scan: deque(petseg.io.load_scan(scan, keep=False).frames(borrow=True), maxlen=0), 2)
        yield scan.suffix or "DICOM", run.seconds, run.seconds - runs[plain].seconds, once, run.peak_gib


def dicom_rows(folder, files):
    pixels = np.random.default_rng(0).integers(0, 2**15, (128, 128)).astype("<i2")
    write_series(series := folder / "series", np.broadcast_to(pixels, (files // 100, 100, 128, 128)))
    ours = process(*PETSEG, "convert", series, "-o", folder / "ours.nii", "--force", "--quiet", repeats=2)
    theirs = process(dcm2niix.bin, "-z", "n", "-w", "1", "-f", "theirs", "-o", folder, series, repeats=2)
    last = (nibabel.load(folder / name).dataobj[..., -1] for name in ("ours.nii", "theirs.nii"))
    np.testing.assert_allclose(next(last), next(last)[:, ::-1], rtol=1e-6)  # dcm2niix turns the rows over
    yield "convert", ours.seconds, theirs.seconds, theirs.seconds / ours.seconds, ours.peak_gib, theirs.peak_gib
    info = process(*PETSEG, "info", series)
    yield "info", info.seconds, "", "", info.peak_gib, ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000, help="in the DICOM series; a multiple of 100")
    parser.add_argument("--only", choices=["nifti", "dicom", "run"])
    parser.add_argument("--scan", type=Path, help="for the whole run, in place of a 128x128x160x30 phantom")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only in (None, "nifti"):
            titles = [f"{PASSES} passes, 128x128x160x30", "petseg s", "nibabel s", "speed-up", "bytes alone s", "GiB"]
            table(titles, nifti_rows(Path(scratch)))
        if options.only in (None, "dicom"):
            titles = [f"{options.files} DICOM files", "petseg s", "dcm2niix s", "speed-up", "GiB", "dcm2niix GiB"]
            table(titles, dicom_rows(Path(scratch), options.files))
        if options.only in (None, "run"):
            table(["segment", "s", "more than plain s", "one pass s", "GiB"], run_rows(Path(scratch), options.scan))
