//! The CDP events in use, and the protocol's shared types.

use serde_json::Value;

use super::macros::{cdp_methods, cdp_types};

crate::host::text_ids! {
    /// An attachment to a tab, an out-of-process frame or a worker.
    CdpSessionId;
    /// A tab has the id of its main frame.
    FrameId;
    /// A browser context: isolated cookies and caches, and the tabs that use them.
    ContextId;
}

cdp_methods! {
    #[derive(serde::Deserialize)]
    enum Event {
        "Target.attachedToTarget" => Attached { session_id: CdpSessionId, target_info: TargetInfo }
        "Target.detachedFromTarget" => Detached { session_id: CdpSessionId }
        "Inspector.targetCrashed" => Crashed {}
        "Browser.downloadWillBegin" => DownloadWillBegin { frame_id: FrameId, url: String, suggested_filename: String }

        "Page.frameAttached" => FrameAttached { frame_id: FrameId, parent_frame_id: FrameId }
        "Page.frameDetached" => FrameDetached { frame_id: FrameId, reason: String }
        "Page.frameRequestedNavigation" => NavigationRequested {}
        "Page.frameNavigated" => FrameNavigated { frame: FrameInfo }
        "Page.navigatedWithinDocument" => NavigatedWithinDocument { frame_id: FrameId, url: String }
        "Page.domContentEventFired" => DomContentLoaded {}
        "Page.frameStoppedLoading" => StoppedLoading { frame_id: FrameId }
        "Page.windowOpen" => WindowOpen { url: String }
        "Page.javascriptDialogOpening" => DialogOpening {
            r#type: String, message: String, default_prompt: Option<String>
        }
        "Page.fileChooserOpened" => FileChooserOpened {}

        "Runtime.executionContextCreated" => WorldCreated { context: WorldInfo }
        "Runtime.consoleAPICalled" => ConsoleCalled {
            r#type: String, args: Vec<RemoteObject>, stack_trace: Option<StackTrace>
        }
        "Runtime.exceptionThrown" => ExceptionThrown { exception_details: Exception }
        "Log.entryAdded" => LogEntryAdded { entry: LogEntry }

        "Fetch.requestPaused" => RequestPaused { request_id: String, request: Request, frame_id: FrameId }
        "Network.requestWillBeSent" => RequestSent {
            request_id: String,
            loader_id: String,
            request: Request,
            r#type: Option<String>,
            frame_id: Option<FrameId>,
        }
        "Network.responseReceived" => ResponseReceived { request_id: String, response: Response }
        "Network.loadingFinished" => LoadingFinished { request_id: String }
        "Network.loadingFailed" => LoadingFailed { request_id: String, error_text: String, canceled: Option<bool> }
        "Network.webSocketFrameSent" => SocketSent { request_id: String }
        "Network.webSocketFrameReceived" => SocketReceived { request_id: String }
    }
}

cdp_types! {
    Deserialize:
    TargetInfo { target_id: FrameId, r#type: String, browser_context_id: Option<ContextId> }
    /// An error page has `unreachable_url`, the URL that failed to load.
    FrameInfo { id: FrameId, url: String, url_fragment: Option<String>, unreachable_url: Option<String> }
    WorldInfo { id: u64, unique_id: String, name: String, aux_data: WorldAuxData }
    WorldAuxData { frame_id: FrameId, is_default: bool }
    RemoteObject {
        r#type: String,
        #[serde(default)]
        value: Value,
        description: Option<String>,
        object_id: Option<String>,
        preview: Option<Preview>
    }
    Preview { subtype: Option<String>, properties: Vec<Property> }
    Property { name: String, value: Option<String> }
    Exception { text: String, exception: Option<RemoteObject>, url: Option<String>, line_number: i64 }
    StackTrace { call_frames: Vec<CallFrame> }
    CallFrame { url: String, line_number: i64 }
    LogEntry { level: String, text: String, source: String, network_request_id: Option<String> }
    Request { url: String, method: String }
    Response { status: u16 }
}
