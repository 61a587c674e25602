//! A handle of a running process, for each OS.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(super) use linux::Process;
#[cfg(target_os = "macos")]
pub(super) use macos::Process;
#[cfg(windows)]
pub(super) use windows::Process;
