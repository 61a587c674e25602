//! Text with placeholders for the values of a request, such as `{header.X-Event}[.{body.action|body.status}]`.
//!
//! A placeholder takes the first of its alternatives that has a value. `location=text` has a value only if that value is
//! `text`, and `location?text` gives `text` in place of the value. A section in brackets is omitted unless each of its
//! placeholders has a value.

use http::HeaderName;

use super::request::{Location, RequestView};
use crate::common::error::{UserError, bail};
use crate::text::secrets::mask_secrets;

const MAX_SUMMARY_VALUE_BYTES: usize = 200;
const MAX_SUMMARY_VALUE_COUNT: usize = 3;
/// The number of values of one location that are compared with a secret.
const MAX_CANDIDATE_COUNT: usize = 4;
const COMMON_LOCATIONS: [&str; 3] = ["header.<name>", "query.<name>", "body.<path>"];

pub(super) struct Template {
    /// As configured, for messages.
    pub text: String,
    sections: Vec<Section>,
}

struct Section {
    is_optional: bool,
    parts: Vec<Part>,
}

enum Part {
    Text(String),
    Placeholder(Vec<Alternative>),
}

struct Alternative {
    location: Location,
    expected: Option<String>,
    replacement: Option<String>,
}

/// A part of a template, with its value in one request.
pub(super) enum Segment<'t> {
    Text(&'t str),
    /// Never empty.
    Values(Vec<String>),
    RawBody,
    Secret,
    /// A placeholder that is not optional, and has no value.
    Missing,
}

impl Template {
    /// `key` is the config field's path. `extra_locations` are those that it allows beyond `COMMON_LOCATIONS`.
    pub(super) fn parse(key: &str, text: &str, extra_locations: &[&str]) -> Result<Self, UserError> {
        let (mut sections, mut rest) = (vec![Section { is_optional: false, parts: Vec::new() }], text);
        while let Some(first) = rest.chars().next() {
            let section = sections.last_mut().expect("there is always a section");
            let mut length = 1;
            match first {
                '{' => {
                    let Some((content, _)) = rest[1..].split_once('}') else {
                        bail!("`{key}` has a `{{` with no `}}`.")
                    };
                    let alternatives = content.split('|').map(|text| Alternative::parse(key, text, extra_locations));
                    section.parts.push(Part::Placeholder(alternatives.collect::<Result<_, _>>()?));
                    length = content.len() + 2;
                }
                '[' if section.is_optional => bail!("`{key}` has a `[` within brackets; sections cannot be nested."),
                ']' if !section.is_optional => bail!("`{key}` has a `]` with no `[`."),
                '[' | ']' => sections.push(Section { is_optional: first == '[', parts: Vec::new() }),
                _ => {
                    length = rest.find(['{', '[', ']']).unwrap_or(rest.len());
                    section.parts.push(Part::Text(rest[..length].into()));
                }
            }
            rest = &rest[length..];
        }
        if sections.last().is_some_and(|section| section.is_optional) {
            bail!("`{key}` has a `[` with no `]`.");
        }
        Ok(Self { text: text.into(), sections })
    }

    /// Like [`Self::parse`], for a field that would be wrong if it were constant. `None` if `text` is absent or empty.
    pub(super) fn parse_variable(key: &str, text: &Option<String>, extra: &[&str]) -> Result<Option<Self>, UserError> {
        let Some(text) = text.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
        let template = Self::parse(key, text, extra)?;
        if template.iter_locations().next().is_none() {
            bail!("`{key}` has no placeholder; give one such as '{{header.X-Name}}' or '{{body.name}}'.");
        }
        Ok(Some(template))
    }

    pub(super) fn iter_locations(&self) -> impl Iterator<Item = &Location> {
        self.iter_alternatives().map(|alternative| &alternative.location)
    }

    pub(super) fn reads_body(&self) -> bool {
        self.iter_locations().any(|location| matches!(location, Location::Body(_)))
    }

    /// Whether the template is one placeholder whose values are those of the request.
    pub(super) fn is_locator(&self) -> bool {
        matches!(&self.sections[..], [section] if matches!(section.parts[..], [Part::Placeholder(_)]))
            && self.iter_alternatives().all(|alternative| alternative.replacement.is_none())
    }

    /// Whether every rendering includes the secret.
    pub(super) fn requires_secret(&self) -> bool {
        let required = self.sections.iter().filter(|section| !section.is_optional);
        required
            .flat_map(|section| &section.parts)
            .any(|part| matches!(part, Part::Placeholder(alternatives) if alternatives[0].location == Location::Secret))
    }

    /// The values of every alternative.
    pub(super) fn list_candidates(&self, view: &RequestView) -> Vec<String> {
        self.iter_alternatives()
            .flat_map(|alternative| alternative.list_values(view, MAX_CANDIDATE_COUNT, false))
            .collect()
    }

