use proptest::prelude::*;

use super::catalog::{Alphabet, PREFIXED_FORMATS, SEPARATED_FORMATS};
use super::runs::{MIN_RUN_BYTES, is_token_byte, visit_runs};
use super::*;
use crate::text::{Line, hash_line, sanitize_and_truncate, truncate_end, truncate_start};

/// Tokens are generated, so that the repository has none for a secret scanner to report.
fn generate_body(alphabet: Alphabet, length: usize) -> String {
    let characters: Vec<_> =
        (0..128).filter(|byte: &u8| byte.is_ascii_alphanumeric() && alphabet.contains(*byte)).collect();
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| char::from(characters[random.usize(..characters.len())])).collect()
}

fn generate_secret(length: usize) -> String {
    generate_body(Alphabet::Alphanumeric, length)
}

fn format_marker(kind: &str) -> String {
    format!("[{kind} masked by dsh-watch]")
}

fn generate_key_lines() -> Vec<String> {
    let [header, footer] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    vec![header, generate_secret(64), generate_secret(63) + "/", generate_secret(10) + "==", footer]
}

/// `template` has `§` in place of `secret`.
#[track_caller]
fn assert_masked(template: &str, secret: &str, kind: &str) {
    let expected = template.replace('§', &format_marker(kind));
    assert_eq!(mask_secrets(&template.replace('§', secret)), expected);
    assert_eq!(mask_secrets(&expected), expected);
}

