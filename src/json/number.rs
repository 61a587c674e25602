//! Decimal numbers of any size, compared exactly.

use std::borrow::Cow;
use std::cmp::Ordering;

/// Exponents saturate here, which leaves room for the length of the digits.
const MAX_EXPONENT: i64 = i64::MAX / 4;
/// A number with a larger exponent is outside the range of a double, and is not expanded.
const MAX_EXPANDED_EXPONENT: i64 = 400;
/// This many significant digits identify any double.
const MAX_DOUBLE_DIGITS: usize = 17;

/// The value is `sign` × 0.`digits` × 10^`exponent`.
#[derive(Clone, Debug)]
pub(crate) struct Number<'a> {
    sign: i8,
    exponent: i64,
    /// Has no leading or trailing zeros. It may contain the decimal point, which is ignored.
    digits: Cow<'a, str>,
}

impl<'a> Number<'a> {
    /// Accepts an optional sign, fraction and exponent, and `inf` or `infinity` in any case.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (sign, text) = split_sign(text);
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            let is_infinite = text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity");
            return is_infinite.then_some(Self { sign, exponent: i64::MAX, digits: "1".into() });
        }
        let scale = if rest.is_empty() { 0 } else { parse_exponent(rest.strip_prefix(['e', 'E'])?)? };
        let mantissa = &text[..text.len() - rest.len()];
        let significant = mantissa.trim_start_matches(['0', '.']);
        if significant.is_empty() {
            return Some(Self { sign: 0, exponent: 0, digits: "".into() });
        }
        let start = mantissa.len() - significant.len();
        let exponent = scale + whole.len() as i64 - start as i64 + i64::from(start > whole.len());
        Some(Self { sign, exponent, digits: significant.trim_end_matches(['0', '.']).into() })
    }

    /// Whether `text` is `nan` in any case, with an optional sign.
    pub(crate) fn is_nan(text: &str) -> bool {
        split_sign(text).1.eq_ignore_ascii_case("nan")
    }

    pub(crate) fn into_owned(self) -> Number<'static> {
        Number { sign: self.sign, exponent: self.exponent, digits: self.digits.into_owned().into() }
    }

    pub(crate) fn compare(&self, other: &Number<'_>) -> Ordering {
        let magnitude = self.exponent.cmp(&other.exponent).then_with(|| self.iter_digits().cmp(other.iter_digits()));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { magnitude.reverse() } else { magnitude })
    }

    /// The exact value without an exponent and, for a fraction that may be a printed double, that double's shortest
    /// form: `%.17g` prints 0.1 as 0.10000000000000001.
    pub(crate) fn list_forms(&self) -> [Option<String>; 2] {
        if self.exponent.abs() > MAX_EXPANDED_EXPONENT {
            return [None, None];
        }
        let digits = String::from_iter(self.iter_digits().map(char::from));
        let sign = if self.sign < 0 { "-" } else { "" };
        let exact = match usize::try_from(self.exponent) {
            _ if self.sign == 0 => "0".into(),
            Ok(length) if length >= digits.len() => format!("{sign}{digits:0<length$}"),
            Ok(length @ 1..) => format!("{sign}{}.{}", &digits[..length], &digits[length..]),
            _ => format!("{sign}0.{}{digits}", "0".repeat(self.exponent.unsigned_abs() as usize)),
        };
        let may_be_double = (MAX_DOUBLE_DIGITS - 1..=MAX_DOUBLE_DIGITS).contains(&digits.len()) && exact.contains('.');
        let rounded = may_be_double.then(|| exact.parse::<f64>().ok()).flatten().map(|double| double.to_string());
        [Some(exact), rounded]
    }

    fn iter_digits(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(|byte| *byte != b'.')
    }
}

fn split_sign(text: &str) -> (i8, &str) {
    text.strip_prefix('-').map_or_else(|| (1, text.trim_prefix('+')), |rest| (-1, rest))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn parse_exponent(text: &str) -> Option<i64> {
    let (sign, text) = split_sign(text);
    let (digits, rest) = split_digits(text);
    let magnitude = digits.parse().unwrap_or(MAX_EXPONENT).min(MAX_EXPONENT);
    (!digits.is_empty() && rest.is_empty()).then_some(i64::from(sign) * magnitude)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_ordered_exactly() {
        let ascending: [&[&str]; 12] = [
            &["-inf", "-Infinity"],
            &["-1e999"],
            &["-10", "-1e1"],
            &["-0.5", "-.5"],
            &["0", "-0.0", "0e9", "00"],
            &["1e-999"],
            &["0.05", "5E-2", "+0.050"],
            &["100", "100.", "1e+2", "0.001e5"],
            &["9007199254740992"],
            &["9007199254740993", "9.007199254740993e15"],
            &["1e99999999999999999999"],
            &["inf", "+Inf"],
        ];
        let ranked = ascending.iter().enumerate().flat_map(|(rank, texts)| texts.iter().map(move |text| (rank, *text)));
        for (left_rank, left) in ranked.clone() {
            for (right_rank, right) in ranked.clone() {
                let ordering = Number::parse(left).unwrap().compare(&Number::parse(right).unwrap());
                assert_eq!(ordering, left_rank.cmp(&right_rank), "{left} {right}");
            }
        }
        for text in ["", ".", "-", "1e", "e5", "1.2.3", "12ms", "0x10", "nan", "info"] {
            assert!(Number::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn f64_values_keep_their_order_and_their_canonical_form() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut generate_double = || (random.f64() - 0.5) * 10_f64.powi(random.i32(-20..20));
        for _ in 0..2000 {
            let (left, right) = (generate_double(), generate_double());
            let (left_text, right_text) = (format!("{left:e}"), right.to_string());
            let number = Number::parse(&left_text).unwrap();
            assert_eq!(number.compare(&Number::parse(&right_text).unwrap()), left.total_cmp(&right));
            assert_eq!(number.list_forms()[0], Some(left.to_string()));
        }
        assert_eq!(Number::parse("0.10000000000000001").unwrap().list_forms()[1].as_deref(), Some("0.1"));
    }
}
