use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::*;
use crate::events::secret::SecretResolver;
use crate::host::schema::parse_input;
use crate::host::{Host, HostError, RpcChannel};
use crate::text::secrets::mask_secrets;

const NAME: &str = "DSH_WATCH_TEST_CREDENTIAL";

/// A host that has only credentials.
#[derive(Default)]
struct FakeCredentials(Mutex<HashMap<&'static str, &'static str>>);

impl RpcChannel for FakeCredentials {
    fn call(&self, method: String, arguments: Value, response: oneshot::Sender<Result<Value, HostError>>) {
        assert_eq!(method, "resolveCredential");
        response.send(Ok(json!(self.0.lock().get(arguments[0].as_str().unwrap())))).unwrap();
    }
}

fn build_senders(sources: Value) -> (SenderSet, impl Fn(Option<&'static str>)) {
    let credentials = Arc::new(FakeCredentials::default());
    let resolver = SecretResolver::new(Host::new(credentials.clone()));
    let senders = SenderSet::new(&parse_input(sources).unwrap(), &resolver).unwrap();
    let set_credential = move |value: Option<&'static str>| {
        *credentials.0.lock() = value.map(|value| (NAME, value)).into_iter().collect();
        resolver.invalidate_credential(NAME);
    };
    (senders, set_credential)
}

#[test]
fn a_named_secret_follows_its_credential_and_a_missing_one_stops_only_its_source() {
    let sources =
        json!({"a": {"kind": "alertmanager", "secretEnv": NAME}, "b": {"kind": "alertmanager", "secret": SECRET}});
    let (senders, set_credential) = build_senders(sources);
    let post_token = |name, token: &str| {
        post_request(senders.get(name).unwrap(), &[("authorization", &format!("Bearer {token}"))], "{}")
    };
    let list_errors = || senders.list_secret_errors().now_or_never().unwrap();
    for value in [None, Some(" ")] {
        set_credential(value);
        let error = post_token("a", "").unwrap_err();
        assert!(matches!(error, SenderError::Secret(_)) && !error.to_string().contains(NAME), "{error}");
        assert_eq!(Vec::from_iter(list_errors().into_keys()), ["a"]);
        assert!(list_errors()["a"].starts_with(&format!("`sources.a.secretEnv` names {NAME}, which is not set;")));
        expect_event(post_token("b", SECRET));
    }
    set_credential(Some("first-named-value\n"));
    assert!(list_errors().is_empty());
    assert_eq!(mask_secrets("first-named-value"), "[webhook secret masked by dsh-watch]");
    expect_event(post_token("a", "first-named-value"));
    set_credential(Some("second-named-value"));
    expect_event(post_token("a", "second-named-value"));
    assert_denied(post_token("a", "first-named-value"), DenialCause::WrongToken);
    set_credential(None);
    assert!(matches!(post_token("a", "second-named-value"), Err(SenderError::Secret(_))));
}

#[test]
fn a_named_secret_of_the_wrong_form_is_reported_without_its_value() {
    let (senders, set_credential) = build_senders(json!({"a": {"kind": "svix", "secretEnv": NAME}}));
    set_credential(Some("hunter2!"));
    let error = &senders.list_secret_errors().now_or_never().unwrap()["a"];
    assert!(error.contains("whose value is not `whsec_`") && !error.contains("hunter2"), "{error}");
}
