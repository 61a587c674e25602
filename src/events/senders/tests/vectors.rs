//! The examples in the documentation of GitHub, Standard Webhooks, Slack and Feishu, and in RFC 2202 and RFC 4231.

use super::super::cipher::decrypt_text;
use super::*;

#[test]
fn githubs_vector_is_authenticated() {
    let sender = build_sender(json!({"kind": "github", "secret": "It's a Secret to Everybody"}));
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let post_body = |signature, body| post_request(&sender, &[("x-hub-signature-256", signature)], body);
    // The body is decoded only after its signature is verified.
    assert!(post_body(signature, "Hello, World!").unwrap_err().to_string().contains("not valid JSON"));
    assert_denied(post_body(signature, "Hello, World?"), DenialCause::WrongSignature);
    assert_denied(post_body("", "Hello, World!"), DenialCause::MissingCredentials);
    for length in [7, 39] {
        assert_denied(post_body(&signature[..length], "Hello, World!"), DenialCause::WrongSignature);
    }
}

#[test]
fn the_standard_webhooks_vector_passes_within_its_window_and_during_rotation() {
    let (secret, id) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek");
    let (sent_s, signature) = (1_614_265_330, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    for (kind, prefix) in [("standard-webhooks", "webhook"), ("standard-webhooks", "svix"), ("gitlab", "webhook")] {
        let names = ["id", "timestamp", "signature"].map(|name| format!("{prefix}-{name}"));
        let post_vector = |secret: &str, id: &str, signature: &str, now_s| {
            let head = build_head("POST", "/", &[(&names[0], id), (&names[1], "1614265330"), (&names[2], signature)]);
            let sender = build_sender(json!({"kind": kind, "secret": secret, "type": "test"}));
            send_request(&sender, &head, r#"{"test": 2432232314}"#, now_s)
        };
        for skew_s in [0, 300, -300] {
            assert_event(&expect_event(post_vector(secret, id, signature, sent_s + skew_s)), "s.test", Some(id), "");
        }
        for skew_s in [301, -301] {
            assert_denied(post_vector(secret, id, signature, sent_s + skew_s), DenialCause::StaleTimestamp);
        }
        let signatures = format!("v1a,AAAA v1,! v1,AAAA {signature}");
        expect_event(post_vector(&format!("whsec_b2xk\n{secret}"), id, &signatures, sent_s));
        assert_denied(post_vector("whsec_b2xk", id, signature, sent_s), DenialCause::WrongSignature);
        assert_denied(post_vector(secret, "msg_other", signature, sent_s), DenialCause::WrongSignature);
        assert_denied(post_vector(secret, id, &signature.replace("v1,", "v2,"), sent_s), DenialCause::WrongSignature);
        assert_denied(post_vector(secret, "", signature, sent_s), DenialCause::MissingCredentials);
    }
}

#[test]
fn slacks_vector_is_a_command_without_its_token() {
    let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&\
        channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&\
        response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&\
        trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503";
    let head =
        build_head("POST", "/", &[FORM, ("x-slack-request-timestamp", "1531420618"), ("x-slack-signature", signature)]);
    let sender = build_sender(json!({"kind": "slack", "secret": "8f742231b10e8888abcd99yyyzzz85a5"}));
    let event = expect_event(send_request(&sender, &head, body, 1_531_420_618));
    let id = "398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    assert_event(&event, "s.command", Some(id), "command: /webhook-collect, user: roadrunner, channel: foobar");
    assert!(event.body.as_str().starts_with(r#"{"token":"[token masked by dsh-watch]","team_id":"T1DC2JH3J","#));
    assert_eq!(sender.build_reply().unwrap().body(), "");
    assert_denied(send_request(&sender, &head, format!("{body}0"), 1_531_420_618), DenialCause::WrongSignature);
    assert_denied(send_request(&sender, &head, body, NOW_S), DenialCause::StaleTimestamp);
}

#[test]
fn feishus_vector_is_decrypted() {
    let ciphertext = "P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk=";
    assert_eq!(decrypt_text(ciphertext, "test key").as_deref(), Some("hello world"));
    assert_eq!(decrypt_text(ciphertext, "other key"), None);
    assert_eq!(decrypt_text(&ciphertext[..12], "test key"), None);
}

#[test]
fn each_hmac_passes_its_rfc_vector() {
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
        9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    for (algorithm, signature) in [
        ("hmac-sha1", "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        ("hmac-sha256", "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"),
        ("hmac-sha512", sha512),
    ] {
        let source = json!({"secret": "Jefe", "signature": "{body.mac}", "signedContent": "{body.text}", "algorithm": algorithm});
        let post_text = |text| {
            post_request(&build_sender(source.clone()), &[], json!({"mac": signature, "text": text}).to_string())
        };
        expect_event(post_text("what do ya want for nothing?"));
        assert_denied(post_text("other text"), DenialCause::WrongSignature);
    }
}
