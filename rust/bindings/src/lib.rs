//! `petseg._core`: borrow the arrays, run `petseg-core` without the GIL, convert the errors.

mod cluster;
mod dicom;
mod features;
mod filters;
#[cfg(target_os = "linux")]
mod huge_pages;
mod job;
mod kinetics;
mod lma;
mod nnls;
mod organs;
mod pictures;
mod pvc;
mod regions;
mod spots;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    dicom::register(module)?;
    features::register(module)?;
    job::register(module)?;
    lma::register(module)?;
    spots::register(module)?;
    kinetics::register(module)?;
    organs::register(module)?;
    nnls::register(module)?;
    pictures::register(module)?;
    pvc::register(module)?;
    regions::register(module)?;
    filters::register(module)?;
    cluster::register(module)?;
    Ok(())
}
