"""One small scan, written in every format by code that shares nothing with petseg's readers."""

import json
from datetime import datetime, timedelta

import nibabel
import nrrd
import numpy as np
import SimpleITK
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

SHAPE = (6, 5, 4)
VOXEL_MM = (2.0, 3.0, 4.0)
START, DURATION = [0, 10, 60], [10, 20, 60]
SCALES = np.array([0.5, 2.0, 0.25])
STORED = np.random.default_rng(0).integers(-300, 3000, (*SHAPE, 3)).astype(np.int16) * 4
DATA = (STORED * SCALES).astype(np.float32)
AFFINE = np.array([[-2.0, 0, 0, 10], [0, -3, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])
NOON = datetime(2020, 3, 4, 12)
PATIENT = "Doe^Jane"


def sidecar(path, **fields):
    path.write_text(json.dumps({"FrameTimesStart": START, "FrameDuration": DURATION, "Units": "Bq/mL"} | fields))


def nifti(folder, name="a_pet.nii", kind=nibabel.Nifti1Image, endianness="<", data=DATA):
    image = kind(data, AFFINE, kind.header_class(endianness=endianness), dtype=data.dtype)
    nibabel.save(image, folder / name)
    sidecar(folder / "a_pet.json")
    return folder / name


def scaled_nifti(folder):
    image = nibabel.Nifti1Image((DATA - 100).astype(np.int16), AFFINE)
    image.header.set_slope_inter(1, 100)
    nibabel.save(image, folder / "a.nii")
    (folder / "a.acqtimes").write_bytes(b"# Times (start end)\n3 # Number\r\n0\t10\r\n10\t30\r\n60\t120\r\n")
    return folder / "a.nii"


def analyze(folder):
    image = nibabel.Spm2AnalyzeImage((DATA * 1).astype(np.int16), None, dtype=np.int16)
    image.header.set_zooms((*VOXEL_MM, 1))
    nibabel.save(image, folder / "a.img")
    (folder / "a.sif").write_text("04/03/2020 12:00:00 3 4 1 study F-18\n0 10 5 1\n10 30 9e9 0\n60 120 0 0\n")
    return folder / "a.img"


def frame_folder(folder):
    for frame, number in enumerate((1, 2, 10)):
        nibabel.save(nibabel.Nifti1Image(DATA[..., frame], AFFINE), folder / f"frame{number}.nii.gz")
    sidecar(folder / "times.json")
    return folder


def inveon(folder, **changes):
    fields = {
        "file_name": r"D:\Data\old name.img", "file_type": 5, "acquisition_mode": 3, "total_frames": 3,
        "isotope": "F-18", "isotope_half_life": 6586.2, "isotope_branching_fraction": 0.925, "data_type": 2,
        "x_dimension": 6, "y_dimension": 5, "z_dimension": 4, "pixel_size": 0.2, "pixel_size_x": 2, "pixel_size_y": 3,
        "pixel_size_z": 4, "calibration_units": 1, "calibration_factor": 0.05, "decay_correction_applied": 1,
        "scan_time": "Wed Mar 4 12:00:00 2020", "injection_time": "Wed Mar  4 11:59:30 2020", "dose_units": 1,
        "dose": 0.5, "subject_identifier": PATIENT, "subject_weight_units": 1, "subject_weight": 250,
    } | changes  # fmt: skip
    lines = ["#", "# Header file", *(f"{key} {value}" for key, value in fields.items()), "end_of_header"]
    for frame in range(3):  # 0.05 / 0.925 x 37 is 2
        lines += [f"frame {frame}", f"data_file_pointer 0 {240 * frame}", f"frame_start {START[frame]}"]
        lines += [f"frame_duration {DURATION[frame]}", f"scale_factor {SCALES[frame] / 2}", "end_of_header"]
    (folder / "a.img.hdr").write_text("\r\n".join(lines))
    (folder / "a.img").write_bytes(STORED.astype("<i2").tobytes("F"))
    return folder / "a.img"


def interfile(folder, **changes):
    fields = {"name of data file": "a.v", "!number format": "signed integer", "!number of bytes per pixel": 2}
    for axis in range(3):
        fields[f"!matrix size [{axis + 1}]"] = SHAPE[axis]
        fields[f"scaling factor (mm/pixel) [{axis + 1}]"] = VOXEL_MM[axis]
    fields["number of time frames"] = 3
    planes = np.array([1, 2, 4, 1])
    for frame in range(3):
        fields[f"image relative start time (sec)[{frame + 1}]"] = START[frame]
        fields[f"image duration (sec)[{frame + 1}]"] = DURATION[frame]
        fields[f"image scaling factor[{frame + 1}]"] = f"{{{', '.join(map(str, SCALES[frame] * planes))}}}"
    lines = ["!INTERFILE :=", "; a comment", *(f"{key} := {value}" for key, value in (fields | changes).items())]
    (folder / "a.hv").write_text("\n".join(lines))
    (folder / "a.v").write_bytes((STORED // planes[:, None]).astype(">i2").tobytes("F"))
    return folder / "a.hv"


def ecat(folder, **changes):
    """Its frames are stored out of order, and its header miscounts them."""

    def record(dtype, fields):
        values = np.zeros((), dtype.newbyteorder(">"))
        for key, value in fields.items():
            values[key] = value
        return values.tobytes().ljust(512, b"\0")

    fields = {"magic_number": "MATRIX72v", "sw_version": 72, "file_type": 7, "num_frames": 2, "data_units": "Bq/cc"}
    fields |= {"ecat_calibration_factor": 8, "calibration_unitS": 1, "patient_orientation": 3, "patient_name": PATIENT}
    directory, body = np.zeros((32, 4), ">i4"), b""
    directory[0] = 28, 2, 0, 3
    for place, frame in enumerate((1, 2, 0)):
        directory[place + 1] = 0x1010001 + frame, 3 + 2 * place, 4 + 2 * place, 1
        own = {"data_type": 6, "scale_factor": SCALES[frame] / 8}
        own |= {"frame_start_time": 1000 * START[frame], "frame_duration": 1000 * DURATION[frame]}
        for axis, size, step in zip("xyz", SHAPE, VOXEL_MM, strict=True):
            own |= {f"{axis}_dimension": size, f"{axis}_pixel_size": step / 10}
        body += record(nibabel.ecat.subhdr_dtype, own) + STORED[..., frame].astype(">i2").tobytes("F").ljust(512, b"\0")
    (folder / "a.v").write_bytes(record(nibabel.ecat.hdr_dtype, fields | changes) + directory.tobytes() + body)
    return folder / "a.v"


def dataset(**fields):
    made = Dataset()
    made.update(fields)
    return made


def _common(sop_class, dose, series="1.2.3.4"):
    nuclide = dataset(CodeValue="C-111A1", CodingSchemeDesignator="SRT", CodeMeaning="^18^Fluorine")
    tracer = dataset(
        RadiopharmaceuticalStartDateTime="20200304110000", RadionuclideTotalDose=dose, RadionuclideHalfLife=6586.2,
        RadionuclideCodeSequence=[nuclide],
    )  # fmt: skip
    return dataset(
        SOPClassUID=sop_class, SOPInstanceUID=uid.generate_uid(), StudyInstanceUID="1.2.3", SeriesInstanceUID=series,
        FrameOfReferenceUID="1.2.3.5", SeriesNumber=int(series[-1]), Modality="PT", Manufacturer="SIEMENS",
        PatientName=PATIENT, PatientID="ID-4711", PatientWeight=70, PatientSize=1.75, PatientSex="F",
        SeriesDate="20200304", SeriesTime="120000", Rows=5, Columns=6, SamplesPerPixel=1, BitsAllocated=16,
        BitsStored=16, HighBit=15, PixelRepresentation=1, PhotometricInterpretation="MONOCHROME2",
        ImageType=["ORIGINAL", "PRIMARY"], RadiopharmaceuticalInformationSequence=[tracer],
    )  # fmt: skip


def _slice(frame, z):
    """Its pixels, and a slope of its own."""
    return (STORED[:, :, z, frame] // (1 + z % 2)).T.astype("<i2"), SCALES[frame] * (1 + z % 2)


def set_acquired(image, seconds):
    image.AcquisitionDate, image.AcquisitionTime = f"{NOON + timedelta(seconds=seconds):%Y%m%d %H%M%S}".split()


def save(image, path, syntax=uid.ExplicitVRLittleEndian):
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    if syntax.is_compressed:
        image.compress(syntax)
    elif not syntax.is_little_endian:
        image.PixelData = np.frombuffer(image.PixelData, "<i2").byteswap().tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)


def dicom(folder, edit=lambda image, frame, z: None, syntax=uid.ExplicitVRLittleEndian, frames=3, series="1.2.3.4"):
    """File names and instance numbers are shuffled. `edit` changes an image, or drops it by returning False."""
    for index, number in enumerate(np.random.default_rng(1).permutation(4 * frames)):
        frame, z = divmod(index, 4)
        pixels, slope = _slice(frame, z)
        image = _common(uid.PositronEmissionTomographyImageStorage, 3.7e8, series)
        image.update(dataset(
            InstanceNumber=int(number), ImagePositionPatient=[-10, -20, 30 + 4 * z], PixelSpacing=[3, 2],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0], SliceThickness=4, Units="BQML", DecayCorrection="START",
            SeriesType=["DYNAMIC" if frames > 1 else "STATIC", "IMAGE"], RescaleSlope=slope, RescaleIntercept=0,
            ActualFrameDuration=1000 * DURATION[frame], FrameReferenceTime=1000 * (START[frame] + DURATION[frame] / 2),
            ImageIndex=index + 1, NumberOfSlices=4, NumberOfTimeSlices=frames, PixelData=pixels.tobytes(),
        ))  # fmt: skip
        image["RadiopharmaceuticalInformationSequence"].is_undefined_length = True
        set_acquired(image, START[frame])
        if edit(image, frame, z) is not False:
            save(image, folder / f"IM{series[-1]}{number}", syntax)
    return folder


def value_map(first, last, slope, intercept=0.0, units="Bq/ml"):
    made = dataset(RealWorldValueSlope=slope, RealWorldValueIntercept=intercept)
    made.add_new("RealWorldValueFirstValueMapped", "SS", first)
    made.add_new("RealWorldValueLastValueMapped", "SS", last)
    made.MeasurementUnitsCodeSequence = [dataset(CodeValue=units, CodingSchemeDesignator="UCUM", CodeMeaning=units)]
    return made


def enhanced(folder, maps=None):
    """One file, in which time runs backwards within each slice. `maps(slope)` gives real-world value maps."""
    image = _common(uid.EnhancedPETImageStorage, 370)
    shared = dataset(
        PixelMeasuresSequence=[dataset(PixelSpacing=[3, 2], SliceThickness=4)],
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    groups, planes = [], []
    for z, frame in ((z, frame) for z in (2, 0, 3, 1) for frame in (2, 1, 0)):
        pixels, slope = _slice(frame, z)
        content = dataset(
            FrameAcquisitionDateTime=f"{NOON + timedelta(seconds=START[frame]):%Y%m%d%H%M%S}+0100", StackID="1",
            FrameAcquisitionDuration=1000.0 * DURATION[frame], TemporalPositionIndex=frame + 1,
            InStackPositionNumber=z + 1,
        )  # fmt: skip
        own = dataset(
            FrameContentSequence=[content],
            PlanePositionSequence=[dataset(ImagePositionPatient=[-10, -20, 30 + 4 * z])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=slope, RescaleIntercept=0, RescaleType="BQML")],
        )
        if maps:
            own.PixelValueTransformationSequence[0].RescaleSlope = 1
            own.RealWorldValueMappingSequence = maps(slope)
        groups.append(own)
        planes.append(pixels)
    image.update(dataset(
        NumberOfFrames=12, SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=groups,
        DecayCorrected="YES", DecayCorrectionDateTime="20200304120000", PixelData=np.stack(planes).tobytes(),
    ))  # fmt: skip
    save(image, folder / "a.dcm")
    return folder / "a.dcm"


def mapped_enhanced(folder):
    def maps(slope):
        return [
            value_map(-32768, 32767, 9.0, units="g/ml{SUVbw}"),
            value_map(-32768, 9, slope),
            value_map(10, 32767, slope),
        ]

    return enhanced(folder, maps)


def itk(folder, name, *, compress=False, channels=False):
    """As ITK writes it: with time as a fourth axis, or as the channels of each voxel."""
    volumes = [SimpleITK.GetImageFromArray(frame) for frame in DATA.T]
    for volume in volumes:
        volume.SetSpacing(VOXEL_MM)
        volume.SetOrigin((-10, -20, 30))
    SimpleITK.WriteImage((SimpleITK.Compose if channels else SimpleITK.JoinSeries)(volumes), folder / name, compress)
    sidecar(folder / "a.json")
    return folder / name


def slicer_sequence(folder):
    header = {"space": "right-anterior-superior", "space origin": AFFINE[:3, 3], "kinds": ["list", *["domain"] * 3]}
    header["space directions"] = [[np.nan] * 3, *AFFINE[:3, :3].T]
    nrrd.write(str(folder / "a.nrrd"), np.moveaxis(DATA, 3, 0).astype(">f8"), header)
    sidecar(folder / "a.json")
    return folder / "a.nrrd"


def series_per_frame(folder, edit=lambda image, frame, z: None):
    """The series' numbers fall as time goes on."""

    def apart(image, frame, z):
        image.update({"SeriesInstanceUID": f"1.2.9.{frame}", "SeriesNumber": 9 - frame, "NumberOfTimeSlices": 1})
        image.SeriesType = ["STATIC", "IMAGE"]
        return edit(image, frame, z)

    return dicom(folder, apart)


WRITERS = {
    "nifti": nifti,
    "nifti-gz": lambda folder: nifti(folder, "a_pet.nii.gz"),
    "nifti-scaled": scaled_nifti,
    "nifti2-big-endian": lambda folder: nifti(folder, kind=nibabel.Nifti2Image, endianness=">", data=DATA.astype("f8")),
    "nifti-pair": lambda folder: nifti(folder, "a_pet.hdr", nibabel.Nifti1Pair),
    "analyze": analyze,
    "frames": frame_folder,
    "inveon": inveon,
    "interfile": interfile,
    "ecat": ecat,
    "nrrd": lambda folder: itk(folder, "a.nrrd"),
    "nrrd-detached-gzip": lambda folder: itk(folder, "a.nhdr", compress=True),
    "nrrd-channels": lambda folder: itk(folder, "a.nrrd", channels=True),
    "nrrd-sequence": slicer_sequence,
    "metaimage": lambda folder: itk(folder, "a.mha"),
    "metaimage-detached-zlib": lambda folder: itk(folder, "a.mhd", compress=True),
    "metaimage-channels": lambda folder: itk(folder, "a.mha", channels=True),
    "dicom": dicom,
    "dicom-series-per-frame": series_per_frame,
    "dicom-implicit": lambda folder: dicom(folder, syntax=uid.ImplicitVRLittleEndian),
    "dicom-big-endian": lambda folder: dicom(folder, syntax=uid.ExplicitVRBigEndian),
    "dicom-rle": lambda folder: dicom(folder, syntax=uid.RLELossless),
    "enhanced": enhanced,
    "enhanced-maps": mapped_enhanced,
}


def values(scan):
    return np.stack(list(scan.frames()), axis=-1)
