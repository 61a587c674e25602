//! The config, and the selection of one poller among the hosts of a profile.

use super::*;
use crate::events::pull::manager::PullManager;
use crate::events::pull::source::Api;

#[test]
fn the_url_selects_the_api() {
    let with_consumer = Api::SvixOffset { consumer_id: Some("mine".into()) };
    for (path, suffix, expected) in [
        (GITHUB_PATH, "/", Api::Github),
        ("/api/v3/orgs/acme/hooks/1", "/deliveries", Api::Github),
        (ITERATOR_PATH, "/consumer/mine", Api::SvixIterator),
        (OFFSET_PATH, "/consumer/{consumer_id}", Api::SvixOffset { consumer_id: None }),
        (OFFSET_PATH, "/consumer/mine", with_consumer),
    ] {
        let source = compile_source(create_source(&format!("{path}{suffix}"))).unwrap();
        assert_eq!((source.url.path(), &source.api), (path, &expected));
    }
}

#[test]
fn an_invalid_config_names_the_key_and_quotes_no_secret() {
    let url = format!("{ORIGIN}{GITHUB_PATH}");
    for (kind, pull, expected) in [
        ("github", json!({"token": TOKEN}), "`sources.feed.pull.url` is missing"),
        ("github", json!({"url": "acme/shop", "token": TOKEN}), "is not a URL"),
        ("github", json!({"url": format!("http://ghe.invalid{GITHUB_PATH}"), "token": TOKEN}), "https://"),
        ("github", json!({"url": format!("{url}?token={TOKEN}"), "token": TOKEN}), "no user, password, query"),
        ("github", json!({"url": format!("{ORIGIN}/acme/shop/settings/hooks/1"), "token": TOKEN}), "settings page"),
        ("github", json!({"url": format!("{ORIGIN}/repos/acme/shop"), "token": TOKEN}), "not an API"),
        ("github", json!({"url": url}), "needs `token` or `tokenEnv`"),
        ("github", json!({"url": format!("{ORIGIN}/app/hook"), "token": TOKEN}), "needs `appId`"),
        ("github", json!({"url": url, "token": TOKEN, "interval": 1}), "not a known field"),
        ("stripe", json!({"url": url, "token": TOKEN}), "`sources.feed.kind` must be \"github\""),
    ] {
        let UserError(message) = compile_source(json!({"kind": kind, "pull": pull})).err().unwrap();
        assert!(message.contains(expected) && !message.contains(TOKEN), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_corrected_url_keeps_the_start_time_and_drops_the_position() {
    let harness = Harness::new();
    harness.lock_api().add_message(1, 1800);
    let mut poller = harness.open_after_downtime("/api/v1/app/app_1/poller/typo", 3600).await;
    poller.run_step().await.unwrap();
    run_poll(&mut harness.open_poller(ITERATOR_PATH).await).await;
    assert_eq!((harness.list_numbers().await, harness.lock_api().count_requests("after=")), (vec![1], 2));
}

async fn wait_until(condition: impl AsyncFn() -> bool) {
    while !condition().await {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_host_polls_until_it_stops_and_a_removed_source_loses_its_cursor() {
    let harness = Harness::new();
    let start_manager = |path: &str| {
        let manager =
            PullManager::new(harness.context.clone(), SecretResolver::default(), harness.directory.path().into());
        let manager = Arc::new(manager);
        manager.sources.set(Some(vec![compile_source(create_source(path)).unwrap()]));
        tokio::spawn(manager.clone().run_pollers());
        manager
    };
    let count_requests = |part| harness.lock_api().count_requests(part);
    let first = start_manager("/orgs/first/hooks/1");
    wait_until(async || count_requests("first") > 0).await;
    let second = start_manager("/orgs/second/hooks/1");
    wait_until(async || count_requests("first") > 2).await;
    assert_eq!(count_requests("second"), 0);

    first.sources.set(None);
    wait_until(async || count_requests("second") > 0).await;
    second.sources.set(Some(Vec::new()));
    wait_until(async || harness.query_column::<String>("SELECT source FROM pull_cursors").await.is_empty()).await;
}
