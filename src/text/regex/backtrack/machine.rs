//! Runs a program on one line. All work is charged to a step budget, and the backtrack stack is on the heap.

use std::ops::Range;

use super::program::{Instruction, Loop, Program, Register, Run, UnitMatcher};
use crate::text::regex::ast::{Assertion, Direction};
use crate::text::regex::char_set::fold_case;
use crate::text::regex::error::StepLimit;
use crate::text::regex::utf16::char_to_unit;

/// Allows `^(?:(?!x).)*$` to match a line of 1 MiB, with a stack of 18 MB.
const MAX_FRAMES: usize = 1_150_000;
const UNSET: u32 = u32::MAX;
/// Looking up a unit's upper case takes about as long as this many steps.
const CASE_FOLDING_STEPS: usize = 8;

/// An action to take on failure. Offsets are `u32` to keep the stack small. In `Shrink` and `Grow`, the run at `pc`
/// ended at `end`: a greedy run may shrink to `min_end`, and a lazy run may consume `max_extra` more units.
#[derive(Clone, Copy)]
enum Frame {
    Resume { pc: u32, offset: u32 },
    Restore { register: u32, value: u32 },
    Shrink { pc: u32, end: u32, min_end: u32 },
    Grow { pc: u32, end: u32, max_extra: u32 },
}

/// The index of the next instruction, and the offset in the text.
type Thread = (usize, usize);

/// Cached failures in the span that a run last consumed, so that `(?=.*a)(?!.*b)` does not rescan it from every start.
#[derive(Clone, Default)]
struct Memo {
    /// From each of these offsets the run can reach the last one. For a lazy run, ending at any of them has failed.
    span: Range<usize>,
    /// For a greedy run, ending at this or a later offset in `span` has failed.
    failed_from: usize,
}