    pub(super) fn resolve_segments(&self, view: &RequestView) -> Vec<Segment<'_>> {
        self.resolve_sections(view, 1, false)
    }

    /// `None` if a placeholder that is not optional has no value.
    pub(super) fn render(&self, view: &RequestView) -> Option<String> {
        join_segments(&self.resolve_segments(view))
    }

    /// Like [`Self::render`], but `None` if the text is empty or no placeholder has a value.
    pub(super) fn render_value(&self, view: &RequestView) -> Option<String> {
        let segments = self.resolve_segments(view);
        let has_value = segments.iter().any(|segment| matches!(segment, Segment::Values(_)));
        join_segments(&segments).filter(|text| has_value && !text.is_empty())
    }

    /// One bounded line, in which a placeholder lists several values or none. `None` if no placeholder has a value.
    pub(super) fn render_summary(&self, view: &RequestView) -> Option<String> {
        let (mut text, mut has_value) = (String::new(), self.iter_locations().next().is_none());
        for segment in self.resolve_sections(view, MAX_SUMMARY_VALUE_COUNT + 1, true) {
            match segment {
                Segment::Text(literal) => text += literal,
                Segment::Values(values) => {
                    let listed = values.iter().take(MAX_SUMMARY_VALUE_COUNT).map(|value| sanitize_value(value));
                    let ellipsis = (values.len() > MAX_SUMMARY_VALUE_COUNT).then(|| "…".into());
                    text += &Vec::from_iter(listed.chain(ellipsis)).join("; ");
                    has_value = true;
                }
                Segment::RawBody | Segment::Secret | Segment::Missing => {}
            }
        }
        Some(text.trim_start_matches([',', ' ']).trim_end().to_owned()).filter(|text| has_value && !text.is_empty())
    }

    fn iter_alternatives(&self) -> impl Iterator<Item = &Alternative> {
        self.sections.iter().flat_map(|section| &section.parts).flat_map(|part| match part {
            Part::Text(_) => &[][..],
            Part::Placeholder(alternatives) => alternatives,
        })
    }

    fn resolve_sections(&self, view: &RequestView, max_count: usize, include_containers: bool) -> Vec<Segment<'_>> {
        let resolve_alternative = |alternative: &Alternative| match alternative.location {
            Location::RawBody => Some(Segment::RawBody),
            Location::Secret => Some(Segment::Secret),
            _ => Some(alternative.list_values(view, max_count, include_containers))
                .filter(|values| !values.is_empty())
                .map(Segment::Values),
        };
        let mut segments = Vec::new();
        for section in &self.sections {
            let start = segments.len();
            for part in &section.parts {
                segments.push(match part {
                    Part::Text(text) => Segment::Text(text),
                    Part::Placeholder(list) => list.iter().find_map(resolve_alternative).unwrap_or(Segment::Missing),
                });
                if section.is_optional && matches!(segments.last(), Some(Segment::Missing)) {
                    segments.truncate(start);
                    break;
                }
            }
        }
        segments
    }
}

impl Alternative {
    fn parse(key: &str, text: &str, extra_locations: &[&str]) -> Result<Self, UserError> {
        let split_suffix = |text: &str, separator| match text.split_once(separator) {
            Some((rest, suffix)) => (rest.to_owned(), Some(suffix.to_owned())),
            None => (text.to_owned(), None),
        };
        let (rest, replacement) = split_suffix(text, '?');
        let (rest, expected) = split_suffix(&rest, '=');
        let rest = rest.trim();
        let (root, path) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        let parsed = match (root, path.trim_prefix('.')) {
            ("body", "") => Some((Location::RawBody, "body")),
            ("bearer", "") => Some((Location::Bearer, "bearer")),
            ("basic", "") => Some((Location::Basic, "basic")),
            ("timestamp", "") => Some((Location::Timestamp, "timestamp")),
            ("secret", "") => Some((Location::Secret, "secret")),
            (_, "") => None,
            ("header", name) => {
                HeaderName::try_from(name).ok().map(|name| (Location::Header(name.to_string()), "header.<name>"))
            }
            ("query", name) => Some((Location::Query(name.into()), "query.<name>")),
            ("body", path) => Some((Location::Body(path.into()), "body.<path>")),
            ("subject", path) => Some((Location::Subject(path.into()), "subject.<path>")),
            ("signature", name) => Some((Location::SignatureField(name.into()), "signature.<name>")),
            _ => None,
        };
        let allowed = [&COMMON_LOCATIONS, extra_locations].concat();
        match parsed.filter(|(_, form)| allowed.contains(form)) {
            Some((location, _)) => Ok(Self { location, expected, replacement }),
            None => bail!("`{key}` cannot read `{{{rest}}}`; use {{{}}}.", allowed.join("}, {")),
        }
    }

    fn list_values(&self, view: &RequestView, max_count: usize, include_containers: bool) -> Vec<String> {
        let mut values = view.list_values(&self.location, max_count, include_containers);
        values.retain(|value| self.expected.as_ref().is_none_or(|expected| expected == value));
        match &self.replacement {
            Some(replacement) if !values.is_empty() => vec![replacement.clone()],
            _ => values,
        }
    }
}

fn join_segments(segments: &[Segment<'_>]) -> Option<String> {
    let texts = segments.iter().map(|segment| match segment {
        Segment::Text(literal) => Some(*literal),
        Segment::Values(values) => Some(values[0].as_str()),
        Segment::RawBody | Segment::Secret | Segment::Missing => None,
    });
    texts.collect()
}

/// A value is untrusted: anyone who can open a pull request or write a message controls its title.
fn sanitize_value(value: &str) -> String {
    let value = mask_secrets(value);
    let prefix = &value[..value.floor_char_boundary(MAX_SUMMARY_VALUE_BYTES)];
    let line = prefix.replace(|character: char| character.is_control() || character.is_whitespace(), " ");
    if prefix.len() < value.len() { line + "…" } else { line }
}
