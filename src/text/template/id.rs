//! The id of a template: the sum of a hash of each constant word and its position. Replacing one term of the sum gives
//! the id of the template with a wildcard at that position, so a line can be tested against either with no state.

use std::fmt::{self, Write};
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::severity::{Severity, get_word_severity, is_upper_case, parse_level};
use super::structured::visit_words;
use super::words::WordKind;

/// Changes whenever [`TemplateId::from_line`] gives another id for some line, which invalidates stored ids.
pub(crate) const TEMPLATE_VERSION: u32 = 3;

/// Crockford's base 32, with the letters first. The first character has 4 bits, so an id never looks like a number.
const ALPHABET: &[u8; 32] = b"abcdefghjkmnpqrstvwxyz0123456789";
const TEXT_LENGTH: u32 = 6;
/// The low bits, which the text form omits.
const HIDDEN_BITS: u32 = u64::BITS - (5 * TEXT_LENGTH - 1);
const MAX_WILDCARD_POSITIONS: usize = 32;
/// With fewer words, too little is left to tell that two lines are the same message.
const MIN_WILDCARD_WORDS: u64 = 3;
/// Three Han characters, as in a name. A longer run is a phrase.
const MAX_WILDCARD_IDEOGRAPH_BYTES: usize = 9;

/// Identifies a template in every process. Its text form, which a model reads and passes back, has only the high bits:
/// compare a parsed id by [`Self::matches_line`], not by `==`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TemplateId(pub u64);

impl TemplateId {
    /// The exact template of `line`. It depends on no other line.
    pub(crate) fn from_line(line: &str) -> Self {
        let (mut sum, mut position) = (0_u64, 0);
        visit_words(line, &mut |word, _| {
            sum = sum.wrapping_add(xxh3_64_with_seed(word, position));
            position += 1;
        });
        Self(sum)
    }

    /// Whether `line` has this template, which may have a wildcard. Lines with one exact template give one result.
    pub(crate) fn matches_line(self, line: &str) -> bool {
        let exact_id = Self::from_line(line);
        let mut ids = std::iter::once(exact_id).chain(list_wildcard_ids(line, exact_id).map(|(id, _)| id));
        ids.any(|id| id.0 >> HIDDEN_BITS == self.0 >> HIDDEN_BITS)
    }
}

/// The ids of the templates that have a wildcard in place of one word of `line`, and whether that word is the name of a
/// user or a client. There are none unless `line` has `exact_id`, which a shortened line may not.
pub(super) fn list_wildcard_ids(line: &str, exact_id: TemplateId) -> impl Iterator<Item = (TemplateId, bool)> + use<> {
    let (mut differences, mut count) = ([(0, false); MAX_WILDCARD_POSITIONS], 0);
    let mut follows_label = false;
    let (mut sum, mut position) = (0_u64, 0);
    visit_words(line, &mut |word, kind| {
        let hash = xxh3_64_with_seed(word, position);
        if count < differences.len() && can_be_wildcard(word, kind) {
            differences[count] =
                (xxh3_64_with_seed(b"\0", position).wrapping_sub(hash), follows_label || is_name(word));
            count += 1;
        }
        follows_label = is_name_label(word) || (follows_label && word == b"for");
        sum = sum.wrapping_add(hash);
        position += 1;
    });
    let count = if position < MIN_WILDCARD_WORDS || sum != exact_id.0 { 0 } else { count };
    differences
        .into_iter()
        .take(count)
        .map(move |(difference, is_name)| (TemplateId(sum.wrapping_add(difference)), is_name))
}

/// The id that `line` would have if its prefixed ids had digits. `None` if it has no such word.
pub(super) fn compute_id_without_prefixed_ids(line: &str) -> Option<TemplateId> {
    let (mut sum, mut position, mut has_prefixed_id) = (0_u64, 0, false);
    visit_words(line, &mut |word, kind| {
        if is_prefixed_id(word) && can_be_wildcard(word, kind) {
            has_prefixed_id = true;
        } else {
            sum = sum.wrapping_add(xxh3_64_with_seed(word, position));
            position += 1;
        }
    });
    has_prefixed_id.then_some(TemplateId(sum))
}

/// Whether `word` may be an id such as `ch_poleTanker`, whose random letters `words` took for a name in camel case.
fn is_prefixed_id(word: &[u8]) -> bool {
    let prefix_length = word.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    let Some(letters) = word[prefix_length..].strip_prefix(b"_").filter(|_| prefix_length > 0) else { return false };
    letters.len() >= 8 && letters.iter().all(u8::is_ascii_alphabetic) && letters.iter().any(u8::is_ascii_uppercase)
}

fn is_name(word: &[u8]) -> bool {
    word.contains(&b'@') || is_prefixed_id(word)
}

fn is_name_label(word: &[u8]) -> bool {
    let labels = ["user", "username", "password", "account", "customer", "tenant", "rhost", "用户", "账号"];
    labels.iter().any(|label| word.eq_ignore_ascii_case(label.as_bytes()))
}

/// Codes, levels, constants such as `ECONNRESET` and words that name a state or a failure always tell templates apart.
fn can_be_wildcard(word: &[u8], kind: WordKind) -> bool {
    let can_be_value = match kind {
        WordKind::Text => !is_upper_case(word) && parse_level(word).is_none() && !is_state_word(word),
        WordKind::Ideographs => word.len() <= MAX_WILDCARD_IDEOGRAPH_BYTES,
        WordKind::Code | WordKind::Level => false,
    };
    can_be_value && get_word_severity(word, kind) == Severity::Info
}

/// A participle or an adjective, such as `restored`, `draining` or `unreachable`. A short one may be a name.
fn is_state_word(word: &[u8]) -> bool {
    matches!(
        word,
        [_, _, _, .., b'e', b'd'] | [_, _, _, .., b'i', b'n', b'g'] | [_, _, .., b'a' | b'i', b'b', b'l', b'e']
    ) && word.iter().all(u8::is_ascii_alphabetic)
}

impl fmt::Display for TemplateId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let get_digit = |index| ALPHABET[(self.0 >> (HIDDEN_BITS + 5 * index)) as usize % ALPHABET.len()];
        (0..TEXT_LENGTH).rev().try_for_each(|index| formatter.write_char(get_digit(index).into()))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a template id is the six letters and digits after a row's #, such as k3x9ab")]
pub(crate) struct ParseTemplateIdError;

impl FromStr for TemplateId {
    type Err = ParseTemplateIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches('#');
        let find_digit = |byte: u8| ALPHABET.iter().position(|digit| *digit == byte.to_ascii_lowercase());
        let value = text.bytes().try_fold(0_u64, |value, byte| Some(value << 5 | find_digit(byte)? as u64));
        let value = value.filter(|value| text.len() == TEXT_LENGTH as usize && value.leading_zeros() >= HIDDEN_BITS);
        value.map(|value| Self(value << HIDDEN_BITS)).ok_or(ParseTemplateIdError)
    }
}
