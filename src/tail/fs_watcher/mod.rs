//! Reports when a path may have changed: immediately from OS events, and from a slow poll where there are none.

mod backend;
mod event;
mod registry;
mod symlink_chain;
#[cfg(test)]
mod tests;
mod watcher;
mod worker;

pub(super) use event::{DirectoryListener, FileEvents, FsEvent, WatchedDirectories};
pub(super) use symlink_chain::resolve_link_target;
pub(crate) use watcher::FsWatcher;
pub(super) use watcher::Subscription;
