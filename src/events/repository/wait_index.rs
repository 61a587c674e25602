//! The index from an event to its candidate waits. The cost of a lookup does not grow with the other waits.
//!
//! A wait is indexed by a type key (the column `anchor`: `=` and its type, or `*` and the text before its first `*`),
//! and by one path of its `match` with each value allowed there. A wait that lists no values, because it has no `match`
//! or only operators, has the empty path.

use std::collections::{BTreeSet, HashSet};

use rusqlite::{Connection, Result, params};

use crate::events::wait::WaitSpec;
use crate::json::PathCache;

/// If an event has more values at one path, a scan of that path's rows is faster than one seek per value.
const MAX_SEEKS: usize = 1000;

pub(super) fn add_wait(db: &Connection, seq: i64, spec: &WaitSpec) -> Result<()> {
    let pattern = &spec.type_pattern;
    let type_key = pattern.split_once('*').map_or_else(|| format!("={pattern}"), |(prefix, _)| format!("*{prefix}"));
    // Ids and hashes are the best discriminators; they contain digits and are long.
    let get_selectivity = |value: &&str| (value.bytes().any(|byte| byte.is_ascii_digit()), value.len());
    let conditions = spec.compile_conditions();
    let indexable = conditions.iter().filter_map(|condition| Some((condition.get_path(), condition.list_allowed()?)));
    let best = indexable.max_by_key(|(_, values)| values.iter().map(get_selectivity).min());
    let (path, values) = best.unwrap_or(("", vec![""]));
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO routes VALUES (?, ?, ?, ?)")?;
    values.iter().try_for_each(|value| insert.execute(params![type_key, path, value, seq]).map(drop))
}

pub(super) fn remove_wait(db: &Connection, seq: i64) -> Result<()> {
    db.prepare_cached("DELETE FROM routes WHERE wait = ?")?.execute([seq]).map(drop)
}

/// A type key, and a path by which waits with that key are indexed.
pub(super) type IndexedPath = (String, String);

/// The paths that an event of the type `kind` must be looked up by.
pub(super) fn list_paths(db: &Connection, kind: &str) -> Result<Vec<IndexedPath>> {
    let mut next_path = db.prepare_cached("SELECT min(path) FROM routes WHERE anchor = ? AND path >= ?")?;
    let mut paths = Vec::new();
    for type_key in find_wildcard_keys(db, kind)?.into_iter().chain([format!("={kind}")]) {
        let mut min_path = String::new();
        while let Some(path) = next_path.query_row([&type_key, &min_path], |row| row.get::<_, Option<String>>(0))? {
            min_path = format!("{path}\0");
            paths.push((type_key.clone(), path));
        }
    }
    Ok(paths)
}

/// The `seq` of each wait that is indexed by one of `paths` and by a value that `body` has there.
pub(super) fn find_candidates(
    db: &Connection,
    paths: &[IndexedPath],
    body: &mut PathCache<'_>,
) -> Result<BTreeSet<i64>> {
    let mut candidates = BTreeSet::new();
    for (type_key, path) in paths {
        let values = if path.is_empty() { HashSet::from([String::new()]) } else { body.collect_forms(path) };
        candidates.extend(find_indexed(db, type_key, path, &values)?);
    }
    Ok(candidates)
}

fn find_indexed(db: &Connection, type_key: &str, path: &str, values: &HashSet<String>) -> Result<Vec<i64>> {
    if values.len() > MAX_SEEKS {
        let mut scan = db.prepare_cached("SELECT value, wait FROM routes WHERE anchor = ? AND path = ?")?;
        let rows = scan.query_map([type_key, path], |row| <(String, i64)>::try_from(row))?;
        let rows = rows.filter(|row| row.as_ref().map_or(true, |(value, _)| values.contains(value)));
        return rows.map(|row| Ok(row?.1)).collect();
    }
    let mut seek = db.prepare_cached("SELECT wait FROM routes WHERE anchor = ? AND path = ? AND value = ?")?;
    let mut waits = Vec::new();
    for value in values {
        waits.extend(seek.query_map([type_key, path, value], |row| row.get(0))?.collect::<Result<Vec<i64>>>()?);
    }
    Ok(waits)
}

/// The wildcard keys whose text is a prefix of `kind`. Each seek finds one or shortens `upper_bound`.
fn find_wildcard_keys(db: &Connection, kind: &str) -> Result<Vec<String>> {
    let mut nearest = db.prepare_cached("SELECT max(anchor) FROM routes WHERE anchor <= ?")?;
    let (mut upper_bound, mut keys) = (format!("*{kind}"), Vec::new());
    while let Some(key) = nearest.query_row([&upper_bound], |row| row.get::<_, Option<String>>(0))? {
        upper_bound = upper_bound.chars().zip(key.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        if upper_bound == key {
            keys.push(key);
            upper_bound.pop();
        }
    }
    Ok(keys)
}
