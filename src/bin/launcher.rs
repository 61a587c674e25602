//! The `dsh-watch` command. It loads the addon from its own directory, so that it needs no Node and adds little to the package.

use std::env::consts::{ARCH, OS};
use std::error::Error;
use std::process::ExitCode;

fn run() -> Result<u8, Box<dyn Error>> {
    let platform = OS.replace("macos", "darwin").replace("windows", "win32");
    let arch = ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    let name = format!("dsh-watch-{}.{platform}-{arch}.node", env!("CARGO_PKG_VERSION"));
    let path = std::env::current_exe()?.canonicalize()?.with_file_name(name);
    // SAFETY: the library is the addon of the same version, which exports the function with this signature.
    unsafe {
        let addon = Box::leak(Box::new(libloading::Library::new(path)?));
        Ok(addon.get::<extern "C" fn() -> u8>("dsh_watch_main")?())
    }
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            let cause = error.source().map_or_default(|cause| format!(": {cause}"));
            eprintln!(
                "dsh-watch: the addon does not load ({error}{cause}). Install the plugin again with `dsh plugin add`."
            );
            ExitCode::from(2)
        },
        ExitCode::from,
    )
}
