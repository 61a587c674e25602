use super::generate::Generator;
use crate::text::regex::satisfiability::{REMOVED_UNITS, check_satisfiable};
use crate::text::regex::{Pattern, PatternError, parse};
use crate::text::sanitize_line;

/// Each row is a pattern, a line that it matches and a line that it does not.
fn assert_meanings(rows: &[(&str, &str, &str)]) {
    for &(source, matching, other) in rows {
        let pattern = Pattern::for_matching(source, false).unwrap_or_else(|error| panic!("{source}: {error}"));
        let results = [matching, other].map(|line| pattern.find(line).unwrap().is_some());
        assert_eq!(results, [true, false], "{source}");
        assert!(pattern.find_candidate(format!("{matching}\n").as_bytes()).is_some(), "{source}");
    }
}

fn get_error(source: &str) -> PatternError {
    Pattern::for_matching(source, false).err().unwrap_or_else(|| panic!("{source} is accepted"))
}

#[test]
fn other_dialects_mean_what_their_author_meant() {
    assert_meanings(&[
        ("[[:digit:]]+ failed", "12 failed", "d] failed"),
        ("^[^[:space:][:upper:]]+$", "a-b", "a B"),
        ("[[:^alpha:]_]", "a1", "ab"),
        ("code [:digit:]", "code 7", "code d"),
        (r"\[[^]]+\] up", "[web] up", "[] up"),
        ("[][]", "a[", "a"),
        ("[[:<:]]err[[:>:]]", "an err.", "errs"),
        (r"\p{Script=Han}", "a错", "p{Script=Han}"),
        (r"^\p{Han}{2}$", "错𠀀", "错"),
        (r"^[\p{Lu}\d]+$", "É1", "é1"),
        (r"^\P{L}$", "😀", "𠀀"),
        (r"^[^\p{L}\s]$", "😀", "𠀀"),
        (r"^\pL\p{^L}$", "é1", "éé"),
        (r"\p{Emoji_Presentation}", "up 🚀", "up"),
        (r"^\p{L}{3,40}$", "ошибка", "ош"),
        (r"\`up\'", "up", "up up"),
        (r"\AERROR", "ERROR x", "AERROR"),
        (r"done\z|ok\Z", "all ok", "donez okZ"),
        (r"\<ERROR\>", "an ERROR.", "TERRORS"),
        (r"\b{start}a\b{end}", "b a", "ba"),
        (r"^\u{1F600}+\x{41}\U0001F680$", "😀😀A🚀", "😁A🚀"),
        (r"[\u{1F600}-\u{1F60E}]", "😁", "🚀"),
        ("[😀-😎✅]", "😁", "🚀"),
        (r"\Qa.b(\E\h\d", "a.b(\t1", "axb( 1"),
        (r"id=\K\d", "id=1", "id=K1"),
        (r"^\d{1, 2}$", "12", "123"),
        ("^(ab){1, 2}.{1, 2}$", "ababx", "ab"),
        ("^ab{,2}$", "abb", "abbb"),
        ("(?i)error|fatal", "FATAL", "fine"),
        (r"(?P<word>\w+) (?P=word)", "is is", "a b"),
        (r"\b(ошибка|错误)\b", "это ошибка!", "ошибками"),
        (r"\<échec\>", "un échec", "échecs"),
    ]);
}

