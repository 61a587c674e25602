//! Runs a search, from its arguments to its result.

use std::io;

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::arguments::{GroupArgument, SearchArguments};
use super::page::{Page, resolve_offset};
use super::render::ResultRenderer;
use super::select::{format_label, format_watch_list, get_job_id, select_watch};
use super::templates::rank_templates;
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::history::{GroupBy, History, Query, SearchResult, StoredWatch};
use crate::host::{ToolCall, ToolDeclaration, schema::parse_input};
use crate::text::failure::FailureCollector;

pub(crate) const TOOL_NAME: &str = "watch_search";
pub(crate) const DEFAULT_PAGE_BYTES: usize = 16_000;
/// The header, the paging hint and the notes on coverage are shorter than this.
const RESERVED_BYTES: usize = 2000;
/// A page of shorter matches than this is not full.
const MIN_MATCH_BYTES: usize = 16;

const DESCRIPTION: &str = "Search a watch's recorded output, even after it has ended: all of a command's, job's or \
    page's lines, or a file's matches. Use it instead of running a command again.";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchOutput {
    pub job_id: String,
    pub match_count: u64,
    /// The `offset` of the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u64>,
    pub text: String,
}

pub(crate) struct Searcher<'a> {
    pub history: &'a History,
    /// `None` searches every session's watches, which only the user may do.
    pub session: Option<&'a str>,
    /// Its zone is that of the times in the arguments and in the result.
    pub now: ZonedDateTime,
    /// The maximum size of the result's text; at least half of [`DEFAULT_PAGE_BYTES`].
    pub max_bytes: usize,
}

