use sha2::Digest;

use super::*;

#[test]
fn a_described_sender_signs_a_template() {
    let sender = build_sender(json!({
        "signature": "{header.Paddle-Signature}", "signaturePrefix": "h1=", "signedContent": "{timestamp}:{body}",
        "timestamp": "{signature.ts}", "id": "{body.event_id}", "type": "{body.kind}[.{body.items[0].state}]",
        "summary": "{body.name} is {body.items.state}[ ({body.absent})]",
    }));
    let body = r#"{"event_id":7,"kind":"job","name":"build","items":[{"state":"done"},{"state":"late"}]}"#;
    let post_signed = |time: &str| {
        let header = format!("ts={time};h1={}", sign_hex(format!("{time}:{body}")));
        post_request(&sender, &[("paddle-signature", &header)], body)
    };
    for time in ["1800000000", "1800000000000", "1800000000.5", "2027-01-15T08:00:00Z"] {
        assert_event(&expect_event(post_signed(time)), "s.job.done", Some("7"), "build is done; late");
    }
    for time in ["1", "noon", "NaN"] {
        assert_denied(post_signed(time), DenialCause::StaleTimestamp);
    }
}

#[test]
fn a_token_is_taken_from_each_described_location_only() {
    let sender = build_sender(json!({"token": "{header.X-Token|query.key|body.auth.key}"}));
    let post_to_uri =
        |uri: &str, headers: Headers, body: &str| send_request(&sender, &build_head("POST", uri, headers), body, NOW_S);
    assert_event(&expect_event(post_to_uri("/", &[("x-token", SECRET)], r#"{"type":"a"}"#)), "s.a", None, "");
    assert_eq!(expect_event(post_to_uri(&format!("/?key={SECRET}"), &[FORM], "a=b+c")).body.as_str(), r#"{"a":"b c"}"#);
    let event = expect_event(post_to_uri("/", &[], &json!({"auth": {"key": SECRET}}).to_string()));
    assert_eq!(event.body.as_str(), r#"{"auth":{"key":"[token masked by dsh-watch]"}}"#);
    assert_denied(post_to_uri("/", &[BEARER], "{}"), DenialCause::MissingCredentials);
    assert_denied(post_to_uri("/?key=", &[], "{}"), DenialCause::MissingCredentials);
    assert_denied(post_to_uri(&format!("/?key={}", &SECRET[1..]), &[], "{}"), DenialCause::WrongToken);
}

#[test]
fn secrets_rotate_but_a_short_part_of_a_passphrase_is_not_a_secret() {
    for (secret, token, expected) in [
        ("the-old-long-secret the-new-long-secret", "the-old-long-secret", true),
        ("the-old-long-secret the-new-long-secret", "the-new-long-secret", true),
        ("Token a-rather-long-token", "Token a-rather-long-token", true),
        ("Token a-rather-long-token", "Token", false),
    ] {
        let sender =
            build_sender(json!({"secret": secret, "token": "{header.Authorization}", "signature": "{header.X-Mac}"}));
        for header in [("authorization", token), ("x-mac", &hex::encode(compute_hmac(token, "{}")))] {
            assert_eq!(post_request(&sender, &[header], "{}").is_ok(), expected, "{header:?}");
        }
    }
}

#[test]
fn a_field_overrides_or_removes_the_presets() {
    let sender = build_sender(
        json!({"kind": "grafana", "timestamp": "{header.X-Time}", "toleranceS": 900, "token": "", "summary": ""}),
    );
    let (time, signature) = ((NOW_S - 900).to_string(), sign_hex(format!("{}:{{}}", NOW_S - 900)));
    let headers = [("x-time", &*time), ("x-grafana-alerting-signature", &signature)];
    assert_event(&expect_event(post_request(&sender, &headers, "{}")), "s", None, "");
    assert_denied(post_request(&sender, &[BEARER], "{}"), DenialCause::MissingCredentials);
}

#[test]
fn a_signature_of_the_compressed_body_is_valid() {
    let sender = build_sender(json!({"signature": "{header.X-Mac}"}));
    for (signed, expected) in [("{}", true), ("compressed", true), ("other", false)] {
        let head = build_head("POST", "/", &[("x-mac", &sign_hex(signed))]);
        let Some(Ok(HeadCheck::ReadBody(verification))) = sender.check_head(&head, Timestamp::now()).now_or_never()
        else {
            panic!("the head was refused")
        };
        assert_eq!(sender.verify_body(&head, &verification, b"{}", Some(b"compressed")).is_ok(), expected);
    }
}

#[test]
fn a_config_error_names_the_key_and_omits_the_secret() {
    let get_error = |name: &str, source: Value| SenderSet::from_json(json!({ name: source })).err().unwrap().0;
    for (mut source, expected) in [
        (json!({"kind": "github", "secret": " "}), "`sources.s.secret` is empty"),
        (json!({"kind": "github", "secret": null}), "`sources.s.secret` is missing"),
        (json!({"kind": "github", "secretEnv": "NAME"}), "`sources.s.secret` and `sources.s.secretEnv` are both set"),
        (json!({"kind": "github", "secret": null, "secretEnv": "$hunter2"}), "`sources.s.secretEnv` must be a name"),
        (json!({"kind": "github", "sercet": "hunter2"}), "s.sercet` is not a known field"),
        (json!({"kind": "hub"}), "s.kind` must be \"github\" or"),
        (json!({"kind": "svix", "secret": "whsec_b2xk hunter2!"}), "`sources.s.secret` is not `whsec_`"),
        (json!({"kind": "svix", "secret": "long pass word"}), "`sources.s.secret` is not `whsec_`"),
        (json!({"kind": "svix", "secret": "whsec_"}), "`sources.s.secret` is not `whsec_`"),
        (json!({"kind": "svix", "secret": "whpk_hunter2"}), "`sources.s.secret` is a public key"),
        (json!({}), "`sources.s` needs a `kind`"),
        (json!({"kind": "alertmanager", "token": ""}), "`sources.s` needs a `kind`"),
        (json!({"token": "hunter2"}), "`sources.s.token` has no placeholder"),
        (json!({"token": "{secret}"}), "`sources.s.token` cannot read `{secret}`; use {header.<name>},"),
        (json!({"token": "{header.X?hunter2}"}), "`sources.s.token` must be one placeholder"),
        (json!({"signature": "{header.X Y}"}), "`sources.s.signature` cannot read"),
        (json!({"kind": "github", "algorithm": "sha256"}), "add `{secret}` to `sources.s.signedContent`"),
        (json!({"kind": "feishu", "signedContent": "[{header.X}{secret}]{body}"}), "add `{secret}`"),
        (json!({"kind": "feishu", "signedContent": "{header.X|secret}{body}"}), "add `{secret}`"),
        (json!({"kind": "github", "signedContent": "{timestamp}.{body}"}), "set `sources.s.timestamp`"),
        (json!({"kind": "github", "id": "delivery_id"}), "`sources.s.id` has no placeholder"),
        (json!({"kind": "github", "summary": "{secret}"}), "`sources.s.summary` cannot read"),
        (json!({"kind": "github", "type": "{body.a"}), "`sources.s.type` has a `{` with no `}`"),
        (json!({"kind": "github", "type": "[{body.a}"}), "`sources.s.type` has a `[` with no `]`"),
    ] {
        source.as_object_mut().unwrap().entry("secret").or_insert("hunter2".into());
        let error = get_error("s", source);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    for name in ["a/b", "webhook"] {
        assert!(get_error(name, json!({"kind": "github", "secret": SECRET})).starts_with(&format!("`sources.{name}`")));
    }
    build_sender(json!({"kind": "github", "secret": "whpk_is-an-ordinary-secret"}));
}

#[test]
fn a_body_with_a_plain_hash_is_never_a_form() {
    let sender =
        build_sender(json!({"signature": "{header.X-Mac}", "algorithm": "sha256", "signedContent": "{secret}{body}"}));
    let post_signed = |body: &str| {
        post_request(&sender, &[FORM, ("x-mac", &hex::encode(Sha256::digest(format!("{SECRET}{body}"))))], body)
    };
    expect_event(post_signed("{}"));
    assert!(matches!(post_signed("type=a"), Err(SenderError::Decode(_))));
}

#[test]
fn an_id_keeps_every_digit_and_is_never_only_the_text_of_its_template() {
    let sender = build_sender(json!({"token": "{bearer}", "id": "[{body.job}]:[{body.time}]"}));
    for (body, expected) in [(r#"{"time":1800000000.123456789}"#, Some(":1800000000.123456789")), ("{}", None)] {
        assert_eq!(expect_event(post_request(&sender, &[BEARER], body)).source_event_id.as_deref(), expected);
    }
}

#[test]
fn a_preset_masks_its_tokens_however_the_request_is_authenticated() {
    let invoice = json!({"confirmation_secret": {"client_secret": "hunter2"}});
    for (kind, body) in [
        ("feishu", json!({"header": {"token": "hunter2"}, "token": "hunter2"})),
        ("stripe", json!({"data": {"object": invoice, "previous_attributes": invoice}})),
    ] {
        let sender = build_sender(json!({"kind": kind, "token": "{bearer}"}));
        let event = expect_event(post_request(&sender, &[BEARER], body.to_string()));
        assert_eq!(event.body.as_str(), body.to_string().replace("hunter2", "[token masked by dsh-watch]"));
    }
}

#[test]
fn the_error_for_a_token_in_a_large_body_names_the_size_limit() {
    let body = json!({"key": SECRET, "log": "x".repeat(1 << 20)}).to_string();
    let error = post_request(&build_sender(json!({"token": "{body.key}"})), &[], body).unwrap_err();
    assert!(error.to_string().ends_with("a body over 1048576 bytes."), "{error}");
}
