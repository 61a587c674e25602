//! The bearer token: configured, or generated and kept in a file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use crate::common::diagnostics::LogError;
use crate::common::error::UserError;
use crate::common::fs::open_private_file;
use crate::common::id::generate_id;
use crate::common::task::run_blocking;
use crate::events::config::resolve_setting;
use crate::host::{Console, Host, Profile};

pub(crate) const TOKEN_VARIABLE: &str = "RELAY_INGRESS_TOKEN";

#[derive(Clone)]
pub(super) struct BearerToken {
    pub value: String,
    /// The part of a 403 message that states where the token is kept.
    pub location_hint: String,
    /// `None` if the token is configured.
    pub file: Option<PathBuf>,
}

pub(super) async fn load_token(host: &Host, profile: &Profile, setting: &Option<String>) -> BearerToken {
    if let Some(value) = resolve_setting(setting, TOKEN_VARIABLE) {
        let location_hint = format!("It is `ingressToken` on the row dsh-watch-events, or else {TOKEN_VARIABLE}.");
        return BearerToken { value, location_hint, file: None };
    }
    let path = profile.get_state_directory().join("ingress.token");
    let (file, name) = (Some(path.clone()), path.display().to_string());
    let generated = generate_id() + &generate_id();
    let initial = generated.clone();
    let read =
        run_blocking(move || read_or_create_token(&path, &initial).map_err(|error| UserError(error.to_string())));
    let value = read.await.unwrap_or_else(|error| {
        host.warn(format!("no bearer token can be accepted ({name}: {error}); fix the file, or set `ingressToken`."));
        generated
    });
    let location_hint = format!("It is in $DSH_HOME/dsh-watch/{}/ingress.token.", profile.name);
    BearerToken { value, location_hint, file }
}

/// Writes a generated token's file again if it is missing after a `store_recovery`, so that senders' tokens stay valid.
pub(super) async fn restore_token_file(token: BearerToken, mut store_recovery: watch::Receiver<()>) {
    while let Some(path) = token.file.clone()
        && store_recovery.changed().await.is_ok()
    {
        let value = token.value.clone();
        let restore = move || read_or_create_token(&path, &value).log_error("restore the token file");
        tokio::task::spawn_blocking(restore).await.log_error("restore the token file");
    }
}

fn read_or_create_token(path: &Path, initial: &str) -> io::Result<String> {
    if !path.exists() {
        let temporary = path.with_added_extension(generate_id());
        let written = open_private_file(&temporary)?.write_all(format!("{initial}\n").as_bytes());
        // A hard link never replaces a file, so processes that start concurrently agree on one token.
        let link_file = || fs::hard_link(&temporary, path).is_ok() || path.exists();
        let result = written.and_then(|()| if link_file() { Ok(()) } else { fs::rename(&temporary, path) });
        temporary.exists().then(|| fs::remove_file(temporary).log_error("remove the temporary token file"));
        result?;
    }
    read_token(path)
}

/// Accepts a byte order mark and surrounding whitespace, because the user may have written the file in an editor.
pub(crate) fn read_token(path: &Path) -> io::Result<String> {
    let token = encoding_rs::UTF_8.decode(&fs::read(path)?).0.trim().to_owned();
    if token.is_empty() { Err(io::Error::other("it is empty")) } else { Ok(token) }
}
