//! From the values that are given to those that an appliance gets.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::{Appliance, Cloud, Parameter};
use crate::MAX_PARAMETER_BYTES;
use crate::suggest::{nearest, quote};

/// Parameters' values by name. Some may be secret.
pub type Values = BTreeMap<String, Value>;

/// All that is wrong with some values. It repeats none of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ParameterErrors {
    /// By name, the rest of a sentence that starts with it: `must be at least 1`.
    pub problems: BTreeMap<String, String>,
}

impl fmt::Display for ParameterErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.problems.iter().map(|(name, it)| format!("{} {it}", quote(name)));
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

impl Appliance {
    /// Fills in defaults, and converts and checks each value. `previous` is empty at first.
    ///
    /// `given` is the whole set: what it leaves out goes back to its default. An optional parameter
    /// that has none keeps its previous value.
    pub fn settle(
        &self,
        given: &Values,
        previous: &Values,
        cloud: &dyn Cloud,
    ) -> Result<Values, ParameterErrors> {
        let (mut values, mut problems) = (Values::new(), BTreeMap::new());
        let names = || self.parameters.iter().map(|it| it.name.as_str());
        for unknown in given.keys().filter(|name| names().all(|it| it != *name)) {
            let advice = nearest(unknown, names()).map(|it| format!("; did you mean `{it}`?"));
            let problem = format!("is not a parameter{}", advice.unwrap_or_default());
            problems.insert(unknown.clone(), problem);
        }
        for parameter in &self.parameters {
            let name = parameter.name.clone();
            match parameter.settle(given.get(&name), previous.get(&name), cloud) {
                Ok(value) => values.extend(value.map(|it| (name, it))),
                Err(problem) => problems.extend([(name, problem)]),
            }
        }
        if problems.is_empty() { Ok(values) } else { Err(ParameterErrors { problems }) }
    }
}

impl Parameter {
    /// Whether it could have this for its first value.
    pub fn admits(&self, value: &Value, cloud: &dyn Cloud) -> bool {
        self.settle(Some(value), None, cloud).is_ok()
    }

    fn settle(
        &self,
        given: Option<&Value>,
        previous: Option<&Value>,
        cloud: &dyn Cloud,
    ) -> Result<Option<Value>, String> {
        let Some(value) = given.filter(|it| !it.is_null()).or(self.default.as_ref()) else {
            return if self.required { Err("is required".into()) } else { Ok(previous.cloned()) };
        };
        if value.to_string().len() > MAX_PARAMETER_BYTES {
            return Err(format!("is longer than {MAX_PARAMETER_BYTES} bytes"));
        }
        let value = self.accepts.admit(value, previous, Some(cloud))?;
        if self.immutable && previous.is_some_and(|it| *it != value) {
            return Err("cannot be changed once it is set".into());
        }
        Ok(Some(value))
    }
}
