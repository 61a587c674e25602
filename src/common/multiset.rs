//! Multiset operations.

use std::collections::HashMap;
use std::hash::Hash;

/// The indices of the items of `left` that remain after each item of `right` cancels the first one equal to it.
pub(crate) fn multiset_difference<T: Eq + Hash>(left: &[T], right: &[T]) -> Vec<usize> {
    let mut counts = HashMap::<&T, usize>::new();
    right.iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut cancel = |item| counts.get_mut(item).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    (0..left.len()).filter(|index| !cancel(&left[*index])).collect()
}
