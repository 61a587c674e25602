//! The parsers' fuzz targets, which `scripts/fuzz.mjs` runs. Each panics when an input breaks one of its rules.

type FuzzTarget = fn(&[u8]);

const TARGETS: [(&str, FuzzTarget); 4] = [
    ("pattern", crate::text::regex::fuzz::check),
    ("terminal", crate::text::fuzz::check),
    ("ingress", crate::events::ingress::fuzz::check_request),
    ("devtools", crate::browser::cdp::fuzz::check),
];

/// libFuzzer's entry, for the target that `FUZZ_TARGET` names.
#[cfg(fuzzing)]
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(bytes: *const u8, length: usize) -> i32 {
    let target_name = std::env::var("FUZZ_TARGET").unwrap();
    let (_, check) = TARGETS.iter().find(|(name, _)| *name == target_name).unwrap();
    // SAFETY: libFuzzer passes a buffer of that length.
    check(unsafe { std::slice::from_raw_parts(bytes, length) });
    0
}

#[test]
fn seed_and_regression_inputs_pass() {
    for (name, check) in TARGETS {
        let directory = format!("{}/__test__/fixtures/fuzz/{name}", env!("CARGO_MANIFEST_DIR"));
        let inputs: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!inputs.is_empty());
        for path in inputs {
            println!("{}", path.display());
            check(&std::fs::read(path).unwrap());
        }
    }
}
