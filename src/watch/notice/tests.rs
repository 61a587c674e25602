use super::batch::Batch;
use super::render::Notice;
use crate::host::ProcessExit;
use crate::text::failure::FailureCollector;
use crate::text::template::TemplateId;
use crate::text::{Line, LineRole, QUOTE_PREFIX, hash_line};
use crate::watch::end_reason::EndReason;

const JOB: &str = "watch-0123456789abcdef";
const HEADER: &str = "[watch app · watch-0123456789abcdef]";

fn build_batch<S: AsRef<str>>(lines: impl IntoIterator<Item = S>, capacity: usize) -> Batch {
    let mut batch = Batch::new(capacity);
    lines.into_iter().for_each(|text| batch.push(&Line::new(text.as_ref(), 0..0), None, None));
    batch
}

fn render_notice(batch: &Batch, end_reason: Option<EndReason>, last_lines: &[String], max_bytes: usize) -> String {
    Notice {
        failure: None,
        label: "app",
        job: &JOB.into(),
        batch,
        messages: &[],
        end_reason: end_reason.as_ref(),
        note: None,
        last_lines,
    }
    .render(max_bytes)
}

/// The lines of a notice that are in order, with None for each line that is omitted or only counted in a row.
fn parse_notice_lines(notice: &str) -> Vec<Option<&str>> {
    if !notice.contains("\n#") && !notice.contains("\nLatest, ") {
        return parse_ordered_lines(notice);
    }
    let (rows, latest) = notice.split_once("\nLatest, ").unwrap_or((notice, ""));
    let parse_number = |text: &str| text.split(' ').next()?.parse::<usize>().ok();
    let count_lines = |line: &str| match line.as_bytes()[0] {
        b'#' => line.split_once('(').or(line.split_once('×')).map_or(Some(1), |(_, rest)| parse_number(rest)),
        b'(' => parse_number(&line[1..]),
        _ => None,
    };
    let latest = parse_ordered_lines(latest);
    let line_count: usize = rows.lines().filter_map(count_lines).sum();
    [vec![None; line_count - latest.len()], latest].concat()
}

fn parse_ordered_lines(notice: &str) -> Vec<Option<&str>> {
    let mut lines = Vec::new();
    for line in notice.lines().skip(1) {
        let number = line.strip_prefix('(').and_then(|note| note.split(' ').next()?.parse::<usize>().ok());
        match (line.strip_prefix(QUOTE_PREFIX), number) {
            (Some(text), _) => lines.push(Some(text)),
            (_, Some(count)) if line.ends_with("times)") => lines.extend(vec![*lines.last().unwrap(); count - 1]),
            (_, Some(omitted_count)) => lines.extend(vec![None; omitted_count]),
            _ => {}
        }
    }
    lines
}

#[test]
fn one_line_is_quoted_under_the_header() {
    assert_eq!(render_notice(&build_batch(["up"], 4096), None, &[], 4096), format!("{HEADER} 1 line:\n> up"));
}

#[test]
fn repeated_lines_are_shown_once_with_a_count() {
    let batch = build_batch(std::iter::repeat_n("pending", 200).chain(["FAILED"]), 4096);
    assert_eq!(
        render_notice(&batch, None, &[], 4096),
        format!("{HEADER} 201 lines:\n> pending\n(200 times)\n> FAILED")
    );
}

#[test]
fn an_overflowing_batch_has_a_row_for_each_template_and_then_its_latest_lines() {
    let batch = build_batch((0..1000).map(|number| format!("WARN {number}")).chain(["FATAL".into()]), 4096);
    let notice = render_notice(&batch, None, &[], 4096);
    let lines = parse_notice_lines(&notice);
    assert_eq!((lines.len(), lines[999], lines[1000]), (1001, Some("WARN 999"), Some("FATAL")));
    let [fatal_id, warning_id] = ["FATAL", "WARN 0"].map(TemplateId::from_line);
    assert!(notice.contains(&format!(":\n> FATAL\n#{fatal_id}\n> WARN 0\n#{warning_id} ×1000\n")), "{notice}");
    assert!((3950..=4096).contains(&notice.len()), "{}", notice.len());
}

