//! Says what one line of a build's or a test run's output is.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;

use crate::text::timestamp::strip_timestamp;

/// GitHub Actions and Azure Pipelines put this before a message that fails the step.
pub(super) const CI_ERROR_MARKER: &str = "##[error]";
pub(super) const STEP_HEADER: &str = "##[group]Run ";
pub(super) const CLEANUP_HEADER: &str = "Post job cleanup.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The totals of a run, or a tool's verdict.
    Summary,
    FailedTest,
    /// Starts the details of a failed test.
    Heading,
    /// From a compiler, linter or formatter.
    Diagnostic,
    /// An exception, a panic or a fatal error.
    Crash,
    Assertion,
    /// Any other line at the level "error".
    Error,
    /// A typical cause, such as a missing file or a refused connection.
    Cause,
    /// Contains a word such as "failed".
    Mention,
    Warning,
}

/// Lines whose keyword means nothing: passing tests, progress, source code and stack frames.
const NOISE: &str = r"(?x)
    ^(?: (?:PASS|SKIP|XFAIL|ok|---\ (?:PASS|SKIP)|===\ (?:RUN|PAUSE|CONT|NAME)|Compiling|Checking|Download(?:ing|ed)|Collecting
           |Requirement\ already|Unpacking|Setting\ up|Get:\d+|at)\b
       | ✓|✔|√|○ | \[\ *(?:OK|RUN)\ *\] | \[command\] | \d+\ +\|\x20 | (?:-{2}\ )?(?:checking|Performing\ Test|Looking\ for)\x20
       | \d+\.\d+s\ (?:call|setup|teardown) | \|\ +[\^-] | =\ (?:note|help): | \[INFO\]\ Download )
    | \.\.\.\ ?(?:ok|ignored|skipped|Passed|Skipped)\b | \ (?:PASSED|SKIPPED|XFAIL)\b | ●\ Console";

