//! The CDP commands in use, and their responses.

use serde_json::Value;

use super::events::{ContextId, Exception, FrameId, RemoteObject};
use super::macros::{cdp_methods, cdp_types};

cdp_methods! {
    #[derive(serde::Serialize)]
    enum Command<'a> {
        "Target.setAutoAttach" => SetAutoAttach {
            auto_attach: bool, wait_for_debugger_on_start: bool, flatten: bool, filter: &'a [TargetFilter]
        }
        "Target.createBrowserContext" => CreateContext {}
        "Target.disposeBrowserContext" => DisposeContext { browser_context_id: &'a ContextId }
        "Target.createTarget" => CreateTab { url: &'a str, browser_context_id: &'a ContextId }
        "Target.closeTarget" => CloseTab { target_id: &'a FrameId }
        "Browser.setDownloadBehavior" => SetDownloads {
            behavior: &'a str, browser_context_id: &'a ContextId, events_enabled: bool
        }
        "Storage.getCookies" => GetCookies { browser_context_id: &'a ContextId }
        "Storage.setCookies" => SetCookies { cookies: &'a [Value], browser_context_id: &'a ContextId }

        "Page.enable" => EnablePage {}
        "Runtime.enable" => EnableRuntime {}
        "Log.enable" => EnableLog {}
        "Network.enable" => EnableNetwork {
            max_total_buffer_size: u32, max_resource_buffer_size: u32, max_post_data_size: u32
        }
        "Fetch.enable" => EnableFetch { patterns: &'a [RequestPattern] }
        "Page.setInterceptFileChooserDialog" => InterceptFileChooser { enabled: bool }
        "Emulation.setDeviceMetricsOverride" => SetViewport {
            width: u32, height: u32, device_scale_factor: u32, mobile: bool
        }
        "Emulation.setFocusEmulationEnabled" => EmulateFocus { enabled: bool }
        "Page.addScriptToEvaluateOnNewDocument" => AddScript {
            source: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            world_name: Option<&'a str>,
            run_immediately: bool,
        }
        "Runtime.runIfWaitingForDebugger" => RunIfWaitingForDebugger {}

        "Fetch.continueRequest" => ContinueRequest { request_id: &'a str }
        "Fetch.failRequest" => FailRequest { request_id: &'a str, error_reason: &'a str }
        "Page.handleJavaScriptDialog" => HandleDialog { accept: bool, prompt_text: &'a str }
        "Page.navigate" => Navigate { url: &'a str }
        "Page.stopLoading" => StopLoading {}
        "Page.bringToFront" => BringToFront {}
        "Page.captureScreenshot" => CaptureScreenshot {
            optimize_for_speed: bool,
            capture_beyond_viewport: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            clip: Option<Clip>,
        }

        "Runtime.evaluate" => Evaluate {
            expression: &'a str, unique_context_id: &'a str, return_by_value: bool, await_promise: bool
        }
        "Runtime.callFunctionOn" => CallFunctionOn { function_declaration: &'a str, object_id: &'a str }
        "Runtime.releaseObject" => ReleaseObject { object_id: &'a str }
        "Runtime.discardConsoleEntries" => DiscardConsoleEntries {}
        "DOM.getFrameOwner" => GetFrameOwner { frame_id: &'a FrameId }
        "DOM.resolveNode" => ResolveNode { backend_node_id: u64, execution_context_id: u64 }

        "Input.dispatchMouseEvent" => DispatchMouseEvent {
            r#type: &'a str, x: f64, y: f64, button: &'a str, click_count: u8
        }
        "Input.dispatchKeyEvent" => DispatchKeyEvent {
            r#type: &'a str,
            modifiers: u8,
            key: &'a str,
            code: &'a str,
            windows_virtual_key_code: u32,
            text: &'a str,
            commands: &'a [&'a str],
        }
        "Input.insertText" => InsertText { text: &'a str }
    }
}

impl Command<'_> {
    /// Attaches to new targets, and pauses each until `RunIfWaitingForDebugger`.
    pub(crate) fn auto_attach(filter: &'static [TargetFilter]) -> Self {
        Self::SetAutoAttach { auto_attach: true, wait_for_debugger_on_start: true, flatten: true, filter }
    }
}

cdp_types! {
    Serialize:
    TargetFilter { r#type: &'static str }
    RequestPattern { resource_type: &'static str }
    Clip { x: u32, y: u32, width: u32, height: u32, scale: u32 }
}

cdp_types! {
    Deserialize:
    EmptyResponse {}
    CreateContextResponse { browser_context_id: ContextId }
    CookiesResponse { cookies: Vec<Value> }
    NavigateResponse { error_text: Option<String> }
    /// `data` is a PNG in base64.
    ScreenshotResponse { data: String }
    EvaluateResponse { result: RemoteObject, exception_details: Option<Exception> }
    FrameOwnerResponse { backend_node_id: u64 }
    ResolveNodeResponse { object: RemoteObject }
}
