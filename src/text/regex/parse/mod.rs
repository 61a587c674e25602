//! The syntax of `new RegExp(source)` without the `u` flag: ECMAScript 2025 with Annex B.

mod code_points;
mod cursor;
mod escape;
mod groups;

use self::cursor::Cursor;
use self::escape::EscapeParser;
use self::groups::CaptureGroups;
use super::ast::{Assertion, Direction, Lookaround, Node, Quantifier};
use super::char_set::CharSet;
use super::error::{ParseResult, PatternError};
use super::limits::{MAX_DEPTH, MAX_LENGTH};

/// V8 treats a bound of this size as unbounded.
const UNBOUNDED: u32 = i32::MAX as u32;

pub(super) fn check_length(source: &str) -> ParseResult<()> {
    source.encode_utf16().nth(MAX_LENGTH).map_or(Ok(()), |_| Err(PatternError::TooLong))
}

#[cfg(any(test, fuzzing))]
pub(super) fn parse(source: &str, ignore_case: bool) -> ParseResult<Node> {
    check_length(source)?;
    parse_source(source, ignore_case, false)
}

/// As with the `u` flag, `\p{…}`, `\u{…}` and an astral member of a class are whole characters.
pub(super) fn parse_with_code_points(source: &str, ignore_case: bool) -> ParseResult<Node> {
    parse_source(source, ignore_case, true)
}

/// The index and the name of each named group of `source`.
pub(super) fn list_named_groups(source: &str) -> ParseResult<Vec<(usize, String)>> {
    CaptureGroups::scan(Cursor(&Vec::from_iter(source.encode_utf16()))).map(CaptureGroups::into_named)
}

fn parse_source(source: &str, ignore_case: bool, has_code_points: bool) -> ParseResult<Node> {
    let units: Vec<u16> = source.encode_utf16().collect();
    let cursor = Cursor(&units);
    let flags = Flags { ignore_case, multiline: false, dot_all: false };
    let groups = CaptureGroups::scan(cursor)?;
    let mut parser = Parser { cursor, flags, groups, has_code_points, depth: 0, capture_count: 0 };
    let node = parser.parse_alternatives()?;
    if parser.cursor.is_at_end() { Ok(node) } else { Err(PatternError::UnmatchedParenthesis) }
}

#[derive(Clone, Copy)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    flags: Flags,
    groups: CaptureGroups,
    has_code_points: bool,
    depth: usize,
    capture_count: usize,
}

impl<'a> Parser<'a> {
    fn parse_alternatives(&mut self) -> ParseResult<Node> {
        let mut alternatives = vec![self.parse_sequence()?];
        while self.cursor.consume("|") {
            alternatives.push(self.parse_sequence()?);
        }
        Ok(unwrap_or_join(alternatives, Node::Alternatives))
    }

    fn parse_sequence(&mut self) -> ParseResult<Node> {
        let mut terms = Vec::new();
        while !self.cursor.is_at_end() && !matches!(self.cursor.peek(), Some('|' | ')')) {
            terms.push(self.parse_term()?);
        }
        Ok(unwrap_or_join(terms, Node::Sequence))
    }

    fn parse_term(&mut self) -> ParseResult<Node> {
        if let Some(assertion) = self.parse_assertion()? {
            return Ok(assertion);
        }
        let atom = self.parse_atom()?;
        Ok(match self.parse_quantifier()? {
            Some(quantifier) => Node::Repeat(quantifier, Box::new(atom)),
            None => atom,
        })
    }

    fn parse_assertion(&mut self) -> ParseResult<Option<Node>> {
        Ok(Some(if self.cursor.consume("^") {
            self.create_anchor(Assertion::Start, Direction::Backward)
        } else if self.cursor.consume("$") {
            self.create_anchor(Assertion::End, Direction::Forward)
        } else if self.cursor.consume("\\b") {
            Node::Assertion(Assertion::WordBoundary)
        } else if self.cursor.consume("\\B") {
            Node::Assertion(Assertion::NotWordBoundary)
        } else if self.cursor.consume("(?<=") {
            self.parse_lookaround(Direction::Backward, false)?
        } else if self.cursor.consume("(?<!") {
            self.parse_lookaround(Direction::Backward, true)?
        } else {
            return Ok(None);
        }))
    }

    fn create_anchor(&self, assertion: Assertion, direction: Direction) -> Node {
        if self.flags.multiline {
            // A line can contain U+2028 and U+2029, which are line terminators in JavaScript.
            Node::Lookaround(Lookaround { direction, negated: true }, Box::new(Node::Unit(CharSet::dot())))
        } else {
            Node::Assertion(assertion)
        }
    }

