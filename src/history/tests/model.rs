//! Compares searches with a filter over a list of lines.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::text::template::TemplateId;

const MESSAGES: [&str; 6] = [
    "GET /users took {} ms",
    "ERROR disk {} is full",
    "连接 {} 失败",
    "  retry {}",
    "user alice left room {}",
    "ERROR",
];
const PATTERNS: [&str; 6] = ["ERROR", r"\d$", "^  retry", "失败|full", r"(\d)\1", "absent"];
const FILES: [Option<&str>; 3] = [None, Some("a.log"), Some("b.log")];

fn generate_time(random: &mut fastrand::Rng, lines: &[StoredLine]) -> Option<UnixMillis> {
    random.choice(lines).filter(|_| random.bool()).map(|line| UnixMillis(line.time.0 + random.i64(0..2)))
}

fn generate_query(random: &mut fastrand::Rng, lines: &[StoredLine]) -> Query {
    let pattern = random.choice(PATTERNS).filter(|_| random.bool());
    Query {
        pattern: pattern.map(|source| SearchPattern::new(source, false).unwrap()),
        template: random.choice(lines).filter(|_| random.bool()).map(|line| TemplateId::from_line(&line.text)),
        start_time: generate_time(random, lines),
        end_time: generate_time(random, lines),
        context: Some(random.usize(0..3)),
        group_by: [None, None, Some(GroupBy::Minute), Some(GroupBy::Template)][random.usize(0..4)],
        offset: random.u64(0..3) * random.u64(0..40),
        limit: random.usize(0..30),
        ..Query::default()
    }
}

fn search_model(lines: &[StoredLine], query: &Query) -> SearchResult {
    let pattern = query.pattern.as_ref().map(SearchPattern::compile);
    let find = |line: &StoredLine| pattern.as_ref().map_or(Some(0..0), |pattern| pattern.find(&line.text).unwrap());
    let is_match = |line: &&StoredLine| {
        find(line).is_some()
            && query.template.is_none_or(|template| template.matches_line(&line.text))
            && query.start_time.is_none_or(|start| line.time >= start)
            && query.end_time.is_none_or(|end| line.time < end)
    };
    let matches: Vec<_> = lines.iter().filter(is_match).collect();
    let times = lines.iter().map(|line| line.time);
    let mut result = SearchResult {
        match_count: matches.len() as u64,
        line_count: lines.len() as u64,
        time_range: times.clone().min().zip(times.max()),
        ..SearchResult::default()
    };
    match query.group_by {
        Some(GroupBy::Minute) => {
            let mut minutes = BTreeMap::new();
            matches.iter().for_each(|line| *minutes.entry(UnixMillis(line.time.0 / 60_000 * 60_000)).or_default() += 1);
            result.minutes = minutes.into_iter().collect();
        }
        Some(GroupBy::Template) => {
            for StoredLine { time, text, .. } in matches {
                let id = TemplateId::from_line(text);
                if result.templates.iter().all(|group| group.id != id) {
                    let example = text.clone();
                    result.templates.push(TemplateGroup { id, count: 0, first_time: *time, last_time: *time, example });
                }
                let group = result.templates.iter_mut().find(|group| group.id == id).unwrap();
                group.count += 1;
                (group.first_time, group.last_time) = (group.first_time.min(*time), group.last_time.max(*time));
            }
        }
        None => {
            for line in matches.into_iter().skip(query.offset as usize).take(query.limit) {
                result.matches.push(Match { line: line.clone(), matched: find(line).unwrap(), ..Match::default() });
            }
        }
    }
    result
}

/// The page's matches and their context, each line once.
fn list_shown_lines(lines: &[StoredLine], matches: &[Match], context: usize) -> Vec<StoredLine> {
    let is_near = |line: &StoredLine, found: &Match| {
        let between = &lines[line.index.min(found.line.index) as usize..=line.index.max(found.line.index) as usize];
        between.len() <= context + 1 && between.iter().all(|other| other.file == line.file)
    };
    lines.iter().filter(|line| matches.iter().any(|found| is_near(line, found))).cloned().collect()
}

fn check_random_history(seed: u64) {
    let random = &mut fastrand::Rng::with_seed(seed);
    let max_watch_bytes = [24_000, 64_000, 1 << 30][random.usize(0..3)];
    let mut harness = Harness::with_limits(HistoryLimits { max_watch_bytes, ..HistoryLimits::default() });
    let (mut lines, mut time) = (Vec::new(), 1_000_000_000);
    for _ in 0..random.usize(0..80) {
        time += random.i64(-2000..20_000) * random.i64(0..2);
        let (file, mut chunk) = (FILES[random.usize(0..3)], String::new());
        for _ in 0..random.usize(1..3) + 30 * usize::from(random.u8(0..10) == 0) {
            let text = random.choice(MESSAGES).unwrap().replace("{}", &random.u8(..).to_string());
            chunk.extend([&text, random.choice(["\n", "\r\n", "\n \n"]).unwrap()]);
            let (index, file) = (lines.len() as u64, file.map(String::from));
            lines.push(StoredLine { index, time: UnixMillis(time), file, text });
        }
        harness.writer.append(UnixMillis(time), file, chunk);
        match random.u8(0..30) {
            0 => harness = harness.restart(),
            1 => harness.optimize(),
            2..22 => harness.history.flush(),
            _ => {}
        }
    }
    for query_index in 0..16 {
        if query_index == 8 {
            harness.optimize();
        }
        let query = generate_query(random, &lines);
        let (mut result, mut shown) = (harness.search(&query), Vec::new());
        for Match { before, line, after, .. } in &mut result.matches {
            shown.extend(before.drain(..).chain([line.clone()]).chain(after.drain(..)));
        }
        assert_eq!(result, search_model(&lines, &query), "{query:?}");
        assert_eq!(shown, list_shown_lines(&lines, &result.matches, query.context.unwrap()), "{query:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_search_agrees_with_the_model(seed in any::<u64>().no_shrink()) {
        check_random_history(seed);
    }
}
