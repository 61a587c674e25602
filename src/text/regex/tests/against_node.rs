//! Differential tests with Node's RegExp as the oracle. `PATTERN_SEED` and `PATTERN_CASES` set the seed and case count.

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::generate::Generator;
use crate::text::regex::ast::Node;
use crate::text::regex::backtrack::Backtracker;
use crate::text::regex::char_set::CharSet;
use crate::text::regex::utf16::Utf16Haystack;
use crate::text::regex::{Engine, Pattern, PatternError, parse};

#[derive(Debug, Serialize)]
struct Case {
    source: String,
    ignore_case: bool,
    lines: Vec<String>,
}

/// `None` if the pattern is invalid; otherwise each line's match, in UTF-16 offsets.
type NodeResult = Option<Vec<Option<Range<usize>>>>;

/// Runs `script` with `inputs` as a JSON array on stdin, and parses one output for each input from stdout.
fn run_node<Output: DeserializeOwned>(script: &str, inputs: &[impl Serialize]) -> Vec<Output> {
    let mut node = Command::new("node")
        .args(["-e", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need `node` on the PATH");
    node.stdin.take().unwrap().write_all(&serde_json::to_vec(inputs).unwrap()).unwrap();
    let outputs: Vec<Output> = serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(outputs.len(), inputs.len());
    outputs
}

fn match_in_node(cases: &[Case]) -> Vec<NodeResult> {
    run_node(include_str!("oracle.cjs"), cases)
}

fn get_setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn generate_case(mut generator: Generator) -> Case {
    let (source, ignore_case) = (generator.generate_pattern(), generator.generate_ignore_case());
    let mut lines: Vec<_> = (0..10).map(|_| generator.generate_line()).collect();
    // Node has no step limit, and would take hours on catastrophic backtracking.
    if let Ok(pattern) = parse::parse(&source, ignore_case) {
        let backtracker = Backtracker::new(&pattern);
        lines.retain(|line| backtracker.find(Utf16Haystack::new(line).as_str()).is_ok());
    }
    Case { source, ignore_case, lines }
}

fn to_byte_range(line: &str, units: &Range<usize>) -> Range<usize> {
    let char_of_each_unit: Vec<_> = line
        .char_indices()
        .flat_map(|(offset, letter)| std::iter::repeat_n(offset..offset + letter.len_utf8(), letter.len_utf16()))
        .collect();
    let start = char_of_each_unit.get(units.start).map_or(line.len(), |bytes| bytes.start);
    start..units.end.checked_sub(1).map_or(0, |last| char_of_each_unit[last].end)
}

/// The one documented difference: an automaton may end such a match elsewhere.
fn end_may_differ(pattern: &Pattern, source: &str) -> bool {
    let repeats_the_empty_string = |node: &Node| matches!(node, Node::Repeat(_, body) if body.may_match_empty());
    matches!(pattern.engine, Engine::Automaton(_))
        && parse::parse(source, false).unwrap().contains(repeats_the_empty_string)
}

/// The indexes of the lines that repeated calls of `find_candidate` return for a block.
fn list_candidate_lines(pattern: &Pattern, lines: &[String], terminator: &str) -> Vec<usize> {
    let block: Vec<u8> = lines.iter().flat_map(|line| line.bytes().chain(terminator.bytes())).collect();
    let ends: Vec<_> = memchr::memchr_iter(b'\n', &block).collect();
    let (mut candidates, mut from) = (Vec::new(), 0);
    while let Some(offset) = pattern.find_candidate(&block[from..]) {
        let line = ends.partition_point(|&end| end < from + offset);
        candidates.push(line);
        from = ends[line] + 1;
    }
    candidates
}

#[derive(Debug, Default)]
struct OutcomeCounts {
    rejected: u64,
    matched: u64,
    unmatched: u64,
}

fn compare_matches(
    case: &Case,
    pattern: &Pattern,
    expected: &[Option<Range<usize>>],
    counts: &mut OutcomeCounts,
) -> Result<(), String> {
    let candidates = ["\n", "\r\n"].map(|terminator| list_candidate_lines(pattern, &case.lines, terminator));
    for (index, (line, expected)) in case.lines.iter().zip(expected).enumerate() {
        let expected = expected.as_ref().map(|units| to_byte_range(line, units));
        let found = pattern.find(line).map_err(|_| format!("step limit reached on {line:?}"))?;
        let start = |range: &Option<Range<usize>>| range.as_ref().map(|range| range.start);
        if found != expected && !(start(&found) == start(&expected) && end_may_differ(pattern, &case.source)) {
            return Err(format!("in {line:?} Node finds {expected:?}, and `find` {found:?}"));
        }
        if found.is_none() {
            counts.unmatched += 1;
            continue;
        }
        counts.matched += 1;
        if candidates.iter().any(|lines| !lines.contains(&index)) {
            return Err(format!("`find_candidate` skips {line:?}"));
        }
    }
    Ok(())
}

#[test]
fn random_patterns_behave_as_in_node() {
    let mut seeds = fastrand::Rng::with_seed(get_setting("PATTERN_SEED", 1));
    let case_count = get_setting("PATTERN_CASES", 1500);
    let cases: Vec<_> = (0..case_count).map(|_| generate_case(Generator::new(seeds.u64(..)))).collect();

    let mut counts = OutcomeCounts::default();
    let mut differences = Vec::new();
    for (case, node_result) in cases.iter().zip(match_in_node(&cases)) {
        let result = match (Pattern::new(&case.source, case.ignore_case), node_result) {
            (Ok(pattern), Some(expected)) => compare_matches(case, &pattern, &expected, &mut counts),
            (Ok(_), None) => Err("only Node rejects it".into()),
            // V8 lets some groups share the name of an enclosing group, which the standard forbids.
            (Err(PatternError::DuplicateGroupName(_)), Some(_)) => Ok(()),
            (Err(error), Some(_)) => Err(format!("only `Pattern::new` rejects it: {error}")),
            (Err(_), None) => {
                counts.rejected += 1;
                Ok(())
            }
        };
        let flags = if case.ignore_case { "i" } else { "" };
        differences.extend(result.err().map(|difference| format!("/{}/{flags}: {difference}", case.source)));
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(20)].join("\n")
    );
    assert!(
        counts.rejected > case_count / 20 && counts.matched > case_count && counts.unmatched > case_count,
        "{counts:?}"
    );
}

/// The cased letters of the Basic Multilingual Plane that have the same case mappings in Rust and in Node, whose
/// Unicode versions may differ.
fn list_letters_with_shared_case_mappings() -> Vec<char> {
    let map_case = |letter: char| [letter.to_uppercase().to_string(), letter.to_lowercase().to_string()];
    let has_case = |letter: &char| letter.to_uppercase().chain(letter.to_lowercase()).any(|other| other != *letter);
    let letters: Vec<char> = ('\0'..='\u{FFFF}').filter(has_case).collect();
    let node_mappings: Vec<[String; 2]> = run_node(include_str!("case-mappings.cjs"), &letters);
    let (shared, skipped): (Vec<_>, Vec<_>) =
        letters.into_iter().zip(node_mappings).partition(|(letter, mappings)| map_case(*letter) == *mappings);
    assert!(skipped.len() < 32, "Rust and Node map the case of {} letters differently: {skipped:?}", skipped.len());
    shared.into_iter().map(|(letter, _)| letter).collect()
}

#[test]
fn letters_have_the_same_case_variants_as_in_node() {
    let letters = list_letters_with_shared_case_mappings();
    let (cases, actual): (Vec<_>, Vec<_>) = letters
        .iter()
        .map(|&letter| {
            let set = CharSet::from_unit(letter as u16).with_case_flag(true);
            let (same, different): (String, String) = letters.iter().partition(|&&other| set.contains(other as u16));
            let same_length = same.chars().count();
            let case = Case { source: format!("{letter}+"), ignore_case: true, lines: vec![same, different] };
            (case, Some(vec![Some(0..same_length), None]))
        })
        .unzip();
    for ((case, actual), expected) in cases.iter().zip(actual).zip(match_in_node(&cases)) {
        assert_eq!(actual, expected, "{}", case.source);
    }
}
