//! Kinetic models, fitted to many curves at once.

mod basis;
mod graphical;
mod refine;
mod response;
mod search;
mod table;

pub use basis::{Search, fit_basis};
pub use graphical::{Plot, fit_graphical};
pub use response::responses;