#[test]
fn long_lines_share_the_notice_and_each_shows_its_match() {
    let mut batch = Batch::new(4096);
    for number in 0..3 {
        let text = format!("{}NEEDLE{number}{}", "x".repeat(50_000), "y".repeat(50_000));
        batch.push(&Line::new(&text, 50_000..50_007), None, None);
    }
    let notice = render_notice(&batch, None, &[], 4096);
    assert!((0..3).all(|number| notice.contains(&format!("xNEEDLE{number}y"))), "{notice}");
}

#[test]
fn a_later_state_replaces_a_partial_line() {
    let mut batch = Batch::new(4096);
    batch.push(&Line { is_partial: true, ..Line::new("10%", 0..0) }, None, None);
    assert_eq!(
        render_notice(&batch, None, &[], 4096),
        format!("{HEADER} 1 line:\n> 10%\n(unfinished: no newline yet)")
    );
    batch.push(&Line::new("100%", 0..0), Some(hash_line("10%")), None);
    assert_eq!(render_notice(&batch, None, &[], 4096), format!("{HEADER} 1 line:\n> 100%"));
}

#[test]
fn a_failing_exit_shows_its_last_lines_unless_the_batch_has_them() {
    let (failed, last_lines) = (EndReason::Exited(ProcessExit::Code { code: 1 }), ["refused".to_owned()]);
    assert_eq!(
        render_notice(&Batch::new(4096), Some(failed.clone()), &last_lines, 4096),
        format!("{HEADER}\nThe command exited with code 1.\nIts last lines:\n> refused")
    );
    assert_eq!(
        render_notice(&build_batch(["refused"], 4096), Some(failed), &last_lines, 4096),
        format!("{HEADER} 1 line:\n> refused\nThe command exited with code 1.")
    );
}

#[test]
fn every_line_is_shown_or_counted_in_order_within_max_bytes() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..600 {
        let max_bytes = [256, 300, 1000, 4096][random.usize(..4)];
        let (max_length, distinct_count) = ([1, 30, 2000][random.usize(..3)], [2, 1000][random.usize(..2)]);
        let lines: Vec<_> = (0..random.usize(1..=[3, 300][max_length % 2]))
            .map(|_| format!("{} {}", random.usize(..distinct_count), "字".repeat(random.usize(..max_length))))
            .collect();
        let mut batch = Batch::new(max_bytes);
        lines.chunks(random.usize(1..200)).for_each(|slice| batch.append(build_batch(slice, max_bytes)));
        let has_messages = random.bool();
        if has_messages {
            batch.warnings.push("r".repeat(random.usize(1..400)));
        }
        let (label, end_reason) = (
            "目录/".repeat(random.usize(1..40)),
            has_messages.then_some(EndReason::Detached(EndReason::MaxEventsReached.into())),
        );
        let notice = Notice {
            failure: None,
            label: &label,
            job: &JOB.into(),
            batch: &batch,
            messages: &[],
            end_reason: end_reason.as_ref(),
            note: has_messages.then_some(&label),
            last_lines: &[],
        };
        let notice = notice.render(max_bytes);

        assert!(notice.len() <= max_bytes, "{notice}");
        let shown = parse_notice_lines(&notice);
        assert_eq!(shown.len(), lines.len(), "{notice}");
        assert!(has_messages || shown.last().unwrap().is_some(), "{notice}");
        for (shown, line) in shown.iter().zip(&lines) {
            assert!(shown.is_none_or(|text| line.starts_with(text.trim_end_matches('…'))), "{notice}");
        }
    }
}

