//! Holds every document that a test receives to the published schemas.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use jsonschema::Validator;
use serde_json::Value;

/// The commands whose result is one execution.
const SHOW_AN_EXECUTION: &[&str] =
    &["run", "delegate", "continue", "steer", "dispatch", "await", "await-any", "result", "status"];

pub fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

pub fn schema_path(name: &str) -> PathBuf {
    repository().join(format!("schemas/{name}.schema.json"))
}

/// One string field of every object in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let list = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    list.iter().map(|item| item[field].as_str().unwrap().into()).collect()
}

/// Why `document` does not fit the schema `name`; empty if it does.
pub fn violations(name: &str, document: &Value) -> Vec<String> {
    static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> =
        LazyLock::new(Mutex::default);
    let mut validators = VALIDATORS.lock().unwrap_or_else(PoisonError::into_inner);
    let validator = Arc::clone(validators.entry(name.into()).or_insert_with(|| {
        let schema =
            std::fs::read(schema_path(name)).unwrap_or_else(|_| panic!("no schema {name}"));
        Arc::new(jsonschema::validator_for(&serde_json::from_slice(&schema).unwrap()).unwrap())
    }));
    drop(validators);
    validator
        .iter_errors(document)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect()
}

#[track_caller]
pub fn check(name: &str, document: &Value) {
    let violations = violations(name, document);
    assert!(violations.is_empty(), "not a valid {name}: {violations:#?}\n{document:#}");
}

#[track_caller]
pub(super) fn check_envelope(args: &[String], envelope: &Value, exit_code: i32) {
    if envelope["ok"] == true {
        // A collector may be killed between printing and acknowledging.
        assert!(exit_code <= 0, "a success exited {exit_code}");
        check("success", envelope);
        check(&result_schema(args, &envelope["result"]), &envelope["result"]);
        return;
    }
    check("error", envelope);
    assert!(exit_code < 0 || envelope["error"]["exit_code"] == exit_code, "{envelope:#}");
    let details = &envelope["error"]["details"];
    if details.get("origin_host_id").is_some() {
        check("execution", details);
    } else if details.get("pending").is_some() {
        check("await-children-result", details);
    }
}

/// `NAME-SUBCOMMAND-result` or `NAME-result`, for the first word that names a command.
fn result_schema(args: &[String], result: &Value) -> String {
    let has = |flag| args.iter().take_while(|&arg| arg != "--").any(|arg| arg == flag);
    for (place, word) in args.iter().enumerate() {
        if SHOW_AN_EXECUTION.contains(&word.as_str()) {
            return match () {
                () if has("--plan") => "launch-plan",
                () if result.get("pending").is_some() => "await-children-result",
                () => "execution",
            }
            .into();
        }
        let ids = args.iter().filter(|it| it.starts_with("exec-") || it.starts_with("name:"));
        let is_many = has("--label") || has("--plan") || has("--children") || ids.count() > 1;
        if word == "cancel" && is_many {
            return "cancel-many-result".into();
        }
        let with_subcommand = args.get(place + 1).map(|next| format!("{word}-{next}-result"));
        let mut names = with_subcommand.into_iter().chain([format!("{word}-result")]);
        if let Some(name) = names.find(|name| schema_path(name).exists()) {
            return name;
        }
    }
    panic!("no schema describes the result of {args:?}");
}
