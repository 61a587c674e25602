//! A pattern as instructions for the backtracking machine.

use std::collections::BTreeMap;

use crate::text::regex::ast::{Assertion, Direction, Node, Quantifier};
use crate::text::regex::char_set::CharSet;

#[derive(Debug)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub register_count: usize,
    pub memo_count: usize,
}

/// A register holds an offset or an iteration count. Backtracking undoes every write.
pub(super) type Register = usize;

#[derive(Debug)]
pub(super) enum Instruction {
    Unit(UnitMatcher, Direction),
    Run(Run),
    Assert(Assertion),
    /// Continues with the next instruction, and with this target if that fails.
    Fork(usize),
    Jump(usize),
    /// The head of a loop, whose body follows, and the index of the instruction after the loop.
    LoopStart(Loop, usize),
    /// The end of an iteration, and the index of the loop's head.
    LoopEnd(Loop, usize),
    StoreOffset(Register),
    StoreZero(Register),
    Unset(Register),
    /// The register `start` holds the capture's start offset, and the next register its end offset.
    Backreference {
        start: Register,
        ignore_case: bool,
        direction: Direction,
    },
    /// The body follows, up to its own `Accept`.
    Lookaround {
        negated: bool,
        exit: usize,
    },
    Accept,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Loop {
    pub quantifier: Quantifier,
    /// `None` if the iteration count is not needed.
    pub counter: Option<Register>,
    /// Holds the offset at which the iteration began, if the body can match the empty string.
    pub start: Option<Register>,
}

/// A repetition of one code unit, which needs one stack frame regardless of its length.
#[derive(Debug)]
pub(super) struct Run {
    pub matcher: UnitMatcher,
    pub quantifier: Quantifier,
    pub direction: Direction,
    /// The index of a memo of failures. Present if the rest of the match depends only on the offset.
    pub memo: Option<usize>,
}

#[derive(Debug)]
pub(super) struct UnitMatcher {
    ascii: [u64; 2],
    set: CharSet,
}

impl UnitMatcher {
    fn new(set: &CharSet) -> Self {
        let mut ascii = [0; 2];
        for unit in set.clamp_ranges(0, 0x7F).flat_map(|(first, last)| first..=last) {
            ascii[usize::from(unit / 64)] |= 1 << (unit % 64);
        }
        Self { ascii, set: set.clone() }
    }

    #[inline]
    pub(super) fn matches(&self, unit: u16) -> bool {
        match self.ascii.get(usize::from(unit / 64)) {
            Some(bits) => bits >> (unit % 64) & 1 == 1,
            None => self.set.contains(unit),
        }
    }
}

impl Program {
    /// The offsets of each of `groups` are recorded in two registers, in order from the first register.
    pub(super) fn compile(pattern: &Node, groups: &[usize]) -> Self {
        let mut captures = BTreeMap::from_iter(groups.iter().enumerate().map(|(index, group)| (*group, 2 * index)));
        pattern.visit_nodes(&mut |node| {
            if let Node::Backreference { group, .. } = node {
                let start = 2 * captures.len();
                captures.entry(*group).or_insert(start);
            }
        });
        let program = Self { instructions: Vec::new(), register_count: 2 * captures.len(), memo_count: 0 };
        let has_backreference = pattern.contains(|node| matches!(node, Node::Backreference { .. }));
        let mut compiler = Compiler { program, captures, has_backreference };
        compiler.compile_node(pattern, Scope { direction: Direction::Forward, in_loop: false });
        compiler.push(Instruction::Accept);
        compiler.program.instructions.shrink_to_fit();
        compiler.program
    }
}

struct Compiler {
    program: Program,
    /// The first register of each group that is requested or has a backreference. Other groups are not recorded.
    captures: BTreeMap<usize, Register>,
    has_backreference: bool,
}

#[derive(Clone, Copy)]
struct Scope {
    direction: Direction,
    /// Whether there is a loop between here and the nearest lookaround.
    in_loop: bool,
}

impl Compiler {
    fn compile_node(&mut self, node: &Node, scope: Scope) {
        let direction = scope.direction;
        match node {
            Node::Unit(set) => self.push(Instruction::Unit(UnitMatcher::new(set), direction)),
            Node::Assertion(assertion) => self.push(Instruction::Assert(*assertion)),
            Node::Sequence(terms) => match direction {
                Direction::Forward => terms.iter().for_each(|term| self.compile_node(term, scope)),
                Direction::Backward => terms.iter().rev().for_each(|term| self.compile_node(term, scope)),
            },
            Node::Alternatives(alternatives) => self.compile_alternatives(alternatives, scope),
            Node::Repeat(quantifier, body) => match &**body {
                Node::Unit(set) => self.compile_run(*quantifier, set, scope),
                _ => self.compile_repeat(*quantifier, body, scope),
            },
            Node::Capture(group, body) => self.compile_capture(*group, body, scope),
            Node::Lookaround(lookaround, body) => {
                let head = self.push_placeholder();
                self.compile_node(body, Scope { direction: lookaround.direction, in_loop: false });
                self.push(Instruction::Accept);
                self.patch(head, |exit| Instruction::Lookaround { negated: lookaround.negated, exit });
            }
            &Node::Backreference { group, ignore_case } => {
                self.push(Instruction::Backreference { start: self.captures[&group], ignore_case, direction });
            }
        }
    }

