//! Translates a recipe, whose extra arguments are those of `codex exec`, for the app server.

use std::path::Path;

use agentctl_journal::internal::{Access, Recipe};
use serde_json::{Value, json};

use super::{SCHEMA_FLAG, sandbox_mode};

/// The flags with a value that mean the same to the server as to `exec`.
const SHARED_FLAGS: [&str; 4] = ["-c", "--config", "--enable", "--disable"];
/// The owner reads the schema while it does nothing else, so a larger one is left to `exec`.
const MAX_SCHEMA_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Options {
    /// The arguments that follow `app-server`.
    pub server_args: Vec<String>,
    pub output_schema: Option<Value>,
    pub cwd: String,
    /// Whether somebody answers its requests.
    pub asks: bool,
    added_directories: Vec<String>,
    // The server accepts `-m` and `-s` but ignores them, so these two go in a request.
    model: Option<String>,
    sandbox: Option<String>,
    never_asks: bool,
    bypasses_hook_trust: bool,
}

impl Options {
    /// `None` if an argument has no known translation, or is faulty. `exec` then gets them all,
    /// and reports any fault in its own words.
    pub fn of(recipe: &Recipe) -> Option<Self> {
        // The config's arguments come before the subcommand, and some may be a wrapper's own. So
        // none can be translated, and the server might silently ignore any other flag.
        let is_unshared_flag =
            |word: &String| word.starts_with('-') && !SHARED_FLAGS.contains(&split_flag(word).0);
        if recipe.launch_args.iter().any(is_unshared_flag) {
            return None;
        }
        let mut options = Self {
            cwd: recipe.cwd.clone(),
            model: recipe.model.clone(),
            sandbox: recipe.access.map(|access| sandbox_mode(access).into()),
            ..Self::default()
        };
        if recipe.ask {
            options.asks = true;
            options.server_args =
                ["-c", "features.default_mode_request_user_input=true"].map(Into::into).into();
        }
        let mut words = recipe.args.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if !options.take_switch(word) {
                let (flag, attached) = split_flag(word);
                let value = attached.or_else(|| words.next().filter(|it| !it.starts_with('-')))?;
                options.take_flag(flag, value)?;
            }
        }
        Some(options)
    }

    /// Returns whether `word` is a known flag that takes no value.
    fn take_switch(&mut self, word: &str) -> bool {
        match word {
            // The server makes no such check.
            "--skip-git-repo-check" => {}
            "--strict-config" => self.server_args.push(word.into()),
            "--dangerously-bypass-hook-trust" => self.bypasses_hook_trust = true,
            "--dangerously-bypass-approvals-and-sandbox" | "--yolo" => {
                self.sandbox = Some(sandbox_mode(Access::Full).into());
                self.never_asks = true;
            }
            _ => return false,
        }
        true
    }

    fn take_flag(&mut self, flag: &str, value: &str) -> Option<()> {
        let path = Path::new(&self.cwd).join(value);
        match flag {
            "-m" | "--model" => self.model = Some(value.into()),
            "-s" | "--sandbox" => self.sandbox = Some(value.into()),
            "--add-dir" => self.added_directories.push(path.to_str()?.into()),
            SCHEMA_FLAG => self.output_schema = Some(read_schema(&path)?),
            _ if SHARED_FLAGS.contains(&flag) => {
                self.server_args.extend([flag.into(), value.into()]);
            }
            _ => return None,
        }
        Some(())
    }

    /// The parameters of `thread/start`. The server takes whatever is null from the user's
    /// settings, as `exec` does.
    ///
    /// They must not include `cwd`: with a sandbox that may write, that marks the project as
    /// trusted in the user's `config.toml`. The server's own directory is the right one already.
    pub fn for_new_thread(&self, config: &Value) -> Value {
        let mut params = self.chosen(config);
        params["threadSource"] = json!("user");
        if !self.added_directories.is_empty() {
            params["runtimeWorkspaceRoots"] = self.workspace_roots();
        }
        params
    }

    /// The parameters of `thread/resume`. A thread remembers its settings and prefers them even to
    /// `-c`, so whatever `config` sets is sent again.
    pub fn for_resumed_thread(&self, thread: &str, config: &Value) -> Value {
        let mut params = self.chosen(config);
        let mut inherited = vec![
            ("model", "model"),
            ("modelProvider", "model_provider"),
            ("approvalPolicy", "approval_policy"),
            ("approvalsReviewer", "approvals_reviewer"),
        ];
        // A mode would replace the user's permission profile, which may be stricter.
        if config["default_permissions"].is_null() {
            inherited.push(("sandbox", "sandbox_mode"));
        }
        for (param, key) in inherited {
            if params[param].is_null() {
                params[param] = config[key].clone();
            }
        }
        // The thread may remember that an earlier turn never asked.
        if self.asks && params["approvalPolicy"].is_null() {
            params["approvalPolicy"] = json!("on-request");
        }
        // Otherwise it could still write wherever an earlier turn could.
        params["runtimeWorkspaceRoots"] = self.workspace_roots();
        params["threadId"] = json!(thread);
        params["excludeTurns"] = json!(true);
        params
    }

    fn chosen(&self, config: &Value) -> Value {
        // Any other policy of the user's asks already, and may be stricter than this one.
        let must_start_asking = self.asks && config["approval_policy"] == "never";
        let policy = self.never_asks.then_some("never");
        json!({
            "model": self.model,
            "sandbox": self.sandbox,
            "approvalPolicy": policy.or(must_start_asking.then_some("on-request")),
            "approvalsReviewer": self.asks.then_some("user"),
            "config": self.bypasses_hook_trust.then(|| json!({"bypass_hook_trust": true})),
        })
    }

    /// The server adds the `writable_roots` of the user's settings to these.
    fn workspace_roots(&self) -> Value {
        [&self.cwd].into_iter().chain(&self.added_directories).cloned().collect()
    }
}

/// Splits `--flag=value`, `-fvalue` or `-f=value`. Any other word is returned whole.
fn split_flag(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--") {
        return word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
    }
    match word.split_at_checked(2) {
        Some((flag, rest)) if !rest.is_empty() => {
            (flag, Some(rest.strip_prefix('=').unwrap_or(rest)))
        }
        _ => (word, None),
    }
}

fn read_schema(path: &Path) -> Option<Value> {
    // Opening a pipe would block.
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SCHEMA_BYTES {
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}
