//! `dsh-watch emit`.

use std::io::Read;

use serde_json::{Map, Value};

use super::http_client;
use super::report::Report;
use crate::common::error::{UserError, bail};
use crate::control::host_record;
use crate::events::TOKEN_VARIABLE;
use crate::host::Profile;
use crate::json::Document;
use crate::text;

/// The maximum of `ingressMaxBodyBytes`.
const MAX_DATA_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(after_help = "Example: dsh-watch emit ci.passed branch=main run.id=42\n\
    The token is the profile's own file or, where `ingressToken` is configured, RELAY_INGRESS_TOKEN.")]
pub(super) struct Arguments {
    /// What waits are matched against, such as ci.passed
    #[arg(value_name = "TYPE")]
    kind: String,
    /// Fields of the event, as text. A dotted name sets a nested field
    #[arg(value_name = "NAME=VALUE")]
    fields: Vec<String>,
    /// More fields: a JSON object, @FILE, or - for standard input
    #[arg(long, value_name = "JSON")]
    data: Option<String>,
    /// The sender's name
    #[arg(long)]
    source: Option<String>,
    /// An idempotency key: a second event with it wakes no session
    #[arg(long)]
    id: Option<String>,
}

pub(super) fn run(profile: &Profile, arguments: Arguments) -> Result<Report, UserError> {
    let body = build_body(arguments)?;
    let hosts = host_record::read_records(profile);
    let running: Vec<_> = hosts.iter().filter(|host| host.is_running).collect();
    if running.is_empty() {
        bail!("No host of the profile {} is running, so nothing was sent. Start dsh, or give --profile.", profile.name);
    }
    let mut ingresses = running.iter().filter_map(|host| host.ingress.as_ref());
    let Some((ingress, url)) = ingresses.clone().find_map(|ingress| Some((ingress, ingress.local_url.as_ref()?)))
    else {
        let problem = ingresses.find_map(|ingress| ingress.problem.as_deref());
        bail!("Nothing was sent. {}", problem.unwrap_or("The row dsh-watch-events is not loaded; enable it."))
    };
    let Some(token) = http_client::read_ingress_token(ingress)? else {
        bail!("Nothing was sent. This host's token is configured; put it in {TOKEN_VARIABLE}.")
    };
    let (status, receipt) = http_client::post_event(url, Some(&token), body)?;
    if status != 200 {
        bail!(
            "The host refused it (HTTP {status}). {}",
            text::sanitize_line(receipt["message"].as_str().unwrap_or_default())
        );
    }
    Ok(Report { text: format_receipt(&receipt), json: receipt, is_success: true })
}

fn format_receipt(receipt: &Value) -> String {
    let get_text = |value: &Value| text::sanitize_line(value.as_str().unwrap_or_default());
    let accepted = if receipt["duplicate"] == true { "The host already had" } else { "The host accepted" };
    let deliveries = receipt["deliveries"].as_array().map_or_default(Vec::as_slice);
    let mut lines = vec![format!("{accepted} the event {}.", get_text(&receipt["event_id"]))];
    lines.extend(deliveries.is_empty().then(|| {
        "No session gets it now: no wait matches, or several conflict. `dsh-watch status` shows the cause.".into()
    }));
    lines.extend(deliveries.iter().map(|line| {
        let waits: Vec<_> = line["wait_ids"].as_array().into_iter().flatten().map(get_text).collect();
        format!("{} for {} ({})", get_text(&line["state"]), get_text(&line["session_id"]), waits.join(", "))
    }));
    lines.join("\n")
}

/// The members of `--data` are copied verbatim, so that no number loses digits.
fn build_body(Arguments { kind, fields, data, source, id }: Arguments) -> Result<String, UserError> {
    let mut arguments_object = Map::new();
    for field in &fields {
        let Some((path, value)) = field.split_once('=').filter(|(path, _)| !path.split('.').any(str::is_empty)) else {
            bail!("{field:?} is not a field; write it as NAME=VALUE.")
        };
        let mut names = path.split('.');
        let last = names.next_back().unwrap_or_default();
        let parent = names.try_fold(&mut arguments_object, |object, name| {
            object.entry(name).or_insert(Map::new().into()).as_object_mut()
        });
        if parent.is_none_or(|parent| parent.insert(last.into(), value.into()).is_some()) {
            bail!("{path} conflicts with an earlier field; give each once.");
        }
    }
    for (name, value) in [("type", Some(kind)), ("source", source), ("source_event_id", id)] {
        if value.is_some_and(|value| arguments_object.insert(name.into(), value.into()).is_some()) {
            bail!("{name} is given twice; leave the field out.");
        }
    }
    let mut body = Value::from(arguments_object.clone()).to_string();
    let Some(data) = data else { return Ok(body) };
    let document =
        Document::parse(&read_data(&data)?).map_err(|error| UserError(format!("--data cannot be used. {error}")))?;
    if !document.as_str().starts_with('{') {
        bail!("--data must be a JSON object.");
    }
    body.pop();
    for (key, value) in document.root().iter_members() {
        match key.to_canonical_string().and_then(|name| arguments_object.get(&name)) {
            None => body += &format!(",{}:{}", key.as_str(), value.as_str()),
            Some(existing) if existing.as_str() == value.to_canonical_string().as_deref() && existing.is_string() => {}
            Some(_) => bail!("{} is both in --data and on the command line; give it once.", key.as_str()),
        }
    }
    Ok(body + "}")
}

fn read_data(data: &str) -> Result<String, UserError> {
    let input: std::io::Result<Box<dyn Read>> = match data.strip_prefix('@') {
        _ if data == "-" || data == "@-" => Ok(Box::new(std::io::stdin())),
        Some(path) => std::fs::File::open(path).map(|file| Box::new(file) as _),
        None => return Ok(data.into()),
    };
    let mut bytes = Vec::new();
    let length = input.and_then(|input| input.take(MAX_DATA_BYTES + 1).read_to_end(&mut bytes));
    if length.map_err(|error| UserError(format!("--data {data} cannot be read: {error}.")))? as u64 > MAX_DATA_BYTES {
        bail!("--data is over {MAX_DATA_BYTES} bytes; send less, such as a link to the rest.");
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => bail!("--data {data} is not UTF-8 or UTF-16; save it as UTF-8."),
    }
}
