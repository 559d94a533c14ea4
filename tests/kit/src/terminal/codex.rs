//! What Codex needs before its terminal UI starts: trust, and perhaps its daemon.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use super::{Launcher, PATIENCE};
use crate::RealCli;

/// Records what Codex does when the user trusts the directory and approves every hook.
pub(super) fn trust_directory_and_hooks(launcher: &Launcher) {
    let file = launcher.home.join(".codex/config.toml");
    let mut config = fs::read_to_string(&file).expect("read Codex's settings");
    let mut tables =
        vec![(format!("[projects.{:?}]", launcher.directory), r#"trust_level = "trusted""#.into())];
    if launcher.home.join(".codex/hooks.json").exists() {
        tables.extend(list_hooks(launcher).iter().map(|hook| {
            let heading = format!("[hooks.state.{}]", hook["key"]);
            (heading, format!("trusted_hash = {}", hook["currentHash"]))
        }));
    }
    for (heading, setting) in tables {
        // TOML forbids a table twice, and an earlier terminal may have added this one.
        if !config.contains(&heading) {
            config += &format!("\n{heading}\n{setting}\n");
        }
    }
    fs::write(file, config).expect("write Codex's settings");
}

/// Asks Codex itself, because a hook's hash covers every setting that the hook has.
fn list_hooks(launcher: &Launcher) -> Vec<Value> {
    let mut command = launcher.command(RealCli::Codex);
    command.arg("app-server").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().expect("start Codex's app server");
    let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let (sender, messages) = mpsc::channel::<Value>();
    thread::spawn(move || {
        let lines = BufReader::new(output).lines().map_while(Result::ok);
        lines.flat_map(|line| serde_json::from_str(&line)).try_for_each(|it| sender.send(it))
    });

    let mut call = |method: &str, params: Value| {
        let request = json!({"id": method, "method": method, "params": params});
        writeln!(input, "{request}").expect("write to Codex's app server");
        loop {
            let message = messages.recv_timeout(PATIENCE).expect("Codex's app server answers");
            if message["id"] == method {
                return message;
            }
        }
    };
    call("initialize", json!({"clientInfo": {"name": "testkit", "version": "0"}}));
    let answer = call("hooks/list", json!({"cwds": [launcher.directory]}));
    // The server exits at the end of its input.
    drop(input);
    server.wait().expect("wait for Codex's app server");
    let hooks = answer["result"]["data"][0]["hooks"].as_array();
    hooks.unwrap_or_else(|| panic!("Codex listed no hooks: {answer}")).clone()
}

/// Starts the daemon unless it is running. The terminal UI then connects to it.
pub(super) fn start_daemon(launcher: &Launcher) {
    let mut command = launcher.command(RealCli::Codex);
    let output = command.args(["app-server", "daemon", "start"]).output().expect("run Codex");
    assert!(output.status.success(), "Codex's daemon did not start: {output:?}");
}
