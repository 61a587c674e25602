//! The new host receives exactly the requested arguments, working directory and environment.

use fastrand::Rng;

use super::super::render_script;
use super::super::spec::{ScriptKind, escape_controls};
use super::harness::{Harness, Interpreter};

const SECRET: &str = "sk-not-for-the-file";

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "'", "\"", "\u{2018}", "\u{2019}", "\u{201a}", "\u{201b}", "\u{201c}", "\u{201d}", "$(echo ran)", "`echo ran`",
    "$HOME", "%HOME%", "%s", "[", "]", "*", "?", "\n", "\r\n", "\t", " ", "重启", "😀", "\\", "\\\\", "\\n", "=", "-",
    "#", ";", "&", "|", "!", "~", "{a,b}", "\u{1}", "\u{7f}", "a",
];

#[rustfmt::skip]
const SPECIAL_NAMES: &[&str] = &[
    "a.b", "A-B", "-i", "1st", "名", "it's", "two words", "BASH_FUNC_x%%", "BASH_ENV", "BASHOPTS", "IFS", "PS1", "PS2",
    "PS4", "PWD", "OLDPWD", "SHLVL", "_", "OPTIND", "OPTERR", "SHELLOPTS", "PPID", "UID", "RANDOM", "LINENO", "SHELL",
    "POSIXLY_CORRECT", "HOSTNAME", "CDPATH", "ENV", "MAIL", "HISTSIZE", "DSH_WAKE_0", "dsh_wake_cwd", "PSModulePath",
    "PSExecutionPolicyPreference", "API_KEY",
];

fn generate_text(rng: &mut Rng) -> String {
    (0..rng.usize(..8)).map(|_| *rng.choice(FRAGMENTS).unwrap()).collect()
}

fn check_seed(kind: ScriptKind, interpreter: Interpreter, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let mut directory = format!("in{}", if seed == 0 { FRAGMENTS.concat() } else { generate_text(rng) });
    if kind == ScriptKind::DetachedPowerShell {
        // PowerShell treats a backslash as a path separator on every platform.
        directory = directory.replace('\\', "");
    }
    let mut harness = Harness::with_directory_name(&directory, kind, interpreter, "u");
    let mut arguments: Vec<_> =
        FRAGMENTS.iter().chain(&["", r"C:\a b\", r#"\\""#]).map(|&argument| argument.to_owned()).collect();
    arguments.extend((0..200).map(|_| generate_text(rng)));
    harness.spec.argv.extend(arguments.clone());
    harness.spec.reason = FRAGMENTS.concat() + &generate_text(rng);
    for name in SPECIAL_NAMES {
        if seed == 0 || rng.bool() {
            harness.spec.env.insert((*name).to_owned(), generate_text(rng) + SECRET);
        }
    }
    harness.spec.env.extend((0..20).map(|_| (format!("v{}", generate_text(rng).replace('=', "")), generate_text(rng))));
    harness.spec.env.insert("EMPTY".to_owned(), String::new());
    if seed.is_multiple_of(2) {
        harness.spec.env.insert("PATH".to_owned(), format!("/usr/bin:/bin:/{SECRET}"));
    }

    let output = harness.run_script();
    let context = format!("{kind:?} under {interpreter:?}, seed {seed}: {output:?}");
    let launch = harness.read_launches().pop().expect(&context);
    assert_eq!(launch.arguments, arguments, "{context}");
    assert_eq!(launch.cwd, harness.spec.cwd, "{context}");
    assert_eq!(launch.env, harness.spec.env, "{context}");
    harness.assert_logged(&format!("Reason: {}\n", escape_controls(&harness.spec.reason)));
    assert!(!render_script(kind, &harness.spec).text.contains(SECRET), "{context}");
}

#[test]
fn any_text_is_preserved_by_sh() {
    for kind in [ScriptKind::Exec, ScriptKind::DetachedSh] {
        for interpreter in [Interpreter::Sh, Interpreter::BashAsSh] {
            (0..8).for_each(|seed| check_seed(kind, interpreter, seed));
        }
    }
}

#[test]
fn any_text_is_preserved_by_powershell() {
    check_seed(ScriptKind::DetachedPowerShell, Interpreter::PowerShell, 0);
    check_seed(ScriptKind::DetachedPowerShell, Interpreter::PowerShellWorker, 1);
}

#[test]
fn windows_powershell_is_found_under_system_root_and_reads_utf8() {
    let mut spec = Harness::new(ScriptKind::DetachedPowerShell, Interpreter::PowerShell, "").spec;
    spec.env.insert("SYSTEMROOT".to_owned(), r"D:\Win".to_owned());
    let script = render_script(ScriptKind::DetachedPowerShell, &spec);
    assert_eq!(script.argv[0], r"D:\Win\System32\WindowsPowerShell\v1.0\powershell.exe");
    assert!(script.text.as_bytes().starts_with(b"\xef\xbb\xbf#"));
}
