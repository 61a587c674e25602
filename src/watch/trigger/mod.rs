//! Decides when a watch sends a notice, other than at each match. No I/O and no clock.

mod idle;
mod known;
mod novelty;
mod quota;
mod rate;
mod threshold;

pub(super) use idle::{IdleTimeout, IdleTimer};
pub(super) use known::KnownTemplates;
pub(super) use novelty::{NoveltyTrigger, OpenAlert};
pub(super) use quota::{QuotaClass, WakeQuota};
pub(super) use rate::{Storm, TemplateRate};
pub(super) use threshold::{MatchCounter, Threshold};