    fn parse_atom(&mut self) -> ParseResult<Node> {
        if let Some(first) = self.cursor.peek()
            && self.parse_quantifier()?.is_some()
        {
            return Err(PatternError::NothingToRepeat(first));
        }
        let Some(unit) = self.cursor.take() else { return Ok(Node::Sequence(Vec::new())) };
        match u8::try_from(unit) {
            Ok(b'(') => self.parse_group(),
            Ok(b'[') => self.create_escape_parser().parse_class(),
            Ok(b'\\') => match self.groups.parse_reference(&mut self.cursor, self.flags.ignore_case)? {
                Some(backreference) => Ok(backreference),
                None => self.create_escape_parser().parse_escape(),
            },
            Ok(b'.') => Ok(Node::Unit(if self.flags.dot_all { CharSet::any() } else { CharSet::dot() })),
            _ => Ok(Node::Unit(CharSet::from_unit(unit).with_case_flag(self.flags.ignore_case))),
        }
    }

    fn parse_quantifier(&mut self) -> ParseResult<Option<Quantifier>> {
        let bounds = self.cursor.try_parse(|cursor| match cursor.take_if(|_| true)? {
            '*' => Some((0, UNBOUNDED)),
            '+' => Some((1, UNBOUNDED)),
            '?' => Some((0, 1)),
            '{' => {
                let min = cursor.parse_number(10)?;
                let max = if cursor.consume(",") { cursor.parse_number(10).unwrap_or(UNBOUNDED) } else { min };
                cursor.consume("}").then_some((min.min(UNBOUNDED), max))
            }
            _ => None,
        });
        let Some((min, max)) = bounds else { return Ok(None) };
        if min > max {
            return Err(PatternError::QuantifierOutOfOrder);
        }
        Ok(Some(Quantifier { min, max: (max < UNBOUNDED).then_some(max), greedy: !self.cursor.consume("?") }))
    }

    /// Parses the text after `(`.
    fn parse_group(&mut self) -> ParseResult<Node> {
        if self.cursor.consume("?=") {
            return self.parse_lookaround(Direction::Forward, false);
        }
        if self.cursor.consume("?!") {
            return self.parse_lookaround(Direction::Forward, true);
        }
        if self.cursor.consume("?<") {
            groups::read_name(&mut self.cursor)?;
        } else if self.cursor.consume("?") {
            let outer_flags = self.flags;
            self.parse_modifiers()?;
            let body = self.parse_group_body();
            self.flags = outer_flags;
            return body;
        }
        let group = self.capture_count;
        self.capture_count += 1;
        Ok(Node::Capture(group, Box::new(self.parse_group_body()?)))
    }

    /// Parses and applies the `ims-ims:` of a non-capturing group. Usually that is only the colon.
    fn parse_modifiers(&mut self) -> ParseResult<()> {
        let mut seen = String::new();
        while let Some(next) = self.cursor.take_if(|next| "imsxu-".contains(next) && !seen.contains(next)) {
            let is_enabled = !seen.contains('-');
            match next {
                'i' => self.flags.ignore_case = is_enabled,
                'm' => self.flags.multiline = is_enabled,
                's' => self.flags.dot_all = is_enabled,
                _ => {}
            }
            seen.push(next);
        }
        if !seen.is_empty() && self.cursor.consume(")") {
            Err(PatternError::InlineFlags)
        } else if seen != "-" && !seen.contains(['x', 'u']) && self.cursor.consume(":") {
            Ok(())
        } else {
            Err(PatternError::UnknownGroup)
        }
    }

    fn parse_lookaround(&mut self, direction: Direction, negated: bool) -> ParseResult<Node> {
        Ok(Node::Lookaround(Lookaround { direction, negated }, Box::new(self.parse_group_body()?)))
    }

    fn parse_group_body(&mut self) -> ParseResult<Node> {
        if self.depth == MAX_DEPTH {
            return Err(PatternError::TooDeep);
        }
        self.depth += 1;
        let body = self.parse_alternatives()?;
        self.depth -= 1;
        if self.cursor.consume(")") { Ok(body) } else { Err(PatternError::UnclosedGroup) }
    }

    fn create_escape_parser(&mut self) -> EscapeParser<'_, 'a> {
        let (has_named_groups, has_code_points) = (self.groups.has_names(), self.has_code_points);
        EscapeParser {
            cursor: &mut self.cursor,
            ignore_case: self.flags.ignore_case,
            has_named_groups,
            has_code_points,
        }
    }
}

fn unwrap_or_join(nodes: Vec<Node>, join: fn(Vec<Node>) -> Node) -> Node {
    <[Node; 1]>::try_from(nodes).map_or_else(join, |[node]| node)
}
