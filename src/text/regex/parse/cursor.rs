//! The code units of a pattern that have not been parsed yet.

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u16]);

impl Cursor<'_> {
    pub(super) fn is_at_end(self) -> bool {
        self.0.is_empty()
    }

    /// The next unit, if it is ASCII, as all syntax is.
    pub(super) fn peek(self) -> Option<char> {
        self.0.first().and_then(|&unit| char::from_u32(unit.into())).filter(char::is_ascii)
    }

    pub(super) fn take(&mut self) -> Option<u16> {
        self.0.split_off_first().copied()
    }

    pub(super) fn take_if(&mut self, predicate: impl Fn(char) -> bool) -> Option<char> {
        let taken = self.peek().filter(|&next| predicate(next))?;
        self.take();
        Some(taken)
    }

    /// Advances past `text` if the input starts with it.
    pub(super) fn consume(&mut self, text: &str) -> bool {
        self.try_parse(|cursor| text.encode_utf16().all(|unit| cursor.take() == Some(unit)).then_some(())).is_some()
    }

    /// Runs `parse`, and leaves the position unchanged if it returns `None`.
    pub(super) fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut lookahead = *self;
        let value = parse(&mut lookahead)?;
        *self = lookahead;
        Some(value)
    }

    pub(super) fn parse_digit(&mut self, radix: u32) -> Option<u32> {
        self.take_if(|next| next.is_digit(radix))?.to_digit(radix)
    }

    /// Parses one or more digits. Saturates at `u32::MAX`.
    pub(super) fn parse_number(&mut self, radix: u32) -> Option<u32> {
        let mut value = self.parse_digit(radix)?;
        while let Some(digit) = self.parse_digit(radix) {
            value = value.saturating_mul(radix).saturating_add(digit);
        }
        Some(value)
    }

    /// Parses `prefix` followed by exactly `digit_count` hexadecimal digits.
    pub(super) fn parse_hex(&mut self, prefix: &str, digit_count: usize) -> Option<u16> {
        self.try_parse(|cursor| {
            cursor.consume(prefix).then_some(())?;
            (0..digit_count).try_fold(0, |value, _| Some(value * 16 + cursor.parse_digit(16)? as u16))
        })
    }
}
