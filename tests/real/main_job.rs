//! A real agent forgets its child, and is brought back to collect it.

use agentctl_testkit::{Conversation, ModelServer, RealCli, Reply};

use crate::sandbox_with;
use crate::support::quoted;

const TASK: &str = "Find out what six times seven is.";

/// Starts a child and ends its turn. When reminded, it runs the command that it is given.
pub fn forgetful(conversation: &Conversation) -> Reply {
    let prompt = conversation.last_user_text();
    let collect = prompt.lines().find(|line| line.ends_with("--follow --output brief"));
    match (collect, conversation.ends_with_shell_result()) {
        (None, false) => Reply::shell("agentctl run --detach -- expr 6 '*' 7"),
        (None, true) => Reply::say("I'll wait for it."),
        (Some(command), false) => Reply::shell(command.trim()),
        (Some(_), true) => Reply::say(format!(
            "The child says {}.",
            quoted(conversation.last_shell_output()).trim()
        )),
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_is_resumed_once_to_collect_the_child_that_it_forgot() {
    let server = ModelServer::start(forgetful);
    let sandbox = sandbox_with(RealCli::Claude, &server);

    let ran = sandbox.run(["delegate", "--harness", "claude", "--access", "coding", TASK]);

    let (last, first) = (ran.result(), &ran.result()["followed"][0]);
    assert_eq!(last["outcome"]["content"]["text"], "The child says 42.");
    assert_eq!(first["outcome"]["content"]["text"], "I'll wait for it.");
    assert_eq!(first["child_exit_guard"]["auto_continue"], "launched");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    assert_eq!(sandbox.ok(["recent"])["count"], 3);

    let conversations = server.conversations();
    let resumed = conversations.last().unwrap();
    assert_eq!(conversations.len(), 4);
    assert!(resumed.contains(TASK) && resumed.contains("I'll wait for it."), "{resumed:#?}");
    let reminders = resumed.user_texts().filter(|text| text.contains("No second reminder"));
    assert_eq!(reminders.count(), 1);
}