    fn compile_alternatives(&mut self, alternatives: &[Node], scope: Scope) {
        let Some((last, others)) = alternatives.split_last() else { return };
        let mut jumps = Vec::new();
        for alternative in others {
            let fork = self.push_placeholder();
            self.compile_node(alternative, scope);
            jumps.push(self.push_placeholder());
            self.patch(fork, Instruction::Fork);
        }
        self.compile_node(last, scope);
        jumps.into_iter().for_each(|jump| self.patch(jump, Instruction::Jump));
    }

    fn compile_run(&mut self, quantifier: Quantifier, set: &CharSet, Scope { direction, in_loop }: Scope) {
        let is_forward = direction == Direction::Forward;
        let has_memo = is_forward && !in_loop && !self.has_backreference && quantifier.max.is_none();
        let memo = has_memo.then_some(self.program.memo_count);
        self.program.memo_count += usize::from(has_memo);
        self.push(Instruction::Run(Run { matcher: UnitMatcher::new(set), quantifier, direction, memo }));
    }

    fn compile_repeat(&mut self, quantifier: Quantifier, body: &Node, scope: Scope) {
        let counter = (quantifier.min > 0 || quantifier.max.is_some()).then(|| self.allocate_register());
        let start = body.may_match_empty().then(|| self.allocate_register());
        self.program.instructions.extend(counter.map(Instruction::StoreZero));
        let head = self.push_placeholder();
        self.program.instructions.extend(start.map(Instruction::StoreOffset));
        // JavaScript resets the body's captures at each iteration.
        body.visit_nodes(&mut |node| {
            if let Node::Capture(group, _) = node
                && let Some(&start) = self.captures.get(group)
            {
                self.program.instructions.extend([start, start + 1].map(Instruction::Unset));
            }
        });
        self.compile_node(body, Scope { in_loop: true, ..scope });
        self.push(Instruction::LoopEnd(Loop { quantifier, counter, start }, head));
        self.patch(head, |exit| Instruction::LoopStart(Loop { quantifier, counter, start }, exit));
    }

    fn compile_capture(&mut self, group: usize, body: &Node, scope: Scope) {
        let Some(&start) = self.captures.get(&group) else { return self.compile_node(body, scope) };
        let (before, after) = match scope.direction {
            Direction::Forward => (start, start + 1),
            Direction::Backward => (start + 1, start),
        };
        self.push(Instruction::StoreOffset(before));
        self.compile_node(body, scope);
        self.push(Instruction::StoreOffset(after));
    }

    fn allocate_register(&mut self) -> Register {
        self.program.register_count += 1;
        self.program.register_count - 1
    }

    fn push(&mut self, instruction: Instruction) {
        self.program.instructions.push(instruction);
    }

    /// Reserves the index of an instruction that jumps forward.
    fn push_placeholder(&mut self) -> usize {
        self.push(Instruction::Accept);
        self.program.instructions.len() - 1
    }

    /// Replaces the placeholder at `index` with an instruction whose target is the next one to be pushed.
    fn patch(&mut self, index: usize, create_instruction: impl FnOnce(usize) -> Instruction) {
        self.program.instructions[index] = create_instruction(self.program.instructions.len());
    }
}
