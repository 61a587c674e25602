use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::super::polling::{Attempt, AttemptKind, Check};
use super::super::traits::ConditionState::{Impossible, Met, Pending};
use super::request::parse_retry_after;
use super::*;
use crate::common::time::UnixMillis;
use crate::host::{Host, HostError, RpcChannel};

/// Answers `fetch` with `responses`, and has a guard that denies each command with "forbidden". It opens no socket.
#[derive(Default)]
struct MockChannel {
    responses: Mutex<VecDeque<Value>>,
    requests: Mutex<Vec<Value>>,
}

impl RpcChannel for MockChannel {
    fn call(&self, method: String, arguments: Value, response: oneshot::Sender<Result<Value, HostError>>) {
        let result = match method.as_str() {
            "fetch" => {
                self.requests.lock().push(arguments[1].clone());
                Ok(self.responses.lock().pop_front().unwrap())
            }
            "findFirstTool" => Ok(json!({"name": "bash", "parameters": []})),
            "usesHostNetwork" => Ok(true.into()),
            "checkToolCall" if arguments.to_string().contains("forbidden") => {
                Err(HostError::Exception("denied".into()))
            }
            _ => Ok(Value::Null),
        };
        response.send(result).unwrap();
    }
}

fn create_response(status: u16, headers: Value, body: impl AsRef<[u8]>) -> Value {
    json!({"Ok": {"status": status, "headers": headers, "body": BASE64_STANDARD.encode(body), "bodyEnd": "complete"}})
}

fn create_redirect(location: &str) -> Value {
    create_response(302, json!({"location": location}), "")
}

fn parse_url(mut arguments: Value) -> Result<UrlCondition, UserError> {
    arguments.as_object_mut().unwrap().entry("url").or_insert("http://app.test/health".into());
    UrlCondition::parse(&serde_json::from_value(arguments).unwrap())
}

/// Also returns the requests.
async fn run_attempt(arguments: Value, responses: impl IntoIterator<Item = Value>) -> (Attempt, Vec<Value>) {
    let channel =
        Arc::new(MockChannel { responses: Mutex::new(responses.into_iter().collect()), ..Default::default() });
    let UrlCondition { url, expectation, .. } = parse_url(arguments).unwrap();
    let attempt = UrlCheck::new(Host::new(channel.clone()), "session".into(), url, expectation).run_attempt().await;
    (attempt, channel.requests.lock().clone())
}

async fn describe_response(arguments: Value, response: Value) -> String {
    let observation = run_attempt(arguments, [response]).await.0.observation;
    format!("{:?} | {} | {}", observation.state, observation.summary, observation.output)
}

#[tokio::test]
async fn an_unexpected_status_is_observed_with_its_body_and_retry_after() {
    let response = create_response(503, json!({"retry-after": "7"}), "database\n  is migrating");
    let expected = "Pending | HTTP 503 Service Unavailable | database is migrating";
    assert_eq!(describe_response(json!({}), response.clone()).await, expected);
    let (attempt, _) = run_attempt(json!({"status": 503}), [response]).await;
    assert_eq!((attempt.observation.state, attempt.retry_after.as_secs()), (Met, 7));
    assert_eq!(attempt.kind, AttemptKind::RemoteRequest);
}

