//! Decides whether a line continues the record before it.
//!
//! The general rule is that an indented line or a frame does. A scope adds the unindented lines that a format has.

use super::line_kind::{LineKind, ParsedLine, parse_leading_name};

/// The maximum number of unindented tentative lines in a row.
const MAX_TENTATIVE_LINES: u8 = 12;
/// The maximum number of unindented lines between two frames of a test's failure.
const MAX_TEST_TEXT_LINES: u8 = 30;

/// How a line relates to the current record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::text) enum Link {
    Start,
    /// It is in the record, and so are the tentative lines before it.
    Continue,
    /// It is in the record only if a later line continues that.
    Tentative,
    /// The last unindented tentative line started a new record, which this line continues.
    Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Scope {
    /// One line, and any indented lines after it.
    #[default]
    Block,
    /// After a line that introduces the next one, as with a colon.
    Introduction,
    /// After an exception or a location, whose message can have several lines. A frame confirms them.
    Message,
    Frames,
    Caret,
    PythonFrames,
    PythonMessage,
    RustPanic,
    RustMessage,
    TestFailure,
    GoTest,
    Closed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::text) struct RecordState {
    scope: Scope,
    /// The number of unindented lines since the last line that was certain to be in the record.
    tentative_count: u8,
    /// The indentation of the first line, if it has a prefix. Some prefixes are padded.
    base_indent: usize,
    has_timestamp: bool,
    has_continuation: bool,
    /// More lines are likely to follow.
    pub expects_more: bool,
}

impl RecordState {
    pub(in crate::text) fn from_first_line(line: &ParsedLine<'_>) -> Self {
        let mut state = Self { base_indent: if line.has_prefix() { line.indent } else { 0 }, ..Self::default() };
        state.enter_scope(line);
        state
    }

    /// Whether a match on a tentative line is taken to be in the record. A later line cannot confirm it in time.
    pub(in crate::text) fn includes_tentative_match(&self) -> bool {
        matches!(self.scope, Scope::RustMessage | Scope::GoTest)
    }

    pub(in crate::text) fn is_block(&self) -> bool {
        self.scope == Scope::Block
    }

    /// Links `line`, which is not blank. `accepts_trace` returns whether a trace that starts here explains the record.
    pub(in crate::text) fn advance(&mut self, line: &ParsedLine<'_>, accepts_trace: impl Fn() -> bool) -> Link {
        let kind = match line.kind {
            LineKind::Indented if line.has_prefix() && line.indent <= self.base_indent => LineKind::Text,
            // This timestamp is the program's own, since the previous line has none.
            LineKind::Text | LineKind::Indented if line.prefix.has_timestamp && !self.has_timestamp => LineKind::Entry,
            kind => kind,
        };
        let link = self.link_in_scope(line, kind).unwrap_or_else(|| self.link_by_kind(line, kind, accepts_trace));
        self.has_timestamp = line.prefix.has_timestamp;
        match link {
            Link::Start => *self = Self::from_first_line(line),
            Link::Continue | Link::Split => self.has_continuation = true,
            Link::Tentative => {}
        }
        link
    }

    /// The rules for unindented lines that only one format has.
    fn link_in_scope(&mut self, line: &ParsedLine<'_>, kind: LineKind) -> Option<Link> {
        use LineKind::{Call, Chain, Entry, Exception, GoTestEvent, Indented, Location, TestTitle, Text};
        let text = line.text;
        match (self.scope, kind) {
            (Scope::TestFailure, _) => {
                self.tentative_count = if matches!(kind, Text | Entry) { self.tentative_count + 1 } else { 0 };
                let is_end = kind == TestTitle || text.starts_with("===") || text == "failures:";
                Some(if is_end || self.tentative_count > MAX_TEST_TEXT_LINES { Link::Start } else { Link::Continue })
            }
            // `go test -v` prints a test's messages before its result.
            (Scope::GoTest, GoTestEvent) => {
                self.tentative_count = 0;
                Some(if text.starts_with("=== RUN") && !text.contains('/') { Link::Start } else { Link::Tentative })
            }
            (Scope::GoTest, Text) if text.starts_with("--- FAIL") => Some(self.continue_in(Scope::Block, true)),
            (Scope::GoTest, Text) if text.starts_with("--- ") => Some(Link::Start),
            (Scope::GoTest, Text | Entry | Location | Call) => Some(self.add_tentative_line(line)),
            (Scope::GoTest, Indented | LineKind::Frame) => Some(self.continue_in(Scope::GoTest, true)),
            (Scope::PythonFrames, _) if line.indent > 0 && kind != Entry => Some(Link::Continue),
            (Scope::PythonFrames, Text | Exception | Call) if parse_leading_name(text).is_some() => {
                Some(self.continue_in(Scope::PythonMessage, false))
            }
            (Scope::PythonMessage, LineKind::Frame | LineKind::Caret) if self.tentative_count > 0 => {
                self.enter_scope(line);
                Some(Link::Split)
            }
            (Scope::RustPanic, _) if kind != Entry => Some(self.continue_in(Scope::RustMessage, true)),
            (Scope::Introduction, Text) if !is_introduction(line) => Some(self.continue_in(Scope::Message, false)),
            (Scope::Introduction, Text | Location | Exception | Call | LineKind::Traceback)
            | (Scope::Caret, Exception)
            | (Scope::Frames, Call)
            | (_, Chain) => {
                self.enter_scope(line);
                Some(Link::Continue)
            }
            // Ruby prints an exception's cause directly after its frames.
            (Scope::Frames, Location) if text.contains(":in ") => Some(self.continue_in(Scope::Message, true)),
            (Scope::Message | Scope::Caret | Scope::PythonMessage | Scope::RustMessage, Text | Call) => {
                Some(self.add_tentative_line(line))
            }
            _ => None,
        }
    }

