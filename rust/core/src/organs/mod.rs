//! Finding and naming the organs.