#[test]
fn javascript_that_resembles_another_dialect_keeps_its_meaning() {
    assert_meanings(&[
        ("/api/v1/", "GET /api/v1/x", "api/v1"),
        ("/health/", "GET /health/", "health"),
        ("/static/img", "/static/img/a", "static"),
        ("/user/id", "/user/id", "user"),
        (r"/(users|orders)/", "/users/1", "users"),
        (r"/\d+/", "/12/", "12"),
        ("/a/|/b/", "/b/", "b"),
        (r"\/error\/", "/error/", "error"),
        (r"\| ERROR \|", "a | ERROR | b", "ERROR"),
        (r"\|ERROR\|", "a|ERROR|b", "ERROR"),
        (r"web-1\s+\|\s+error", "web-1  | error", "web-1 "),
        (r"^\d{2}\|ERROR", "12|ERROR", "ERROR"),
        (r"web-1\s+\|.*ERROR", "web-1  | an ERROR", "db-1  | an ERROR"),
        ("/Users/", "/Users/me", "Users"),
        (r"a\|b|c", "a|b", "a"),
        (r"C\+\+ \(y/n\)\?", "C++ (y/n)?", "C y/n"),
        (r"\d\d\+0800", "05+0800", "050800"),
        (r"\s\+\s", "a + b", "a  b"),
        (r"\'a\'", "'a'", "'a"),
        (r"search\?q", "search?q", "searcq"),
        (r"C:\\data\\.env", r"C:\data\.env", "C:data"),
        (r"App\\Services\\DB", r"App\Services\DB", "App"),
        (r"logs\\\w+", r"logs\a", "logs"),
        (r"src(\\|/)main", r"src\main", "srcmain"),
        (r"src[\\/]bin\\debug", r"src\bin\debug", "src"),
        (r#"\\"level\\".*\\n"#, r#"\"level\" \n"#, "level"),
        (r"\<div\>", "<div>", "<divs>"),
        (r#"\{\"a\"\:\-1\}"#, r#"{"a":-1}"#, "a"),
        (r"[[\]]", "]", "a"),
        (r"a[^]*b[c]", "a bc", "ab"),
        (r"(\x1b\[0m)?ready(\r?\n|$)", "ready", "ready?"),
        ("ERROR[^\n]*x|\r", "ERROR x", "ERROR"),
        (r"\berror\b|错误", "发生error了", "errors"),
        (r"(?<n>a)\k<n>\ud83d\ude00", "aa😀", "a😀"),
        (r"^\s+", " a", "a "),
        (r"(?<=\$)\d+$", "$5", "5"),
    ]);
}

#[test]
fn an_ambiguous_pattern_is_refused_with_its_javascript_equivalent() {
    for (source, replacement) in [
        ("/error/i", "`error` and set `ignore_case`"),
        ("/GET /api/i", "`GET /api`"),
        ("/built/g", "`built`"),
        ("/error/", "`error`"),
        ("/Traceback/", "`Traceback`"),
        ("/loss=nan/", "`loss=nan`"),
        (r".*ERROR\|.*FATAL", "`.*ERROR|.*FATAL`"),
        ("/OOM/", "`OOM`"),
        ("/up|down/", "`up|down`"),
        (r"/^\d+ passed$/", r"`^\d+ passed$`"),
        (r#"r"\d+""#, r"`\d+`"),
        (r"ERROR\|FATAL", "`ERROR|FATAL`"),
        (r"error: \|warning: ", "`error: |warning: `"),
        (r"^\(up\|down\)$", "`^(up|down)$`"),
        (r"\d+ failed\|\(core\)", r"`\d+ failed|\(core\)`"),
        (r"[0-9]\+ failed", "`[0-9]+ failed`"),
        (r"5[0-9]\{2\}", "`5[0-9]{2}`"),
        (r"\(ab\)*c", "`(ab)*c`"),
        (r"\(a\) \1", r"`(a) \1`"),
        ("/Listening/", "`Listening`"),
        (r"https\?://", "`https?://`"),
        (r"ERROR\\|FATAL", "`ERROR|FATAL`"),
        (r"\\d+ failed", r"`\d+ failed`"),
        (r"\\berror\\b", r"`\berror\b`"),
        (r"ERROR:\\s+x", r"`ERROR:\s+x`"),
        (r"\\[ERROR\\]", r"`\[ERROR\]`"),
        (r"exit \\(1\\)", r"`exit \(1\)`"),
        (r"app\\.js", r"`app\.js`"),
        (r"[\\w-]+", r"`[\w-]+`"),
        (r"\yERROR", r"`\b`"),
        (r"C:\Users", r"`\\U`"),
        (r"(a)\g{1}", r"`\1`"),
        ("a++b", "remove"),
        ("[a-z&&[^x]]", "lookahead"),
        ("[[:digits:]]", "`[:digit:]`"),
        (r"\p{Klingon}", "`Klingon`"),
        (r"\u{110000}", "10FFFF"),
    ] {
        let message = get_error(source).to_string();
        assert!(message.contains(replacement), "{source}: {message}");
    }
}

#[test]
fn a_pattern_that_no_sanitized_line_matches_is_refused_with_the_cause() {
    use PatternError::*;
    for (source, expected) in [
        ("\u{8}ERROR\u{8}", RequiresBackspace),
        ("a (\u{8}错误|FATAL)", RequiresBackspace),
        ("ERROR\n", RequiresLineBreak),
        ("ERROR|FATAL\n", RequiresLineBreak),
        (r"(\x1b)?Traceback.*[\r\n]+.*Error", RequiresLineBreak),
        (r"done(?=\r)", RequiresLineBreak),
        (r"\x1b\[31m", RequiresControl(0x1B)),
        (r"\e\[31m|\033", RequiresControl(0x1B)),
        (r"(?<=\0)a", RequiresControl(0)),
        ("a[]", EmptyClass),
        (r"[^\s\S]", EmptyClass),
        ("cost $5", ContradictoryAssertion),
        ("up|a^b", ContradictoryAssertion),
        (r"a\bb", ContradictoryAssertion),
        (r"^\b\[ERROR", ContradictoryAssertion),
        ("^(?!DEBUG|).*", ContradictoryAssertion),
        ("^$", MatchesOnlyBlankLines),
        (r"^\s*\n?$|^\t$", MatchesOnlyBlankLines),
    ] {
        assert_eq!(get_error(source), expected, "{source:?}");
    }
}

#[test]
fn an_exclusion_may_match_only_blank_lines_and_knows_if_it_matches_all() {
    let matches_all = |source| Pattern::for_excluding(source, false).map(|pattern| pattern.matches_every_line());
    assert_eq!([r"^\s*$", "^$|DEBUG", "^(?!.*ERROR)"].map(matches_all), [const { Ok(false) }; 3]);
    assert_eq!(["DEBUG|", "^.*", "(INFO)?"].map(matches_all), [const { Ok(true) }; 3]);
    assert_eq!(matches_all("DEBUG\n"), Err(PatternError::RequiresLineBreak));
}

#[test]
fn the_removed_units_are_those_that_sanitizing_removes() {
    for character in '\0'..='\u{FFFF}' {
        let is_listed = REMOVED_UNITS.iter().any(|(first, last)| (*first..=*last).contains(&(character as u16)));
        assert_eq!(!sanitize_line(&format!("a{character}")).ends_with(character), is_listed, "{character:?}");
    }
}

#[test]
fn a_random_pattern_that_is_proved_unsatisfiable_matches_no_line() {
    let mut refused_count = 0;
    for seed in 0..1500 {
        let mut generator = Generator::new(seed);
        let source = generator.generate_pattern();
        // Any input must compile or be refused, without a panic.
        drop(Pattern::for_matching(&source, false));
        // Under `{1}`, only the whole pattern is checked, and not each alternative.
        let Ok(node) = parse::parse(&format!("(?:{source}){{1}}"), false) else { continue };
        let (Err(error), Ok(pattern)) = (check_satisfiable(&node, false), Pattern::new(&source, false)) else {
            continue;
        };
        refused_count += 1;
        for line in (0..40).map(|_| sanitize_line(&generator.generate_line())).filter(|line| !line.trim().is_empty()) {
            assert!(!matches!(pattern.find(&line), Ok(Some(_))), "/{source}/ matches {line:?}, but {error}");
        }
    }
    assert!(refused_count > 50, "{refused_count}");
}
