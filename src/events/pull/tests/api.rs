//! A host whose `fetch` is served by in-memory models of GitHub's and Svix's APIs. It opens no connection.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;
use url::Url;

use crate::common::time::UnixMillis;
use crate::host::{HostError, RpcChannel};

pub(super) const ORIGIN: &str = "http://127.0.0.1:7";
pub(super) const TOKEN: &str = "pull-test-token";
/// Above 2^53, where a float loses digits.
const FIRST_ID: u64 = 3_800_000_000_000_000_001;

pub(super) struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Response {
    pub(super) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.to_string() }
    }

    pub(super) fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }
}

#[derive(Clone)]
pub(super) struct Message {
    pub id: u64,
    pub guid: String,
    /// On the server's clock.
    pub time: UnixMillis,
    pub payload: Value,
    pub headers: Value,
}

#[derive(Default)]
pub(super) struct ApiState {
    /// Oldest first.
    pub messages: Vec<Message>,
    /// Each replaces the response to the next request whose URL contains the text.
    pub overrides: VecDeque<(String, Response)>,
    /// Server time minus local time.
    pub clock_skew_ms: i64,
    /// Each URL, with the request's `authorization`.
    pub requests: Vec<(String, String)>,
    pub not_modified_count: usize,
    pub warnings: Vec<String>,
    /// By consumer id: the index of the next message, and the end of the lease.
    pub consumers: BTreeMap<String, (usize, Option<Instant>)>,
}

impl ApiState {
    /// Adds a message whose payload has `number`, and which was sent `age_s` seconds ago.
    pub(super) fn add_message(&mut self, number: u64, age_s: i64) -> &mut Message {
        let time = UnixMillis(UnixMillis::now().0 + self.clock_skew_ms - age_s * 1000);
        let (id, guid) = (FIRST_ID + self.messages.len() as u64, format!("guid-{number}"));
        self.messages.push_mut(Message { id, guid, time, payload: json!({"number": number}), headers: Value::Null })
    }

    pub(super) fn add_override(&mut self, url_part: impl ToString, response: Response) {
        self.overrides.push_back((url_part.to_string(), response));
    }

    pub(super) fn count_requests(&self, url_part: &str) -> usize {
        self.requests.iter().filter(|(url, _)| url.contains(url_part)).count()
    }

    fn handle_fetch(&mut self, request: &Value) -> Value {
        let url = Url::parse(request["url"].as_str().unwrap()).unwrap();
        let headers: BTreeMap<String, String> =
            serde_json::from_value::<Vec<_>>(request["headers"].clone()).unwrap().into_iter().collect();
        assert_eq!(request["redirect"], "manual");
        self.requests.push((url.to_string(), headers["authorization"].clone()));
        let index = self.overrides.iter().position(|(part, _)| url.as_str().contains(part));
        let response = match index.and_then(|index| self.overrides.remove(index)) {
            Some((_, response)) => response,
            None => self.route_request(&url, &headers, request["body"].as_str()),
        };
        let now = Timestamp::from_millisecond(UnixMillis::now().0 + self.clock_skew_ms).unwrap();
        let response = response.with_header("date", DateTimePrinter::new().timestamp_to_rfc9110_string(&now).unwrap());
        let is_complete = response.body.len() as u64 <= request["maxBodyBytes"].as_u64().unwrap();
        let (body, end) = if is_complete { (response.body.as_str(), "complete") } else { ("", "sizeLimit") };
        let body = BASE64_STANDARD.encode(body);
        json!({"Ok": {"status": response.status, "headers": response.headers, "body": body, "bodyEnd": end}})
    }