#[test]
fn every_format_is_masked_in_every_context() {
    for format in PREFIXED_FORMATS {
        let token = format!("{}{}", format.prefix, generate_body(format.alphabet, format.min_body_bytes));
        for template in ["§", "key=§.", "密钥§无效", r#"{"a":"x\n§\n"}"#, "?a%3D§&b", r"\u003d§", "TOKEN_§ §"]
        {
            assert_masked(template, &token, format.kind);
        }
    }
    for format in SEPARATED_FORMATS {
        let body = generate_body(format.alphabet, format.min_body_bytes);
        assert_masked(&format!("a {}§ b", format.prefix), &body, format.kind);
    }
}

#[test]
fn tokens_without_a_fixed_prefix_are_masked() {
    let jwt = format!("eyJ{}.eyJ{}.{}", generate_secret(17), generate_secret(60), generate_secret(43));
    assert_masked("Cookie: session=§; path=/", &jwt, "JWT");
    assert_masked("key §.", &format!("{}.{}", generate_body(Alphabet::Hex, 32), generate_secret(16)), "API key");
    assert_masked("/bot123456789:§/sendMessage", &format!("AA{}", generate_secret(33)), "bot token");
    assert_masked("https://hooks.slack.com/services/T0123ABCD/B0123ABCD/§", &generate_secret(24), "webhook token");
    assert_masked("https://discord.com/api/webhooks/123456789012345678/§", &generate_secret(68), "webhook token");
}

#[test]
fn url_passwords_are_masked() {
    for password in
        ["hunter2", "p@ss:w0rd", "a/b+c=", "p#x?y", "123456", "密码", "$ecr3t!", "/JSe90fQJsXZU", "vijAgn4DvOLa/"]
    {
        for template in [
            "postgres://app:§@db:5432/shop failed for a@example.com",
            "redis://:§@one,redis://:§@two",
            r#"{"url":"amqp:\/\/app:§@broker\/"}"#,
            "smtp://me@example.com:§@mail",
            "dial app:§@tcp(db:3306)/shop",
        ] {
            assert_masked(template, password, "password");
        }
    }
}

#[test]
fn a_password_parameter_of_a_url_is_masked() {
    for template in [
        "jdbc:postgresql://db/shop?user=app&password=§&ssl=true",
        "No suitable driver for jdbc:sqlserver://db:1433;user=sa;Password=§;",
        r#"{"url":"redis://cache?password=§"}"#,
    ] {
        assert_masked(template, "hunter2!", "password");
    }
}

#[test]
fn authorization_headers_are_masked() {
    for template in [
        "> Authorization: Bearer §\r\n> Accept: */*",
        "curl -H 'authorization: Basic §' localhost",
        r#"{"Authorization":["Bearer §"],"a":1}"#,
        r#"{"log":"{\"authorization\": \"token §\"}\n"}"#,
        r#"{"name":"Authorization","value":"Bearer §"}"#,
        "(b'authorization', b'Bearer §')",
        "HTTP_AUTHORIZATION=§",
        "error in authorization: Authorization: Basic §",
        "Authorization                  Bearer §",
        "Authorization：Bearer\t§",
        "{&quot;Authorization&quot;:&quot;Bearer §&quot;}",
        r#""authorization": String("Bearer §")"#,
        "Proxy-Authorization: Custom §",
        "Authorization: AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host;date, Signature=§",
        r#"Authorization: Digest username="me", response="§", nc=1"#,
    ] {
        assert_masked(template, &generate_secret(24), "credential");
    }
    assert_masked(r#"{"authorization":"Basic §","a":"b"}"#, "dTpwdzE=", "credential");
}

#[test]
fn placeholders_names_and_ordinary_values_are_not_masked() {
    for text in [
        "password=hunter2hunter2 api_key: 0123456789abcdef0123456789abcdef",
        "postgres://app:${PASSWORD}@db mysql://a:***@db a://b:$DB_PASS@c a://b:<password>@c a://%s:%s@c a://b:xxxxx@c",
        "http://localhost:5173/@vite/client http://h:80?to=a@b.c ssh://git@host:22/a file://C:/Users/a@b",
        "docker://alpine:latest@sha256:0123 http://[::1]:80/a@b git@github.com:a/b.git",
        "Authorization: Bearer undefined, Authorization: Bearer $TOKEN, Authorization: Bearer YOUR_API_KEY",
        "authorization: Basic authentication failed; Authorization: denied for user; AuthorizationException: 403",
        "sk-learn-pipeline-integration-test-2024 task-0123456789abcdef0123456789abcdef npm_config_registry_timeout_ms",
        "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx hf_hub_download_with_retries_and_a_long_name ASIAPACIFICREGIONSERVERS",
        "expected -----BEGIN PRIVATE KEY-----\nat /usr/local/lib/application/modules/crypto/loader\nFAIL",
        "expected -----BEGIN PRIVATE KEY-----\n--- FAIL: TestAPIKeyIsRejectedWhenPEMHeaderIsMissing (0.00s)",
        "test authorization::tests::rejects_an_expired_oauth2_token ... FAILED",
        "com.example.Authorization: com.example.oauth2.TokenExpiredException: expired",
        "error in authorization: src/middleware/auth2/handler.ts:12:5",
        "authorization: ok 0f7727dffb9bb6ad001f7b95271124cb56e52542",
        "Collecting git+ssh://git@github.com:psf/black.git@24.1 git+https://github.com:org/repo@main",
        "访问http://localhost:8080失败，请联系ops@example.com",
        "http://host:port/api?email=a@b.com http://web:$PORT/@vite/client http://localhost:NaN/users/a@b.com",
        "https://user:pass@host postgres://user:password@db mysql://db?password=${PASSWORD} a=1&password=hunter2",
        "https://hook:s3cr3t@example.com/api/relay/callback/0123456789abcdef0123456789abcdef",
    ] {
        assert_eq!(mask_secrets(text), text);
    }
}

#[test]
fn a_private_key_is_masked_on_one_line_and_on_many() {
    let (lines, marker) = (generate_key_lines(), format_marker("private key"));
    for separator in ["\\n", " "] {
        let template = format!(r#"{{"key":"{}{separator}§{separator}{}"}}"#, lines[0], lines[4]);
        assert_masked(&template, &lines[1..4].join(separator), "private key");
    }
    for separator in ["\n", "\r\n", "\napp-1  | ", "\\n\",\"stream\":\"stdout\"}\n{\"log\":\""] {
        let expected = [&lines[0], &marker, &marker, &marker, &lines[4]].map(String::as_str).join(separator);
        assert_eq!(mask_secrets(&lines.join(separator)), expected);
    }
    let certificate = lines.join("\n").replace("RSA PRIVATE KEY", "CERTIFICATE");
    assert_eq!(mask_secrets(&certificate), certificate);
}

#[test]
fn a_stream_masks_key_bodies_at_every_chunk_size() {
    let key = generate_key_lines().join("\n");
    let text = format!("before\n{key}\n{}\n{key}\nafter", generate_secret(70));
    for chunk_bytes in 1..=text.len() {
        let mut filter = PrivateKeyFilter::default();
        let chunks = text.as_bytes().chunks(chunk_bytes).map(|chunk| str::from_utf8(chunk).unwrap());
        let output: String = chunks.map(|chunk| filter.filter_text(chunk, false)).collect();
        assert_eq!(output, mask_secrets(&text), "{chunk_bytes}");
    }
}

#[test]
fn a_flush_releases_a_word_after_a_header_but_not_the_start_of_a_body_line() {
    let header = &generate_key_lines()[0];
    for (run, expected) in [("FAILED", true), ("Continue", true), ("MIIEvQIBADANBgkq", false)] {
        let mut filter = PrivateKeyFilter::default();
        assert_eq!(filter.filter_text(&format!("{header}\n{run}"), false), format!("{header}\n"));
        assert_eq!(filter.has_withheld_word(), expected, "{run}");
    }
}

#[test]
fn distinct_secrets_stay_distinct_in_json() {
    let [first, second] = [36, 37].map(|length| format!("ghp_{}", generate_secret(length)));
    let masked = mask_json(&serde_json::json!([first, second]).to_string()).into_owned();
    let masked: [String; 2] = serde_json::from_str(&masked).unwrap();
    assert_eq!(masked, [&first, &second].map(|token| mask_json_string(token)));
    assert_ne!(masked[0], masked[1]);
    assert!(masked.iter().all(|value| value.starts_with(&format_marker("GitHub token"))));
}

#[test]
fn a_registered_value_is_masked_in_each_encoding() {
    register_secret("q7 \"known\" value/1", "webhook secret");
    register_secret("short", "webhook secret");
    for encoding in ["q7 \"known\" value/1", r#"q7 \"known\" value/1"#, "q7%20%22known%22%20value%2F1"] {
        assert_masked("short §!", encoding, "webhook secret");
    }
    assert_eq!(mask_partial_text("a q7 \"known"), format!("a {}", format_marker("webhook secret")));
}

#[test]
fn json_stays_valid_if_a_known_value_is_a_number() {
    register_secret("7391846205", "webhook secret");
    let expected = format!(r#"[7391846205,"\"{}"]"#, format_marker("webhook secret"));
    assert_eq!(mask_json(r#"[7391846205,"\"7391846205"]"#), expected);
}

#[test]
fn the_offset_of_the_first_secret_counts_invalid_bytes() {
    assert_eq!(find_first_secret(b"\xFF\xE5\xAF a://b:hunter2@c"), Some(10));
    assert_eq!(find_first_secret(b"\xFF\xE5\xAF a://b@c"), None);
}

#[test]
fn truncation_does_not_expose_the_start_or_end_of_a_secret() {
    let body = generate_secret(36);
    for prefix in ["ghp_", "postgres://app:", "Authorization: Bearer "] {
        let text = format!("error {prefix}{body}@db {}", "word ".repeat(1000));
        for length in 1..100 {
            assert!(!truncate_end(&text, length).contains(&body[..4]));
            assert!(!sanitize_and_truncate(&text, length).contains(&body[..4]));
            assert!(!truncate_start(&text[..text.len() - 5000], length).contains(&body[32..]));
        }
        for length in 8..36 {
            let partial = format!("error {prefix}{}", &body[..length]);
            assert!(!mask_partial_text(&partial).contains(&body[..4]), "{partial}");
        }
    }
    assert_eq!(mask_partial_text("Local: http://localhost:5173"), "Local: http://localhost:5173");
}

#[test]
fn a_masked_line_keeps_its_match_and_replaces_its_earlier_state() {
    let text = format!("a ghp_{} failed", generate_secret(36));
    let (mut masker, mut buffer) = (LineMasker::default(), String::new());
    for (matched, expected) in [(0..1, "a".into()), (43..49, "failed".into()), (4..9, format_marker("GitHub token"))] {
        let line = masker.mask_line(Line::new(&text, matched), &mut buffer);
        assert_eq!(line.text[line.matched], expected);
    }
    let later = Line { replaced_hash: Some(hash_line(&text)), ..Line::new("done", 0..0) };
    assert_eq!(masker.mask_line(later, &mut buffer).replaced_hash, Some(hash_line(&mask_secrets(&text))));
}

fn generate_fragments() -> impl Strategy<Value = String> {
    let fixed = "Authorization|Bearer |: |://|a:|@|/|\"|\\|\n| |=|.|-|密|sk-|ghp_|eyJ|Signature=|\t".split('|');
    let fragments = fixed.map(String::from).chain(generate_key_lines()).chain([generate_secret(40)]);
    prop::collection::vec(prop::sample::select(Vec::from_iter(fragments)), 0..24).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn masking_is_idempotent_and_keeps_lines_and_json(text in generate_fragments()) {
        let masked = mask_secrets(&text);
        prop_assert_eq!(&mask_secrets(&masked), &masked);
        prop_assert_eq!(masked.lines().count(), text.lines().count());
        prop_assert_eq!(mask_partial_text(&text).lines().count(), text.lines().count());
        let json = serde_json::json!([text, {"a": text}]).to_string();
        prop_assert!(serde_json::from_str::<serde_json::Value>(&mask_secrets(&json)).is_ok(), "{}", mask_secrets(&json));
    }

    #[test]
    fn runs_are_found_at_every_offset(lengths in prop::collection::vec(0..80usize, 0..6)) {
        let text = Vec::from_iter(lengths.iter().map(|length| "a".repeat(*length))).join("`");
        let mut runs = Vec::new();
        visit_runs(text.as_bytes(), |run| runs.push(&text.as_bytes()[run]));
        let expected = text.as_bytes().split(|byte| !is_token_byte(*byte)).filter(|run| run.len() >= MIN_RUN_BYTES);
        prop_assert_eq!(runs, Vec::from_iter(expected));
    }
}
