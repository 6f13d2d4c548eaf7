//! A YAML value with `{{ expressions }}` in it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Outcome;
use super::evaluate::Evaluator;
use super::expression::{self, Expression};
use super::token::Tokens;
use super::value::{show, whole};

/// Its text and its expressions, in order.
pub(crate) struct Slot(Vec<Expression>);

impl Slot {
    pub(crate) fn parse(mut text: &str) -> Outcome<Self> {
        let literal = |text: &str| (!text.is_empty()).then(|| Expression::Literal(text.into()));
        let mut parts = Vec::new();
        while let Some((before, inside)) = text.split_once("{{") {
            let (mut tokens, after) = Tokens::read(inside, Some("}}"))?;
            parts.extend(literal(before));
            parts.push(expression::parse(&mut tokens)?);
            tokens.finish()?;
            text = after;
        }
        parts.extend(literal(text));
        Ok(Self(parts))
    }

    pub(crate) fn variables(&self) -> BTreeSet<&str> {
        let (mut names, mut unseen) = (BTreeSet::new(), Vec::from_iter(&self.0));
        while let Some(expression) = unseen.pop() {
            match expression {
                Expression::Literal(_) => {}
                Expression::Variable(name) => drop(names.insert(name.as_str())),
                Expression::Not(inner) => unseen.push(inner),
                Expression::List(parts) | Expression::Call(_, parts) => unseen.extend(parts),
                Expression::Binary(_, parts) => unseen.extend(&**parts),
                Expression::Choice(parts) => unseen.extend(&**parts),
            }
        }
        names
    }

    /// A lone expression keeps its type. Several parts make text, or `None` if one has no value.
    pub(crate) fn value(
        &self,
        variables: &BTreeMap<&str, &Value>,
        budget: &Cell<usize>,
    ) -> Outcome<Option<Value>> {
        let mut evaluator = Evaluator::new(variables.iter().map(|(name, it)| (*name, *it)));
        evaluator.budget = budget.take();
        let parts = evaluator.all(&self.0)?;
        budget.set(evaluator.budget);
        Ok(match &parts[..] {
            // Arithmetic is in floats, and `count: 3.0` is not what anyone wrote.
            [only] if only.as_f64().is_some_and(|it| it.fract() == 0.0) && only.is_f64() => {
                Some(whole(only).map_or(only.as_ref().clone(), Value::from))
            }
            [only] => Some(only.as_ref().clone()),
            _ if parts.iter().any(|it| it.is_null()) => None,
            _ => Some(String::from_iter(parts.iter().map(|it| show(it))).into()),
        })
    }
}
