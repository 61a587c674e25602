//! Random patterns and lines, over alphabets small enough that they often match.

use fastrand::Rng;

const ALPHABETS: &[&str] = &[
    "ab",
    "ab",
    "abc ",
    "aAbB1_ -",
    "a错误说e ",
    "a😀😁🔥\u{10DC00}错",
    "sSſßẞkK\u{212A}iIİı",
    "σςΣµμΜǄǅǆᾀᾈÿŸ𐐀𐐨",
    "a \t\u{A0}\u{85}\u{180E}\u{2028}\u{FEFF}\u{3000}",
    "ack18-{}],\\\0\u{1}\u{8}\u{11}",
];
const SETS: &str = r". . . \d \D \w \W \s \S [^] [] [\s\S] [\ud800-\udbff] [\udc00-\udfff] \ud83d \ude00 [^\x00-\x7f]";
const CLASS_ITEMS: &str = r"\d \w \W \s \S a-c A-Z - \d-a \b \c1 \ca \c \1 \8 \- ^ [ \] \u0100-\u03ff \ud83d \k \n";
const ASSERTIONS: &str = r"^ $ \b \B";
const QUANTIFIERS: &str = "* * + + ? *? +? ?? {2} {0} {1,2} {0,2}? {2,} {2,}? {0,1500}";
const GROUPS: &str = "( ( ( (?: (?: (?= (?! (?<= (?<! (?<n> (?<m>";
const MODIFIED_GROUPS: &str = "(?i: (?-i: (?s: (?m: (?-s: (?m-s:";
const REFERENCES: &str = r"\1 \1 \2 \3 \k<n>";
const FRAGMENTS: &str = r"( ( ) ) ) [ ] [^ { } {1} {2,1} {1, {,1} * + ? | \ \\ - ^ $ . , (? (?: (?= (?<= (?<! (?< > (?i)
    (?<n> (?<名> (?<1> (?<\u0061> (?<\u{61}> (?<😀> (?<𐐀> (?P<n> \k \k< \k<n> \k<a> \c \cA \c1 \c_ \x \x6 \x61 \u \u006
    \u0061 \u{61} \0 \00 \01 \08 \1 \10 \18 \141 \400 \8 \9 \b \B \d \p{L} \a \t \v \f \r \n \/ a c k 1";
const MODIFIER_FRAGMENTS: &str = "(?i: (?-: (?i-: (?ii: (?i-i: (?x: (?-s: (?--i:";

pub(super) struct Generator {
    rng: Rng,
    alphabet: Vec<char>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let alphabet = ALPHABETS[rng.usize(..ALPHABETS.len())].chars().collect();
        Self { rng, alphabet }
    }

    pub(super) fn generate_ignore_case(&mut self) -> bool {
        self.rng.u8(..3) == 0
    }

    pub(super) fn generate_line(&mut self) -> String {
        (0..self.rng.usize(..12)).map(|_| self.pick_character()).collect()
    }

    /// Mostly well-formed patterns. The rest are random syntax fragments, which test the parser's errors.
    pub(super) fn generate_pattern(&mut self) -> String {
        match self.rng.u8(..8) {
            0 | 1 => (0..self.rng.usize(1..7)).map(|_| self.generate_fragment()).collect(),
            2 => format!("({}){}", self.generate_alternatives(1), self.generate_alternatives(2)),
            _ => self.generate_alternatives(3),
        }
    }

    fn generate_fragment(&mut self) -> String {
        match self.rng.u8(..16) {
            0..3 => self.pick_character().into(),
            3 => self.pick_token(MODIFIER_FRAGMENTS),
            _ => self.pick_token(FRAGMENTS),
        }
    }

    fn generate_alternatives(&mut self, depth: u8) -> String {
        let count = if self.rng.u8(..4) == 0 { self.rng.usize(2..4) } else { 1 };
        (0..count).map(|_| self.generate_sequence(depth)).collect::<Vec<_>>().join("|")
    }

    fn generate_sequence(&mut self, depth: u8) -> String {
        let length = if self.rng.u8(..16) == 0 { 0 } else { self.rng.usize(1..5) };
        (0..length).map(|_| self.generate_term(depth)).collect()
    }

    fn generate_term(&mut self, depth: u8) -> String {
        let atom = match self.rng.u8(..20) {
            0 | 1 => return self.pick_token(ASSERTIONS),
            2..5 => self.pick_token(SETS),
            5 | 6 => self.generate_class(),
            7 => self.pick_token(REFERENCES),
            8..13 if depth > 0 => {
                let openings = if self.rng.u8(..8) == 0 { MODIFIED_GROUPS } else { GROUPS };
                format!("{}{})", self.pick_token(openings), self.generate_alternatives(depth - 1))
            }
            13 => (0..3).map(|_| self.pick_character()).collect(),
            _ => self.pick_character().into(),
        };
        let is_lookbehind = atom.starts_with("(?<=") || atom.starts_with("(?<!");
        if !is_lookbehind && self.rng.u8(..3) == 0 { atom + &self.pick_token(QUANTIFIERS) } else { atom }
    }

    fn generate_class(&mut self) -> String {
        let opening = self.pick_token("[ [ [^");
        let items: String = (0..self.rng.usize(1..4))
            .map(|_| if self.rng.bool() { self.pick_character().into() } else { self.pick_token(CLASS_ITEMS) })
            .collect();
        format!("{opening}{items}]")
    }

    fn pick_character(&mut self) -> char {
        self.alphabet[self.rng.usize(..self.alphabet.len())]
    }

    fn pick_token(&mut self, tokens: &str) -> String {
        let tokens: Vec<_> = tokens.split_ascii_whitespace().collect();
        tokens[self.rng.usize(..tokens.len())].to_owned()
    }
}
