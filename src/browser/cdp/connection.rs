//! Sends commands, matches responses to them, and dispatches events.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::commands::Command;
use super::events::{CdpSessionId, Event};
use super::framing::read_message;
use super::macros::cdp_types;
use crate::browser::error::CdpError;
use crate::common::diagnostics::LogError;

/// Sized for a full-page screenshot.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;
/// A command to a tab that closes gets no response, so abandoned entries are removed once this many are pending.
const PENDING_SWEEP_THRESHOLD: usize = 64;

/// Runs on the reader thread, so each event is handled in order and before any response that follows it.
pub(crate) trait EventHandler: Send + 'static {
    fn handle_event(&mut self, connection: &Connection, session: Option<CdpSessionId>, event: Event);
    fn handle_close(&mut self);
}

type ResponseSender = oneshot::Sender<Result<Box<RawValue>, CdpError>>;

struct OpenConnection {
    outgoing: mpsc::Sender<Vec<u8>>,
    pending: HashMap<u32, ResponseSender>,
    last_id: u32,
}

#[derive(Clone)]
pub(crate) struct Connection(Arc<Mutex<Option<OpenConnection>>>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutgoingMessage<'a> {
    id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a CdpSessionId>,
    #[serde(flatten)]
    command: Command<'a>,
}

cdp_types! {
    Deserialize:
    IncomingMessage {
        method: Option<String>,
        id: Option<u32>, session_id: Option<CdpSessionId>, result: Option<Box<RawValue>>, error: Option<CdpErrorBody>
    }
    CdpErrorBody { message: String }
}

impl Connection {
    pub(crate) fn open(
        reader: impl Read + Send + 'static,
        mut writer: impl Write + Send + 'static,
        mut handler: impl EventHandler,
    ) -> io::Result<Self> {
        let (outgoing, queue) = mpsc::channel::<Vec<u8>>();
        let open = OpenConnection { outgoing, pending: HashMap::new(), last_id: 0 };
        let connection = Self(Arc::new(Mutex::new(Some(open))));
        let builder = || std::thread::Builder::new().name("dsh-watch-pipe".into());
        builder()
            .spawn(move || queue.iter().try_for_each(|bytes| writer.write_all(&bytes)).log_error("write to CDP"))?;
        let receiver = connection.clone();
        builder().spawn(move || {
            let mut pipe = BufReader::with_capacity(1 << 16, reader);
            while let Some(message) = read_message(&mut pipe, MAX_MESSAGE_BYTES).log_error("read from CDP").flatten() {
                receiver.handle_message(&message, &mut handler);
            }
            handler.handle_close();
            receiver.close();
        })?;
        Ok(connection)
    }

    /// The browser exits when its pipe is closed.
    pub(crate) fn close(&self) {
        self.0.lock().take();
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Sends `command` and ignores its response.
    pub(crate) fn send(&self, session: Option<&CdpSessionId>, command: Command) {
        self.enqueue_command(session, command, None);
    }

    /// Sends `command` before the future is polled. The future has no timeout.
    pub(crate) fn request<T: DeserializeOwned>(
        &self,
        session: Option<&CdpSessionId>,
        command: Command,
    ) -> impl Future<Output = Result<T, CdpError>> + use<T> {
        let (sender, receiver) = oneshot::channel();
        self.enqueue_command(session, command, Some(sender));
        async {
            let response: Box<RawValue> = receiver.await.map_err(|_| CdpError::Closed)??;
            serde_json::from_str(response.get()).map_err(|error| CdpError::InvalidResponse(error.to_string()))
        }
    }

    fn enqueue_command(&self, session_id: Option<&CdpSessionId>, command: Command, sender: Option<ResponseSender>) {
        let Some(open) = &mut *self.0.lock() else { return };
        open.last_id = open.last_id % i32::MAX.unsigned_abs() + 1;
        let outgoing = OutgoingMessage { id: open.last_id, session_id, command };
        let mut message = serde_json::to_vec(&outgoing).expect("a command serializes to JSON");
        message.push(0);
        if open.pending.len() >= PENDING_SWEEP_THRESHOLD {
            open.pending.retain(|_, sender| !sender.is_closed());
        }
        open.pending.extend(sender.map(|sender| (open.last_id, sender)));
        // This fails only if the pipe is closed, which the reader thread handles.
        let _ = open.outgoing.send(message);
    }

    fn handle_message(&self, message: &str, handler: &mut impl EventHandler) {
        let parsed = serde_json::from_str(message).map_err(|error| format!("{:?}", error.classify()));
        let Some(IncomingMessage { id, method, session_id, result, error }) = parsed.log_error("parse a CDP message")
        else {
            return;
        };
        let sender = id.and_then(|id| self.0.lock().as_mut()?.pending.remove(&id));
        if let Some(sender) = sender {
            let to_error = || CdpError::from_message(error.map_or_default(|body| body.message));
            let _ = sender.send(result.ok_or_else(to_error));
        } else if let Some(method) = method.filter(|method| Event::METHODS.contains(&method.as_str())) {
            let Some(event) = serde_json::from_str(message).map_err(|_| method).log_error("parse a CDP event") else {
                return;
            };
            handler.handle_event(self, session_id, event);
        }
    }
}
