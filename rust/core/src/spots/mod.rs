//! Hot spots and their borders.
