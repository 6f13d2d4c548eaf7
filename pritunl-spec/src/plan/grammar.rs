//! Parses a statement, and then checks its names and types.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::mem::discriminant;
use std::time::Duration;

use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case, take_while, take_while1};
use nom::character::complete::{char, multispace0, satisfy, u32 as seconds};
use nom::combinator::{cut, eof, not, opt, value};
use nom::multi::many0;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::{Comparison, Facts, Operand, PlanAction, Statement, StatementError, VARIABLES, Value};
use crate::keyword::Keyword;
use crate::suggest::{advice, quote};

const MAX_BYTES: usize = 1024;
const MIN_SECONDS: u32 = 10;
const FORM: &str = "write `IF A > B [AND ... | OR ...] [FOR SECONDS] THEN 'ACTION'`";

type Parsed<'a, T> = IResult<&'a str, T>;

#[derive(Clone, Copy)]
enum Word<'a> {
    Quoted(&'a str),
    Bare(&'a str),
}

type Written<'a> = (Word<'a>, &'static [Ordering], Word<'a>);

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

fn keyword<'a>(word: &'static str) -> impl FnMut(&'a str) -> Parsed<'a, &'a str> {
    move |text| delimited(multispace0, tag_no_case(word), not(satisfy(is_in_word))).parse(text)
}

fn quoted(text: &str) -> Parsed<'_, &str> {
    delimited((multispace0, char('\'')), take_while(|it| it != '\''), char('\'')).parse(text)
}

fn word(text: &str) -> Parsed<'_, Word<'_>> {
    let bare = preceded(multispace0, take_while1(is_in_word));
    alt((quoted.map(Word::Quoted), bare.map(Word::Bare))).parse(text)
}

fn comparison(text: &str) -> Parsed<'_, Written<'_>> {
    let operator = |sign, accepted: &'static [Ordering]| value(accepted, tag(sign));
    let operators = alt((
        operator("==", &[Equal]),
        operator("!=", &[Less, Greater]),
        operator("<=", &[Less, Equal]),
        operator(">=", &[Greater, Equal]),
        operator("<", &[Less]),
        operator(">", &[Greater]),
    ));
    (word, preceded(multispace0, operators), word).parse(text)
}

fn refuse<T>(problem: impl Into<String>, help: impl Into<String>) -> Result<T, StatementError> {
    Err(StatementError { problem: problem.into(), help: help.into() })
}

pub(super) fn statement(text: &str) -> Result<Statement, StatementError> {
    if text.len() > MAX_BYTES {
        return refuse(format!("a statement is limited to {MAX_BYTES} bytes"), "split it");
    }
    let joint = alt((value(false, keyword("AND")), value(true, keyword("OR"))));
    let mut grammar = (
        preceded(keyword("IF"), comparison),
        many0((joint, cut(comparison))),
        opt(preceded(keyword("FOR"), cut(preceded(multispace0, seconds)))),
        terminated(preceded(keyword("THEN"), quoted), (multispace0, eof)),
    );
    let (first, rest, seconds, action) = match grammar.parse(text) {
        Ok((_, parts)) => parts,
        Err(nom::Err::Error(at) | nom::Err::Failure(at)) if !at.input.trim().is_empty() => {
            return refuse(format!("cannot understand {}", quote(at.input.trim())), FORM);
        }
        Err(_) => return refuse("the statement ends too soon", FORM),
    };
    let any = rest.first().is_some_and(|(any, _)| *any);
    if rest.iter().any(|(other, _)| *other != any) {
        return refuse("`AND` and `OR` cannot be mixed", "write one statement for each `OR`");
    }
    let Some(action) = PlanAction::from_word(action) else {
        return refuse(
            format!("{} is no action", quote(action)),
            advice(action, PlanAction::words()),
        );
    };
    let comparisons = [first].into_iter().chain(rest.into_iter().map(|(_, it)| it));
    Ok(Statement {
        text: text.split_whitespace().collect::<Vec<_>>().join(" "),
        comparisons: comparisons.map(check).collect::<Result<_, _>>()?,
        any,
        duration: Duration::from_secs(seconds.unwrap_or(0).max(MIN_SECONDS).into()),
        action,
    })
}

