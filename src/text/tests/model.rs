//! Compares seeded random streams with a reference that decodes the whole stream and then searches line by line.

use fastrand::Rng;
use regex_automata::meta::Regex;

use super::*;

const PLAIN: &[&str] = &["a", "b", "ab", "ERROR", " ", "\t", "12", "\n", "\n", "\r\n"];
const WIDE: &[&str] = &["错误", "上", "é", "😀", "…", "本"];
const ESCAPES: &[&str] =
    &["\x1b[31m", "\x1b[m", "\x1b[K", "\x1b]8;;本\x07", "\x1bPq本\x1b\\", "\x1b=", "\x1b]0;cut\n", "\x1b[3\n"];
const CONTROLS: &[&str] = &["\0", "\x08", "\x7f", "\u{9b}", "\u{85}", "\u{2028}", "\u{feff}"];
const PATTERNS: &[&str] =
    &["", "ERROR", "^a", "b$", r"^\S+$", r"a\s*b", r"\bab\b", "错|é", r"(?<!a)b(?!\s)", r"(.)\1", "x*"];
const LABELS: &[&str] = &["utf-8", "utf-8", "utf-16le", "utf-16be", "gb18030"];

struct Reference {
    escape: Regex,
}

impl Reference {
    fn new() -> Self {
        Self { escape: Regex::new(r"\x1b(\[[0-9]*[mK]?|\][^\x07\n]*\x07?|P[^\x1b]*\x1b\\|=)").unwrap() }
    }

    fn split_lines(&self, decoded: &str) -> Vec<Vec<String>> {
        let text: String = self.escape.split(decoded).map(|span| &decoded[span]).collect();
        let mut text = text.replace(['\u{85}', '\u{2028}'], " ");
        text.retain(|character| "\t\r\n".contains(character) || !(character.is_control() || character == '\u{feff}'));
        let segments = |line: &str| {
            line.split('\r').filter(|segment| !segment.trim_ascii().is_empty()).map(String::from).collect()
        };
        text.split('\n').map(segments).collect()
    }

    fn scan_input(&self, filter: &Filter, decoded: &str) -> RecordingSink {
        let find = |pattern: &Pattern, segment: &str| pattern.find(segment).unwrap();
        let lines: Vec<_> = self.split_lines(decoded).into_iter().filter(|segments| !segments.is_empty()).collect();
        let mut passed = Vec::new();
        for segments in &lines {
            let mut until = segments.iter().filter_map(|segment| {
                Some(Line { role: LineRole::Until, ..Line::new(segment, find(filter.until.as_ref()?, segment)?) })
            });
            let mut passing = segments.iter().filter_map(|segment| {
                let matched = filter.pattern.as_ref().map_or(Some(0..0), |pattern| find(pattern, segment))?;
                let excluded = filter.exclude.as_ref().and_then(|exclude| find(exclude, segment));
                excluded.is_none().then(|| Line::new(segment, matched))
            });
            passed.push(until.next_back().or(passing.next_back()));
        }
        let context_count = filter.context.filter(|_| filter.pattern.is_some()).unwrap_or(0);
        let mut output = RecordingSink::default();
        for (index, segments) in lines.iter().enumerate() {
            if let Some(line) = &passed[index] {
                output.push_line(line.clone());
            } else if passed[index.saturating_sub(context_count)..lines.len().min(index + context_count + 1)]
                .iter()
                .any(Option::is_some)
            {
                output.push_line(Line { role: LineRole::Context, ..Line::new(segments.last().unwrap(), 0..0) });
            }
        }
        output
    }
}

/// Omits whole categories of token at random, because otherwise no stream would take a fast path.
fn generate_stream(rng: &mut Rng, label: &str, token_count: usize) -> Vec<u8> {
    let tokens: Vec<_> = [WIDE, ESCAPES, CONTROLS].into_iter().filter(|_| rng.bool()).flatten().chain(PLAIN).collect();
    let invalid_bytes: &[u8] = if label.starts_with("utf-16") { b"\xDC\xDC" } else { b"\xFF" };
    let has_invalid_bytes = rng.u8(..4) == 0;
    let mut bytes = encode_text(if label.starts_with("utf") && rng.bool() { "\u{feff}" } else { "a" }, label);
    for _ in 0..token_count {
        bytes.extend(encode_text(rng.choice(&tokens).unwrap(), label));
        if has_invalid_bytes && rng.u8(..20) == 0 {
            bytes.extend(invalid_bytes);
        }
    }
    bytes
}

