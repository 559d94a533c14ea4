//! The state directories that released versions left, from `tests/journals/make-state`.

use std::collections::BTreeMap;

use agentctl_journal::Error;
use agentctl_journal::internal::{Format, Keys, Table, unseal};
use serde_json::{Value, json};

use super::{Sandbox, repository};

pub const FIRST_RELEASE: &str = "d7b361a";
/// It added pools, retries, held turns, worktrees and spare files.
pub const SECOND_RELEASE: &str = "7f3b194";
/// The first release of format 2.
pub const THIRD_RELEASE: &str = "0.2.0";
/// The home in which the archives were made.
const RECORDED_HOME: &str = "/tmp/agentctl-fixture";

impl Sandbox {
    /// Puts what `release` left into this home, byte for byte.
    pub fn unpack(&self, release: &str) {
        let archive = repository().join(format!("tests/journals/{release}.tar.gz"));
        let unpack = r#"tar -x --no-same-owner -f "$0" -C "$HOME""#;
        self.program("sh", ["-c", unpack, archive.to_str().unwrap()]).run().success();
        // The archive only gets older, and its work must not expire.
        self.config(json!({"journal": {"retention": {"enabled": false}}}));
    }

    /// Makes the unpacked records and worktrees name this home. The format stays as it was.
    pub fn adopt_recorded_paths(&self) {
        let home = self.home().to_str().unwrap();
        let version = self.format_version();
        let rewritten = self.journal().write(|change| {
            let rows: Vec<_> = change.scan_stored(Table::Executions, &Keys::ALL).collect();
            for row in rows {
                let (key, stored) = row?;
                let json = str::from_utf8(unseal(Table::Executions, &key, &stored)?).unwrap();
                let moved = json.replace(RECORDED_HOME, home);
                change.put_body(Table::Executions, &key, moved.as_bytes())?;
            }
            change.put(&Format { version })?;
            Ok::<_, Error>(())
        });
        rewritten.unwrap();
        self.shell(&format!(
            r#"worktrees=$HOME/.local/state/agentctl/journal.redb.d/worktrees
            for file in .git/worktrees/*/gitdir "$worktrees"/*/.git "$worktrees"/*.json; do
                [ -f "$file" ] || continue
                sed "s|{RECORDED_HOME}|$HOME|g" "$file" > ~/moved && mv ~/moved "$file" || exit
            done"#
        ));
    }

    /// What the unpacked release showed of each execution, oldest first.
    pub fn shown_by_release(&self) -> Vec<Value> {
        let result = |line| serde_json::from_str::<Value>(line).unwrap()["result"].take();
        self.read("shown.jsonl").lines().map(result).collect()
    }

    /// The ID of the unpacked work of each name. For a session, that of its last turn.
    pub fn released_ids(&self) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.shown_by_release().iter().map(|it| (text(&it["name"]), text(&it["id"]))).collect()
    }

    /// The version in the journal's `format` row.
    pub fn format_version(&self) -> u32 {
        let journal = self.journal();
        let format = journal
            .read(journal.busy_deadline(), |now| now.require::<Format>(Format::KEY, "the format"));
        format.unwrap().version
    }
}
