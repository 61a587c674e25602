//! Sets of UTF-16 code units, which are what a JavaScript pattern without the `u` flag matches.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Inclusive ranges that are sorted, disjoint and not adjacent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct CharSet(Vec<(u16, u16)>);

impl CharSet {
    pub(super) fn new(mut ranges: Vec<(u16, u16)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, previous| {
            let can_merge = next.0 <= previous.1.saturating_add(1);
            if can_merge {
                previous.1 = previous.1.max(next.1);
            }
            can_merge
        });
        ranges.shrink_to_fit();
        Self(ranges)
    }

    pub(super) fn from_unit(unit: u16) -> Self {
        Self(vec![(unit, unit)])
    }

    pub(super) fn any() -> Self {
        Self(vec![(0, u16::MAX)])
    }

    pub(super) fn dot() -> Self {
        Self(vec![(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)]).to_complement()
    }

    pub(super) fn digit() -> Self {
        Self(vec![(0x30, 0x39)])
    }

    pub(super) fn word() -> Self {
        Self(vec![(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)])
    }

    pub(super) fn space() -> Self {
        let singles = [0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF].map(|unit| (unit, unit));
        Self::new([&singles[..], &[(0x09, 0x0D), (0x2000, 0x200A), (0x2028, 0x2029)]].concat())
    }

    pub(super) fn as_ranges(&self) -> &[(u16, u16)] {
        &self.0
    }

    /// The parts of the ranges that lie in `low..=high`.
    pub(super) fn clamp_ranges(&self, low: u16, high: u16) -> impl Iterator<Item = (u16, u16)> {
        self.0.iter().map(move |&(first, last)| (first.max(low), last.min(high))).filter(|(first, last)| first <= last)
    }

    pub(super) fn contains(&self, unit: u16) -> bool {
        let index = self.0.partition_point(|&(_, last)| last < unit);
        self.0.get(index).is_some_and(|&(first, _)| first <= unit)
    }

    pub(super) fn intersects(&self, ranges: &[(u16, u16)]) -> bool {
        ranges.iter().any(|&(low, high)| self.clamp_ranges(low, high).next().is_some())
    }

    /// Whether the set is one letter or digit, in any of its cases.
    pub(super) fn is_alphanumeric_literal(&self) -> bool {
        let Some(&(unit, _)) = self.0.first() else { return false };
        char::from_u32(unit.into()).is_some_and(char::is_alphanumeric)
            && self.0.iter().all(|&(first, last)| (first..=last).all(|member| fold_case(member) == fold_case(unit)))
    }

    pub(super) fn to_complement(&self) -> Self {
        let mut gaps = Vec::new();
        let mut gap_start = Some(0);
        for &(first, last) in &self.0 {
            gaps.extend(gap_start.zip(first.checked_sub(1)));
            gap_start = last.checked_add(1);
        }
        gaps.extend(gap_start.zip(Some(u16::MAX)));
        Self(gaps)
    }

    /// If `ignore_case`, adds every code unit that has the same case folding as a member.
    pub(super) fn with_case_flag(self, ignore_case: bool) -> Self {
        if !ignore_case {
            return self;
        }
        let mut ranges = self.0.clone();
        for &(first, last) in &self.0 {
            let from = CASE_PAIRS.partition_point(|&(unit, _)| unit < first);
            let variants = CASE_PAIRS[from..].iter().take_while(|&&(unit, _)| unit <= last).map(|&(_, other)| other);
            ranges.extend(variants.filter(|other| !(first..=last).contains(other)).map(|other| (other, other)));
        }
        Self::new(ranges)
    }
}

/// The unit that the `i` flag compares: the upper case, unless that is several units (`ß`) or maps into ASCII (`ſ`).
pub(super) fn fold_case(unit: u16) -> u16 {
    let Some(mut upper) = char::from_u32(unit.into()).map(char::to_uppercase) else { return unit };
    match (upper.next(), upper.next()) {
        (Some(upper), None) if unit < 0x80 || !upper.is_ascii() => u16::try_from(upper).unwrap_or(unit),
        _ => unit,
    }
}

/// Every ordered pair of distinct units with the same case folding, sorted.
static CASE_PAIRS: LazyLock<Vec<(u16, u16)>> = LazyLock::new(|| {
    let mut classes = BTreeMap::<u16, Vec<u16>>::new();
    for (unit, folded) in (0..=u16::MAX).map(|unit| (unit, fold_case(unit))).filter(|(unit, folded)| unit != folded) {
        classes.entry(folded).or_insert_with(|| vec![folded]).push(unit);
    }
    let mut pairs = Vec::new();
    for class in classes.values() {
        for &unit in class {
            pairs.extend(class.iter().filter(|&&other| other != unit).map(|&other| (unit, other)));
        }
    }
    pairs.sort_unstable();
    pairs
});