    fn link_by_kind(&mut self, line: &ParsedLine<'_>, kind: LineKind, accepts_trace: impl Fn() -> bool) -> Link {
        match kind {
            LineKind::Indented if self.tentative_count > 0 => return Link::Tentative,
            LineKind::Indented => {
                if is_introduction(line) {
                    self.scope = Scope::Introduction;
                } else if matches!(self.scope, Scope::Introduction | Scope::Closed) {
                    self.scope = Scope::Block;
                }
                return Link::Continue;
            }
            LineKind::Frame | LineKind::Caret | LineKind::Cause => {}
            LineKind::Closer if self.has_continuation => {}
            LineKind::Traceback | LineKind::GoPanic | LineKind::RustPanic | LineKind::Exception | LineKind::Call
                if self.can_precede_trace(kind) && accepts_trace() => {}
            LineKind::Location if !line.text.contains(' ') && self.can_precede_trace(kind) && accepts_trace() => {}
            _ => return Link::Start,
        }
        self.enter_scope(line);
        if self.scope == Scope::Message && !self.expects_more || kind == LineKind::Call {
            (self.scope, self.tentative_count, self.expects_more) = (Scope::Message, 1, kind == LineKind::Exception);
            return Link::Tentative;
        }
        Link::Continue
    }

    fn can_precede_trace(&self, kind: LineKind) -> bool {
        match self.scope {
            Scope::Block | Scope::Introduction => true,
            Scope::GoTest => kind == LineKind::GoPanic,
            Scope::Message => !self.has_continuation && self.tentative_count == 0 && kind == LineKind::Traceback,
            _ => false,
        }
    }

    fn add_tentative_line(&mut self, line: &ParsedLine<'_>) -> Link {
        self.tentative_count += 1;
        self.expects_more &= line.kind != LineKind::Entry;
        if self.tentative_count > MAX_TENTATIVE_LINES { Link::Start } else { Link::Tentative }
    }

    fn continue_in(&mut self, scope: Scope, expects_more: bool) -> Link {
        (self.scope, self.tentative_count, self.expects_more) = (scope, 0, expects_more);
        Link::Continue
    }

    /// Sets the scope that `line` implies by itself.
    fn enter_scope(&mut self, line: &ParsedLine<'_>) {
        let text = line.text;
        let (scope, expects_more) = match line.kind {
            LineKind::Traceback => (Scope::PythonFrames, true),
            LineKind::Frame if text.starts_with("File \"") => (Scope::PythonFrames, true),
            LineKind::Frame if text.starts_with("[signal ") => (Scope::Message, true),
            LineKind::Frame if text.ends_with('╯') => (Scope::Caret, true),
            LineKind::Frame | LineKind::Call => (Scope::Frames, line.kind == LineKind::Frame || self.has_continuation),
            LineKind::Caret => (Scope::Caret, true),
            LineKind::Cause => (Scope::Message, true),
            LineKind::Chain => (Scope::Introduction, true),
            LineKind::Closer => (Scope::Closed, false),
            LineKind::GoPanic => (Scope::Message, text.starts_with("panic")),
            LineKind::Exception => (Scope::Message, self.scope == Scope::Caret || is_qualified_exception(text)),
            LineKind::Location => (Scope::Message, text.contains(":in ") || text.contains(" - error TS")),
            // Before Rust 1.73 the message was on this line.
            LineKind::RustPanic if text.contains(" panicked at '") => (Scope::RustMessage, true),
            LineKind::RustPanic => (Scope::RustPanic, true),
            LineKind::TestTitle => (Scope::TestFailure, true),
            LineKind::GoTestEvent => (Scope::GoTest, false),
            _ if is_introduction(line) => (Scope::Introduction, true),
            _ => (Scope::Block, is_block_heading(text)),
        };
        let scope = if line.kind == LineKind::Call && self.scope != Scope::Frames { Scope::Block } else { scope };
        self.has_timestamp = line.prefix.has_timestamp;
        self.continue_in(scope, expects_more);
    }
}

/// `java.io.IOException: x`, which is almost always followed by frames.
fn is_qualified_exception(text: &str) -> bool {
    parse_leading_name(text).is_none_or(|name| name.split('.').count() > 2)
}

fn is_introduction(line: &ParsedLine<'_>) -> bool {
    let Some(text) = line.text.strip_suffix(':') else { return line.indent == 0 && is_error_location(line.text) };
    (line.indent == 0 && (!line.prefix.has_timestamp || text.contains(": In ")))
        || text.trim_suffix('s').ends_with("error")
}

/// `ERROR in ./a.js 1:8` or `⨯ ./a.js:1:36`: a mark and a file, with the message on the next line.
fn is_error_location(text: &str) -> bool {
    let is_marked =
        text.starts_with("ERROR") || text.starts_with("WARNING") || !text.starts_with(|first: char| first.is_ascii());
    is_marked
        && text
            .split_once(' ')
            .is_some_and(|(_, rest)| rest.trim_prefix("in ").starts_with("./") && rest.split(' ').count() <= 3)
}

/// The first line of ASP.NET's entry, rustc's error, a test file's failure, an object or a PHP trace.
fn is_block_heading(text: &str) -> bool {
    match text.as_bytes() {
        [.., b'{' | b':'] => true,
        [_, _, _, _, b':', b' ', .., b'0'..=b'9', b']'] => true,
        [b'F', ..] if text.starts_with("FAIL ") => text.contains(".test.") || text.contains(".spec."),
        _ => ["error[E", "--- FAIL", "PHP Fatal error:  Uncaught"].iter().any(|start| text.starts_with(start)),
    }
}
