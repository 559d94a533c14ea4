//! Work on another host: a second sandbox, reached by a scripted `ssh` that can fail at any step.

mod asking;
mod choosing;
mod collecting;
mod families;
mod launching;
mod limits;
mod many;
mod request_keys;
mod resuming;
mod seeing;
mod steering;
mod verifying;

use serde_json::Value;

use crate::support::{Call, Ran, Sandbox};

/// Runs the script in `~/link`, in which `far` is the remote shell. Its login names a session.
const SSH: &str = r#"
printf '%s\n' "$@" > "$HOME/ssh.args"; echo $$ >> "$HOME/ssh.pids"
for line; do :; done
far() {
    (cd "$FAR" && exec env -i HOME="$FAR" PATH="$FAR/bin:$FAR/later:/usr/bin:/bin" \
        CODEX_THREAD_ID=login sh -c "$line")
}
. "$HOME/link"
"#;

const WORKS: &str = "far";
const UNREACHABLE: &str =
    "echo 'ssh: connect to host far port 22: Connection refused' >&2; exit 255";
const LOSES_THE_REQUEST: &str = r#"cat > "$HOME/request"; exit 255"#;
const LOSES_THE_RECEIPT: &str = "far > /dev/null; exit 255";
/// Work that shows how often it has been started.
const COUNTED: &str = "echo started >> starts; echo done";

struct Hosts {
    near: Sandbox,
    far: Sandbox,
}

impl Hosts {
    fn new() -> Self {
        let (mut near, far) = (Sandbox::new(), Sandbox::new());
        let ssh = near.script("scripted-ssh", SSH);
        near.env.extend([("AGENTCTL_SSH".into(), ssh.into()), ("FAR".into(), far.home().into())]);
        let hosts = Self { near, far };
        hosts.link(WORKS);
        hosts
    }

    fn link(&self, script: &str) {
        self.near.write("link", script);
    }

    fn connections(&self) -> usize {
        self.near.read("ssh.pids").lines().count()
    }

    fn call(&self, flags: &[&str], script: &str) -> Call {
        self.near.agentctl([&["run", "--host", "far"], flags, &["--", "sh", "-c", script]].concat())
    }

    #[track_caller]
    fn run(&self, flags: &[&str], script: &str) -> Ran {
        self.call(flags, script).run()
    }

    #[track_caller]
    fn launch(&self, script: &str) -> String {
        self.run(&["--detach"], script).id()
    }

    /// The sizes of the two inboxes.
    fn inboxes(&self) -> [u64; 2] {
        [&self.near, &self.far].map(|host| host.ok(["inbox"])["total"].as_u64().unwrap())
    }

    #[track_caller]
    fn both_journals_are_sound(&self) {
        for host in [&self.near, &self.far] {
            host.run(["data", "verify"]).success();
        }
    }
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

fn subject(error: &Value) -> String {
    error["details"]["execution_id"].as_str().unwrap().into()
}