fn operand(word: Word<'_>) -> Result<Operand, StatementError> {
    let bare = match word {
        Word::Quoted(text) if text.contains(char::is_whitespace) => {
            return refuse(
                format!("{} has a space in it", quote(text)),
                "no name or state has one",
            );
        }
        Word::Quoted(text) => return Ok(Operand::Literal(Value::Text(text.to_owned()))),
        Word::Bare(bare) => bare,
    };
    #[expect(clippy::cast_possible_truncation, reason = "it saturates, and is only compared")]
    let decimal = |number: f64| Value::Decimal((number * 1e9) as i128);
    let literal = (bare.parse().ok().map(Value::Integer))
        .or_else(|| bare.parse().ok().map(Value::Boolean))
        .or_else(|| bare.parse().ok().filter(|it: &f64| it.is_finite()).map(decimal));
    let variable = || VARIABLES.iter().position(|it| it.0 == bare).map(Operand::Variable);
    match literal.map(Operand::Literal).or_else(variable) {
        Some(operand) => Ok(operand),
        None if bare.contains('.') => {
            let names = VARIABLES.iter().map(|it| it.0);
            refuse(format!("{} is no variable", quote(bare)), advice(bare, names))
        }
        None => refuse(format!("{} is no variable", quote(bare)), "put text in single quotes"),
    }
}

fn check((left, accepted, right): Written<'_>) -> Result<Comparison, StatementError> {
    let (left, right) = (operand(left)?, operand(right)?);
    let samples = [&left, &right].map(|it| it.value(&Facts::default()));
    if discriminant(&samples[0]) != discriminant(&samples[1]) {
        let [left, right] = samples.each_ref().map(type_name);
        return refuse(format!("cannot compare {left} with {right}"), "give both sides one type");
    }
    if matches!(samples[0], Value::Boolean(_)) && !matches!(accepted, [Equal] | [Less, Greater]) {
        return refuse("booleans have no order", "use `==` or `!=`");
    }
    if let (Operand::Variable(index), Operand::Literal(Value::Text(text)))
    | (Operand::Literal(Value::Text(text)), Operand::Variable(index)) = (&left, &right)
        && let (name, _, known @ [_, ..]) = VARIABLES[*index]
        && !known.contains(&text.as_str())
    {
        let help = advice(text, known.iter().copied());
        return refuse(format!("`{name}` is never {}", quote(text)), help);
    }
    Ok(Comparison { left, accepted, right })
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "a whole number",
        Value::Decimal(_) => "a decimal number",
        Value::Text(_) => "text",
        Value::Boolean(_) => "a boolean",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_mean_what_they_say() {
        let facts = Facts { state: "running".into(), memory: 512, ..Facts::default() };
        for (condition, expected) in [
            ("instance.memory >= 512", true),
            ("instance.memory<512", false),
            ("-1 < unit.count AND instance.state != 'stopped'", true),
            ("instance.memory == 512 and 1.5 > 2.25", false),
            ("true == false OR 'running' == instance.state OR 1 > 2", true),
        ] {
            let parsed = statement(&format!(" IF {condition}\n  FOR 3 THEN 'Stop' ")).unwrap();
            assert_eq!(
                (parsed.holds(&facts), parsed.duration.as_secs()),
                (expected, 10),
                "{parsed}"
            );
            assert_eq!(statement(&parsed.text), Ok(parsed));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, problem) in [
            ("IF instance.memroy > 1 THEN 'stop'", "`instance.memroy` is no variable"),
            ("IF instance.memory > 1.5 THEN 'stop'", "a whole number with a decimal number"),
            ("IF instance.state == stopped THEN 'stop'", "`stopped` is no variable"),
            ("IF instance.state == 'stoped' THEN 'stop'", "is never `stoped`"),
            ("IF true > false THEN 'stop'", "no order"),
            ("IF 1 > 2 AND 1 > 2 OR 1 > 2 THEN 'stop'", "cannot be mixed"),
            ("IF 1 > 2 THEN 'reboot'", "`reboot` is no action"),
            ("IF 1 = 2 THEN 'stop'", "cannot understand `= 2"),
            ("IF 1 > 2 FOR 5m THEN 'stop'", "cannot understand `m THEN"),
            ("IF 1 > 2 THEN 'stop' please", "cannot understand `please`"),
            ("IF 1 > 2 THEN", "ends too soon"),
        ] {
            let error = statement(text).unwrap_err();
            assert!(error.problem.contains(problem), "{text}: {error}");
        }
    }
}
