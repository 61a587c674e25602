//! Strips escape sequences and control characters, except tabs and newlines, and reports those that redraw text.

use anstyle_parse::state::{Action, State, state_change};
use memchr::memchr;

use super::control_scan::{ControlCharKind, ESC, classify_controls, find_possible_control};

/// Untrusted `text`, such as a label or a path, without escapes and controls. Each line break becomes a space.
pub(crate) fn sanitize_line(text: &str) -> String {
    let mut stripped = String::new();
    Stripper::default().strip(text, classify_controls(text.as_bytes()), &mut String::new(), |text, control| {
        let is_line_break = matches!(control, Some(Control::CarriageReturn | Control::Column(0)));
        stripped.extend([text, if is_line_break { "\n" } else { "" }]);
        false
    });
    stripped.split(['\r', '\n']).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A control function that moves the cursor or erases text. Rows and columns count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    /// A carriage return that no newline is known to follow.
    CarriageReturn,
    Column(usize),
    MoveColumns(isize),
    MoveRows(isize),
    /// Also moves to the first column.
    MoveLines(isize),
    Position {
        row: usize,
        column: usize,
    },
    SaveCursor,
    RestoreCursor,
    EraseRight,
    EraseRow,
    EraseBelow,
    ClearScreen,
}

impl Control {
    /// Whether it erases the cursor's line or moves to its start, which has no effect on an empty last line.
    fn is_line_reset(self) -> bool {
        matches!(self, Self::CarriageReturn | Self::Column(0) | Self::EraseRow | Self::EraseBelow)
    }
}

/// Strips one stream, whose chunks may end inside an escape sequence.
#[derive(Default)]
pub(super) struct Stripper {
    state: State,
    /// The first two numeric parameters of the current control sequence.
    parameters: [u8; 2],
    parameter_index: usize,
    /// The current sequence has a private marker or an intermediate byte.
    is_private: bool,
    /// The last result of `emit`. GCC and grep follow each colour with `EraseRight`, which has no effect until then.
    is_redrawing: bool,
}

enum Token {
    Text(char),
    Control(Control),
}

impl Stripper {
    /// Calls `emit` with each run of stripped text and the control that follows it. In that text, every carriage return
    /// is directly before a newline. `emit` returns whether the text is being redrawn. If it is not, controls that
    /// have no effect are omitted, so that consecutive lines stay in one run.
    pub(super) fn strip(
        &mut self,
        text: &str,
        kind: ControlCharKind,
        scratch: &mut String,
        mut emit: impl FnMut(&str, Option<Control>) -> bool,
    ) {
        match kind {
            ControlCharKind::None if self.state == State::Ground => self.is_redrawing = emit(text, None),
            ControlCharKind::Controls => self.copy_stripped(text, scratch, find_possible_control, emit),
            _ => self.copy_stripped(text, scratch, |bytes| memchr(ESC, bytes), emit),
        }
    }

    /// `find_candidate` returns the offset of the next character that may need to be stripped.
    fn copy_stripped(
        &mut self,
        mut text: &str,
        output: &mut String,
        find_candidate: impl Fn(&[u8]) -> Option<usize>,
        mut emit: impl FnMut(&str, Option<Control>) -> bool,
    ) {
        output.clear();
        output.reserve(text.len());
        // The offset in `output` of the last line that started with a control for which `is_line_reset` holds.
        let mut reset_offset = None;
        loop {
            if self.state == State::Ground {
                text = copy_plain_text(text, output, &find_candidate);
            }
            let mut chars = text.chars();
            let Some(character) = chars.next() else { break };
            text = chars.as_str();
            match self.advance(character) {
                Some(Token::Text(character)) => output.push(character),
                Some(Token::Control(Control::CarriageReturn)) if skip_returns(&mut text) => {}
                Some(Token::Control(control)) if control != Control::EraseRight || self.is_redrawing => {
                    let is_reset =
                        control.is_line_reset() && (output.ends_with('\n') || reset_offset == Some(output.len()));
                    if is_reset && self.is_redrawing {
                        self.emit_output(output, None, None, &mut emit);
                    }
                    if is_reset && !self.is_redrawing {
                        reset_offset = Some(output.len());
                    } else {
                        self.emit_output(output, reset_offset.take(), Some(control), &mut emit);
                    }
                }
                _ => {}
            }
        }
        self.emit_output(output, reset_offset, None, &mut emit);
    }

    /// Emits and clears `output`. The control at `reset_offset` is emitted only if its line has not ended, because it
    /// then indicates that the line will be redrawn.
    fn emit_output(
        &mut self,
        output: &mut String,
        reset_offset: Option<usize>,
        control: Option<Control>,
        emit: &mut impl FnMut(&str, Option<Control>) -> bool,
    ) {
        let reset_offset = reset_offset.filter(|&offset| !output[offset..].contains('\n'));
        if let Some(offset) = reset_offset {
            emit(&output[..offset], Some(Control::Column(0)));
        }
        self.is_redrawing = emit(&output[reset_offset.unwrap_or(0)..], control);
        output.clear();
    }