/// The first rule that matches decides.
const RULES: [(Kind, &str); 11] = [
    (
        Kind::Summary,
        r"(?x) (?:^|[\ (])[1-9]\d*\ (?:of\ \d+\ )?(?:(?:tests?|specs?|examples?|files?|checks?|suites?)\ )?
              (?:failed|failing|failures?|errors?|problems?|issues?|would\ be\ reformatted)(?:$|[,.;:]|\ [(|]|\ (?:in|out|and|generated|found)\b)
        | \b(?:[Ff]ailures|[Ee]rrors|[Ff]ailed)(?::\ +|=)[1-9]\d*(?:$|[,)]|\ +[a-z]+=) | ^(?:\#|ℹ)\ fail\ [1-9]
        | BUILD\ FAIL | test\ result:\ FAILED | ^FAIL\t | ^g?make(?:\[\d+\])?:\ \*\*\* | Failed\ to\ execute\ goal | Execution\ failed\ for | Code\ style\ issues\ found
        | could\ not\ compile | failed\ to\ solve | [1-9]\d*\ ?(?:个|项)(?:测试|用例)?(?:失败|错误) | (?:构建|编译)失败",
    ),
    (
        Kind::FailedTest,
        r"(?x) ^(?:---\ )?FAIL(?:ED)?(?::|\ +)\ *\S | ^not\ ok\b | ^(?:✕|✗|✖|✘|×|❌) | \ FAILED(?:$|\ +[\[(]) | \.\.\.\ ?(?:FAIL|ERROR|Failed)
        | <<<\ (?:FAILURE|ERROR) | \[\ *FAIL(?:ED)?\ *\] | \*\*\*(?:Failed|Timeout|Exception)
        | \((?:Failed|Timeout|SEGFAULT)\)$ | ^Failed\ \S+\ \[ | WARNING:\ DATA\ RACE | (?:测试|用例).*失败",
    ),
    (Kind::Heading, r"^_{2,} .*\w.* _{2,}$|^-{4} .+ stdout -{4}$|^●|^ERROR \S+\.py\b|^\d+\) (?:Failure|Error):"),
    (Kind::Warning, r"^\W{0,3}(?i:warn(?:ing)?)\b|[: ] ?warning[: ]|^npm (?i:warn)|: \[warn\] |警告"),
    (
        Kind::Diagnostic,
        r"(?x) [\d)]:?\ +(?:-\ )?(?:fatal\ )?(?:error|错误)(?:\b[:\ \[]|：|:) | ^error(?:\[\w+\]|\ [A-Z]+\d+) | ^\[ERROR\]\ \S+:\[?\d+ | ^e:\ \S+:\d+
        | ^\S+\.(?:go|pyi?):\d+:\d+:\ \S | undefined\ (?:reference|symbol) | ^CMake\ Error | ^ERROR\ in\x20 | ^\[[A-Z_]+_ERROR\]
        | ^Diff\ in\x20 | ^[Ww]ould\ reformat | ^\+{3}\ [\w./]\S*(?:$|\t)",
    ),
    (
        Kind::Crash,
        r"(?x) (?:^|:\ |\]\ |^E\ +|^Uncaught\ )[\w.$:]*(?:\wError|Exception)(?:\ \[\w+\])?(?::\ |：|$) | ^Exception\ in\ thread | ^Caused\ by:
        | ^panic: | panicked\ at | \b(?:fatal|FATAL)(?:\ error|\ ERROR)?[:\]] | ^FATAL\b | Segmentation\ fault | [Oo]ut\ of\ memory
        | ^Fatal\b | core\ dumped | [Nn]o\ space\ left | signal:\ killed
        | \bKilled(?:$|\ \ ) | OOMKilled | \wSanitizer: | 致命错误",
    ),
    (
        Kind::Assertion,
        r"(?x) ^E\ {3} | [Aa]ssert(?:ion)?\b.*\b[Ff]ailed | ^[Ee]xpected(?:\ *:|\ [^=\ ]) | \b[Ee]xpected\b.*\b(?:but|got|actual|received|found|to\ (?:be|equal))\b
        | ^Failure/Error: | :\d+:\ Failure$ | ^\S+_test\.go:\d+:.*\b(?:want|got|expected)\b | 断言",
    ),
    (
        Kind::Error,
        r#"(?x) ^\W{0,3}(?:error|Error|ERROR)(?:[:\]\ ]|$) | \b(?:error|Error):\x20 | \bERROR\b | \bERR[!_] | ^npm\ error | ^FAILURE:
        | level"?[=:]\ ?"?(?:error|fatal) | (?:错误|异常)(?:：|:|\]|】)"#,
    ),
    (
        Kind::Cause,
        r"(?xi) \b(?:denied|not\ found|no\ such|timed\ out|refused|cannot|could\ not|unable\ to|failed\ (?:to|with)|conflicts?
              |exceeded|killed|timeout\ (?:of|after|waiting|expired|reached)|exited\ with\ code\ [1-9]\d*)\b | 失败 | 无法 | 超时",
    ),
    (
        Kind::Mention,
        r"(?i)(?:^|[ \[(])(?:errors?|fail(?:s|ed|ure|ures|ing)?|exception|unexpected)(?:$|[ ,:!\])]|\.+(?:$| ))|错误|异常",
    ),
    (Kind::Warning, r"\wWarning: "),
];

const ZERO_COUNT: &str = r"(?i)\b(?:0|no) (?:errors?|fail)|(?:errors?|fail\w*)(?::? +|=)0\b|\b0 ?个?(?:错误|失败)";
const CI_PREFIX: &str =
    r"^\xEF?\xBB?\xBF?(?:[^\t]*\t[^\t]*\t(?:\xEF\xBB\xBF)?)?\[?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z\]?(?: |$)";