fn generate_filters(rng: &mut Rng) -> Vec<Arc<Filter>> {
    let mut filters = Vec::new();
    for pattern in PATTERNS {
        for context in [None, None, Some(0), Some(1), Some(3), Some(50)] {
            let mut pick_optional_pattern =
                || rng.choice(PATTERNS).filter(|_| rng.bool()).and_then(|source| compile_pattern(source));
            filters.push(Arc::new(Filter {
                conditions: None,
                pattern: compile_pattern(pattern),
                exclude: pick_optional_pattern(),
                until: pick_optional_pattern(),
                context,
            }));
        }
    }
    filters
}

#[test]
fn any_chunking_of_any_stream_matches_the_reference() {
    let (reference, filters) = (Reference::new(), generate_filters(&mut Rng::with_seed(0)));
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (filter, label) = (rng.choice(&filters).unwrap(), *rng.choice(LABELS).unwrap());
        let is_long = seed % 500 == 0;
        let bytes = generate_stream(&mut rng, label, if is_long { 50_000 } else { 60 });
        let (decoded, encoding, has_invalid_bytes) =
            encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().decode(&bytes);
        let mut expected = reference.scan_input(filter, &decoded);
        expected.warnings.extend(has_invalid_bytes.then_some(ScanWarning::Undecodable { encoding: encoding.name() }));

        let (mut scanner, mut output) =
            (Scanner::new(filter.clone(), Encoding::for_label(label)), RecordingSink::default());
        let max_chunk_bytes = if is_long { bytes.len() } else { rng.choice([1, 7, 500]).unwrap() };
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            scanner.push(rest.split_off(..rng.usize(..=max_chunk_bytes).min(rest.len())).unwrap(), &mut output);
        }
        scanner.finish(&mut output);
        let all_lines: Vec<_> = reference.split_lines(&decoded).into_iter().flatten().collect();
        assert_eq!(output.text.lines().collect::<Vec<_>>(), all_lines, "seed {seed}");
        if filter.context.is_none() && filter.pattern.is_some() {
            // The reference knows no records, so their lines are compared with those of a single chunk.
            let whole = scan_chunks(Scanner::new(filter.clone(), Encoding::for_label(label)), [&bytes[..]]);
            assert_eq!(output, whole, "seed {seed}");
            output.lines.retain(|line| !line.ends_with(" (context)"));
            assert_eq!((&output.lines, &output.warnings), (&expected.lines, &expected.warnings), "seed {seed}");
        } else {
            (output.text, output.continuations) = (String::new(), vec![false; output.lines.len()]);
            assert_eq!(output, expected, "seed {seed}");
        }

        let last_segments: Vec<_> =
            reference.split_lines(&decoded).into_iter().filter_map(|mut segments| segments.pop()).collect();
        assert_eq!(scanner.get_last_lines(), last_segments[last_segments.len().saturating_sub(10)..], "seed {seed}");
    }
}

#[test]
fn resuming_before_the_buffered_bytes_loses_and_repeats_nothing() {
    let filter = create_filter("", "");
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let label = *rng.choice(LABELS).unwrap();
        let (bytes, encoding) = (generate_stream(&mut rng, label, 30), Encoding::for_label(label));
        let pushed = rng.usize(..=bytes.len());
        let (mut first, mut output) = (Scanner::new(filter.clone(), encoding), RecordingSink::default());
        bytes[..pushed].chunks(rng.usize(1..20)).for_each(|chunk| first.push(chunk, &mut output));

        let offset = pushed as u64 - first.get_buffered_bytes();
        let second = Scanner::starting_at(filter.clone(), encoding, &bytes[..4], offset);
        output.lines.extend(scan_chunks(second, [&bytes[offset as usize..]]).lines);
        assert_eq!(
            output.lines,
            scan_chunks(Scanner::new(filter.clone(), encoding), [&bytes[..]]).lines,
            "seed {seed}"
        );
    }
}
