use std::env::{var, var_os};
use std::process::Command;

fn main() {
    napi_build::setup();
    if var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        build_preload_library();
    }
}

/// Not a Cargo package, which could not have `panic=abort` or be embedded. It is optimized in every profile.
fn build_preload_library() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    let [rustc, target, output_directory] = ["RUSTC", "TARGET", "OUT_DIR"].map(|name| var(name).expect(name));
    // Under Clippy the wrapper is `clippy-driver`, so this library is linted too.
    let mut command = match var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty()) {
        Some(wrapper) => {
            let mut command = Command::new(wrapper);
            command.arg(rustc);
            command
        }
        None => Command::new(rustc),
    };
    command
        .args(["preload/lib.rs", "--crate-name=preload", "--crate-type=cdylib", "--edition=2024"])
        .args(["--target", &target, "--out-dir", &output_directory])
        .args(["-Copt-level=3", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-Wunreachable-pub"])
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let output = command.output().expect("run rustc");
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "preload/lib.rs does not compile:\n{diagnostics}");
    let level = if var("CARGO_BUILD_WARNINGS").is_ok_and(|mode| mode == "deny") { "error" } else { "warning" };
    diagnostics.lines().for_each(|line| println!("cargo::{level}={line}"));
}
