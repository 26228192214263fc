//! The one way in which a binding runs the core.

use std::cell::RefCell;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use petseg_core::Job;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::import_exception!(petseg._base.errors, PetsegError);

const POLL: Duration = Duration::from_millis(50);

/// The number of threads (0 for every CPU allowed) and who is told the fraction done.
type Options = (usize, Option<Py<PyAny>>);

thread_local! {
    static OPTIONS: RefCell<Options> = const { RefCell::new((0, None)) };
}

/// Set how the calling thread's jobs run.
#[pyfunction]
fn configure(threads: usize, on_progress: Option<Py<PyAny>>) {
    OPTIONS.replace((threads, on_progress));
}

/// Run `work` without the GIL while the calling thread watches for Ctrl-C and reports progress.
///
/// Python only handles signals on its main thread, so that thread must not do the work itself.
/// The pool is made for the call because a global one would not survive `fork`.
pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Job) -> petseg_core::Result<T> + Send,
) -> PyResult<T> {
    let (threads, on_progress) =
        OPTIONS.with_borrow(|(threads, call)| (*threads, call.as_ref().map(|c| c.clone_ref(py))));
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    let job = &Job::default();
    let watch = |py: Python<'_>| -> PyResult<()> {
        py.check_signals()?;
        if let (Some(call), Some(fraction)) = (&on_progress, job.fraction()) {
            call.call1(py, (fraction,))?;
        }
        Ok(())
    };
    py.detach(|| {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = channel();
            scope.spawn(move |_| drop(sender.send(work(job))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Ok(result) => return result.map_err(|e| PetsegError::new_err(e.to_string())),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(watch).inspect_err(|_| job.cancel())?
                    }
                    // The scope raises the worker's panic as it ends.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(PyRuntimeError::new_err("the worker panicked"));
                    }
                }
            }
        })
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("PetsegError", module.py().get_type::<PetsegError>())?;
    module.add_function(wrap_pyfunction!(configure, module)?)
}
