//! The web page's two routes: one for its queries and actions, and one for screenshots.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use ts_rs::TS;

use super::context::Control;
use super::curl;
use crate::browser::view::ScreenshotView;
use crate::common::error::UserError;
use crate::events::view::{self as events, EventDetail, EventPage, EventQuery, SourceReport, WaitPage};
use crate::host::version::ADDON_VERSION;
use crate::host::{PageRequest, PageResponse, PageRoute, SessionId, WatchId};
use crate::restart::view::{self as restarts, RestartView};
use crate::text::secrets::mask_strings;
use crate::wake::view::{self as wakes, CreditView, MessageView};
use crate::watch::view::WatchView;

const API_PATH: &str = "/api/dsh-watch/ask";
const SCREENSHOT_PATH: &str = "/api/dsh-watch/frame";
const WAITS_PER_PAGE: usize = 20;

pub(crate) const ROUTES: [PageRoute; 2] =
    [PageRoute { path: API_PATH, method: "POST" }, PageRoute { path: SCREENSHOT_PATH, method: "GET" }];

#[derive(Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum ApiRequest {
    Watches,
    StopWatch { key: WatchId },
    Waits { before: Option<i64> },
    CancelWait { seq: i64 },
    Events { query: EventQuery },
    Event { seq: i64 },
    Retry { seq: i64 },
    Restarts,
    Restart,
    Approval { session: SessionId, call: String },
}

/// The response to the request of the same name.
#[derive(Serialize, TS)]
#[serde(tag = "type", content = "value", rename_all = "camelCase")]
pub(crate) enum ApiResponse {
    Watches {
        watches: Vec<WatchView>,
        credits: Vec<CreditView>,
        messages: Vec<MessageView>,
        /// Why the store cannot be read.
        problem: Option<String>,
    },
    StopWatch(()),
    #[serde(rename_all = "camelCase")]
    Waits {
        #[serde(flatten)]
        page: WaitPage,
        /// The `wait_for` calls, on the first page.
        condition_waits: Vec<WatchView>,
    },
    CancelWait(()),
    Events {
        page: EventPage,
        sources: SourceReport,
        /// None if the ingress has no local endpoint.
        curl: Option<String>,
        problem: Option<String>,
    },
    Event(Option<EventDetail>),
    Retry(()),
    Restarts(Vec<RestartView>),
    Restart(()),
    Approval(Option<ScreenshotView>),
}

pub(crate) async fn handle_page_request(
    control: &Control,
    PageRequest { path, query, body }: PageRequest,
) -> PageResponse {
    let get_parameter = |name| form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|pair| pair.1);
    if get_parameter("version").is_some_and(|version| version != ADDON_VERSION) {
        let error = format!(
            "This page is from another version of dsh-watch than the running {ADDON_VERSION}; restart dsh, and reload it."
        );
        return create_json_response(409, &json!({"error": error}));
    }
    if path == SCREENSHOT_PATH {
        return match control.browser.read_screenshot(&get_parameter("name").unwrap_or_default()).await {
            Ok(Some(png)) => create_png_response(&png),
            _ => create_json_response(404, &json!({"error": "There is no such screenshot."})),
        };
    }
    match serde_json::from_str(&body).map(|request| handle_api_request(control, request)) {
        Ok(response) => response.await.map_or_else(
            |error| create_json_response(409, &json!({"error": error.0})),
            |response| create_json_response(200, &response),
        ),
        Err(error) => {
            create_json_response(400, &json!({"error": format!("This page is out of date ({error}); reload it.")}))
        }
    }
}

async fn handle_api_request(control: &Control, request: ApiRequest) -> Result<ApiResponse, UserError> {
    let endpoint = control.events.subscribe_endpoint().borrow().clone();
    let base = endpoint.as_ref().and_then(|endpoint| endpoint.base_url.clone().ok());
    Ok(match request {
        ApiRequest::Watches => {
            let mut watches = control.watches.list_views(control.get_other_hosts_start().await?).await;
            watches.retain(|watch| watch.wait.is_none());
            let messages = control.store.read(wakes::list_recent_messages).await;
            let problem = messages.as_ref().err().map(ToString::to_string);
            ApiResponse::Watches {
                watches,
                credits: control.list_credits().await,
                messages: messages.unwrap_or_default(),
                problem,
            }
        }
        ApiRequest::StopWatch { key } => {
            ApiResponse::StopWatch(control.watches.stop_for_user(key, control.get_other_hosts_start().await?).await?)
        }
        ApiRequest::Waits { before } => {
            let mut condition_waits = control.watches.list_views(control.get_other_hosts_start().await?).await;
            condition_waits.retain(|watch| watch.wait.is_some() && before.is_none());
            let page = control.store.read(move |db| events::get_wait_page(db, before, WAITS_PER_PAGE, base.as_deref()));
            ApiResponse::Waits { page: page.await?, condition_waits }
        }
        ApiRequest::CancelWait { seq } => ApiResponse::CancelWait(control.events.cancel_wait_for_user(seq).await?),
        ApiRequest::Events { query } => ApiResponse::Events {
            page: control.store.read(move |db| events::get_event_page(db, &query)).await?,
            sources: control.get_source_report().await?,
            curl: endpoint.as_ref().and_then(|endpoint| {
                Some(curl::format_command(endpoint.local_url.as_ref()?, endpoint.token_file.as_deref(), cfg!(windows)))
            }),
            problem: endpoint.and_then(|endpoint| endpoint.listen_error.clone()),
        },
        ApiRequest::Event { seq } => {
            ApiResponse::Event(control.store.read(move |db| events::get_event_detail(db, seq)).await?)
        }
        ApiRequest::Retry { seq } => ApiResponse::Retry(control.events.retry_delivery(seq).await?),
        ApiRequest::Restarts => ApiResponse::Restarts(control.store.read(restarts::list_restarts).await?),
        ApiRequest::Restart => ApiResponse::Restart(control.restarts.restart_for_user(None, "").await.map(drop)?),
        ApiRequest::Approval { session, call } => {
            ApiResponse::Approval(control.browser.get_approval_screenshot(&session, &call))
        }
    })
}

fn create_json_response(status: u16, value: &impl Serialize) -> PageResponse {
    let headers = [("content-type", "application/json"), ("cache-control", "no-store")].into();
    let mut value = json!(value);
    mask_strings(&mut value);
    PageResponse { status, headers, body: value.to_string(), encoding: "utf8" }
}

/// A screenshot's name is never reused, so the response is immutable.
fn create_png_response(png: &[u8]) -> PageResponse {
    let headers = [
        ("content-type", "image/png"),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "private, max-age=3600, immutable"),
    ];
    PageResponse { status: 200, headers: headers.into(), body: BASE64_STANDARD.encode(png), encoding: "base64" }
}
