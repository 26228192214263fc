//! Kinetic models, fitted to many curves at once.

#![expect(clippy::needless_range_loop, reason = "loops of a fixed count unroll into registers")]

mod basis;
mod graphical;
mod refine;
mod response;
mod search;
mod table;

pub use basis::{Search, fit_basis};
pub use graphical::{Plot, fit_graphical};
pub use response::responses;
