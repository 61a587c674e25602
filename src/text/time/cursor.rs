//! The unparsed rest of a line. A method that returns `None` or false consumes nothing.

use std::ops::RangeInclusive;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
}

impl Cursor<'_> {
    /// Runs `parse`, and restores the position if it fails.
    pub(super) fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        parse(&mut copy).inspect(|_| *self = copy)
    }

    pub(super) fn take_byte(&mut self, allowed: &[u8]) -> Option<u8> {
        let (byte, rest) = self.rest.split_first().filter(|(byte, _)| allowed.contains(byte))?;
        self.rest = rest;
        Some(*byte)
    }

    /// Ignores ASCII case.
    pub(super) fn take_text(&mut self, text: &str) -> Option<()> {
        let (_, rest) =
            self.rest.split_at_checked(text.len()).filter(|(head, _)| head.eq_ignore_ascii_case(text.as_bytes()))?;
        self.rest = rest;
        Some(())
    }

    /// As [`Self::take_text`], unless `word` is only the start of an ASCII word.
    pub(super) fn take_word(&mut self, word: &str) -> Option<()> {
        self.try_parse(|cursor| {
            cursor.take_text(word)?;
            (!word.is_ascii() || !cursor.rest.first().is_some_and(u8::is_ascii_alphabetic)).then_some(())
        })
    }

    /// Returns the index in `words` of the first one that is next.
    pub(super) fn take_any_word(&mut self, words: &[&str]) -> Option<usize> {
        words.iter().position(|word| self.take_word(word).is_some())
    }

    pub(super) fn skip_spaces(&mut self) {
        while self.take_byte(b" ").is_some() {}
    }

    pub(super) fn count_digits(&self) -> usize {
        self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// A whole run of digits, whose length must be in `digit_counts`. It saturates.
    pub(super) fn take_number(&mut self, digit_counts: RangeInclusive<usize>) -> Option<i64> {
        let digit_count = Some(self.count_digits()).filter(|count| digit_counts.contains(count))?;
        let digits;
        (digits, self.rest) = self.rest.split_at(digit_count);
        Some(digits.iter().fold(0, |value: i64, digit| value.saturating_mul(10).saturating_add((digit - b'0').into())))
    }

    /// One of `separators` and the decimals after it, in thousandths; 0 if there are none.
    pub(super) fn take_fraction(&mut self, separators: &[u8]) -> i64 {
        let parse = |cursor: &mut Self| {
            cursor.take_byte(separators)?;
            let digit_count = cursor.count_digits() as u32;
            Some(cursor.take_number(1..=12)? * 1000 / 10_i64.pow(digit_count))
        };
        self.try_parse(parse).unwrap_or(0)
    }

    pub(super) fn is_at_word_end(&self) -> bool {
        !self.rest.first().is_some_and(u8::is_ascii_alphanumeric)
    }
}
