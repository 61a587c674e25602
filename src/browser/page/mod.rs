//! Reads and acts on a session's active tab.

mod element;
mod handle;
mod input;
mod keyboard;
mod outline;
mod read_outline;
mod settle;

pub(super) use self::element::{ActionKind, BoundElement, ElementInfo, Locator, Rectangle, Step};
pub(super) use self::handle::Page;
pub(super) use self::input::{InputError, perform_step};
pub(super) use self::keyboard::Keystroke;
pub(super) use self::outline::Outline;
pub(super) use self::read_outline::{read_outline, register_child_frames};
pub(super) use self::settle::{SettleResult, begin_action, wait_until_settled};
