use super::*;
use crate::events::rejection::RejectionCause::*;

#[tokio::test]
async fn each_refused_request_is_recorded_under_a_source_that_the_sender_cannot_choose() {
    let harness = Harness::new();
    for (method, path, header, source, cause) in [
        ("POST", "/attacker", None, "(unknown)", UnknownPath),
        ("POST", "/api/relay/events/attacker", None, "(unknown)", UnknownSource),
        ("POST", "/api/relay/callback/attacker", None, "(callback)", UnknownCallback),
        ("POST", CALLBACK, Some(("content-encoding", "attacker")), "(callback)", UnsupportedEncoding),
        ("GET", EVENTS_PATH, Some(TOKEN), "(bearer)", WrongMethod),
        ("POST", EVENTS_PATH, None, "(bearer)", MissingCredentials),
        ("POST", EVENTS_PATH, Some(("authorization", "Bearer attacker")), "(bearer)", WrongToken),
        ("POST", EVENTS_PATH, Some(TOKEN), "(bearer)", InvalidBody),
        ("POST", GITHUB, None, "gh", MissingCredentials),
        ("POST", GITHUB, Some(FORGED), "gh", WrongSignature),
    ] {
        harness.send_request(method, path, header.as_slice(), "attacker").await;
        let [rejection] = std::mem::take(&mut *harness.intake.rejections.lock()).try_into().unwrap();
        assert_eq!((&*rejection.source, rejection.cause), (source, cause));
        assert!(!rejection.message.contains("attacker"), "{rejection:?}");
    }
    harness.post_event().await;
    harness.send_request("OPTIONS", EVENTS_PATH, &[], "").await;
    assert_eq!(*harness.intake.rejections.lock(), []);
}

#[tokio::test]
async fn a_request_whose_connection_is_evicted_is_recorded() {
    let harness = Harness::new();
    assert!(harness.post_without_body(GITHUB, &[FORGED]).now_or_never().is_none());
    let rejection = harness.intake.rejections.lock().pop().unwrap();
    assert_eq!((&*rejection.source, rejection.cause), ("gh", Interrupted));
}
