//! Classifies one line by its own text.

use super::prefix::{Prefix, split_prefix};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::text) enum LineKind {
    /// Only a prefix.
    Blank,
    /// It starts with a time or a level, or is a JSON or logfmt record.
    Entry,
    Text,
    Indented,
    /// A line of a stack trace or of a code frame.
    Frame,
    /// `^^^` or `~~~`, below a source line.
    Caret,
    /// `Caused by: x` and its equivalents.
    Cause,
    /// The sentence between two chained Python tracebacks.
    Chain,
    /// A closing bracket, or the last line of a Rust panic.
    Closer,
    /// `TypeError: x` or `java.io.IOException`.
    Exception,
    /// `a.c:12: x`, or the `/app/main.js:12` above the source line that Node quotes.
    Location,
    /// A function in a Go trace, or any other single dotted name.
    Call,
    Traceback,
    GoPanic,
    RustPanic,
    /// The title of one test's failure in pytest or cargo.
    TestTitle,
    /// `=== RUN` and the like in `go test -v`.
    GoTestEvent,
}

#[derive(Clone, Copy)]
pub(in crate::text) struct ParsedLine<'a> {
    pub prefix: Prefix<'a>,
    /// The text after the prefix, trimmed.
    pub text: &'a str,
    /// The number of whitespace bytes between the prefix and `text`.
    pub indent: usize,
    pub kind: LineKind,
}

impl<'a> ParsedLine<'a> {
    pub(in crate::text) fn new(line: &'a str) -> Self {
        let (prefix, body) = split_prefix(line);
        let (indent, text) = (body.len() - body.trim_ascii_start().len(), body.trim_ascii());
        let kind = match indent {
            _ if text.is_empty() => LineKind::Blank,
            0 => classify_unindented(text),
            // Loggers pad their levels, Jest its coloured badges, and cargo its verbs.
            _ if (indent <= 2 || prefix.has_timestamp) && is_log_entry(text) => LineKind::Entry,
            1 if text.starts_with("FAIL ") || text.starts_with("PASS ") => LineKind::Text,
            _ if is_cargo_status(body, indent) => LineKind::Entry,
            _ => classify_marker(text).unwrap_or(LineKind::Indented),
        };
        Self { prefix, text, indent, kind }
    }

    pub(in crate::text) fn has_prefix(&self) -> bool {
        self.prefix != Prefix::default()
    }

    /// Whether the line starts a part of a record that the lines before it must not displace.
    pub(in crate::text) fn is_section_start(&self) -> bool {
        match self.kind {
            LineKind::Indented => self.text.starts_with("● ") || self.text.starts_with("--- FAIL") || self.is_go_log(),
            LineKind::Text | LineKind::Location => self.indent == 0,
            LineKind::Cause | LineKind::Chain | LineKind::Exception | LineKind::Traceback => true,
            _ => false,
        }
    }

    /// `    a_test.go:12: got 1`
    pub(super) fn is_go_log(&self) -> bool {
        self.text.split_once(':').is_some_and(|(file, _)| file.ends_with("_test.go"))
    }

    /// Whether it is a line of a stack trace, as opposed to one of a code frame.
    pub(super) fn is_stack_frame(&self) -> bool {
        self.kind == LineKind::Frame && is_stack_frame(self.text)
    }
}

fn classify_unindented(text: &str) -> LineKind {
    if is_log_entry(text) {
        return LineKind::Entry;
    }
    // A sentence can start with "at" or "from", and a table with a `|`.
    let is_ambiguous = text.starts_with(['a', 'f', '|']) && !text.ends_with([')', '\'']);
    if let Some(kind) = classify_marker(text).filter(|_| !is_ambiguous) {
        return kind;
    }
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    match text.as_bytes()[0] {
        b'}' | b']' | b')' if text.len() <= 3 => LineKind::Closer,
        b'n' if text.starts_with("note: ") && text.contains("RUST_BACKTRACE") => LineKind::Closer,
        b'n' | b'h' if starts_with_any(&["note: ", "help: "]) => LineKind::Frame,
        b'p' | b'f' if starts_with_any(&["panic: ", "fatal error: "]) => LineKind::GoPanic,
        b't' if text.starts_with("thread '") && text.contains(" panicked at ") => LineKind::RustPanic,
        b'g' if text.starts_with("goroutine ") && text.ends_with("]:") => LineKind::Frame,
        b'c' if text.starts_with("created by ") => LineKind::Call,
        b'[' if text.starts_with("[signal ") => LineKind::Frame,
        b'D' if text.starts_with("During handling of the above exception") => LineKind::Chain,
        b'T' if text.starts_with("The above exception was the direct") => LineKind::Chain,
        b'N' if text.strip_prefix("Next ").is_some_and(is_exception) => LineKind::Cause,
        b'E' | b'>' if text[1..].starts_with("   ") => LineKind::Frame,
        b'E' if text.starts_with("Exception in thread \"") => LineKind::Exception,
        b'_' if text.starts_with("__") && text.ends_with("__") && text.contains(' ') => LineKind::TestTitle,
        b'-' if text.starts_with("---- ") && text.ends_with(" stdout ----") => LineKind::TestTitle,
        b'=' if starts_with_any(&["=== RUN ", "=== PAUSE ", "=== CONT ", "=== NAME "]) => LineKind::GoTestEvent,
        _ if is_exception(text.trim_prefix("Uncaught ").trim_prefix("Unhandled exception. ")) => LineKind::Exception,
        _ => classify_first_word(text),
    }
}

