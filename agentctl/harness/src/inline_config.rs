//! Adds agentctl's settings to a CLI's config where that is a JSON object in a variable, so that
//! the user's own value of the variable still applies.

use agentctl_journal::internal::{Failure, FailureCode};
use serde_json::{Map, Value};

use crate::protocol::{Invocation, Variables};

impl Invocation {
    /// Adds the members of the JSON object `more` to the variable `name`.
    pub(crate) fn add_config(&mut self, name: &str, more: &str) -> Result<(), Failure> {
        match self.env.iter_mut().find(|(known, _)| known == name) {
            Some((_, config)) => {
                *config = merged(config.clone().into(), more)
                    .map_err(|cause| Failure::new(FailureCode::SpawnFailed, cause))?;
            }
            None => self.env.push((name.into(), more.into())),
        }
        Ok(())
    }

    /// Merges each JSON object among its variables into the value that the CLI would otherwise
    /// have inherited.
    pub fn merge_inherited(&mut self, variables: Variables<'_>) -> Result<(), Failure> {
        for (name, ours) in &mut self.env {
            let theirs = variables(name).unwrap_or_default().into_encoded_bytes();
            if ours.starts_with('{') && !theirs.trim_ascii().is_empty() {
                *ours = merged(theirs, ours).map_err(|cause| {
                    let message = format!(
                        "{name} is not a JSON object, so the rules for --access cannot be added to \
                         it ({cause}). Correct it or unset it"
                    );
                    Failure::new(FailureCode::SpawnFailed, message)
                })?;
            }
        }
        Ok(())
    }
}

/// An error never quotes `theirs`, which may hold a key.
fn merged(mut theirs: Vec<u8>, ours: &str) -> Result<String, String> {
    json_strip_comments::strip_slice(&mut theirs).map_err(|error| error.to_string())?;
    let theirs = theirs.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&theirs);
    let mut config: Value = serde_json::from_slice(theirs).map_err(|error| error.to_string())?;
    let members = config.as_object_mut().ok_or("it is another kind of value")?;
    merge(members, serde_json::from_str(ours).map_err(|error| error.to_string())?);
    Ok(config.to_string())
}

/// Our members go last, because the last rule that matches is the one that applies.
fn merge(theirs: &mut Map<String, Value>, ours: Map<String, Value>) {
    for (key, value) in ours {
        let value = match (theirs.shift_remove(&key), value) {
            (Some(earlier), Value::Object(more)) => {
                let mut members = match earlier {
                    Value::Object(members) => members,
                    // A single rule, such as `"permission": "ask"`, is short for one about everything.
                    rule @ Value::String(_) => Map::from_iter([("*".into(), rule)]),
                    _ => Map::new(),
                };
                merge(&mut members, more);
                Value::Object(members)
            }
            (_, value) => value,
        };
        theirs.insert(key, value);
    }
}
