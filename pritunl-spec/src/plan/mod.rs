//! The plan language: `IF instance.last_heartbeat > 60 FOR 15 THEN 'restart'`.

mod grammar;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;

/// One rule of a plan, parsed and type-checked.
///
/// ```
/// use pritunl_spec::{Facts, PlanAction, Statement};
///
/// let statement: Statement = "IF instance.state == 'stopped' FOR 30 THEN 'start'".parse()?;
/// let mut facts = Facts::default();
/// facts.state = "stopped".to_owned();
/// assert!(statement.holds(&facts));
/// assert_eq!((statement.action(), statement.duration().as_secs()), (PlanAction::Start, 30));
/// assert!("IF instance.memory > 'lots' THEN 'stop'".parse::<Statement>().is_err());
/// # Ok::<(), pritunl_spec::StatementError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Statement {
    text: String,
    comparisons: Vec<Comparison>,
    /// They are joined by `OR`, and not by `AND`.
    any: bool,
    duration: Duration,
    action: PlanAction,
}

keywords! {
    /// What a statement does to a deployment.
    PlanAction {
        /// Boots it, if it is stopped.
        Start = "start",
        /// Stops it, until it is started or rebooted.
        Stop = "stop",
        /// Reboots it.
        Restart = "restart",
        /// Destroys it. Its unit then gets another.
        Destroy = "destroy",
    }
}

/// What a statement can ask of a deployment. Each field is the variable of that name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// `unit.name` and `instance.name`.
    pub name: String,
    /// `unit.count`.
    pub count: u32,
    /// `starting`, `running`, `stopped` or `failed`.
    pub state: String,
    /// What is wanted of it: `start` or `stop`.
    pub action: String,
    /// Its processors.
    pub processors: u32,
    /// Its memory in MiB.
    pub memory: u32,
    /// Seconds since the guest last answered.
    pub last_heartbeat: u32,
    /// Seconds since its node last looked at it.
    pub last_timestamp: u32,
}

/// Why some text is not a statement.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
#[non_exhaustive]
pub struct StatementError {
    /// What is wrong.
    pub problem: String,
    /// What to write instead.
    pub help: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Comparison {
    left: Operand,
    /// The orderings of left to right for which it is true.
    accepted: &'static [Ordering],
    right: Operand,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Operand {
    Literal(Value),
    /// An index into [`VARIABLES`].
    Variable(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Integer(i64),
    /// In billionths. No variable is one.
    Decimal(i128),
    Text(String),
    Boolean(bool),
}

/// A name, how to read it, and its values if they are few.
type Variable = (&'static str, fn(&Facts) -> Value, &'static [&'static str]);

const VARIABLES: [Variable; 9] = [
    ("unit.name", |it| Value::Text(it.name.clone()), &[]),
    ("unit.count", |it| Value::Integer(it.count.into()), &[]),
    ("instance.name", |it| Value::Text(it.name.clone()), &[]),
    (
        "instance.state",
        |it| Value::Text(it.state.clone()),
        &["provisioning", "starting", "running", "stopped", "failed", "updating"],
    ),
    (
        "instance.action",
        |it| Value::Text(it.action.clone()),
        &["start", "stop", "restart", "cleanup", "destroy"],
    ),
    ("instance.processors", |it| Value::Integer(it.processors.into()), &[]),
    ("instance.memory", |it| Value::Integer(it.memory.into()), &[]),
    ("instance.last_heartbeat", |it| Value::Integer(it.last_heartbeat.into()), &[]),
    ("instance.last_timestamp", |it| Value::Integer(it.last_timestamp.into()), &[]),
];

impl Operand {
    fn value(&self, facts: &Facts) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Variable(index) => VARIABLES[*index].1(facts),
        }
    }
}

impl Statement {
    /// Whether its condition is true.
    pub fn holds(&self, facts: &Facts) -> bool {
        let is_true = |it: &Comparison| {
            it.accepted.contains(&it.left.value(facts).cmp(&it.right.value(facts)))
        };
        let mut comparisons = self.comparisons.iter();
        if self.any { comparisons.any(is_true) } else { comparisons.all(is_true) }
    }

    /// How long the condition must hold: its `FOR`, and at least 10 s.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// What then happens.
    pub fn action(&self) -> PlanAction {
        self.action
    }
}

impl FromStr for Statement {
    type Err = StatementError;

    fn from_str(text: &str) -> Result<Self, StatementError> {
        grammar::statement(text)
    }
}

impl TryFrom<String> for Statement {
    type Error = StatementError;

    fn try_from(text: String) -> Result<Self, StatementError> {
        text.parse()
    }
}

impl From<Statement> for String {
    fn from(statement: Statement) -> Self {
        statement.text
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