pub(super) struct Machine<'a> {
    instructions: &'a [Instruction],
    text: &'a str,
    remaining_steps: usize,
    stack: Vec<Frame>,
    registers: Vec<u32>,
    memos: Vec<Memo>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(program: &'a Program, text: &'a str, max_steps: usize) -> Result<Self, StepLimit> {
        if text.len() >= UNSET as usize {
            return Err(StepLimit);
        }
        Ok(Self {
            instructions: &program.instructions,
            text,
            remaining_steps: max_steps,
            stack: Vec::new(),
            registers: vec![UNSET; program.register_count],
            memos: vec![Memo::default(); program.memo_count],
        })
    }

    /// Runs from `pc` to an `Accept` and returns the end offset. After a failure, it can be called at another `offset`.
    /// Recurses only for lookarounds, whose nesting the parser bounds.
    pub(super) fn execute(&mut self, (mut pc, mut offset): Thread) -> Result<Option<usize>, StepLimit> {
        use Instruction::*;
        let base = self.stack.len();
        loop {
            self.charge_steps(1)?;
            let next = pc + 1;
            let fallthrough = Some((next, offset));
            let thread = match self.instructions[pc] {
                Accept => return Ok(Some(offset)),
                Unit(ref matcher, direction) => self.match_unit(matcher, offset, direction).map(|end| (next, end)),
                Run(ref run) => self.enter_run(run, pc, offset)?.map(|end| (next, end)),
                Assert(assertion) => fallthrough.filter(|_| self.is_satisfied(assertion, offset)),
                Fork(other) => self.fork((next, offset), other)?,
                Jump(target) => Some((target, offset)),
                LoopStart(Loop { quantifier, counter, .. }, exit) => match self.get_iterations(counter) {
                    iterations if iterations < quantifier.min => fallthrough,
                    iterations if Some(iterations) == quantifier.max => Some((exit, offset)),
                    _ if quantifier.greedy => self.fork((next, offset), exit)?,
                    _ => self.fork((exit, offset), next)?,
                },
                LoopEnd(ref spec, head) => self.end_iteration(spec, offset)?.then_some((head, offset)),
                StoreOffset(register) => self.set_register(register, offset as u32).map(|()| fallthrough)?,
                StoreZero(register) => self.set_register(register, 0).map(|()| fallthrough)?,
                Unset(register) => self.set_register(register, UNSET).map(|()| fallthrough)?,
                Backreference { start, ignore_case, direction } => {
                    self.match_capture(start, ignore_case, direction, offset)?.map(|end| (next, end))
                }
                Lookaround { negated, exit } => (self.match_body((next, offset))? != negated).then_some((exit, offset)),
            };
            (pc, offset) = match thread {
                Some(thread) => thread,
                None => match self.backtrack(base)? {
                    Some(thread) => thread,
                    None => return Ok(None),
                },
            };
        }
    }

    pub(super) fn get_remaining_steps(&self) -> usize {
        self.remaining_steps
    }

    /// After a match, the range of the recorded group at `index`.
    pub(super) fn get_group(&self, index: usize) -> Option<Range<usize>> {
        let (start, end) = (self.registers[2 * index], self.registers[2 * index + 1]);
        (start != UNSET && end != UNSET).then_some(start as usize..end as usize)
    }

    /// Resumes the latest choice point above the stack index `base`.
    #[inline]
    fn backtrack(&mut self, base: usize) -> Result<Option<Thread>, StepLimit> {
        while self.stack.len() > base
            && let Some(frame) = self.stack.pop()
        {
            let thread = match frame {
                Frame::Resume { pc, offset } => Some((pc as usize, offset as usize)),
                Frame::Restore { register, value } => {
                    self.registers[register as usize] = value;
                    None
                }
                Frame::Shrink { pc, end, min_end } => self.shrink_run(pc as usize, end as usize, min_end as usize)?,
                Frame::Grow { pc, end, max_extra } => self.grow_run(pc as usize, end as usize, max_extra)?,
            };
            if thread.is_some() {
                return Ok(thread);
            }
        }
        Ok(None)
    }

    /// Matches a lookaround's `body` atomically: its choice points are dropped, but its register writes can be undone.
    fn match_body(&mut self, body: Thread) -> Result<bool, StepLimit> {
        let base = self.stack.len();
        let matched = self.execute(body)?.is_some();
        if matched {
            self.charge_steps(self.stack.len() - base)?;
            self.stack.extract_if(base.., |frame| !matches!(frame, Frame::Restore { .. })).for_each(drop);
        }
        Ok(matched)
    }

    fn get_iterations(&self, counter: Option<Register>) -> u32 {
        counter.map_or(0, |counter| self.registers[counter])
    }

    /// False for an optional iteration that matched nothing, which JavaScript treats as a failure.
    fn end_iteration(&mut self, &Loop { quantifier, counter, start }: &Loop, offset: usize) -> Result<bool, StepLimit> {
        let iterations = self.get_iterations(counter);
        if iterations >= quantifier.min && start.is_some_and(|start| self.registers[start] as usize == offset) {
            return Ok(false);
        }
        if let Some(counter) = counter
            && iterations < quantifier.max.unwrap_or(quantifier.min)
        {
            self.set_register(counter, iterations + 1)?;
        }
        Ok(true)
    }

    /// The first end offset to try for `run`.
    fn enter_run(&mut self, run: &Run, pc: usize, offset: usize) -> Result<Option<usize>, StepLimit> {
        let (min_end, consumed) = self.match_run(run, offset, run.quantifier.min, 0..0)?;
        if consumed < run.quantifier.min {
            return Ok(None);
        }
        let max_extra = run.quantifier.max.map_or(u32::MAX, |max| max - run.quantifier.min);
        if run.quantifier.greedy {
            let Some(end) = self.find_untried_end(run, min_end, max_extra)? else { return Ok(None) };
            self.push(Frame::Shrink { pc: pc as u32, end: end as u32, min_end: min_end as u32 })?;
            return Ok(Some(end));
        }
        if let Some(memo) = run.memo.map(|memo| &mut self.memos[memo]) {
            if memo.span.contains(&min_end) {
                let last_failure = memo.span.end - 1;
                return self.push(Frame::Grow { pc: pc as u32, end: last_failure as u32, max_extra }).map(|()| None);
            }
            memo.span = min_end..min_end;
        }
        self.push(Frame::Grow { pc: pc as u32, end: min_end as u32, max_extra })?;
        Ok(Some(min_end))
    }

    fn find_untried_end(&mut self, run: &Run, min_end: usize, max_extra: u32) -> Result<Option<usize>, StepLimit> {
        let cached = run.memo.map_or(0..0, |memo| self.memos[memo].span.clone());
        let (end, _) = self.match_run(run, min_end, max_extra, cached.clone())?;
        let Some(memo) = run.memo.map(|memo| &mut self.memos[memo]) else { return Ok(Some(end)) };
        if cached.contains(&end) {
            memo.span.start = cached.start.min(min_end);
        } else {
            *memo = Memo { span: min_end..end + 1, failed_from: end + 1 };
        }
        Ok((min_end < memo.failed_from).then(|| self.text.floor_char_boundary(memo.failed_from - 1)))
    }

    fn shrink_run(&mut self, pc: usize, mut failed: usize, min_end: usize) -> Result<Option<Thread>, StepLimit> {
        let [Instruction::Run(run), next_instruction, ..] = &self.instructions[pc..] else { return Ok(None) };
        let reverse = if run.direction == Direction::Forward { Direction::Backward } else { Direction::Forward };

        let mut skipped = 0;
        // Skips end offsets at which the next unit cannot match, which is most of the work for `.*x`.
        let end = loop {
            let Some((_, end)) = self.read_unit(failed, reverse).filter(|_| failed != min_end) else { break None };
            match next_instruction {
                Instruction::Unit(unit, direction) if self.match_unit(unit, end, *direction).is_none() => failed = end,
                _ => break Some(end),
            }
            skipped += 1;
        };
        self.charge_steps(skipped)?;
        if let Some(memo) = run.memo {
            self.memos[memo].failed_from = failed;
        }
        let Some(end) = end else { return Ok(None) };
        self.push(Frame::Shrink { pc: pc as u32, end: end as u32, min_end: min_end as u32 })?;
        Ok(Some((pc + 1, end)))
    }

    fn grow_run(&mut self, pc: usize, failed_end: usize, max_extra: u32) -> Result<Option<Thread>, StepLimit> {
        let Instruction::Run(run) = &self.instructions[pc] else { return Ok(None) };
        if let Some(memo) = run.memo {
            self.memos[memo].span.end = failed_end + 1;
        }
        let next = self.match_unit(&run.matcher, failed_end, run.direction);
        let Some(end) = next.filter(|_| max_extra > 0) else { return Ok(None) };
        self.push(Frame::Grow { pc: pc as u32, end: end as u32, max_extra: max_extra - 1 })?;
        Ok(Some((pc + 1, end)))
    }

    /// Consumes up to `max` units of `run`, or until the offset is in `stop`. Returns the offset and the count.
    #[inline]
    fn match_run(&mut self, run: &Run, from: usize, max: u32, stop: Range<usize>) -> Result<(usize, u32), StepLimit> {
        let (mut offset, mut consumed) = (from, 0);
        while consumed < max
            && !stop.contains(&offset)
            && let Some(next) = self.match_unit(&run.matcher, offset, run.direction)
        {
            (offset, consumed) = (next, consumed + 1);
        }
        self.charge_steps(consumed as usize)?;
        Ok((offset, consumed))
    }

    /// Consumes the text of a capture. An unset group matches the empty string.
    fn match_capture(
        &mut self,
        start: Register,
        ignore_case: bool,
        direction: Direction,
        mut offset: usize,
    ) -> Result<Option<usize>, StepLimit> {
        let captured = self.text.get(self.registers[start] as usize..self.registers[start + 1] as usize);
        let mut units = captured.unwrap_or_default().chars().map(char_to_unit);
        while let Some(expected) = if direction == Direction::Forward { units.next() } else { units.next_back() } {
            let Some((unit, next)) = self.read_unit(offset, direction) else { return Ok(None) };
            let needs_folding = ignore_case && unit != expected;
            self.charge_steps(if needs_folding { CASE_FOLDING_STEPS } else { 1 })?;
            if unit != expected && !(needs_folding && fold_case(unit) == fold_case(expected)) {
                return Ok(None);
            }
            offset = next;
        }
        Ok(Some(offset))
    }

    #[inline(always)]
    fn match_unit(&self, matcher: &UnitMatcher, offset: usize, direction: Direction) -> Option<usize> {
        self.read_unit(offset, direction).and_then(|(unit, next)| matcher.matches(unit).then_some(next))
    }

    /// The code unit next to `offset` in `direction`, and the offset beyond it.
    #[inline(always)]
    fn read_unit(&self, offset: usize, direction: Direction) -> Option<(u16, usize)> {
        let text = self.text;
        match direction {
            Direction::Forward => match *text.as_bytes().get(offset)? {
                byte @ ..0x80 => Some((byte.into(), offset + 1)),
                _ => text.get(offset..)?.chars().next().map(|next| (char_to_unit(next), offset + next.len_utf8())),
            },
            Direction::Backward => match *text.as_bytes().get(offset.checked_sub(1)?)? {
                byte @ ..0x80 => Some((byte.into(), offset - 1)),
                _ => text.get(..offset)?.chars().next_back().map(|next| (char_to_unit(next), offset - next.len_utf8())),
            },
        }
    }

    fn is_satisfied(&self, assertion: Assertion, offset: usize) -> bool {
        let (before, after) = self.text.as_bytes().split_at(offset);
        let is_word = |byte: Option<&u8>| byte.is_some_and(|&byte| regex_syntax::is_word_byte(byte));
        match assertion {
            Assertion::Start => before.is_empty(),
            Assertion::End => after.is_empty(),
            Assertion::WordBoundary => is_word(before.last()) != is_word(after.first()),
            Assertion::NotWordBoundary => is_word(before.last()) == is_word(after.first()),
        }
    }

    /// Continues with `first`, and pushes a choice point for the instruction `second` at the same offset.
    fn fork(&mut self, first: Thread, second: usize) -> Result<Option<Thread>, StepLimit> {
        self.push(Frame::Resume { pc: second as u32, offset: first.1 as u32 })?;
        Ok(Some(first))
    }

    fn set_register(&mut self, register: Register, value: u32) -> Result<(), StepLimit> {
        let value = std::mem::replace(&mut self.registers[register], value);
        self.push(Frame::Restore { register: register as u32, value })
    }

    #[inline]
    fn push(&mut self, frame: Frame) -> Result<(), StepLimit> {
        if self.stack.len() == MAX_FRAMES {
            return Err(StepLimit);
        }
        self.stack.push(frame);
        Ok(())
    }

    #[inline]
    fn charge_steps(&mut self, steps: usize) -> Result<(), StepLimit> {
        self.remaining_steps = self.remaining_steps.checked_sub(steps).ok_or(StepLimit)?;
        Ok(())
    }
}
