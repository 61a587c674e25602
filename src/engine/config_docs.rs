//! Writes `docs/configuration.md` from the rows' declarations, and fails if the committed page differs.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;

use super::Engine;
use crate::feature::Feature;
use crate::host::schema::describe_expected;
use crate::host::{Host, HostError, Profile, RpcChannel};

const PAGE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const INTRODUCTION: &str = "<!-- Generated from the Rust declarations: UPDATE_DOCS=1 cargo test config_docs -->

# Configuration

No key is needed, except the daemon's `brief`. Set them in `$DSH_HOME/profiles/<profile>/cordis.patch.yml`:

```yaml
- id: dsh-watch
  config:
    autoArm:
      - { source: file, path: /var/log/app.log, pattern: 'FATAL|panic' }
- id: dsh-watch-browser
  disabled: true
```

The web profile applies an edit at once, and leaves running watches running. A bad edit is reported on standard error and
ignored; at boot, a bad value stops its own row. Disabling the row `dsh-watch` pauses or ends its watches, with a notice.
";

struct ClosedChannel;

impl RpcChannel for ClosedChannel {
    fn call(&self, _: String, _: Value, _: oneshot::Sender<Result<Value, HostError>>) {}
}

fn format_key(name: &str, key: &Value) -> String {
    let default = match &key["default"] {
        Value::Null => String::new(),
        value => format!("`{value}`"),
    };
    let meaning = key["description"].as_str().unwrap_or_else(|| panic!("{name} has no doc comment"));
    format!("| `{name}` | {default} | {} | {} |\n", describe_expected(key), meaning.replace('\n', " "))
}

fn render_page() -> String {
    let directory = tempfile::tempdir().unwrap();
    let profile = Profile { name: "docs".into(), home: directory.path().into() };
    let engine = Engine::new(Host::new(Arc::new(ClosedChannel)), &profile).unwrap();
    let section = |feature: Arc<dyn Feature>| {
        let (row, schema) = (feature.row_id(), feature.config_schema());
        let topic = row.rsplit('-').next().unwrap();
        let keys: String =
            schema["properties"].as_object().unwrap().iter().map(|(name, key)| format_key(name, key)).collect();
        format!(
            "\n## {row}\n\nSee [{topic}]({topic}.md).\n\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n{keys}"
        )
    };
    INTRODUCTION.to_owned() + &engine.features.map(section).concat()
}

#[test]
fn the_configuration_page_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE_PATH, render_page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE_PATH).unwrap() == render_page(),
        "Run `UPDATE_DOCS=1 cargo test config_docs`."
    );
}
