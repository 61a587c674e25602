//! A shell glob, matched one component at a time so that a walk enters only directories that can contain a match.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::tail::error::GlobError;

const MAX_ALTERNATIVES: usize = 256;

/// Whether `path` has `*`, `?`, `[…]` or `{…}` below `literal_prefix`, and does not exist as written.
pub(crate) fn is_glob(path: &Path, literal_prefix: &Path) -> bool {
    !split_root(path, literal_prefix).1.is_empty() && path.symlink_metadata().is_err()
}

pub(in crate::tail) struct GlobPattern {
    /// The directory before the first wildcard.
    pub root: PathBuf,
    /// The alternatives, one after another.
    segments: Vec<Segment>,
    pub start: MatchState,
}

enum Segment {
    /// `**`
    Recursive,
    /// It also matches its own text, so that a directory called `[id]` can be named.
    Name {
        text: String,
        matcher: Option<GlobMatcher>,
    },
    End,
}

/// The segments that may match the next name.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(in crate::tail) struct MatchState(Vec<usize>);

impl GlobPattern {
    pub(in crate::tail) fn parse(path: &Path, literal_prefix: &Path) -> Result<Self, GlobError> {
        let (root, rest) = split_root(path, literal_prefix);
        let mut pattern = Self { root, segments: Vec::new(), start: MatchState::default() };
        let mut starts = Vec::new();
        for alternative in expand_braces(rest)? {
            starts.push(pattern.segments.len());
            for text in alternative.split('/').filter(|text| !["", "."].contains(text)) {
                pattern.segments.push(Segment::parse(text)?);
            }
            if matches!(pattern.segments.last(), Some(Segment::Recursive)) {
                pattern.segments.push(Segment::parse("*")?);
            }
            pattern.segments.push(Segment::End);
        }
        pattern.start = pattern.create_state(starts);
        Ok(pattern)
    }

    pub(in crate::tail) fn matches(&self, state: &MatchState, file: &OsStr) -> bool {
        state.0.iter().any(|&index| self.is_last(index) && self.segments[index].matches(file))
    }

    /// `path` is in one of the directories that the walk has entered.
    pub(in crate::tail) fn matches_path(&self, path: &Path) -> bool {
        let mut names = path.strip_prefix(&self.root).unwrap_or(path).iter();
        let file = names.next_back().unwrap_or_default();
        let state = names.try_fold(self.start.clone(), |state, name| self.enter_directory(&state, name, false));
        state.is_some_and(|state| self.matches(&state, file))
    }

    /// The state inside a directory, if anything there can match.
    pub(in crate::tail) fn enter_directory(
        &self,
        state: &MatchState,
        directory: &OsStr,
        is_link: bool,
    ) -> Option<MatchState> {
        let next = state.0.iter().filter_map(|&index| match &self.segments[index] {
            // `**` does not follow symlinks, which could form a cycle.
            Segment::Recursive => (!is_link && !is_hidden(directory)).then_some(index),
            segment => (!self.is_last(index) && segment.matches(directory)).then_some(index + 1),
        });
        Some(self.create_state(next.collect())).filter(|state| !state.0.is_empty())
    }

    fn is_last(&self, index: usize) -> bool {
        matches!(self.segments.get(index + 1), Some(Segment::End))
    }

    fn create_state(&self, mut indices: Vec<usize>) -> MatchState {
        // `**` also matches zero directories.
        let mut done = 0;
        while let Some(&index) = indices.get(done) {
            if matches!(self.segments[index], Segment::Recursive) {
                indices.push(index + 1);
            }
            done += 1;
        }
        indices.sort_unstable();
        indices.dedup();
        MatchState(indices)
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, GlobError> {
        let matcher = match text {
            "**" => return Ok(Self::Recursive),
            ".." => return Err(GlobError::ParentAfterWildcard),
            _ if has_wildcard(text) => Some(GlobBuilder::new(text).build()?.compile_matcher()),
            _ => None,
        };
        Ok(Self::Name { text: text.to_owned(), matcher })
    }

    fn matches(&self, name: &OsStr) -> bool {
        let Self::Name { text, matcher } = self else { return false };
        let may_match = !is_hidden(name) || text.starts_with('.');
        name == text.as_str() || (may_match && matcher.as_ref().is_some_and(|matcher| matcher.is_match(name)))
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn has_wildcard(text: &str) -> bool {
    let has_pair = |open, close| text.find(open).is_some_and(|start| text[start..].contains(close));
    text.contains(['*', '?']) || has_pair('[', ']') || has_pair('{', '}')
}

/// The root directory, and the rest with `/` between its names.
fn split_root(path: &Path, literal_prefix: &Path) -> (PathBuf, String) {
    // A path that leaves the prefix may still share its first directories.
    let shared = path.components().zip(literal_prefix.components()).take_while(|(a, b)| a == b).count();
    let names: Vec<_> = path.components().map(|name| name.as_os_str().to_string_lossy()).collect();
    let is_pattern = |(index, component): (usize, Component)| {
        let opens_braces = || names[index].contains('{') && names[index..].iter().any(|name| name.contains('}'));
        index >= shared && matches!(component, Component::Normal(_)) && (has_wildcard(&names[index]) || opens_braces())
    };
    let fixed = path.components().enumerate().position(is_pattern).unwrap_or(names.len());
    let root = if fixed == 0 { PathBuf::from(".") } else { path.components().take(fixed).collect() };
    (root, names[fixed..].join("/"))
}

/// Braces are expanded first, as in a shell, so an alternative may contain a `/`.
fn expand_braces(text: String) -> Result<Vec<String>, GlobError> {
    let (mut pending, mut done) = (vec![text], Vec::new());
    while let Some(text) = pending.pop() {
        match find_first_braces(&text).as_deref() {
            Some(delimiters @ [open, .., close]) => {
                let (before, after) = (&text[..*open], &text[close + 1..]);
                pending.extend(delimiters.windows(2).map(|ends| [before, &text[ends[0] + 1..ends[1]], after].concat()));
            }
            _ => done.push(text),
        }
        if pending.len() + done.len() > MAX_ALTERNATIVES {
            return Err(GlobError::TooManyAlternatives(MAX_ALTERNATIVES));
        }
    }
    Ok(done)
}

/// The indices of the first group's `{`, top-level commas and `}`.
fn find_first_braces(text: &str) -> Option<Vec<usize>> {
    let (mut delimiters, mut depth, mut literal_until) = (Vec::new(), 0, 0);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            _ if index < literal_until => {}
            b'\\' => literal_until = index + 2,
            b'[' => literal_until = index + text[index..].find(']').unwrap_or(0),
            b'{' => {
                delimiters.extend((depth == 0).then_some(index));
                depth += 1;
            }
            b',' if depth == 1 => delimiters.push(index),
            b'}' if depth == 1 => return Some([delimiters, vec![index]].concat()),
            b'}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}
