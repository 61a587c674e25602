//! `browser_snapshot` and `browser_screenshot`, which need no approval.

use serde_json::Value;

use super::arguments::{ScreenshotArguments, SnapshotArguments};
use super::context::{NO_PAGE_MESSAGE, ToolContext};
use super::results::{ScreenshotResult, SnapshotResult};
use crate::browser::artifacts::ArtifactName;
use crate::browser::page::{Page, read_outline};
use crate::browser::state::BLANK_URL;
use crate::common::error::UserError;
use crate::host::schema::{non_blank, parse_input};

const DEFAULT_SNAPSHOT_BYTES: usize = 16_000;

pub(super) async fn take_snapshot(context: &mut ToolContext<'_>, input: Value) -> Result<SnapshotResult, UserError> {
    let SnapshotArguments { query, offset, max_bytes } = parse_input(input)?;
    let (offset, max_bytes) = (offset.unwrap_or(0), max_bytes.unwrap_or(DEFAULT_SNAPSHOT_BYTES));
    let read = async |page: &Page| Ok((read_outline(page).await?, page.read_title().await?, page.get_masked_url()));
    let (text, title, url) = match context.read_page(read).await? {
        Some((outline, title, url)) => (outline.render_window(non_blank(&query), offset, max_bytes), title, url),
        None => (NO_PAGE_MESSAGE.into(), String::new(), BLANK_URL.into()),
    };
    Ok(SnapshotResult { url, title, text, notes: context.take_notes() })
}

pub(super) async fn take_screenshot(
    context: &mut ToolContext<'_>,
    input: Value,
) -> Result<ScreenshotResult, UserError> {
    let ScreenshotArguments { name, full_page } = parse_input(input)?;
    let name = non_blank(&name).map_or_else(|| Ok(ArtifactName::with_timestamp("screen")), ArtifactName::parse)?;
    let png = context.read_page(async move |page| page.capture_png(full_page == Some(true)).await).await?;
    let (path, byte_length) = context.save_png(name, png.ok_or_else(|| UserError(NO_PAGE_MESSAGE.into()))?).await?;
    let image = context.attach_image(Some(path.clone())).await;
    Ok(ScreenshotResult { path, byte_length, image, notes: context.take_notes() })
}
