//! A client that names no session outlives the server that stood for its session.

use serde_json::json;

use super::{is_collected, script};
use crate::support::{Sandbox, offered_call};

#[test]
fn a_restarted_server_names_what_the_one_before_it_left_and_takes_none_of_it() {
    // The second client would name its session, if its hook were installed.
    for name in ["any", "gemini-cli-mcp-client"] {
        let sandbox = Sandbox::new();
        let unrelated = sandbox.launch("true");
        let mut neighbour = sandbox.mcp(name);
        let neighbours = neighbour.launch("run", script("true"));
        let mut first = sandbox.mcp(name);
        let running = first.launch("run", script("gate never"));
        let failed = first.launch("run", script("echo it broke; exit 1"));
        sandbox.wait_for_end(&failed);
        drop(first);

        let mut second = sandbox.mcp(name);
        let own = second.launch("run", script("true"));
        sandbox.wait_for_end(&own);
        for (tool, arguments) in [
            ("await", json!({})),
            ("await", json!({})),
            ("await", json!({"ready": true})),
            ("children", json!({})),
        ] {
            let text = second.ok(tool, arguments);
            assert!(text.contains(&failed) && text.contains(&running), "{text}");
            assert!(!text.contains(&unrelated) && !text.contains(&neighbours), "{text}");
            assert!(!text.contains("no children are left"), "{text}");
        }
        second.settle();
        assert!(is_collected(&sandbox, &own) && !is_collected(&sandbox, &failed));

        let (tool, arguments) = offered_call(&second.ok("await", json!({}))).unwrap();
        assert!(second.ok(&tool, arguments).contains("\nit broke\n"));
        assert!(!second.ok("await", json!({})).contains(&format!("[\"{failed}\"]")));
    }
}
