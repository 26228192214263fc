//! Kinetic models, fitted to many curves at once.
