//! The directory entries that determine what a path resolves to.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// Linux's limit for one path.
const MAX_LINKS: usize = 40;

/// The real path that `link` leads to, even while no file is there.
pub(in crate::tail) fn resolve_link_target(link: &Path) -> Option<PathBuf> {
    fs::canonicalize(link).ok().or_else(|| {
        let target = SymlinkChain::resolve(link).entries.pop()?;
        Some(fs::canonicalize(target.parent()?).ok()?.join(target.file_name()?))
    })
}

#[derive(Debug, Default, Eq, PartialEq)]
pub(super) struct SymlinkChain {
    /// Each symlink, then the file or the first missing entry. Their parent directories are real paths.
    pub entries: Vec<PathBuf>,
    /// The regular file at the end, if there is one.
    pub file: Option<PathBuf>,
}

impl SymlinkChain {
    pub(super) fn resolve(path: &Path) -> Self {
        let mut chain = Self::default();
        let mut path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        while chain.entries.len() < MAX_LINKS {
            match chain.resolve_next_link(&path) {
                Some(redirected) => path = redirected,
                None => break,
            }
        }
        chain
    }

    pub(super) fn iter_directories(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter_map(|entry| entry.parent())
    }

    /// Resolves `path` up to its first symlink, and returns the path that it redirects to.
    fn resolve_next_link(&mut self, path: &Path) -> Option<PathBuf> {
        let mut current = PathBuf::new();
        let mut rest = path.components();
        while let Some(component) = rest.next() {
            match component {
                Component::Normal(name) => current.push(name),
                Component::ParentDir => {
                    current.pop();
                    continue;
                }
                root => {
                    current.push(root);
                    continue;
                }
            }
            match fs::symlink_metadata(&current) {
                Ok(metadata) if metadata.is_dir() => {}
                Ok(metadata) if metadata.is_symlink() => {
                    let target = fs::read_link(&current).ok().map(|target| current.with_file_name("").join(target));
                    self.entries.push(current);
                    return target.map(|target| target.components().chain(rest).collect());
                }
                Ok(metadata) if metadata.is_file() => {
                    // Events use the name as it is stored, which may differ in case.
                    current = fs::canonicalize(&current).unwrap_or(current);
                    self.file = Some(current.clone());
                    break;
                }
                _ => break,
            }
        }
        self.entries.push(current);
        None
    }
}