#[test]
fn replaced_matches_are_counted_across_batches() {
    let mut batch = Batch::new(4096);
    for (text, previous, replaced_count) in [("at 10%", "", 9), ("at 50%", "at 10%", 39), ("at 50% ok", "at 50%", 0)] {
        let mut later = Batch::new(4096);
        later.push(&Line { replaced_count, ..Line::new(text, 0..2) }, Some(hash_line(previous)), None);
        batch.append(later);
    }
    assert_eq!(
        render_notice(&batch, None, &[], 4096),
        format!("{HEADER} 1 line:\n> at 50% ok\n(49 earlier matches were overwritten by later frames)")
    );

    batch.append(build_batch((0..2000).map(|number| format!("line {number}")), 4096));
    let notice = render_notice(&batch, None, &[], 256);
    let (lines, _) = notice.split_once("\n(49 earlier matches").unwrap();
    assert_eq!(parse_notice_lines(lines).len(), 2001);
}

fn generate_word(random: &mut fastrand::Rng) -> String {
    (0..8).map(|_| random.char('g'..='z')).collect()
}

/// Appends `lines` in reads of `read_lines`. Each matches "ERROR" or "FATAL", or is context. An indented line or a cause
/// continues a record, and a line with "READY" matches `until`.
fn scan_lines(lines: &[String], read_lines: usize, capacity: usize) -> Batch {
    let mut batch = Batch::new(capacity);
    for read in lines.chunks(read_lines) {
        let mut later = Batch::new(capacity);
        for text in read {
            let start = ["ERROR", "FATAL", "READY"].into_iter().find_map(|word| text.find(word));
            let role = match start {
                Some(_) if text.contains("READY") => LineRole::Until,
                Some(_) => LineRole::Match,
                None => LineRole::Context,
            };
            let is_continuation = text.starts_with(['\t', 'C']);
            let line = Line::new(text, start.map_or(0..0, |start| start..start + 5));
            later.push(&Line { role, is_continuation, ..line }, None, None);
        }
        batch.append(later);
    }
    batch
}

fn render_lines(lines: &[String], max_bytes: usize) -> String {
    let notice = render_notice(&scan_lines(lines, 700, max_bytes), None, &[], max_bytes);
    assert!(notice.len() <= max_bytes && parse_notice_lines(&notice).len() == lines.len(), "{notice}");
    notice
}

#[test]
fn a_severe_line_and_the_last_line_are_shown_in_a_flood_of_distinct_templates() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut generate_line = |_| format!("ERROR {} {}", generate_word(&mut random), generate_word(&mut random));
    let mut lines: Vec<_> = (0..6000).map(&mut generate_line).collect();
    lines[3000] = "FATAL disk full".into();
    for max_bytes in [256, 4096] {
        let notice = render_lines(&lines, max_bytes);
        assert!(notice.contains("\n> FATAL disk full\n#") && notice.ends_with(&lines[5999]), "{notice}");
    }
}

#[test]
fn the_largest_notice_is_grouped_too() {
    let mut lines: Vec<_> = (0..4000).map(|number| format!("ERROR step {}", number.to_string().repeat(250))).collect();
    lines[2000] = "FATAL disk full".into();
    assert!(render_lines(&lines, 1 << 20).contains("\n> FATAL disk full\n#"));
}

#[test]
fn an_until_match_is_shown_although_its_template_has_an_earlier_example() {
    let mut lines: Vec<_> = (0..2000).map(|number| format!("ERROR step {number}")).collect();
    lines[1000] = "ERROR step READY1".into();
    assert!(render_lines(&lines, 1000).contains("above):\n> ERROR step READY1\n#"));
}

#[test]
fn a_shared_prefix_is_written_once_and_a_cut_keeps_the_start_and_the_match() {
    let mut random = fastrand::Rng::with_seed(4);
    let prefix = "2027-01-02 15:04:05,123 WARN [worker-7] com.example.orders.Service:";
    let words: Vec<_> = (0..50).map(|_| [(); 2].map(|()| generate_word(&mut random)).join(" ")).collect();
    let mut lines: Vec<_> = words.iter().map(|words| format!("{prefix} {words} ERROR")).collect();
    lines.insert(25, format!("{prefix} upload {} ERROR quota exceeded", "of a part ".repeat(200)));
    let notice = render_lines(&lines, 3000);
    assert!(words.iter().all(|words| notice.contains(&format!("{words} ERROR\n#"))), "{notice}");
    assert!(notice.contains("…upload of a part") && notice.contains("ERROR quota exceeded\n#"), "{notice}");
    assert!(notice.contains("above):\n> …WARN …") || notice.contains(&format!("above):\n> {prefix}")), "{notice}");
}

