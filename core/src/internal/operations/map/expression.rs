//! Parses an expression into steps for a stack. Only steps reach a shader, never the user's text.
//!
//! ```text
//! sum     = product {(+ | -) product}
//! product = factor {(* | /) factor}
//! factor  = (+ | -) factor | number | input | function(sum {, sum}) | (sum)
//! ```

use crate::internal::operation::BadInput;
use alloc::{format, string::String, vec::Vec};

/// The most steps, and the deepest nesting. They bound a shader's size and the parser's stack.
const MOST_STEPS: usize = 512;
const DEEPEST: usize = 100;

/// Takes its operands from the top of the stack, and leaves its value there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Input(usize),
    Number(f64),
    Apply(Function),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    Sqrt,
    Sin,
    Cos,
    Log,
    Exp,
    Abs,
    Min,
    Max,
}

const NAMED: [(&str, Function); 8] = [
    ("sqrt", Function::Sqrt),
    ("sin", Function::Sin),
    ("cos", Function::Cos),
    ("log", Function::Log),
    ("exp", Function::Exp),
    ("abs", Function::Abs),
    ("min", Function::Min),
    ("max", Function::Max),
];

impl Function {
    pub fn operands(self) -> usize {
        match self {
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Min | Self::Max => 2,
            Self::Negate
            | Self::Sqrt
            | Self::Sin
            | Self::Cos
            | Self::Log
            | Self::Exp
            | Self::Abs => 1,
        }
    }
}

/// The steps of `text`, whose `inputs` are named a, b, ...
pub fn parse(text: &str, inputs: usize) -> Result<Vec<Step>, BadInput> {
    let mut parser = Parser { rest: text, inputs, depth: 0, steps: Vec::new() };
    let parsed = parser.sum().and_then(|()| match parser.rest.trim_start() {
        "" => Ok(()),
        _ => Err(parser.expected("one of + - * /")),
    });
    parsed.map(|()| parser.steps).map_err(|why| {
        let column = text.chars().count() - parser.rest.trim_start().chars().count() + 1;
        BadInput(format!("--expr, column {column}: {why}"))
    })
}

/// After an error, `rest` starts at its place.
struct Parser<'a> {
    rest: &'a str,
    inputs: usize,
    depth: usize,
    steps: Vec<Step>,
}

type Parsed = Result<(), String>;

impl Parser<'_> {
    fn sum(&mut self) -> Parsed {
        self.chain(Self::product, [('+', Function::Add), ('-', Function::Subtract)])
    }

    fn product(&mut self) -> Parsed {
        self.chain(Self::factor, [('*', Function::Multiply), ('/', Function::Divide)])
    }

    fn chain(&mut self, operand: fn(&mut Self) -> Parsed, signs: [(char, Function); 2]) -> Parsed {
        operand(self)?;
        while let Some((_, function)) = signs.into_iter().find(|&(sign, _)| self.takes(sign)) {
            operand(self)?;
            self.push(Step::Apply(function))?;
        }
        Ok(())
    }

    fn factor(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        } else if self.takes('+') {
            self.factor()?;
        } else if self.takes('-') {
            self.factor()?;
            self.push(Step::Apply(Function::Negate))?;
        } else if self.takes('(') {
            self.sum()?;
            self.require(')')?;
        } else {
            match self.rest.chars().next() {
                Some('0'..='9' | '.') => self.number()?,
                Some(first) if first.is_alphabetic() || first == '_' => self.name()?,
                _ => return Err(self.expected("a number, a name or (")),
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn number(&mut self) -> Parsed {
        let mut previous = ' ';
        let ends = |next: char| {
            let is_signed_exponent = matches!((previous, next), ('e' | 'E', '+' | '-'));
            previous = next;
            !(next.is_ascii_alphanumeric() || next == '.' || is_signed_exponent)
        };
        let (digits, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        let number = digits.parse().map_err(|_| format!("{digits:?} is not a number"))?;
        self.rest = rest;
        self.push(Step::Number(number))
    }

    fn name(&mut self) -> Parsed {
        let end = self.rest.find(|next: char| !next.is_alphanumeric() && next != '_');
        let (name, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let letters = || ('a'..='z').take(self.inputs).map(String::from);
        if let Some(input) = letters().position(|letter| letter == name) {
            self.rest = rest;
            return self.push(Step::Input(input));
        }
        let Some((_, function)) = NAMED.into_iter().find(|known| known.0 == name) else {
            let inputs = letters().collect::<Vec<_>>().join(", ");
            let functions = NAMED.map(|known| known.0).join(", ");
            return Err(format!(
                "unknown name {name:?} (inputs: {inputs}; functions: {functions})"
            ));
        };
        self.rest = rest;
        for operand in 0..function.operands() {
            self.require(if operand == 0 { '(' } else { ',' })?;
            self.sum()?;
        }
        self.require(')')?;
        self.push(Step::Apply(function))
    }

    fn push(&mut self, step: Step) -> Parsed {
        self.steps.push(step);
        if self.steps.len() > MOST_STEPS {
            return Err(format!("it has more than {MOST_STEPS} values and operations"));
        }
        Ok(())
    }

    /// Skips spaces, and then `sign` if that is next.
    fn takes(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).inspect(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, sign: char) -> Parsed {
        if self.takes(sign) { Ok(()) } else { Err(self.expected(&format!("{sign:?}"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("expected {what}, not {found:?}"),
            None => format!("expected {what}, but it ends here"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Function::*, Step::*, *};
    use crate::internal::random::Random;

    #[test]
    fn signs_bind_as_in_arithmetic() {
        let expected = [
            Input(0),
            Input(1),
            Apply(Subtract),
            Number(0.25),
            Apply(Negate),
            Input(1),
            Input(0),
            Apply(Min),
            Apply(Divide),
            Apply(Subtract),
        ];
        assert_eq!(parse(" a-b - -2.5e-1/min (b, (+a)) ", 2).unwrap(), expected);
    }

    #[test]
    fn a_mistake_has_a_place_and_a_cause() {
        for (text, cause) in [
            ("a + tan(a)", "column 5: unknown name \"tan\""),
            ("a * c", "column 5: unknown name \"c\" (inputs: a, b;"),
            ("", "column 1: expected a number, a name or (, but it ends here"),
            ("a ** 2", "column 4: expected a number, a name or (, not '*'"),
            ("a; }", "column 2: expected one of + - * /, not ';'"),
            ("min(a)", "column 6: expected ',', not ')'"),
            ("sin(a, b)", "column 6: expected ')', not ','"),
            ("2a", "column 1: \"2a\" is not a number"),
            (&"(".repeat(100_000), "nested"),
            (&"a+".repeat(100_000), "more than 512"),
        ] {
            let error = parse(text, 2).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn whatever_parses_leaves_one_value() {
        let pieces =
            ["a", "b", "1", "e", ".", "-", "+", "*", "(", ")", ",", "min(", "sin(", " ", "é"];
        let mut random = Random::new(1);
        for _ in 0..100_000 {
            let text: String = (0..random.below(9)).map(|_| pieces[random.below(15)]).collect();
            let Ok(steps) = parse(&text, 2) else { continue };
            let after = |height: usize, step: &Step| match step {
                Apply(function) => Some(height.checked_sub(function.operands())? + 1),
                _ => Some(height + 1),
            };
            assert_eq!(steps.iter().try_fold(0, after), Some(1), "{text}");
        }
    }
}
