//! A bounded, varied sample of the lines that report a failure.

use super::classify::Kind;
use crate::text::line::hash_line;
use crate::text::template::TemplateId;

const MAX_PER_KIND: usize = 64;
/// Lines of one template differ in what matters, such as the test or the file, so several are kept.
const MAX_PER_TEMPLATE: usize = 12;
/// Of the lines that differ only in digits. Even identical ones can be followed by different locations, as rustc's are.
const MAX_PER_WORDING: usize = 3;

/// Consecutive whole lines of the output.
#[derive(Clone, Debug, Default)]
pub(super) struct Excerpt {
    /// Of `text` in the output.
    pub offset: u64,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(super) struct Evidence {
    pub kind: Kind,
    /// Of the line in the output.
    pub offset: u64,
    /// The line and its surroundings.
    pub excerpt: Excerpt,
    pub template: TemplateId,
    /// The number of lines of its step that have its template. Only the first of them has the count; others have 0.
    pub template_count: u64,
    /// It is from a CI step that ended without an error.
    pub is_from_passed_step: bool,
    /// Of the line without its digits.
    pub wording_hash: u64,
    is_from_current_step: bool,
}

impl Evidence {
    /// The line without its surroundings.
    pub(super) fn to_line_excerpt(&self) -> Excerpt {
        let rest = &self.excerpt.text[(self.offset - self.excerpt.offset) as usize..];
        Excerpt { offset: self.offset, text: rest.split_inclusive('\n').next().unwrap_or_default().into() }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct EvidenceSet {
    /// In the output's order.
    pub items: Vec<Evidence>,
}

impl EvidenceSet {
    pub(super) fn add_line(&mut self, kind: Kind, offset: u64, text: &str, get_excerpt: impl FnOnce() -> Excerpt) {
        let template = TemplateId::from_line(text);
        let wording_hash = hash_line(&text.replace(|next: char| next.is_ascii_digit(), ""));
        let (mut similar_count, mut same_wording_count) = (0, 0);
        for item in &mut self.items {
            if item.template == template && item.kind == kind && item.is_from_current_step {
                item.template_count += u64::from(similar_count == 0);
                similar_count += 1;
                same_wording_count += usize::from(item.wording_hash == wording_hash);
            }
        }
        if similar_count >= MAX_PER_TEMPLATE || same_wording_count >= MAX_PER_WORDING {
            return;
        }
        self.evict_if_full(kind);
        self.items.push(Evidence {
            kind,
            offset,
            excerpt: get_excerpt(),
            template,
            template_count: u64::from(similar_count == 0),
            is_from_passed_step: false,
            wording_hash,
            is_from_current_step: true,
        });
    }

    pub(super) fn end_step(&mut self, has_failed: bool) {
        for item in self.items.iter_mut().filter(|item| item.is_from_current_step) {
            (item.is_from_current_step, item.is_from_passed_step) = (false, !has_failed);
        }
    }

    /// Keeps the first and the latest lines of `kind`, and prefers distinct templates from failed steps.
    fn evict_if_full(&mut self, kind: Kind) {
        let candidates = || self.items.iter().enumerate().filter(|(_, item)| item.kind == kind);
        if candidates().count() < MAX_PER_KIND {
            return;
        }
        let evicted = (candidates().find(|(_, item)| item.is_from_passed_step))
            .or_else(|| candidates().skip(MAX_PER_KIND / 4).find(|(_, item)| item.template_count == 0))
            .or_else(|| candidates().nth(MAX_PER_KIND / 2));
        if let Some((index, _)) = evicted {
            self.items.remove(index);
        }
    }
}
