use crate::text::regex::limits::{MAX_DEPTH, MAX_LENGTH};
use crate::text::regex::{Pattern, PatternError, StepLimit};

fn compile_pattern(source: &str) -> Pattern {
    Pattern::new(source, false).unwrap_or_else(|error| panic!("/{source}/ {error}"))
}

/// Each row is a pattern, a line and the text of the match.
fn assert_finds(ignore_case: bool, rows: &[(&str, &str, Option<&str>)]) {
    for &(source, line, expected) in rows {
        let pattern = Pattern::new(source, ignore_case).unwrap();
        assert_eq!(pattern.find(line).unwrap().map(|range| &line[range]), expected, "/{source}/ in {line:?}");
        assert!(expected.is_none() || pattern.find_candidate(format!("{line}\n").as_bytes()).is_some(), "/{source}/");
    }
}

#[test]
fn annex_b_syntax_is_accepted() {
    assert_finds(
        false,
        &[
            (r#"{"level":"error""#, r#"{"level":"error"}"#, Some(r#"{"level":"error""#)),
            ("a{,2}]", "a{,2}]", Some("a{,2}]")),
            (r"\e\8\101\cI\c1", "e8A\t\\c1", Some("e8A\t\\c1")),
            (r"[\d-x]+", "a1-x", Some("1-x")),
            (r"\k<a>\p{L}", "k<a>p{L}", Some("k<a>p{L}")),
            ("a[^]", "ab", Some("ab")),
            ("a[]", "ab", None),
            ("(?=a)*b", "b", Some("b")),
        ],
    );
}

#[test]
fn words_and_digits_are_ascii_but_spaces_are_not() {
    assert_finds(
        false,
        &[
            (r"\berror\b", "发生error了", Some("error")),
            (r"\w|\d", "é٣", None),
            (r"\s+", "a\u{3000}\u{FEFF}\u{85}", Some("\u{3000}\u{FEFF}")),
            ("a.b", "a\u{2028}b", None),
            (r"\B", "a错a", None),
        ],
    );
}

#[test]
fn an_astral_character_is_two_units() {
    assert_finds(
        false,
        &[
            ("^.$", "😀", None),
            ("^..$", "😀", Some("😀")),
            (r"\ude00b", "😁a😀b", Some("😀b")),
            ("[😀]", "a😁", Some("😁")),
            ("😀+", "😀😀", Some("😀")),
            ("(?<=😀)错", "😁错 😀错", Some("错")),
        ],
    );
}

#[test]
fn ignoring_case_compares_simple_upper_cases() {
    assert_finds(
        true,
        &[
            ("error", "ErRoR", Some("ErRoR")),
            ("σ+", "Σςσ", Some("Σςσ")),
            ("[sk]", "ſ\u{212A}", None),
            ("ß", "ẞSS", None),
            ("[^a]", "A", None),
            (r"(é)\1", "éÉ", Some("éÉ")),
        ],
    );
}

#[test]
fn lookarounds_and_backreferences_follow_javascript() {
    assert_finds(
        false,
        &[
            (r"(?<=id=\s*)\d+", "n=1 id=  42", Some("42")),
            ("^(?!.*DEBUG).*ERROR", "ERROR in DEBUG", None),
            (r"(?<word>\w+) \k<word>", "it is is so", Some("is is")),
            (r"(a)?\1b", "b", Some("b")),
            (r"^(?:(a)|b)+\1$", "ab", Some("ab")),
            (r"(?<=\1(a))b", "ab", None),
            (r"(?<=\1(a))b", "aab", Some("b")),
            (r"(?=(a+))a*b\1", "baaabac", Some("aba")),
        ],
    );
}

#[test]
fn modifiers_and_shared_group_names_work_as_in_node() {
    assert_finds(
        false,
        &[
            ("(?i:a(?-i:b))c", "ABc AbC Abc", Some("Abc")),
            ("(?s:.)(?m:^b$)", "a\u{2028}b", Some("\u{2028}b")),
            (r"(?:(?<n>a)|(?<n>b))\k<n>", "abb", Some("bb")),
        ],
    );
}

#[test]
fn an_invalid_pattern_returns_its_error_variant() {
    use PatternError::*;
    for (source, expected) in [
        ("(a", UnclosedGroup),
        ("a)", UnmatchedParenthesis),
        ("[a", UnclosedClass),
        ("a\\", TrailingBackslash),
        ("*.log", NothingToRepeat('*')),
        ("c++", NothingToRepeat('+')),
        ("(?<=a){2}", NothingToRepeat('{')),
        ("a{2,1}", QuantifierOutOfOrder),
        ("[z-a]", RangeOutOfOrder),
        ("(?i)x", InlineFlags),
        ("(?P<n>x)", UnknownGroup),
        ("(?ii:x)", UnknownGroup),
        ("(?<1>x)", InvalidGroupName),
        ("(?<n>a)(?:b|(?<n>c))", DuplicateGroupName("n".into())),
        (r"(?<n>a)\k<m>", UnknownGroupName("m".into())),
        (&"a".repeat(MAX_LENGTH + 1), TooLong),
        (&"(".repeat(MAX_LENGTH), TooDeep),
        ("((a{1000}){1000}){1000}", TooLarge),
        ("(?:){99999999999999999999}", TooLarge),
    ] {
        assert_eq!(Pattern::new(source, false).err(), Some(expected), "/{source}/");
    }
    assert!(InlineFlags.to_string().contains("ignore_case"));
}

#[test]
fn a_pattern_of_maximum_depth_fits_a_small_stack() {
    for (opening, closing) in [("(b|a", ")+"), ("(?=b|a", ")")] {
        let source = opening.repeat(MAX_DEPTH) + &closing.repeat(MAX_DEPTH);
        let search = move || compile_pattern(&source).find(&"a".repeat(MAX_DEPTH)).map(|found| found.is_some());
        // The engine's threads have 2 MiB. An unoptimised frame is larger on Windows.
        let thread = std::thread::Builder::new()
            .stack_size(if cfg!(windows) { 2 << 20 } else { 1 << 20 })
            .spawn(search)
            .unwrap();
        assert_eq!(thread.join().unwrap(), Ok(true));
    }
}

#[test]
fn large_quantifier_bounds_are_exact() {
    for count in [256, 5000] {
        let pattern = compile_pattern(&format!("^.{{{count}}}$"));
        assert_eq!(pattern.find(&"错".repeat(count)), Ok(Some(0..3 * count)));
        assert_eq!(pattern.find(&"错".repeat(count + 1)), Ok(None));
    }
    assert_eq!(compile_pattern(".{5000,}").find(&"a".repeat(4999)), Ok(None));
}

#[test]
fn nested_repetition_is_searched_without_backtracking() {
    for source in ["(a+)+$", "(a|aa)*b", "(a+)+(?=b)"] {
        assert_eq!(compile_pattern(source).find(&("a".repeat(30) + "!")), Ok(None), "/{source}/");
    }
}

#[test]
fn catastrophic_backtracking_reaches_the_step_limit() {
    for source in [r"^(a+)+\1$", "(?!(a+)+$)(?!a|!|$)"] {
        assert_eq!(compile_pattern(source).find(&("a".repeat(40) + "!")), Err(StepLimit), "/{source}/");
    }
}

#[test]
fn common_lookarounds_search_a_line_of_one_mebibyte() {
    let line = "Each word ".repeat((1 << 20) / 10) + "ERROR id=42";
    for (source, matches) in [
        ("^(?!.*DEBUG).*ERROR", true),
        (r"(?<=id=)\d+", true),
        ("(?<!DEBUG.*)(ERROR|FATAL)", true),
        ("^((?!DEBUG).)*$", true),
        ("(?=.*ERROR)(?!.*id=)", false),
        (".*?ERROR(?! id)", false),
    ] {
        assert_eq!(compile_pattern(source).find(&line).map(|found| found.is_some()), Ok(matches), "/{source}/");
    }
}

#[test]
fn find_candidate_skips_lines_that_cannot_match() {
    let non_matching = "an HIT 7 ERROR\r\ndisk 错 😁 ms\n\n id= failed\n";
    for (source, line) in [
        ("^HIT", "HIT"),
        ("ERROR.*disk", "ERROR: disk"),
        (r"ERROR\s+disk", "ERROR disk"),
        (r"ERROR[^x]+disk", "ERROR, disk"),
        ("disk$", "a disk"),
        ("错误|😀", "😀"),
        (r"\w+Error|\d+ failed", "3 failed"),
        (r"(?<=id=)\d+", "id=7"),
        (r"\d+(?=ms)", "7ms"),
        ("^(?=.*FATAL)(?!.*test)", "a FATAL"),
    ] {
        let pattern = compile_pattern(source);
        assert_eq!(pattern.find_candidate(non_matching.as_bytes()), None, "/{source}/");
        let offset = pattern.find_candidate(format!("{non_matching}{line}\r\n{line}\n").as_bytes()).unwrap();
        assert!((non_matching.len()..=non_matching.len() + line.len()).contains(&offset), "/{source}/");
    }
}

#[test]
fn there_is_no_candidate_after_the_last_line() {
    assert_eq!(compile_pattern("^$").find_candidate(b"a\r\nb\n"), None);
    assert_eq!(compile_pattern("^$").find_candidate(b"a\n\r\n"), Some(2));
    assert_eq!(compile_pattern("").find_candidate(b""), None);
}

#[test]
fn a_branch_without_literals_is_still_a_candidate() {
    assert_finds(false, &[(r"\w+Error|\d+", "7", Some("7")), (r"\w+Error|\d(?: failed)?", "7", Some("7"))]);
}

#[test]
fn a_pattern_can_be_used_from_another_thread() {
    let pattern = compile_pattern("b+");
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| pattern.find("abb")).join().unwrap()), Ok(Some(1..3)));
}
