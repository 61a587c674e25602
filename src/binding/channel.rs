//! Messages from Rust to the shim. They share one threadsafe function, which preserves their order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};

use napi::Status;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use ts_rs::TS;

use crate::host::{HostError, RpcChannel};
use crate::text::secrets::{mask_string, mask_strings};

/// The calls whose arguments are only ids. The error of any other call may quote users' content, and is not logged.
const LOGGABLE_METHODS: [&str; 6] =
    ["flushSession", "getLastTurn", "getWorkingDirectory", "loadSession", "readJob", "resumeSession"];

/// Writes to the host's standard error, which a service manager stores.
const WARN_METHOD: &str = "warn";

#[derive(Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum RpcMessage {
    /// A host call. The shim passes its result to `complete_call`.
    Call {
        id: u32,
        method: String,
        #[ts(type = "unknown[]")]
        arguments: Value,
    },
    /// The response to `send_request`.
    Response { id: u32, result: RpcResult },
}

#[derive(Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(super) enum RpcResult {
    Value(#[ts(type = "unknown")] Value),
    Error(String),
}

type Responder = oneshot::Sender<Result<Value, HostError>>;

pub(super) struct ShimChannel {
    /// Weak, so that it does not keep the host's event loop alive.
    on_message: ThreadsafeFunction<String, (), String, Status, false, true>,
    next_id: AtomicU32,
    /// The method and the responder of each call that has no result yet.
    pending_calls: Mutex<HashMap<u32, (String, Responder)>>,
}

impl ShimChannel {
    pub(super) fn new(on_message: Function<String, ()>) -> napi::Result<Self> {
        let on_message = on_message.build_threadsafe_function().weak::<true>().build()?;
        Ok(Self { on_message, next_id: AtomicU32::new(0), pending_calls: Mutex::default() })
    }

    /// Returns false if the host's event loop has ended.
    pub(super) fn send_message(&self, message: &RpcMessage) -> bool {
        let json = serde_json::to_string(message).expect("an RpcMessage has only string keys");
        self.on_message.call(json, ThreadsafeFunctionCallMode::NonBlocking) == Status::Ok
    }

    pub(super) fn complete_call(&self, id: u32, result: RpcResult) {
        let Some((method, responder)) = self.pending_calls.lock().remove(&id) else { return };
        // The caller may have dropped the receiver.
        let _ = responder.send(match result {
            RpcResult::Value(value) => Ok(value),
            RpcResult::Error(message) => {
                let message = mask_string(message);
                let error = LOGGABLE_METHODS.contains(&method.as_str()).then_some(&message);
                tracing::warn!(method, error, "host call failed");
                Err(HostError::Exception(message))
            }
        });
    }
}

impl RpcChannel for ShimChannel {
    fn call(&self, method: String, mut arguments: Value, responder: Responder) {
        if method == WARN_METHOD {
            mask_strings(&mut arguments);
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.pending_calls.lock().insert(id, (method.clone(), responder));
        if !self.send_message(&RpcMessage::Call { id, method, arguments }) {
            self.pending_calls.lock().remove(&id);
        }
    }
}