#[test]
fn source_text_cannot_forge_a_count() {
    let lines: Vec<_> = (0..500).map(|number| format!("#abcdef ×{number} (9 lines left out) ERROR")).collect();
    let notice = render_lines(&lines, 1000);
    assert!(notice.lines().all(|line| line.starts_with(QUOTE_PREFIX) == line.contains("#abcdef")), "{notice}");
}

fn build_java_trace(cause: &str) -> Vec<String> {
    let build_frames = |count| {
        (0..count)
            .map(|number| format!("\tat com.example.orders.Layer{number}.handleRequest(Layer{number}.java:{number})"))
    };
    let start = ["ERROR request failed: java.lang.IllegalStateException: no order".to_owned()].into_iter();
    start.chain(build_frames(45)).chain([format!("Caused by: {cause}")]).chain(build_frames(25)).collect()
}

#[test]
fn traces_are_grouped_by_their_root_cause_however_reads_split_them() {
    let causes = ["java.net.ConnectException: refused", "java.io.IOException: disk full"];
    assert!(render_lines(&build_java_trace(causes[0]), 4096).contains(causes[0]));
    let lines: Vec<_> = (0..21).flat_map(|index| build_java_trace(causes[usize::from(index == 10)])).collect();
    for read_lines in [1, 50, 333, 5000] {
        let notice = render_notice(&scan_lines(&lines, read_lines, 4096), None, &[], 4096);
        assert!(causes.iter().all(|cause| notice.contains(cause)), "{notice}");
        assert!(notice.contains(" ×20 (1440 lines; ") && notice.contains(" (72 lines; "), "{notice}");
    }
}

#[test]
fn a_long_json_record_keeps_its_message() {
    let line = format!(r#"{{"level":"ERROR","body":"{}","msg":"payment declined"}}"#, "x".repeat(5000));
    for count in [1, 100] {
        let lines: Vec<_> = (0..count).map(|number| line.replacen('x', &number.to_string(), 1)).collect();
        assert!(render_lines(&lines, 4096).contains("payment declined"));
    }
}

#[test]
fn a_row_names_its_file() {
    let mut batch = Batch::new(1000);
    for (text, file) in (0..600).map(|number| (format!("retry {number}"), ["a.log", "b.log"][number % 2])) {
        batch.push(&Line::new(&text, 0..5), None, Some(file));
    }
    let row = format!("\n> a.log: retry 0\n#{} ×600 in several files\n", TemplateId::from_line("retry 0"));
    assert!(render_notice(&batch, None, &[], 1000).contains(&row));
}

#[test]
fn a_failure_report_replaces_a_whole_batch_only_if_that_does_not_fit() {
    for (line_count, is_replaced) in [(10, false), (300, true)] {
        let lines: Vec<_> = (0..line_count).map(|number| format!("compiling {number}")).collect();
        let (batch, mut collector) = (build_batch(&lines, 4096), FailureCollector::default());
        collector.push_lines(&(lines.join("\n") + "\n"));
        let (failure, job) = (Some(&collector.to_report(4096)), &JOB.into());
        let notice = Notice {
            failure,
            label: "app",
            job,
            batch: &batch,
            messages: &[],
            end_reason: None,
            note: None,
            last_lines: &[],
        };
        let notice = notice.render(4096);
        assert!(batch.omitted_count == 0 && notice.len() <= 4096);
        assert_eq!(
            notice.contains(&format!("lines; see watch_search {{\"job_id\":\"{JOB}\"")),
            is_replaced,
            "{notice}"
        );
        assert!(!notice.contains("By template"));
    }
}
