//! The daemon's journal on standard output.

use super::config::{Config, ConfigResult};
use crate::common::time::UnixMillis;
use crate::feature::ConfigCell;
use crate::host::{Console, Host, Turn, TurnEnd};
use crate::text::sanitize_line;
use crate::text::secrets::mask_secrets;

#[derive(Clone)]
pub(super) struct Journal {
    pub host: Host,
    pub config: ConfigCell<ConfigResult>,
}

impl Journal {
    pub(super) fn write_entry(&self, entry: &str) {
        if let Some(Ok(Config { journal: true, .. })) = self.config.get().as_deref() {
            let lines: Vec<_> = entry.lines().map(sanitize_line).collect();
            self.host.print(format!("{} {}", UnixMillis::now().to_iso_string(), mask_secrets(&lines.join("\n  "))));
        }
    }

    pub(super) fn write_turn(&self, Turn { number, reply, end, .. }: &Turn) {
        if !reply.trim().is_empty() {
            self.write_entry(reply.trim());
        }
        match end {
            TurnEnd::Failed { error } => self.write_entry(&format!("turn {number} failed: {error}")),
            TurnEnd::Truncated => self.write_entry(&format!("turn {number} was truncated at the model's output limit")),
            _ => {}
        }
    }
}