fn classify_first_word(text: &str) -> LineKind {
    let (word, rest) = text.split_at(memchr::memchr(b' ', text.as_bytes()).unwrap_or(text.len()));
    let is_path =
        |path: &str| path.contains(['.', '/', ':', '[']) && !starts_with_digit(path) && !path.contains("tp://");
    let mut colons = memchr::memchr_iter(b':', word.as_bytes());
    if colons.any(|colon| starts_with_digit(&word[colon + 1..]) && is_path(&word[..colon])) {
        // GCC's notes, and the frames of a logged Ruby backtrace.
        let is_ruby_frame = word.ends_with(":in") && rest.ends_with('\'') && !rest.contains("': ");
        return if rest.starts_with(" note: ") || is_ruby_frame { LineKind::Frame } else { LineKind::Location };
    }
    let is_call = match word.split_once('(') {
        Some((name, _)) => text.ends_with([')', '…']) && (name == "panic" || name.contains('.')),
        None => rest.is_empty() && word.trim_end_matches('.').contains('.'),
    };
    if is_call { LineKind::Call } else { LineKind::Text }
}

/// The kinds that do not depend on indentation.
fn classify_marker(text: &str) -> Option<LineKind> {
    const CAUSES: [&str; 5] = ["Caused by:", "Suppressed: ", "---> ", "[cause]: ", "caused by: "];
    const TITLES: [&str; 3] = ["stack backtrace:", "stack trace:", "runtime stack:"];
    Some(if is_stack_frame(text) || is_code_frame(text) {
        LineKind::Frame
    } else if CAUSES.iter().any(|start| text.starts_with(start)) {
        LineKind::Cause
    } else if text.ends_with("Traceback (most recent call last):") {
        LineKind::Traceback
    } else if text.starts_with(['^', '~']) && text.bytes().all(|byte| matches!(byte, b'^' | b'~' | b' ')) {
        LineKind::Caret
    } else if TITLES.iter().any(|title| text.eq_ignore_ascii_case(title))
        || text.starts_with("--- End of ")
        || (text.starts_with("...") && (text.len() == 3 || text.ends_with(" frames elided...")))
    {
        LineKind::Frame
    } else {
        return None;
    })
}

fn is_stack_frame(text: &str) -> bool {
    let has_line_number = |text: &str| text.split(':').skip(1).any(starts_with_digit);
    match text.as_bytes()[0] {
        b'a' if text.starts_with("at ") => text.contains('(') || text.ends_with(['>', '…']) || has_line_number(text),
        b'f' if text.starts_with("from ") => text.contains(":in ") && has_line_number(text),
        b'F' => text.starts_with("File \"") && text.contains("\", line "),
        // BuildKit numbers its steps in the same way.
        b'#' => {
            starts_with_digit(&text[1..])
                && [".php(", " {main}", " [internal function]", " 0x"].iter().any(|part| text.contains(part))
        }
        b'/' => text.contains(".go:") && !text.contains(": "),
        _ => false,
    }
}

/// A source line behind a gutter (`> 12 | x`), or a line of a box that is drawn around one.
fn is_code_frame(text: &str) -> bool {
    let number = text.trim_prefix('>').trim_ascii_start();
    let rest = number.trim_start_matches(|next: char| next.is_ascii_digit());
    let has_gutter =
        rest.trim_ascii_start().starts_with(['|', '│']) && (rest.len() == text.len() || rest.starts_with(' '));
    (has_gutter && !text.ends_with("call last):") && (rest.len() < number.len() || !text.ends_with(['|', '│'])))
        || text.starts_with("╭─[")
        || (text.starts_with('─') && text.ends_with('╯'))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|next: char| next.is_ascii_digit())
}

/// The dotted name that is all of `text`, or that precedes its message.
pub(super) fn parse_leading_name(text: &str) -> Option<&str> {
    let is_name_byte =
        |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'<' | b'>' | b'\\');
    let (name, rest) = text.split_at(text.bytes().take_while(is_name_byte).count());
    let is_whole = matches!(rest, "" | ":") || [": ", " [ERR_", " (0x"].iter().any(|start| rest.starts_with(start));
    (!name.is_empty() && !starts_with_digit(name) && is_whole).then_some(name)
}

fn is_exception(text: &str) -> bool {
    let class = parse_leading_name(text).and_then(|name| name.rsplit('.').next());
    class.is_some_and(|class| ["Error", "Exception", "Throwable"].iter().any(|word| class.contains(word)))
}

fn is_log_entry(text: &str) -> bool {
    const STARTS: [&str; 22] = [
        "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "CRITICAL", "{\"", "time=", "ts=", "level=", "error:",
        "error[", "warning:", "warning[", "trce: ", "dbug: ", "info: ", "warn: ", "fail: ", "crit: ", "npm ",
    ];
    let text = text.trim_prefix('[');
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    match &text.as_bytes()[digit_count..] {
        [b'-' | b'/' | b':', b'0'..=b'9' | b'A'..=b'S', ..] if digit_count >= 2 => true,
        [b':', _, _, b':', ..] if digit_count == 1 => true,
        _ if digit_count > 0 => false,
        [b'I' | b'W' | b'E' | b'F', b'0' | b'1', _, _, _, b' ', ..] => true,
        _ => STARTS.iter().any(|start| text.starts_with(start)),
    }
}

/// `   Compiling x`. Other indented text can have this shape, such as ASP.NET's `      Failed executing`.
fn is_cargo_status(body: &str, indent: usize) -> bool {
    const VERB_END: usize = 12;
    const VERBS: &str = "Adding Archiving Blocking Building Checking Compiling Documenting Downloaded Downloading \
        Finished Generated Installed Installing Locking Packaging Removing Replacing Running Updating Verifying";
    let Some([verb @ .., b' ']) = body.as_bytes().get(indent..=VERB_END) else { return false };
    (verb.ends_with(b"ing") || verb.ends_with(b"ed")) && VERBS.split(' ').any(|known| known.as_bytes() == verb)
}