impl Searcher<'_> {
    /// Blocks.
    pub(crate) fn list_watches(&self) -> Result<Vec<StoredWatch>, UserError> {
        self.history.list_watches(self.session).map_err(to_user_error)
    }

    /// Blocks.
    pub(crate) fn search(&self, arguments: &SearchArguments) -> Result<SearchOutput, UserError> {
        let query = arguments.to_query(&self.now)?;
        let watches = self.list_watches()?;
        let (watch, older_watches) = select_watch(&watches, arguments)?;
        if arguments.group_by == Some(GroupArgument::Failure) {
            return self.explain_failure(watch, query);
        }
        // An age or `now` would select another range in the next call.
        let is_relative = arguments.start_time.as_ref().is_some_and(|time| !time.contains(':'));
        let start_hint = query.start_time.filter(|_| is_relative);
        let start_hint = start_hint.map_or_default(|time| format!(" and start_time {}", time.to_iso_string()));
        let offset = arguments.offset.unwrap_or(0);
        let (result, page, total) = self.read_page(watch, query, offset).map_err(to_user_error)?;

        let (job_id, match_count) = (get_job_id(watch), result.match_count);
        let mut text = format!("[watch {} · {job_id}] {match_count} line(s) found", format_label(watch));
        let legend =
            if arguments.group_by == Some(GroupArgument::Template) { "; #id ×count follows each example" } else { "" };
        text += &if page.text.is_empty() {
            ".".into()
        } else {
            format!(" (times in {}{legend}):", self.now.strftime("UTC%:z"))
        };
        text += &page.text;
        let next_offset = Some(page.next_offset).filter(|offset| *offset < total);
        if let Some(offset) = next_offset {
            let advice = if arguments.group_by.is_none() { ", or summarize them with group_by" } else { "" };
            text += &format!("\n({} more; repeat the call with offset {offset}{start_hint}{advice})", total - offset);
        }
        text += &ResultRenderer::new(self.now.time_zone().clone()).render_coverage(&result);
        if !older_watches.is_empty() {
            text += &format!("\nEarlier watches have this label too: {}.", format_watch_list(older_watches));
        }
        Ok(SearchOutput { job_id: job_id.into(), match_count, next_offset, text })
    }

    /// The selection of a failed command's notice, with the space of a page.
    fn explain_failure(&self, watch: &StoredWatch, query: Query) -> Result<SearchOutput, UserError> {
        if query.pattern.is_some() || query.template.is_some() {
            bail!("group_by \"failure\" selects lines itself; remove `pattern` and `template_id`.");
        }
        let (mut collector, max_bytes) = (FailureCollector::default(), self.max_bytes - RESERVED_BYTES);
        let push_lines = &mut |lines: &str| collector.push_lines(lines);
        self.history.read_text(watch, query.start_time, query.end_time, push_lines).map_err(to_user_error)?;
        let result = self.history.search(watch, &Query { limit: 0, ..query }).map_err(to_user_error)?;
        let (report, job_id) = (collector.to_report(max_bytes), get_job_id(watch));
        let mut text =
            format!("[watch {} · {job_id}] selected from {} line(s):", format_label(watch), result.match_count);
        text += &report.render(max_bytes);
        if let Some((pattern, context)) = report.get_search() {
            text += &format!("\n(for more, search with pattern {} and context {context})", json!(pattern));
        }
        text += &ResultRenderer::new(self.now.time_zone().clone()).render_coverage(&result);
        Ok(SearchOutput { job_id: job_id.into(), match_count: result.match_count, next_offset: None, text })
    }

    /// Also returns the number of results on all pages.
    fn read_page(&self, watch: &StoredWatch, mut query: Query, offset: i64) -> io::Result<(SearchResult, Page, u64)> {
        let max_bytes = self.max_bytes - RESERVED_BYTES;
        if query.group_by.is_none() {
            let count_matches = || self.history.search(watch, &Query { limit: 0, ..query.clone() });
            query.offset = resolve_offset(offset, if offset < 0 { count_matches()?.match_count } else { 0 });
            query.limit = max_bytes / MIN_MATCH_BYTES;
            // Long lines are shortened, so the page needs more than its own size.
            query.max_page_bytes = 2 * max_bytes;
        }
        let result = self.history.search(watch, &query)?;
        let rows = rank_templates(&result.templates);
        let mut renderer = ResultRenderer::new(self.now.time_zone().clone());
        let total = match query.group_by {
            None => result.match_count,
            Some(GroupBy::Minute) => result.minutes.len() as u64,
            Some(GroupBy::Template) => rows.len() as u64,
        };
        let offset = resolve_offset(offset, total);
        let page = match query.group_by {
            None => {
                let marks_gaps = result.matches.iter().any(|found| found.before.len() + found.after.len() > 0);
                let render = |found| renderer.render_match(found, marks_gaps, max_bytes);
                Page::new(result.matches.iter().map(render), query.offset, max_bytes)
            }
            Some(GroupBy::Minute) => {
                let minutes = result.minutes.iter().skip(offset as usize);
                Page::new(minutes.map(|minute| renderer.render_minute(*minute)), offset, max_bytes)
            }
            Some(GroupBy::Template) => {
                let render = |(row, times): &(_, _)| renderer.render_template(row, *times);
                Page::new(rows.iter().skip(offset as usize).map(render), offset, max_bytes)
            }
        };
        Ok((result, page, total))
    }
}

pub(crate) fn declare_tool() -> ToolDeclaration {
    ToolDeclaration::new::<SearchArguments, SearchOutput>(TOOL_NAME, DESCRIPTION)
}

pub(crate) async fn call_tool(history: History, call: ToolCall) -> Result<SearchOutput, UserError> {
    let Some(session) = call.session else {
        bail!("Only an agent can call {TOOL_NAME}: a history is private to its session.")
    };
    let arguments: SearchArguments = parse_input(call.arguments)?;
    run_blocking(move || {
        history.flush();
        let session = Some(session.as_str());
        Searcher { history: &history, session, now: ZonedDateTime::now(), max_bytes: DEFAULT_PAGE_BYTES }
            .search(&arguments)
    })
    .await
}

fn to_user_error(error: io::Error) -> UserError {
    UserError(format!("The history cannot be read: {error}. Check the permissions of the plugin's state directory."))
}