#[tokio::test]
async fn a_failed_match_names_its_field() {
    let describe_body =
        |body| describe_response(json!({"match": {"db.state": "up"}}), create_response(200, json!({}), body));
    assert!(describe_body(r#"{"db": {"state": "up"}}"#).await.starts_with("Met"));
    let expected = "Pending | HTTP 200 OK; `match` fails at `db.state` | \"db.state\": 0\n{\"db\":{\"state\":0}}";
    assert_eq!(describe_body("{\n\"db\": {\"state\": 0}}").await, expected);
    assert!(describe_body("{}").await.contains("`db.state`, which is missing"));
    assert!(describe_body("<html>").await.contains("needs a JSON body"));
}

#[tokio::test]
async fn a_pattern_matches_in_the_declared_encoding() {
    let encode = |text| encoding_rs::GBK.encode(text).0.into_owned();
    let responses = [
        create_response(200, json!({"content-type": "text/plain; Charset=GBK"}), encode("状态\r\n就绪\r\n")),
        create_response(200, json!({"content-type": "text/html"}), encode("<meta charset=\"gb2312\">\n就绪")),
        create_response(200, json!({}), "\u{feff}就绪"),
    ];
    for response in responses {
        assert_eq!(describe_response(json!({"pattern": "^就绪$"}), response).await, "Met | HTTP 200 OK | 就绪");
    }
}

#[tokio::test]
async fn a_limit_that_may_hide_a_match_is_reported() {
    let mut response = create_response(200, json!({}), "x".repeat(100_000) + " ready");
    response["Ok"]["bodyEnd"] = "sizeLimit".into();
    assert!(describe_response(json!({"pattern": "done"}), response.clone()).await.contains("first 4 MiB"));
    let description = describe_response(json!({"pattern": "ready"}), response).await;
    assert!(description.starts_with("Met") && description.ends_with("x ready"), "{description}");
}

#[tokio::test]
async fn a_redirect_is_authorized_and_gets_no_credentials_of_another_origin() {
    let arguments = json!({"url": "http://ann:p%40ss@app.test/"});
    assert_eq!(parse_url(arguments.clone()).unwrap().describe(), "url http://***@app.test/");
    let responses = [create_redirect("/a"), create_redirect("http://cdn.test/"), create_redirect("/forbidden")];
    let (attempt, requests) = run_attempt(arguments, responses).await;
    assert_eq!(attempt.observation.state, Pending);
    assert!(attempt.observation.summary.contains("not allowed: denied"));
    let summarize = |request: &Value| json!([request["url"], request["headers"].to_string().contains("YW5uOnBAc3M=")]);
    let expected = json!([["http://app.test/", true], ["http://app.test/a", true], ["http://cdn.test/", false]]);
    assert_eq!(Value::from_iter(requests.iter().map(summarize)), expected);
}

#[tokio::test]
async fn an_expected_redirect_is_not_followed_and_a_loop_ends() {
    assert_eq!(run_attempt(json!({"status": 302}), [create_redirect("/a")]).await.0.observation.state, Met);
    let (attempt, _) = run_attempt(json!({}), vec![create_redirect("/health"); 11]).await;
    assert_eq!(attempt.observation.summary, "more than 10 redirects");
}

#[tokio::test]
async fn an_error_is_observed_with_its_cause() {
    let error = json!({"Err": {"kind": "network", "code": "CERT_HAS_EXPIRED", "message": "certificate has expired"}});
    assert_eq!(describe_response(json!({}), error).await, "Pending | certificate has expired (CERT_HAS_EXPIRED) | ");
    let (attempt, _) = run_attempt(json!({}), [json!({"Err": {"kind": "blockedPort"}})]).await;
    assert_eq!(attempt.observation.state, Impossible);
}

#[test]
fn retry_after_is_a_bounded_delay_or_date() {
    let parse_seconds = |value| parse_retry_after(value, UnixMillis(0)).map(|delay| delay.as_secs());
    let values = ["Thu, 01 Jan 1970 00:01:30 GMT", "99999999", "soon"];
    assert_eq!(values.map(parse_seconds), [Some(90), Some(3600), None]);
}

#[test]
fn invalid_fields_are_refused() {
    let invalid = [json!({"url": "localhost:80"}), json!({"status": 99}), json!({"pattern": "("})];
    for (arguments, field) in invalid.into_iter().zip(["`url`", "`status`", "`pattern`"]) {
        assert!(parse_url(arguments).err().unwrap().0.starts_with(field));
    }
}