    fn advance(&mut self, character: char) -> Option<Token> {
        let in_string = matches!(self.state, State::OscString | State::DcsPassthrough | State::SosPmApcString);
        match character {
            // A terminal would continue the sequence, but then one stray ESC could hide the rest of a log.
            '\n' | '\r' => {
                self.state = State::Ground;
                Some(if character == '\r' { Token::Control(Control::CarriageReturn) } else { Token::Text(character) })
            }
            '\0'..='\x7F' => self.advance_ascii(character as u8),
            _ if in_string && character != '\u{9C}' => None,
            _ => {
                self.state = State::Ground;
                match character {
                    '\u{85}' | '\u{2028}' | '\u{2029}' => Some(Token::Text(' ')),
                    '\u{80}'..='\u{9F}' | '\u{FEFF}' => None,
                    _ => Some(Token::Text(character)),
                }
            }
        }
    }

    /// The parser's table gets only ASCII, because it treats some UTF-8 continuation bytes as C1 controls.
    fn advance_ascii(&mut self, byte: u8) -> Option<Token> {
        let (state, action) = state_change(self.state, byte);
        if state != State::Anywhere {
            self.state = state;
        }
        match (action, byte) {
            (Action::Print, b' '..=b'~') | (Action::Execute, b'\t') => return Some(Token::Text(char::from(byte))),
            (Action::CsiDispatch, _) if !self.is_private => return self.parse_csi(byte).map(Token::Control),
            (Action::EscDispatch, _) if !self.is_private => return parse_escape(byte).map(Token::Control),
            (Action::Param, b'0'..=b'9') => {
                if let Some(parameter) = self.parameters.get_mut(self.parameter_index) {
                    *parameter = parameter.saturating_mul(10).saturating_add(byte - b'0');
                }
            }
            (Action::Param, _) => self.parameter_index += 1,
            (Action::Collect, _) => self.is_private = true,
            (_, ESC) => (self.parameters, self.parameter_index, self.is_private) = ([0; 2], 0, false),
            _ => {}
        }
        None
    }

    fn parse_csi(&self, final_byte: u8) -> Option<Control> {
        let [first, second] = self.parameters;
        let count = isize::from(first.max(1));
        let to_index = |parameter: u8| usize::from(parameter.saturating_sub(1));
        Some(match (final_byte, first) {
            (b'A', _) => Control::MoveRows(-count),
            (b'B', _) => Control::MoveRows(count),
            (b'C', _) => Control::MoveColumns(count),
            (b'D', u8::MAX) => Control::Column(0),
            (b'D', _) => Control::MoveColumns(-count),
            (b'E', _) => Control::MoveLines(count),
            (b'F', _) => Control::MoveLines(-count),
            (b'G', _) => Control::Column(to_index(first)),
            (b'H' | b'f' | b'd', _) => Control::Position { row: to_index(first), column: to_index(second) },
            (b'J', 0) => Control::EraseBelow,
            (b'J', 2) => Control::ClearScreen,
            (b'K', 0) => Control::EraseRight,
            (b'K', _) => Control::EraseRow,
            (b's', _) => Control::SaveCursor,
            (b'u', _) => Control::RestoreCursor,
            _ => return None,
        })
    }
}

/// Copies `text` to `output` without colours and NULs, up to the first other candidate. Returns the rest.
#[inline(never)]
fn copy_plain_text<'t>(
    mut text: &'t str,
    output: &mut String,
    find_candidate: impl Fn(&[u8]) -> Option<usize>,
) -> &'t str {
    loop {
        let (plain, rest) = text.split_at(find_candidate(text.as_bytes()).unwrap_or(text.len()));
        output.push_str(plain);
        text = match get_sgr_length(rest.as_bytes()) {
            Some(length) => &rest[length..],
            // A file that was truncated under its writer starts with a hole, which may be gigabytes of NULs.
            None if rest.starts_with('\0') => rest.trim_start_matches('\0'),
            None => return rest,
        };
    }
}

/// Removes all but one of the leading carriage returns of `text`. Returns whether a newline follows them, as it does
/// when a terminal converts CRLF to `\r\r\n`.
fn skip_returns(text: &mut &str) -> bool {
    let count = text.bytes().take_while(|&byte| byte == b'\r').count();
    let is_line_end = text[count..].starts_with('\n');
    *text = &text[if is_line_end { count } else { count.saturating_sub(1) }..];
    is_line_end
}

fn parse_escape(final_byte: u8) -> Option<Control> {
    match final_byte {
        b'7' => Some(Control::SaveCursor),
        b'8' => Some(Control::RestoreCursor),
        b'M' => Some(Control::MoveRows(-1)),
        b'c' => Some(Control::ClearScreen),
        _ => None,
    }
}

/// The length of the SGR (colour) sequence at the start of `bytes`. Nearly every escape in a log is one.
fn get_sgr_length(bytes: &[u8]) -> Option<usize> {
    let parameters = bytes.strip_prefix(b"\x1B[")?;
    let end = parameters.iter().position(|byte| !(b'0'..=b';').contains(byte))?;
    (parameters[end] == b'm').then_some(end + 3)
}
