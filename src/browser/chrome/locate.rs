//! Finds the user's own Chrome, Chromium or Edge.

use std::env;
use std::path::{Path, PathBuf};

use crate::common::error::{UserError, bail};

const PATH_VARIABLE: &str = "DSH_CUA_CHROME_PATH";
const SYSTEM_ROOTS: [&str; 5] = ["/usr", "/opt", "/bin", "/nix", "/run/current-system"];

const LINUX_PROGRAMS: [&str; 6] = [
    "google-chrome-stable",
    "google-chrome",
    "chromium",
    "chromium-browser",
    "microsoft-edge-stable",
    "microsoft-edge",
];
const MACOS_APPLICATIONS: [&str; 3] = ["Google Chrome", "Chromium", "Microsoft Edge"];
const WINDOWS_PATHS: [&str; 3] = [
    r"Google\Chrome\Application\chrome.exe",
    r"Chromium\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
];

pub(crate) fn find_executable(configured: Option<&Path>) -> Result<PathBuf, UserError> {
    let from_environment = env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let explicit_path =
        configured.map(|path| ("`chromePath`", path.to_owned())).or(from_environment.map(|path| (PATH_VARIABLE, path)));
    if let Some((key, path)) = explicit_path {
        let message = format!("{key} names {}, which is not a file; give the browser's executable.", path.display());
        return if path.is_file() { Ok(path) } else { Err(UserError(message)) };
    }
    let Some(path) = list_candidates().into_iter().find(|path| path.is_file()) else {
        bail!("No Chrome, Chromium or Edge was found. Install one, or set `chromePath` on the row dsh-watch-browser.")
    };
    Ok(path)
}

fn list_candidates() -> Vec<PathBuf> {
    let (files, directories): (Vec<String>, Vec<PathBuf>) = if cfg!(windows) {
        let directories = ["LOCALAPPDATA", "PROGRAMFILES", "PROGRAMFILES(X86)"].into_iter().filter_map(env::var_os);
        (WINDOWS_PATHS.map(String::from).into(), directories.map(PathBuf::from).collect())
    } else if cfg!(target_os = "macos") {
        let directories = [Some("/".into()), env::home_dir()].into_iter().flatten();
        let files = MACOS_APPLICATIONS.map(|name| format!("Applications/{name}.app/Contents/MacOS/{name}"));
        (files.into(), directories.collect())
    } else {
        // The browser runs outside the sandbox, so skip each directory that an agent could have written to.
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).filter(|path| SYSTEM_ROOTS.iter().any(|root| path.starts_with(root)));
        let directories = ["/usr/bin".into(), "/snap/bin".into()].into_iter().chain(on_path);
        (LINUX_PROGRAMS.map(String::from).into(), directories.collect())
    };
    files.iter().flat_map(|file| directories.iter().map(move |directory| directory.join(file))).collect()
}