    fn route_request(&mut self, url: &Url, headers: &BTreeMap<String, String>, body: Option<&str>) -> Response {
        let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        let get_number = |name: &str| query.get(name).map(|text| text.parse::<usize>().unwrap());
        if headers["authorization"] != format!("Bearer {TOKEN}") && !url.path().contains("/app/hook") {
            return Response::new(401, json!({"message": "Bad credentials"}));
        }
        match url.path_segments().unwrap().collect::<Vec<_>>()[..] {
            [.., "deliveries"] => self.list_deliveries(get_number("cursor"), headers.get("if-none-match")),
            [.., "deliveries", id] => {
                let message = self.messages.iter().find(|message| message.id.to_string() == id).unwrap();
                Response::new(200, json!({"id": message.id, "request": {"headers": {}, "payload": message.payload}}))
            }
            [.., "poller", _] => {
                let Some(start) = get_number("iterator") else {
                    let after = query["after"].parse::<Timestamp>().unwrap().as_millisecond();
                    let start = self.messages.iter().take_while(|message| message.time.0 < after).count();
                    return Response::new(200, json!({"data": [], "iterator": start.to_string(), "done": false}));
                };
                let (mut page, end) = self.build_page(start, get_number("limit").unwrap());
                page["iterator"] = end.to_string().into();
                Response::new(200, page)
            }
            [.., "consumer", id] => {
                assert_eq!(query["starting_position"], "earliest");
                let (start, lease_end) = self.consumers.get(id).copied().unwrap_or_default();
                if lease_end > Some(Instant::now()) {
                    return Response::new(423, json!({"code": "locked", "detail": "Locked"}));
                }
                let (page, end) = self.build_page(start, get_number("limit").unwrap());
                let lease = Duration::from_millis(get_number("lease_duration_ms").unwrap() as u64);
                self.consumers.insert(id.into(), (start, (end > start).then(|| Instant::now() + lease)));
                Response::new(200, page)
            }
            [.., "consumer", id, "commit"] => {
                let offset = serde_json::from_str::<Value>(body.unwrap()).unwrap()["offset"].as_u64().unwrap();
                let consumer = self.consumers.get_mut(id).unwrap();
                if offset as usize >= consumer.0 {
                    *consumer = (offset as usize + 1, None);
                }
                Response::new(204, Value::Null)
            }
            _ => Response::new(404, json!({"message": "Not Found"})),
        }
    }

    fn list_deliveries(&mut self, cursor: Option<usize>, etag: Option<&String>) -> Response {
        let end = cursor.unwrap_or(self.messages.len());
        let start = end.saturating_sub(100);
        let to_item = |Message { id, guid, time, .. }: &Message| {
            let time = Timestamp::from_second(time.0 / 1000).unwrap();
            json!({"id": id, "guid": guid, "delivered_at": time, "event": "tick", "action": null, "status_code": 502})
        };
        let body: Value = self.messages[start..end].iter().rev().map(to_item).collect();
        let current = format!("W/\"{:x}\"", xxhash_rust::xxh3::xxh3_64(body.to_string().as_bytes()));
        if etag == Some(&current) {
            self.not_modified_count += 1;
            return Response::new(304, Value::Null);
        }
        // The links have another origin and path, which a client must not send its token to.
        let format_link = |cursor, relation| {
            format!(
                "<http://127.0.0.1:8/repositories/1/hooks/1/deliveries?per_page=100&cursor={cursor}>; rel=\"{relation}\""
            )
        };
        let links = [Some(format_link(end, "prev")), (start > 0).then(|| format_link(start, "next"))];
        let links = Vec::from_iter(links.into_iter().flatten()).join(", ");
        Response::new(200, body).with_header("etag", current).with_header("link", links)
    }

    /// A page of Svix messages, and the index after its last.
    fn build_page(&self, start: usize, limit: usize) -> (Value, usize) {
        let end = self.messages.len().min(start + limit);
        let to_item = |offset: usize| {
            let Message { guid, time, payload, headers, .. } = &self.messages[offset];
            let (id, timestamp) = (format!("msg_{guid}"), time.to_iso_string());
            let kind = if headers.is_null() { "tick" } else { "svix.in" };
            json!({"id": id, "eventType": kind, "payload": payload, "headers": headers, "timestamp": timestamp, "offset": offset})
        };
        (json!({"data": Vec::from_iter((start..end).map(to_item)), "done": end == self.messages.len()}), end)
    }
}

#[derive(Default)]
pub(super) struct FakeHost(pub Mutex<ApiState>);

impl RpcChannel for FakeHost {
    fn call(&self, method: String, arguments: Value, response: oneshot::Sender<Result<Value, HostError>>) {
        let result = match method.as_str() {
            "fetch" => self.0.lock().handle_fetch(&arguments[1]),
            "signRs256" => format!("signed-with-{}-lines", arguments[0].as_str().unwrap().lines().count()).into(),
            "warn" => return self.0.lock().warnings.push(arguments[0].as_str().unwrap().into()),
            _ => return,
        };
        drop(response.send(Ok(result)));
    }
}
