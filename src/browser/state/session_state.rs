//! One session's state. CDP events update it, and the tools wait for its changes.

use super::error_log::ErrorLog;
use super::network::NetworkTracker;
use crate::browser::cdp::{CdpSessionId, Command, FrameId};
use crate::browser::quote::quote_text;
use crate::browser::secrets::{Secrets, strip_credentials};

pub(crate) const BLANK_URL: &str = "about:blank";
const MAX_NOTES: usize = 8;

/// A JavaScript execution context: a document's main world or an isolated world.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct World {
    pub session: CdpSessionId,
    pub id: u64,
    /// `id` is unique only within a renderer process.
    pub unique_id: String,
}

impl World {
    pub(crate) fn build_evaluate_command<'a>(&'a self, expression: &'a str) -> Command<'a> {
        Command::Evaluate { expression, unique_context_id: &self.unique_id, return_by_value: true, await_promise: true }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub id: FrameId,
    pub parent: Option<FrameId>,
    pub isolated_world: Option<World>,
    pub main_world: Option<World>,
    /// The parent's isolated world in which this frame's owner element was registered.
    pub registered_in: Option<World>,
}

impl Frame {
    fn new(id: FrameId) -> Self {
        Self { id, parent: None, isolated_world: None, main_world: None, registered_in: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum LoadState {
    #[default]
    Done,
    /// The previous document is still shown, and responds to no command until the request with this id ends.
    Requested(String),
    Parsing,
}

#[derive(Debug)]
pub(crate) struct Tab {
    pub id: FrameId,
    pub session: CdpSessionId,
    pub url: String,
    pub load_state: LoadState,
    /// The HTTP status of the current document, and of the requested one.
    pub status: Option<u16>,
    pub pending_status: Option<u16>,
    /// The main frame is first.
    pub frames: Vec<Frame>,
}

impl Tab {
    pub(crate) fn new(id: FrameId, session: CdpSessionId) -> Self {
        let (url, frames) = (BLANK_URL.into(), vec![Frame::new(id.clone())]);
        Self { id, session, url, load_state: LoadState::Done, status: None, pending_status: None, frames }
    }

    pub(crate) fn get_frame(&self, id: &FrameId) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.id == *id)
    }

    pub(crate) fn get_or_insert_frame(&mut self, id: &FrameId) -> &mut Frame {
        let index = self.frames.iter().position(|frame| frame.id == *id).unwrap_or_else(|| {
            self.frames.push(Frame::new(id.clone()));
            self.frames.len() - 1
        });
        &mut self.frames[index]
    }

    pub(crate) fn remove_children(&mut self, parent: &FrameId) {
        let children: Vec<_> = self.frames.extract_if(.., |frame| frame.parent.as_ref() == Some(parent)).collect();
        children.iter().for_each(|child| self.remove_children(&child.id));
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.load_state == LoadState::Done && self.frames[0].isolated_world.is_some()
    }
}

/// Which dialogs the current action's approval covers. An alert is always accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DialogPolicy {
    #[default]
    Dismiss,
    AcceptBeforeUnload,
    AcceptAll,
}

pub(crate) type SharedState = std::sync::Arc<tokio::sync::watch::Sender<SessionState>>;

#[derive(Default)]
pub(crate) struct SessionState {
    /// The first tab, then each popup. The last is the active tab.
    pub tabs: Vec<Tab>,
    pub network: NetworkTracker,
    pub errors: ErrorLog,
    pub secrets: Secrets,
    pub dialog_policy: DialogPolicy,
    /// Set if `allowOrigins` granted the last action. A tab may then navigate only to these origins.
    pub allowed_origins: Option<Vec<String>>,
    pub next_ref: u64,
    notes: Vec<String>,
    omitted_note_count: usize,
}

impl SessionState {
    pub(crate) fn get_tab(&self, id: &FrameId) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.id == *id)
    }

    pub(crate) fn get_tab_mut(&mut self, id: &FrameId) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.id == *id)
    }

    pub(crate) fn has_page(&self) -> bool {
        self.tabs.iter().any(|tab| tab.url != BLANK_URL)
    }

    /// Queues `message` for the next tool result.
    pub(crate) fn add_note(&mut self, message: String) {
        if self.notes.contains(&message) {
            return;
        }
        if self.notes.len() == MAX_NOTES {
            self.notes.remove(MAX_NOTES / 2);
            self.omitted_note_count += 1;
        }
        self.notes.push(message);
    }

    pub(crate) fn take_notes(&mut self) -> Vec<String> {
        let omitted_count = std::mem::take(&mut self.omitted_note_count);
        let summary = (omitted_count > 0).then(|| format!("{omitted_count} more notes were omitted."));
        self.notes.drain(..).chain(summary).collect()
    }

    /// Reports the loss in the next tool result and to the session's watches.
    pub(crate) fn report_page_lost(&mut self, cause: &str) {
        let message = format!("The page was lost, because {cause}.");
        self.errors.add(&message);
        self.add_note(message);
    }

    /// Quotes untrusted `text` for a message, without credentials or secrets.
    pub(crate) fn quote_masked(&self, text: &str) -> String {
        quote_text(&self.secrets.mask(&strip_credentials(text)), 300)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duplicate_note_evicts_no_other() {
        let mut state = SessionState::default();
        let expected: Vec<_> = (0..MAX_NOTES).map(|index| index.to_string()).collect();
        expected.iter().chain(&expected).for_each(|note| state.add_note(note.clone()));
        assert_eq!(state.take_notes(), expected);
    }
}
