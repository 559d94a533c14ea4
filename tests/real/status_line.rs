//! `inbox --count` in Claude Code's status bar, set up as the manual says.

use agentctl_testkit::{ModelServer, RealCli, Tui, follow_directives};

use crate::sandbox_with;
use crate::support::repository;
use crate::terminal::open;

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_shows_the_count_in_its_status_bar() {
    let server = ModelServer::start(follow_directives);
    let sandbox = sandbox_with(RealCli::Claude, &server);
    let page = std::fs::read_to_string(repository().join("docs/guide.md")).unwrap();
    let settings = page.lines().find(|line| line.starts_with(r#"{"statusLine""#)).unwrap();
    sandbox.write(".claude/settings.json", settings);
    let terminal = open(&sandbox, Tui::Claude);

    terminal.submit("[[sh agentctl run --detach -- gate never]] [[say Later.]]");
    terminal.sees("1 running");
}
