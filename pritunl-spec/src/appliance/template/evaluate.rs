//! Runs a template on a budget.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::expression::{Expression, Operator};
use super::statement::{Action, Statement};
use super::value::{is_true, member, operate, show, weight};
use super::{Outcome, TemplateError, at};

/// In bytes read or made. A step costs at least the size of a value.
pub(crate) const BUDGET: usize = 16 * 1024 * 1024;
const MAX_OUTPUT_BYTES: usize = 256 * 1024;

pub(super) struct Evaluator<'a> {
    variables: HashMap<&'a str, Cow<'a, Value>>,
    pub(super) budget: usize,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(variables: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Self {
        let variables = variables.into_iter().map(|(name, it)| (name, Cow::Borrowed(it))).collect();
        Self { variables, budget: BUDGET }
    }

    fn pay(&mut self, cost: usize) -> Outcome<()> {
        self.budget = self.budget.checked_sub(cost).ok_or("it takes too much work")?;
        Ok(())
    }

    pub(super) fn run(
        &mut self,
        body: &'a [Statement],
        output: &mut String,
    ) -> Result<(), TemplateError> {
        for Statement { line, action } in body {
            let at = at(*line);
            match action {
                Action::Print(value) => {
                    output.push_str(&show(&*self.paid_for(value).map_err(&at)?));
                    if output.len() > MAX_OUTPUT_BYTES {
                        return Err(at(format!("it prints more than {MAX_OUTPUT_BYTES} bytes")));
                    }
                }
                Action::Set(name, value) => {
                    let value = self.value(value).map_err(&at)?;
                    self.pay(name.len()).map_err(&at)?;
                    self.variables.insert(name, value);
                }
                Action::If(branches) => {
                    for (condition, body) in branches {
                        if self.holds(condition).map_err(&at)? {
                            self.run(body, output)?;
                            break;
                        }
                    }
                }
                Action::For { names, items, body, otherwise } => {
                    let rounds = rounds(&*self.paid_for(items).map_err(&at)?);
                    if rounds.is_empty() {
                        self.run(otherwise, output)?;
                    }
                    self.repeat(*line, names, rounds, body, output)?;
                }
            }
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        line: usize,
        names: &'a [String],
        rounds: Vec<[Value; 2]>,
        body: &'a [Statement],
        output: &mut String,
    ) -> Result<(), TemplateError> {
        let names = Vec::from_iter(["loop"].into_iter().chain(names.iter().map(String::as_str)));
        let cost = names.iter().map(|it| it.len()).sum();
        self.pay(cost).map_err(at(line))?;
        let outer = Vec::from_iter(names.iter().map(|name| self.variables.remove_entry(name)));
        let length = rounds.len();
        for (index, values) in rounds.into_iter().enumerate() {
            let place = json!({
                "index": index + 1, "index0": index, "length": length,
                "first": index == 0, "last": index + 1 == length,
            });
            self.pay(cost + weight(&place)).map_err(at(line))?;
            let values = [place].into_iter().chain(values).map(Cow::Owned);
            self.variables.extend(names.iter().copied().zip(values));
            self.run(body, output)?;
        }
        for name in names {
            self.variables.remove(name);
        }
        self.variables.extend(outer.into_iter().flatten());
        Ok(())
    }

    pub(super) fn holds(&mut self, condition: &'a Expression) -> Outcome<bool> {
        self.paid_for(condition).map(|it| is_true(&it))
    }

    /// A value that is about to be read through.
    fn paid_for(&mut self, expression: &'a Expression) -> Outcome<Cow<'a, Value>> {
        let value = self.value(expression)?;
        self.pay(weight(&value)).map(|()| value)
    }

    pub(super) fn all(&mut self, expressions: &'a [Expression]) -> Outcome<Vec<Cow<'a, Value>>> {
        expressions.iter().map(|it| self.paid_for(it)).collect()
    }

    fn value(&mut self, expression: &'a Expression) -> Outcome<Cow<'a, Value>> {
        let value = match expression {
            Expression::Literal(value) => Cow::Borrowed(value),
            Expression::Variable(name) => {
                self.pay(name.len())?;
                self.variables.get(name.as_str()).cloned().unwrap_or_default()
            }
            Expression::List(items) => {
                let items = self.all(items)?;
                // Otherwise a loop could nest lists until the stack ran out.
                if items.iter().any(|it| it.is_array()) {
                    return Err("a list cannot be written inside a list".into());
                }
                Cow::Owned(items.into_iter().map(Cow::into_owned).collect())
            }
            Expression::Not(inner) => Cow::Owned((!self.holds(inner)?).into()),
            Expression::Choice(parts) => {
                let [condition, yes, no] = &**parts;
                let chosen = if self.holds(condition)? { yes } else { no };
                self.value(chosen)?
            }
            Expression::Binary(operator, sides) => self.binary(*operator, sides)?,
            Expression::Call(filter, arguments) => {
                let arguments = self.all(arguments)?;
                let arguments = Vec::from_iter(arguments.iter().map(Cow::as_ref));
                self.pay(filter.growth(&arguments))?;
                Cow::Owned(filter.apply(&arguments)?)
            }
        };
        let cost = if let Cow::Owned(made) = &value { weight(made) } else { size_of::<Value>() };
        self.pay(cost).map(|()| value)
    }

    fn binary(
        &mut self,
        operator: Operator,
        sides: &'a [Expression; 2],
    ) -> Outcome<Cow<'a, Value>> {
        let (left, right) = (self.value(&sides[0])?, self.paid_for(&sides[1])?);
        // A path into `cluster` copies nothing.
        if let (Operator::Member, Cow::Borrowed(parent @ Value::Object(_))) = (operator, &left) {
            return Ok(member(parent, &right).map(Cow::Borrowed).unwrap_or_default());
        }
        self.pay(weight(&left))?;
        Ok(Cow::Owned(operate(operator, &left, &right)))
    }
}

/// The values of a loop's one or two names: a list's item, or a mapping's key and value.
fn rounds(items: &Value) -> Vec<[Value; 2]> {
    match items {
        Value::Array(items) => items.iter().map(|it| [it.clone(), Value::Null]).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, it)| [key.as_str().into(), it.clone()]).collect()
        }
        _ => Vec::new(),
    }
}
