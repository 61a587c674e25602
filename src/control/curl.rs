//! A command line that sends a first event. It references the token and never contains it.

use std::path::Path;

use crate::common::shell::{quote_posix, quote_powershell};
use crate::events::TOKEN_VARIABLE;
use crate::events::ingress::EVENTS_PATH;

const BODY: &str = r#"{"type":"demo.ping"}"#;

pub(super) fn format_command(base: &str, token_file: Option<&Path>, is_powershell: bool) -> String {
    let quote = if is_powershell { quote_powershell } else { quote_posix };
    let token = match token_file.map(|path| quote(&path.to_string_lossy())) {
        Some(path) => format!("$(cat {path})"),
        None if is_powershell => format!("$env:{TOKEN_VARIABLE}"),
        None => format!("${TOKEN_VARIABLE}"),
    };
    let url = quote(&format!("{base}{EVENTS_PATH}"));
    let request = format!(r#"{url} -H "Authorization: Bearer {token}" -H 'Content-Type: application/json'"#);
    // Windows PowerShell drops the double quotes inside an argument.
    if is_powershell { format!("'{BODY}' | curl.exe {request} -d '@-'") } else { format!("curl {request} -d '{BODY}'") }
}
