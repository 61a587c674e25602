//! Capture groups and backreferences. Groups are scanned before parsing, because `\2` and `\k` depend on later text.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use super::cursor::Cursor;
use crate::text::regex::ast::Node;
use crate::text::regex::error::{ParseResult, PatternError};
use crate::text::regex::limits::{MAX_DEPTH, MAX_LENGTH};

pub(super) struct CaptureGroups {
    /// The name, if any, of each capture group, in order.
    names: Vec<Option<String>>,
    /// Limited, because one `\k<name>` becomes a node for each group of that name.
    named_reference_count: usize,
}

/// A position in the pattern: for each enclosing group, its unique id and the index of the alternative.
type GroupPath = Vec<(usize, usize)>;

impl CaptureGroups {
    pub(super) fn scan(mut cursor: Cursor) -> ParseResult<Self> {
        let mut names = Vec::new();
        let mut named: Vec<(String, GroupPath)> = Vec::new();
        let mut path: GroupPath = vec![(0, 0)];
        let mut group_id = 0;
        let mut in_class = false;
        while let Some(unit) = cursor.take() {
            match u8::try_from(unit) {
                Ok(b'\\') => _ = cursor.take(),
                Ok(b']') => in_class = false,
                _ if in_class => {}
                Ok(b'[') => in_class = true,
                Ok(b'|') => path.last_mut().into_iter().for_each(|(_, alternative)| *alternative += 1),
                Ok(b')') if path.len() > 1 => _ = path.pop(),
                Ok(b'(') if path.len() > MAX_DEPTH => return Err(PatternError::TooDeep),
                Ok(b'(') => {
                    if !cursor.consume("?") {
                        names.push(None);
                    } else if cursor.consume("<") && !matches!(cursor.peek(), Some('=' | '!')) {
                        let name = read_name(&mut cursor)?;
                        if named.iter().any(|(used, other_path)| *used == name && !are_exclusive(other_path, &path)) {
                            return Err(PatternError::DuplicateGroupName(name));
                        }
                        names.push(Some(name.clone()));
                        named.push((name, path.clone()));
                    }
                    group_id += 1;
                    path.push((group_id, 0));
                }
                _ => {}
            }
        }
        Ok(Self { names, named_reference_count: 0 })
    }

    /// The index and the name of each named group.
    pub(super) fn into_named(self) -> Vec<(usize, String)> {
        self.names.into_iter().enumerate().filter_map(|(group, name)| Some((group, name?))).collect()
    }

    pub(super) fn has_names(&self) -> bool {
        self.names.iter().any(Option::is_some)
    }

    /// Parses the text after a backslash, if it is `k<name>` or the number of a group that the pattern has.
    pub(super) fn parse_reference(&mut self, cursor: &mut Cursor, ignore_case: bool) -> ParseResult<Option<Node>> {
        let to_node = |group| Node::Backreference { group, ignore_case };
        if !(self.has_names() && cursor.consume("k<")) {
            let group = cursor.try_parse(|cursor| {
                cursor.take_if(|digit| digit == '0').is_none().then_some(())?;
                Some(cursor.parse_number(10)? as usize - 1).filter(|&group| group < self.names.len())
            });
            return Ok(group.map(to_node));
        }
        let name = read_name(cursor)?;
        // Of the groups that share a name at most one is set, and the others match the empty string.
        let groups = (0..self.names.len()).filter(|&group| self.names[group].as_ref() == Some(&name));
        let references: Vec<_> = groups.map(to_node).collect();
        self.named_reference_count += references.len();
        match references.len() {
            0 => Err(PatternError::UnknownGroupName(name)),
            _ if self.named_reference_count > MAX_LENGTH => Err(PatternError::TooLarge),
            _ => Ok(Some(Node::Sequence(references))),
        }
    }
}

fn are_exclusive(left: &GroupPath, right: &GroupPath) -> bool {
    left.iter().zip(right).any(|(left, right)| left.0 == right.0 && left.1 != right.1)
}

/// Reads `name>`.
pub(super) fn read_name(cursor: &mut Cursor) -> ParseResult<String> {
    read_name_units(cursor)
        .and_then(|units| String::from_utf16(&units).ok())
        .filter(|name| is_identifier(name))
        .ok_or(PatternError::InvalidGroupName)
}

fn read_name_units(cursor: &mut Cursor) -> Option<Vec<u16>> {
    let mut units = Vec::new();
    while !cursor.consume(">") {
        if cursor.consume("\\u{") {
            let character = char::from_u32(cursor.parse_number(16)?).filter(|_| cursor.consume("}"))?;
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
        } else {
            units.push(cursor.parse_hex("\\u", 4).or_else(|| cursor.take())?);
        }
    }
    Some(units)
}

fn is_identifier(name: &str) -> bool {
    static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[$_\p{ID_Start}][$\u200C\u200D\p{ID_Continue}]*$").expect("the pattern is tested")
    });
    // Most names are ASCII, which avoids compiling the Unicode tables.
    if name.is_ascii() {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"$_".contains(&byte))
    } else {
        IDENTIFIER.is_match(name)
    }
}
