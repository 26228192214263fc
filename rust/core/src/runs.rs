//! Run-length encoding.

use std::ops::Range;

/// The stretches of equal values, each with its value.
#[inline(always)]
pub fn runs_of<T: Copy + PartialEq>(values: &[T]) -> impl Iterator<Item = (Range<usize>, T)> {
    /// Long runs are crossed so many values at a time, which the compiler turns into SIMD.
    const STRIDE: usize = 16;
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, &value) = (end, values.get(end)?);
        let is_same = |chunk: &&[T; STRIDE]| chunk.iter().fold(true, |all, &v| all & (v == value));
        end += STRIDE * values[start..].as_chunks().0.iter().take_while(is_same).count();
        end += values[end..].iter().take_while(|&&other| other == value).count();
        Some((start..end, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_any_length_are_those_of_the_standard_library() {
        let values: Vec<_> = (0..70).flat_map(|length| vec![length % 3; length]).collect();
        let expected = values.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0]));
        assert!(runs_of(&values).map(|(span, value)| (span.len(), value)).eq(expected));
    }
}
