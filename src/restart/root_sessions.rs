//! Tracks the turns of the loaded root sessions.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;

use crate::host::{HostEvent, SessionId, TurnEnd};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum TurnState {
    #[default]
    Idle,
    Running,
    /// The user stopped the last turn. The agent may still be busy.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RootSession {
    pub turn_state: TurnState,
    pub ended_turn_count: u64,
}

pub(super) type RootMap = HashMap<SessionId, RootSession>;

#[derive(Default)]
pub(super) struct RootSessions(watch::Sender<RootMap>);

impl RootSessions {
    pub(super) fn get(&self, session: &SessionId) -> Option<RootSession> {
        self.borrow().get(session).copied()
    }

    /// [`Self::handle_event`] blocks until the result is dropped.
    pub(super) fn borrow(&self) -> watch::Ref<'_, RootMap> {
        self.0.borrow()
    }

    pub(super) async fn wait_until(&self, timeout: Duration, predicate: impl FnMut(&RootMap) -> bool) {
        if tokio::time::timeout(timeout, self.0.subscribe().wait_for(predicate)).await.is_err() {
            tracing::debug!(?timeout, "turns are still running");
        }
    }

    /// If `event` opens or closes a turn, returns its session and whether the turn is now open.
    pub(super) fn handle_event<'a>(&self, event: &'a HostEvent) -> Option<(&'a SessionId, bool)> {
        match event {
            HostEvent::AgentLoaded { session, root: true, busy } => {
                let turn_state = if *busy { TurnState::Running } else { TurnState::Idle };
                let root = RootSession { turn_state, ended_turn_count: 0 };
                self.0.send_modify(|roots| _ = roots.insert(session.clone(), root));
            }
            HostEvent::AgentDisposed { session } => self.0.send_modify(|roots| _ = roots.remove(session)),
            HostEvent::AgentStatus { session, .. } | HostEvent::TurnEnded { session, .. } => {
                let mut is_open = None;
                self.0.send_modify(|roots| is_open = roots.get_mut(session).and_then(|root| update_turn(root, event)));
                return Some((session, is_open?));
            }
            _ => {}
        }
        None
    }
}

/// Returns whether a turn is running, if `event` changed that.
fn update_turn(root: &mut RootSession, event: &HostEvent) -> Option<bool> {
    let was_running = root.turn_state == TurnState::Running;
    root.ended_turn_count += u64::from(matches!(event, HostEvent::TurnEnded { .. }));
    root.turn_state = match event {
        HostEvent::AgentStatus { busy: true, .. } => TurnState::Running,
        HostEvent::AgentStatus { busy: false, .. } if was_running => TurnState::Idle,
        HostEvent::TurnEnded { end: TurnEnd::Stopped, .. } => TurnState::Stopped,
        _ => root.turn_state,
    };
    Some(root.turn_state == TurnState::Running).filter(|is_running| *is_running != was_running)
}
