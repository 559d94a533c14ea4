//! agentctl's entry among a CLI's MCP servers.

use std::path::Path;

use agentctl_harness::{McpClient, RAISED_CALL_LIMIT, Registry, server_arguments};
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::{Value, json};

use super::codex_config;
use super::footprint::Footprint;
use super::json_text::{JsonText, Step};

/// The command line of the server that is called agentctl, whichever program that runs.
pub(super) fn find(client: &McpClient, text: &str) -> Result<Option<Vec<String>>, String> {
    Ok(match client.registry {
        Registry::CodexConfig => codex_config::command(text)?,
        Registry::Json { key, .. } => {
            let entry = JsonText::parse(text)?.get(&[Step::Key(key), Step::Key(OWN_NAME)])?;
            entry.map(|entry| [words(&entry["command"]), words(&entry["args"])].concat())
        }
    })
}

/// The command line with which the CLI starts the server, if its entry is one that setup may edit.
pub(super) fn command(
    client: &McpClient,
    text: &str,
    program: &str,
) -> Result<Option<Vec<String>>, String> {
    let found = find(client, text)?;
    match found.as_deref() {
        Some([first, rest @ ..])
            if (first == program || Path::new(first).ends_with(OWN_NAME))
                && rest.iter().any(|word| word == "mcp") =>
        {
            Ok(found)
        }
        Some(_) => Err(format!("its server \"{OWN_NAME}\" runs another program")),
        None => Ok(None),
    }
}

/// Adds the entry, or removes it if it is not `wanted`. Of an entry that is there, only the program
/// is replaced, to keep whatever the user has added.
pub(super) fn edit(
    client: &McpClient,
    text: &str,
    program: &str,
    wanted: bool,
    footprint: &mut Footprint,
) -> Result<String, String> {
    let present = command(client, text, program)?;
    let Registry::Json { key, options, .. } = client.registry else {
        return match (present, wanted) {
            (None, true) => codex_config::add(text, program),
            (Some(_), true) => codex_config::set_program(text, program),
            (Some(_), false) => codex_config::remove(text),
            (None, false) => Ok(text.into()),
        };
    };
    let mut settings = JsonText::parse(text)?;
    let ours = [Step::Key(key), Step::Key(OWN_NAME)];
    match (present, wanted) {
        (None, true) => {
            let entry = entry(client, options, program)?;
            footprint.add(&mut settings, &[key], Some(OWN_NAME), entry)?;
        }
        (Some(_), true) => {
            let mut path = [&ours[..], &[Step::Key("command")]].concat();
            path.extend(
                settings.get(&path)?.is_some_and(|it| it.is_array()).then_some(Step::Index(0)),
            );
            settings.replace(&path, &json!(program))?;
        }
        (Some(_), false) => footprint.remove(&mut settings, &[key], Step::Key(OWN_NAME))?,
        (None, false) => {}
    }
    Ok(settings.into_text())
}

fn entry(client: &McpClient, options: &str, program: &str) -> Result<Value, String> {
    let mut entry: Value = options.parse().map_err(|error| format!("{error}"))?;
    let arguments = server_arguments(client.raises_limit);
    if entry["command"].is_array() {
        entry["command"] = json!([vec![program.into()], arguments].concat());
    } else {
        entry["command"] = json!(program);
        entry["args"] = json!(arguments);
    }
    if client.raises_limit {
        entry["timeout"] = json!(RAISED_CALL_LIMIT.as_secs() * 1000);
    }
    Ok(entry)
}

fn words(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(Into::into).collect()
}
