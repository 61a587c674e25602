//! The addon's exports. Values cross as JSON text, except for a command's output. Each export catches panics.

mod channel;

use std::sync::{Arc, OnceLock};

use napi::bindgen_prelude::{BufferSlice, Function};
use napi::{Error, Result};
use napi_derive::napi;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use self::channel::{RpcMessage, RpcResult, ShimChannel};
use crate::browser::{self, view::ActionView};
use crate::control::web_api::{ApiRequest, ApiResponse};
use crate::engine::Engine;
use crate::host::typescript::{TypeScript, format_method};
use crate::host::version::HostInfo;
use crate::host::{self, Content, Host, HostEvent, HostRequest, HttpResponse, PageResponse, Profile};
use crate::text::secrets::mask_string;

/// For file reads and scans, with spare threads for a file system that hangs.
const MAX_BLOCKING_THREADS: usize = 8;

struct Process {
    runtime: Runtime,
    channel: Arc<ShimChannel>,
    engine: Engine,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

/// Exports each function through napi, and declares it in the shim's `Addon` interface.
macro_rules! exports {
    ($($(#[doc = $doc:literal])* fn $name:ident($($argument:ident: $type:ty),*) -> Result<$result:ty> $body:block)*) => {
        $($(#[doc = $doc])* #[napi(catch_unwind)] #[cfg_attr(test, allow(dead_code, reason = "napi registers no export in tests"))] fn $name($($argument: $type),*) -> Result<$result> $body)*

        fn describe_exports(module: &mut TypeScript) {
            module.declare_interface("Addon", &[$({
                let arguments = [$((stringify!($argument), get_typescript_name(stringify!($type)))),*];
                format_method(&[$($doc),*], stringify!($name), &arguments, &get_typescript_name(stringify!($result)))
            }),*]);
        }
    };
}

exports! {
    /// Takes a `HostInfo`. Returns the error message if that host is not supported.
    fn check_compatibility(host_info: String) -> Result<Option<String>> {
        let error = decode::<HostInfo>(&host_info)?.check_compatibility().err();
        Ok(error.map(|error| format!("{error} {}", error.describe_fix())))
    }

    /// Starts the engine for a `Profile`. It passes each `RpcMessage` to `on_message`. Called once.
    fn connect(profile: String, on_message: Function<String, ()>) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_name("dsh-watch")
            .enable_all()
            .build()?;
        let channel = Arc::new(ShimChannel::new(on_message)?);
        let engine = Engine::new(Host::new(channel.clone()), &decode(&profile)?)?;
        PROCESS.set(Process { runtime, channel, engine }).map_err(|_| to_napi_error("the engine is already connected"))
    }

    /// Validates a row's config and starts the row. Returns its `RowDeclaration`.
    fn start_row(row_id: String, config: String) -> Result<String> {
        let config = decode(&config)?;
        encode(with_process(|process| process.engine.start_row(&row_id, config))?)
    }

    /// Stops a row. It is unloaded unless `start_row` follows soon.
    fn stop_row(row_id: String) -> Result<()> {
        with_process(|process| process.engine.stop_row(&row_id))
    }

    /// Takes a `HostEvent`.
    fn send_event(event: String) -> Result<()> {
        let event = decode(&event)?;
        with_process(|process| process.engine.handle_event(&event))
    }

    /// Takes a `HostRequest`. The response is an `RpcMessage` with the same `id`.
    fn send_request(id: u32, request: String) -> Result<()> {
        let request = decode(&request)?;
        with_process(|process| {
            let task = tokio::spawn(process.engine.handle_request(request));
            tokio::spawn(async move {
                let result = match task.await {
                    Ok(Ok(value)) => RpcResult::Value(value),
                    Ok(Err(error)) => RpcResult::Error(mask_string(error.0)),
                    Err(panic) => RpcResult::Error(mask_string(format!("Internal error in dsh-watch: {panic}"))),
                };
                process.channel.send_message(&RpcMessage::Response { id, result });
            });
        })
    }

    /// Takes the `RpcResult` of the host call `id`.
    fn complete_call(id: u32, result: String) -> Result<()> {
        let result = decode(&result).unwrap_or_else(|error| RpcResult::Error(error.reason.clone()));
        with_process(|process| process.channel.complete_call(id, result))
    }

    /// Takes a chunk of a process's output. Returns false if the pipe must pause until `resumeOutput`.
    fn push_process_output(watch: String, stream: u32, chunk: BufferSlice) -> Result<bool> {
        with_process(|process| process.engine.push_process_output(&watch.into(), stream, &chunk))
    }

    /// Takes a credential of the host, which is then masked in all output.
    fn register_secret(value: String) -> Result<()> {
        with_process(|process| process.engine.register_host_secret(&value))
    }

    /// Converts a tool's value into the `Content` list that the model reads.
    fn render_result(tool: String, value: String) -> Result<String> {
        let value = decode(&value)?;
        encode(with_process(|process| process.engine.render_result(&tool, value))?)
    }

    /// Converts a tool's value into the `ActionView` that the web UI renders.
    fn create_action_view(value: String) -> Result<String> {
        encode(browser::tools::build_action_view(decode(&value)?))
    }
}

/// The `dsh-watch` command, which `src/bin/launcher.rs` calls with no Node in the process. Returns its exit code.
#[unsafe(no_mangle)]
extern "C" fn dsh_watch_main() -> u8 {
    std::panic::catch_unwind(crate::cli::main).unwrap_or(2)
}

/// The types of the shim and the client, for the build.
#[napi(catch_unwind, js_name = "typescript")]
#[cfg_attr(test, allow(dead_code, reason = "napi registers no export in tests"))]
fn generate_typescript() -> String {
    let mut module = TypeScript::new();
    host::describe_calls(&mut module);
    describe_exports(&mut module);
    module.declare_type::<(Profile, host::RowDeclaration, HostEvent, HostRequest, host::StepChange, RpcMessage)>();
    module.declare_type::<(Content, HttpResponse, PageResponse, ApiRequest, ApiResponse, ActionView, HostInfo)>();
    module.finish()
}

fn get_typescript_name(rust_type: &str) -> String {
    let name = match rust_type {
        "()" => "void",
        "bool" => "boolean",
        "u32" => "number",
        "String" => "string",
        "Option<String>" => "string | null",
        "BufferSlice" => "Uint8Array",
        "Function<String, ()>" => "(message: string) => void",
        _ => panic!("add the TypeScript name of {rust_type}"),
    };
    name.into()
}

fn with_process<T>(action: impl FnOnce(&'static Process) -> T) -> Result<T> {
    let process = PROCESS.get().ok_or_else(|| to_napi_error("the engine is not connected"))?;
    let _runtime_guard = process.runtime.enter();
    Ok(action(process))
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(to_napi_error)
}

fn encode(result: std::result::Result<impl Serialize, impl ToString>) -> Result<String> {
    serde_json::to_string(&result.map_err(to_napi_error)?).map_err(to_napi_error)
}

fn to_napi_error(error: impl ToString) -> Error {
    Error::from_reason(error.to_string())
}
