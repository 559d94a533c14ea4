//! A tool's parameters, and the arguments that a call gives for them.

use std::fmt::Display;
use std::str::FromStr;

use agentctl_harness::{DIRECTORY_ARGUMENT, VARIABLES_ARGUMENT};
use agentctl_runtime::documents::Problem;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Hooks and plugins add these to a call. They are not listed, since a model has no use for them.
const ADDED: [&str; 4] = ["session", "subagent", DIRECTORY_ARGUMENT, VARIABLES_ARGUMENT];

#[derive(Debug, Clone, Copy)]
pub(super) struct Parameter {
    pub name: &'static str,
    kind: Kind,
    pub is_required: bool,
    /// What its name and its tool's description leave unsaid.
    meaning: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    Text,
    Duration,
    Texts,
    Count,
    Switch,
}

#[derive(Debug)]
pub(super) struct Arguments<'a>(&'a Map<String, Value>);

impl Kind {
    pub(super) const fn optional(self, name: &'static str) -> Parameter {
        Parameter { name, kind: self, is_required: false, meaning: None }
    }

    pub(super) const fn required(self, name: &'static str) -> Parameter {
        Parameter { name, kind: self, is_required: true, meaning: None }
    }
}

impl Parameter {
    pub(super) const fn means(self, meaning: &'static str) -> Self {
        Self { meaning: Some(meaning), ..self }
    }

    pub(super) fn schema(self) -> Value {
        let mut schema = match self.kind {
            Kind::Text | Kind::Duration => json!({"type": "string"}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Count => json!({"type": "integer"}),
            Kind::Switch => json!({"type": "boolean"}),
        };
        if let Some(meaning) = self.meaning {
            schema["description"] = meaning.into();
        }
        schema
    }

    fn check(self, given: Option<&Value>) -> Result<(), Problem> {
        // Some models fill in every parameter, with null for those that they do not want.
        let Some(value) = given.filter(|value| !value.is_null()) else {
            return if self.is_required {
                Err(invalid(self.name, "it is missing"))
            } else {
                Ok(())
            };
        };
        let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.contains('\0'));
        let (fits, expected) = match self.kind {
            Kind::Text => (is_text(value), "a string with no NUL"),
            Kind::Duration => (is_text(value), "a string with a unit, such as \"90s\""),
            Kind::Texts => (
                value.as_array().is_some_and(|all| all.iter().all(is_text)),
                "a list of strings with no NUL",
            ),
            Kind::Count => (value.is_u64(), "a whole number, 0 or more"),
            Kind::Switch => (value.is_boolean(), "true or false"),
        };
        if fits { Ok(()) } else { Err(invalid(self.name, format!("expected {expected}"))) }
    }
}

impl<'a> Arguments<'a> {
    pub(super) fn check(
        tool: &str,
        groups: &[&[Parameter]],
        given: &'a Map<String, Value>,
    ) -> Result<Self, Problem> {
        let parameters = groups.concat();
        let names: Vec<_> = parameters.iter().map(|parameter| parameter.name).collect();
        let is_unknown = |name: &&str| !names.contains(name) && !ADDED.contains(name);
        if let Some(unknown) = given.keys().map(String::as_str).find(is_unknown) {
            let known = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
            return Err(invalid(&format!("{unknown:.80}"), format!("{tool} takes {known}")));
        }
        parameters.iter().try_for_each(|parameter| parameter.check(given.get(parameter.name)))?;
        Ok(Self(given))
    }

    /// An empty string counts as absent.
    pub(super) fn text(&self, name: &str) -> Option<&'a str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn texts(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    pub(super) fn count(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64()
    }

    pub(super) fn switch(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    pub(super) fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Problem> {
        self.text(name).map(parse).transpose().map_err(|why| invalid(name, why))
    }

    /// Fills the fields of `T` from the arguments of the same names. Numbers become text, which is
    /// what the parser of the corresponding flag takes.
    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let given = self.0.iter().filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) if text.is_empty() => None,
            Value::Number(number) => Some((name.clone(), number.to_string().into())),
            _ => Some((name.clone(), value.clone())),
        });
        serde_path_to_error::deserialize(Value::Object(given.collect()))
            .map_err(|error| invalid(&error.path().to_string(), error.inner()))
    }

    pub(super) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Problem> {
        self.parsed(name, T::from_str)?.ok_or_else(|| invalid(name, "it is empty"))
    }
}

pub(super) fn invalid(name: &str, why: impl Display) -> Problem {
    Problem::usage("invalid_arguments", format!("the argument `{name}` is wrong: {why}"))
}
