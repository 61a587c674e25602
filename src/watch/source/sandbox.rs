//! The sandbox mode of each run of a command, and the detection of its denials. No I/O.

use memchr::memmem;

use crate::host::{ProcessExit, SandboxMode};

/// The shell tool searches about as much of the end of stderr.
const MAX_TAIL_BYTES: usize = 64 << 10;

/// What a `watch` call was authorized for. Both modes are `None` if the shell provider has no sandbox.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SandboxGrant {
    /// The session's mode at the time of the call.
    pub session_mode: Option<SandboxMode>,
    /// Wider than `session_mode` only with the user's approval.
    pub granted_mode: Option<SandboxMode>,
}

impl SandboxGrant {
    /// Narrowing the session's mode applies to later runs. Widening it does not: the new preset may require a review.
    pub(super) fn resolve_mode(self, current_mode: Option<SandboxMode>) -> Option<SandboxMode> {
        let current_mode = current_mode?;
        let is_valid = self.session_mode.is_some_and(|mode| mode <= current_mode);
        if is_valid { self.granted_mode } else { Some(current_mode) }
    }
}

/// Retains the end of a confined process's error output.
pub(super) struct DenialDetector {
    mode: SandboxMode,
    signatures: Vec<String>,
    pipe: u32,
    tail: Vec<u8>,
}

impl DenialDetector {
    pub(super) fn new(mode: SandboxMode, signatures: Vec<String>, pipe: u32) -> Self {
        Self { mode, signatures, pipe, tail: Vec::new() }
    }

    pub(super) fn push_output(&mut self, pipe: u32, chunk: &[u8]) {
        if pipe != self.pipe {
            return;
        }
        if self.tail.len() > 2 * MAX_TAIL_BYTES {
            self.tail.drain(..self.tail.len() - MAX_TAIL_BYTES);
        }
        self.tail.extend_from_slice(&chunk[chunk.len().saturating_sub(MAX_TAIL_BYTES)..]);
    }

    /// The mode that denied the process, if it failed and printed one of `signatures`.
    pub(super) fn find_denial(mut self, exit: &ProcessExit) -> Option<SandboxMode> {
        self.tail.make_ascii_lowercase();
        let is_printed = |signature: &String| memmem::find(&self.tail, signature.to_lowercase().as_bytes()).is_some();
        let has_failed = matches!(exit, ProcessExit::Code { code } if *code != 0);
        (has_failed && self.signatures.iter().any(is_printed)).then_some(self.mode)
    }
}

/// The first marker is the one that the shell tool's description defines.
pub(super) fn format_denial_hint(mode: SandboxMode) -> String {
    format!(
        "[sandbox: file access denied under {mode} mode] [sandbox: escalation available — repeat this watch call once \
         with sandbox_permissions and justification; the user is asked]"
    )
}

#[cfg(test)]
mod tests {
    use SandboxMode::{DangerFullAccess, ReadOnly, WorkspaceWrite};

    use super::*;

    #[test]
    fn a_run_follows_a_narrower_session_mode_and_not_a_wider_one() {
        let resolve_modes = |session_mode, granted_mode| {
            let grant = SandboxGrant { session_mode, granted_mode };
            [ReadOnly, WorkspaceWrite, DangerFullAccess].map(|mode| grant.resolve_mode(Some(mode)).unwrap())
        };
        let (workspace, full) = (Some(WorkspaceWrite), Some(DangerFullAccess));
        assert_eq!(resolve_modes(workspace, workspace), [ReadOnly, WorkspaceWrite, WorkspaceWrite]);
        assert_eq!(resolve_modes(workspace, full), [ReadOnly, DangerFullAccess, DangerFullAccess]);
        assert_eq!(resolve_modes(full, full), [ReadOnly, WorkspaceWrite, DangerFullAccess]);
        assert_eq!(resolve_modes(None, None), [ReadOnly, WorkspaceWrite, DangerFullAccess]);
    }

    #[test]
    fn a_denial_is_a_failure_with_a_signature_near_the_end_of_stderr() {
        let is_denied = |pipe, trailing_chunk_count, code| {
            let mut detector = DenialDetector::new(ReadOnly, vec!["read-only file system".into()], 1);
            detector.push_output(pipe, b"touch: Read-only ");
            detector.push_output(pipe, b"file system\n");
            (0..trailing_chunk_count).for_each(|_| detector.push_output(pipe, &[b'x'; 1024]));
            detector.find_denial(&ProcessExit::Code { code }).is_some()
        };
        assert!(is_denied(1, 60, 1));
        assert_eq!([is_denied(1, 0, 0), is_denied(0, 0, 1), is_denied(1, 200, 1)], [false; 3]);
    }
}
