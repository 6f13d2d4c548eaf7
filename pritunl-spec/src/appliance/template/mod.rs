//! The part of Nunjucks that usage texts need.
//!
//! The Jinja crates can limit steps but not memory, and forty steps can double a string forty times.
//! Here each step is charged for the size of what it touches.

mod evaluate;
mod expression;
mod filters;
mod slot;
mod statement;
mod token;
mod value;

use serde_json::Value;

pub(crate) use self::evaluate::BUDGET;
use self::evaluate::Evaluator;
use self::expression::Expression;
pub(crate) use self::slot::Slot;
use self::statement::Statement;
use self::token::Tokens;
use super::Values;

/// How deep blocks, and the parts of an expression, may nest.
const MAX_DEPTH: usize = 32;

/// Why a usage text or a service's `when` cannot be read or worked out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the template: {problem}")]
#[non_exhaustive]
pub struct TemplateError {
    /// From 1, within the template.
    pub line: usize,
    /// What is wrong.
    pub problem: String,
}

type Outcome<T> = Result<T, String>;

fn at(line: usize) -> impl Fn(String) -> TemplateError {
    move |problem| TemplateError { line, problem }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template(Vec<Statement>);

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self, TemplateError> {
        statement::parse(text).map(Self)
    }

    pub(super) fn render(&self, cluster: &Value) -> Result<String, TemplateError> {
        let mut output = String::new();
        Evaluator::new([("cluster", cluster)]).run(&self.0, &mut output)?;
        Ok(output)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Condition(Expression);

impl Condition {
    /// With or without `{{ }}` around it.
    pub(crate) fn parse(text: &str) -> Outcome<Self> {
        let bare = text.strip_prefix("{{").and_then(|it| it.strip_suffix("}}")).unwrap_or(text);
        let (mut tokens, _) = Tokens::read(bare, None)?;
        let condition = expression::parse(&mut tokens)?;
        tokens.finish().map(|()| Self(condition))
    }

    pub(super) fn holds(&self, values: &Values) -> Result<bool, TemplateError> {
        let variables = values.iter().map(|(name, value)| (name.as_str(), value));
        Evaluator::new(variables).holds(&self.0).map_err(at(1))
    }
}