/// The prefixes of BuildKit, Compose, Turborepo and concurrently.
const RUNNER_PREFIX: &str = r"^(?:#\d+ \d+\.\d+ |[a-zA-Z][\w.-]* +\| |[\w@/.-]+:[a-z][a-z:-]*: |\[\d+\] )";
const LOCATION: &str = r#"\w\.[a-zA-Z]{1,6}(?::\[?\d+|\(\d+,\d+\)|", line \d+)|\b(?:Dockerfile|Makefile):\d+"#;
const LIBRARY_FRAME: &str = r"(?x) node_modules | site-packages | node:internal | \(node: | /rustc/ | /\.cargo/ | /lib/python | /gems/
    | /src/(?:runtime|testing)/ | ^(?:testing|runtime)\. | ^created\ by | <anonymous>\)$ | ^\d+:\ .*::
    | ^at\ (?:\S+/)?(?:java|jdk|sun|kotlin|scala|org\.(?:junit|gradle|apache|eclipse|springframework|codehaus))\.";
const COMPARISON: &str = r"(?x) ^(?i:expected|received|actual|got|want|left|right|but\ was)\b\ *[^=\ ] | ^[-+>]\ *[^-+\ ] | ^E\x20 | \^\ +\w";

/// Classes such as `\w` and `\b` are ASCII, which keeps the automata small and fast on Chinese text.
fn compile_regex(pattern: &str) -> Regex {
    let syntax = regex_automata::util::syntax::Config::new().unicode(false).utf8(false);
    Regex::builder().syntax(syntax).build(pattern).expect("the patterns are tested")
}

macro_rules! get_regex {
    ($pattern:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| compile_regex($pattern));
        &*REGEX
    }};
}

fn strip_match<'a>(regex: &Regex, text: &'a str) -> &'a str {
    &text[regex.find(text).map_or(0, |prefix| prefix.end())..]
}

/// `line` without what a CI service puts before each line, and without trailing whitespace.
pub(super) fn strip_ci_prefix(line: &str) -> &str {
    strip_match(get_regex!(CI_PREFIX), line.trim_end())
}

/// The program's own message in `text`, without indentation.
fn get_message(text: &str) -> &str {
    let text = text.strip_prefix(CI_ERROR_MARKER).unwrap_or(text);
    strip_timestamp(strip_match(get_regex!(RUNNER_PREFIX), text)).trim_start()
}

/// The kind of `text`, which has no CI prefix, and the range that decided it.
pub(super) fn classify_line(text: &str) -> Option<(Kind, Range<usize>)> {
    static REGEXES: LazyLock<[Regex; RULES.len()]> = LazyLock::new(|| RULES.map(|(_, rule)| compile_regex(rule)));
    let message = get_message(text);
    let is_ci_error = text.starts_with(CI_ERROR_MARKER);
    if !is_ci_error && is_noise(text) {
        return None;
    }
    let offset = text.len() - message.len();
    let found = RULES.iter().zip(&*REGEXES).find_map(|((kind, _), regex)| {
        regex.find(message).map(|found| (*kind, offset + found.start()..offset + found.end()))
    });
    match found {
        None | Some((Kind::Cause | Kind::Mention | Kind::Warning, _)) if is_ci_error => Some((Kind::Error, 0..0)),
        Some((Kind::Mention, _)) if get_regex!(ZERO_COUNT).is_match(message) => None,
        found => found,
    }
}

pub(super) fn is_noise(text: &str) -> bool {
    get_regex!(NOISE).is_match(get_message(text))
}

/// Whether `text` names a file and a line.
pub(super) fn has_location(text: &str) -> bool {
    get_regex!(LOCATION).is_match(text)
}

pub(super) fn is_library_frame(text: &str) -> bool {
    get_regex!(LIBRARY_FRAME).is_match(get_message(text))
}

/// Whether `text` is an expected or actual value, a line of a diff, or the marked line of a code frame.
pub(super) fn is_comparison(text: &str) -> bool {
    get_regex!(COMPARISON).is_match(get_message(text))
}
