//! `wake_on: "new"`: sorts a watch's records into alerts, which wake the agent, and known ones, which are only counted.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use super::known::KnownTemplates;
use super::quota::{QuotaClass, WakeQuota};
use super::rate::TemplateRate;
use crate::common::time::UnixMillis;
use crate::text::template::{Severity, TemplateGrouper, TemplateRow};
use crate::watch::notice::{Alert, AlertReason, Batch, Record, ShownTemplates, TemplateReport, to_known_example};

/// From the first held line to a digest. It doubles with each consecutive digest.
const DIGEST_DELAY: Duration = Duration::from_hours(4);
const MAX_DIGEST_DELAY: Duration = Duration::from_hours(24);
/// For this long after a watch is resumed, its lines may be the backlog of the downtime.
const CATCH_UP_TIME: Duration = Duration::from_secs(30);
/// Further jumps and returns before the next notice are only counted.
const MAX_RATE_ALERTS: usize = 32;
/// With more alerts than this, a template that recurred ranks above those that occurred once.
const MAX_ORDERED_ALERTS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenAlert {
    pub severity: Severity,
    pub count: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NoveltyTrigger {
    pub known: KnownTemplates,
    /// The time of the latest line or timer.
    pub observed_at: UnixMillis,
    /// The last record. Later lines may continue it and change its template, so it is in no row yet.
    pub open_record: Record,
    /// Set if `open_record` is an alert as it is now.
    pub open_alert: Option<OpenAlert>,
    /// The last record was an alert in a notice, so the agent needs its late lines.
    pub is_last_record_reported: bool,
    pub new_rows: TemplateGrouper,
    pub rate_alerts: Vec<Alert>,
    pub known_rows: TemplateGrouper,
    /// The lines that no notice has reported, and how many of them are matches.
    pub line_count: u64,
    pub match_count: u64,
    /// When the first of those lines was read.
    pub started_at: Option<UnixMillis>,
    /// When the storms end that those lines belong to.
    pub storm_end: Option<UnixMillis>,
    /// Consecutive notices without an alert.
    pub digest_count: u32,
    pub quota: WakeQuota,
    /// Alerts that did not fit in a notice wait for this time, so that a timer publishes them.
    pub deferred_until: UnixMillis,
    /// When this process started to read, and how long nothing was read before that.
    pub resumption: Option<(UnixMillis, Duration)>,
}

impl NoveltyTrigger {
    pub(crate) fn new(now: UnixMillis) -> Self {
        Self { resumption: Some((now, Duration::ZERO)), ..Self::default() }
    }

    /// A template that awaits a notice stays new, although the baseline of an edit has its lines.
    pub(crate) fn learn_baseline(&mut self, rows: &[TemplateRow], now: UnixMillis) {
        let open_row = self.open_record.to_row().filter(|_| self.open_alert.is_some());
        let pending_keys = BTreeSet::from_iter(self.new_rows.iter_rows().chain(&open_row).map(TemplateRow::get_key));
        for row in rows.iter().filter(|row| !pending_keys.contains(&row.get_key())) {
            self.known.insert_row(row, TemplateRate { baseline_count: row.count, ..TemplateRate::new(0, now) });
        }
    }

    /// Only the first call after the trigger was loaded from the store has an effect.
    pub(crate) fn record_resumption(&mut self, last_read_at: UnixMillis, now: UnixMillis) {
        self.resumption.get_or_insert((now, now.duration_since(last_read_at)));
    }

    /// Returns the number of occurrences that are alerts. `shown` has the templates that were sent as plain lines.
    pub(crate) fn record_batch(&mut self, batch: &Batch, shown: &ShownTemplates, now: UnixMillis) -> u64 {
        let counted = self.open_alert.take().map_or(0, |alert| alert.count);
        self.is_last_record_reported = false;
        let first = batch.iter().next();
        let is_replacement = first.is_some_and(|entry| self.open_record.remove_replaced_line(entry));
        self.line_count = self.line_count.saturating_sub(is_replacement.into());
        let mut alert_count =
            if first.is_some_and(|entry| entry.is_continuation) { 0 } else { self.close_record(shown) };
        self.advance_time(now);
        self.known.revise_if_due(now);
        (self.line_count, self.match_count) =
            (self.line_count + batch.count_lines(), self.match_count + batch.match_count);
        self.started_at = Some(self.started_at.map_or(now, |time| time.min(now)));

        let rows;
        (rows, self.open_record) = batch.split_records(mem::take(&mut self.open_record));
        let repeats = self.open_record.take_repeats();
        alert_count += rows.into_iter().chain(repeats).map(|row| self.record_row(row, shown)).sum::<u64>();
        let is_alert = |row: &TemplateRow| match self.known.find_key(row) {
            Some(key) => self.known.rates[&key].find_absence(now, self.get_downtime()).is_some(),
            None => !shown.contains_row(row),
        };
        self.open_alert = self
            .open_record
            .to_row()
            .filter(is_alert)
            .map(|row| OpenAlert { severity: row.severity, count: row.count });
        (alert_count + self.open_alert.map_or(0, |alert| alert.count)).saturating_sub(counted)
    }

    pub(crate) fn fire_timer(&mut self, shown: &ShownTemplates, now: UnixMillis) {
        // The record is counted at the time at which it was read.
        self.close_record(shown);
        self.advance_time(now);
    }

    fn advance_time(&mut self, now: UnixMillis) {
        (self.observed_at, self.deferred_until) = (now, self.deferred_until.min(now));
        self.quota.clamp_debt(now);
    }

    /// When the pending alerts may wake the agent.
    pub(crate) fn get_alert_time(&self) -> Option<UnixMillis> {
        let time = self.iter_alert_classes().map(|class| self.quota.get_available_time(class)).min()?;
        Some(time.max(self.deferred_until))
    }

    pub(crate) fn get_digest_time(&self) -> Option<UnixMillis> {
        let delay = DIGEST_DELAY.saturating_mul(2_u32.saturating_pow(self.digest_count)).min(MAX_DIGEST_DELAY);
        self.started_at.map(|time| time + delay).into_iter().chain(self.storm_end).min()
    }

    /// Removes the content of the next notice. It must be passed to [`Self::finish_report`] once it is rendered.
    pub(crate) fn take_report(&mut self, shown: &ShownTemplates) -> Option<TemplateReport> {
        self.is_last_record_reported |= self.open_alert.is_some();
        self.close_record(shown);
        let is_due = |time: Option<UnixMillis>| time.is_some_and(|time| time <= self.observed_at);
        let (is_digest, has_storm_ended) = (is_due(self.get_digest_time()), is_due(self.storm_end));
        let started_at = self.started_at.take()?;
        self.storm_end = None;
        let to_alert = |row: TemplateRow| Alert { key: row.get_key(), row, reason: AlertReason::New };
        let mut alerts = Vec::from_iter(mem::take(&mut self.new_rows).into_strict_rows().into_iter().map(to_alert));
        alerts.append(&mut self.rate_alerts);
        let is_flood = alerts.len() > MAX_ORDERED_ALERTS;
        alerts.sort_by_key(|alert @ Alert { row, .. }| {
            let is_jump = get_quota_class(alert) == QuotaClass::Jump;
            Reverse((row.severity == Severity::Fatal, is_jump, row.severity, is_flood && row.count > 1))
        });
        Some(TemplateReport {
            is_digest: is_digest && alerts.is_empty(),
            has_storm_ended,
            alerts,
            deferred_alerts: Vec::new(),
            can_defer: false,
            known_rows: mem::take(&mut self.known_rows).into_rows(),
            line_count: mem::take(&mut self.line_count),
            match_count: mem::take(&mut self.match_count),
            started_at,
        })
    }

    /// Learns the new templates that the notice showed, and takes back the alerts that did not fit.
    pub(crate) fn finish_report(&mut self, report: TemplateReport) {
        let now = self.observed_at;
        let classes = BTreeSet::from_iter(report.alerts.iter().chain(&report.deferred_alerts).map(get_quota_class));
        if !classes.is_empty() {
            self.quota.record_wake(classes, now);
            self.digest_count = 0;
        }
        self.digest_count += u32::from(report.is_digest && !report.has_storm_ended);
        for Alert { row, .. } in report.alerts.iter().filter(|alert| alert.reason == AlertReason::New) {
            self.known.insert_row(row, TemplateRate::new(row.count, now));
        }
        self.known.mark_revised(now);
        for alert in report.deferred_alerts {
            self.count_deferred_row(&alert.row);
            match alert.reason {
                AlertReason::New if self.is_known(&alert.row) => self.count_known_row(&alert.row),
                AlertReason::New => self.new_rows.push_row(alert.row),
                _ => self.rate_alerts.push(alert),
            }
        }
    }

    /// Makes a later notice show the new templates of `rows`, which were sent as plain lines, unless `shown` has them.
    pub(crate) fn defer_omitted_rows(&mut self, rows: Vec<TemplateRow>, shown: &ShownTemplates, now: UnixMillis) {
        self.observed_at = self.observed_at.max(now);
        for row in rows {
            if !self.is_known(&row) && !shown.contains_row(&row) {
                self.count_deferred_row(&row);
                self.new_rows.push_row(row);
            }
        }
    }

    pub(crate) fn is_known(&self, row: &TemplateRow) -> bool {
        self.known.find_key(row).is_some()
    }

    fn count_deferred_row(&mut self, row: &TemplateRow) {
        (self.line_count, self.match_count) = (self.line_count + row.line_count, self.match_count + row.count);
        (self.started_at, self.deferred_until) = (Some(self.observed_at), self.observed_at + Duration::from_millis(1));
    }

    fn iter_alert_classes(&self) -> impl Iterator<Item = QuotaClass> {
        let severities =
            self.new_rows.iter_rows().map(|row| row.severity).chain(self.open_alert.map(|alert| alert.severity));
        severities.map(QuotaClass::Template).chain(self.rate_alerts.iter().map(get_quota_class))
    }

    fn get_downtime(&self) -> Option<Duration> {
        let (resumed_at, downtime) = self.resumption?;
        (!downtime.is_zero() && (resumed_at..resumed_at + CATCH_UP_TIME).contains(&self.observed_at))
            .then_some(downtime)
    }

    fn close_record(&mut self, shown: &ShownTemplates) -> u64 {
        self.open_alert = None;
        mem::take(&mut self.open_record).to_row().map_or(0, |row| self.record_row(row, shown))
    }

    /// Returns the number of occurrences that `row` adds to the alerts.
    fn record_row(&mut self, row: TemplateRow, shown: &ShownTemplates) -> u64 {
        let (now, downtime, count) = (self.observed_at, self.get_downtime(), row.count);
        let Some((key, rate)) = self.known.find_key(&row).and_then(|key| Some((key, self.known.rates.get_mut(&key)?)))
        else {
            if shown.contains_row(&row) {
                self.known.insert_row(&row, TemplateRate::new(count, now));
                self.count_known_row(&row);
                return 0;
            }
            self.new_rows.push_row(row);
            return count;
        };
        let reason = rate.record_occurrences(count, now, downtime);
        if let Some(alert) = self.rate_alerts.iter_mut().find(|alert| alert.key == key) {
            alert.row.add_counts(&row, row.example.file.as_deref());
            if let AlertReason::Jump { count, span, .. } = &mut alert.reason
                && rate.window_count > *count
            {
                (*count, *span) = (rate.window_count, now.duration_since(rate.window_start));
            } else {
                alert.reason = reason.unwrap_or(alert.reason);
            }
            return count;
        }
        if let Some(reason) = reason.filter(|_| self.rate_alerts.len() < MAX_RATE_ALERTS) {
            self.rate_alerts.push(Alert { key, row, reason });
            return rate.window_count;
        }
        self.storm_end = self.storm_end.max(rate.get_storm_end(now));
        self.count_known_row(&row);
        0
    }

    fn count_known_row(&mut self, row: &TemplateRow) {
        let counts = TemplateRow { example: Default::default(), ..*row };
        let example = &row.example;
        self.known_rows.push_with(counts, example.get_line(), example.file.as_deref(), || to_known_example(example));
    }
}

fn get_quota_class(alert: &Alert) -> QuotaClass {
    match alert.reason {
        AlertReason::Jump { .. } => QuotaClass::Jump,
        AlertReason::New | AlertReason::Return { .. } => QuotaClass::Template(alert.row.severity),
    }
}
