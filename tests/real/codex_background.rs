//! The owner finds the processes of Codex's background commands, inside its sandbox too.

use agentctl_testkit::{ModelServer, RealCli, follow_directives};

use crate::claude_two_way::{SERVE, START_SERVER};
use crate::sandbox_with;
use crate::support::wait_until;

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_command_is_waited_for_and_the_server_beside_it_is_not() {
    for access in ["coding", "full"] {
        let server = ModelServer::start(follow_directives);
        let sandbox = sandbox_with(RealCli::Codex, &server);
        sandbox.script("serve", SERVE);
        let prompt = format!("[[bg gate end]] {START_SERVER} [[say Started.]]");
        let flags = ["--harness", "codex", "--model", "mock-model", "--access", access, "--detach"];
        let extra = ["--", "-c", "sandbox_workspace_write.network_access=true"];
        let id = sandbox.run([&["delegate", &prompt][..], &flags, &extra].concat()).id();

        let activity = "waiting for its background work: gate end";
        wait_until(activity, || sandbox.ok(["status", &id])["activity"] == activity);
        assert_eq!(server.request_count(), 4);
        sandbox.open("end");

        assert_eq!(sandbox.wait_for_end(&id)["state"], "completed");
        let ended = sandbox.ok(["result", &id]);
        let left = &ended["outcome"]["left_running"][0];
        assert!(left["command"] == "serve" && left["ended_with_cli"] == true, "{ended}");
    }
}
