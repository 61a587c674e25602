//! The JavaScript that runs in each document before the page's own, which only a classic script can do.
//!
//! The files have no `import` or `export`, and those of one bundle share a function scope. tsc checks them in one
//! scope, so it reports undeclared names, and `biome.json` turns off Biome's per-file rules for names.

use std::sync::LazyLock;

pub(super) const ISOLATED_WORLD_NAME: &str = "dsh-watch";
/// Identifies these scripts in a stack trace.
pub(super) const SOURCE_URL: &str = "dsh-watch-in-page";

pub(super) static MAIN_WORLD_SCRIPT: LazyLock<String> = LazyLock::new(|| bundle_files(&[include_str!("activity.js")]));
pub(super) static ISOLATED_WORLD_SCRIPT: LazyLock<String> = LazyLock::new(|| {
    bundle_files(&[
        include_str!("error.js"),
        include_str!("tree.js"),
        include_str!("semantics.js"),
        include_str!("refs.js"),
        include_str!("frames.js"),
        include_str!("describe.js"),
        include_str!("outline.js"),
        include_str!("hit-test.js"),
        include_str!("target.js"),
        include_str!("input.js"),
        include_str!("entry.js"),
    ])
});

fn bundle_files(sources: &[&str]) -> String {
    format!("(() => {{ 'use strict';\n{}\n}})()\n//# sourceURL={SOURCE_URL}", sources.join("\n;\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_a_classic_script_in_exactly_one_bundle() {
        let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/browser/injected")).unwrap();
        for path in entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "js") {
            let source = std::fs::read_to_string(&path).unwrap();
            let count = MAIN_WORLD_SCRIPT.matches(&source).chain(ISOLATED_WORLD_SCRIPT.matches(&source)).count();
            assert_eq!(count, 1, "{path:?}");
            assert!(!source.lines().any(|line| line.starts_with("import") || line.starts_with("export")), "{path:?}");
        }
    }

    /// tsc reports a duplicate `const`, `let` or `class`, but not a duplicate function, which replaces the first.
    #[test]
    fn no_two_top_level_functions_have_the_same_name() {
        let mut names = std::collections::HashSet::new();
        for line in ISOLATED_WORLD_SCRIPT.lines() {
            if let Some((name, _)) =
                line.trim_prefix("async ").strip_prefix("function ").and_then(|rest| rest.split_once('('))
            {
                assert!(names.insert(name), "{name} is declared twice");
            }
        }
        assert!(names.contains("callMethod"));
    }
}
