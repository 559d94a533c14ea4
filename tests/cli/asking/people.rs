//! Answering on a terminal: in a foreground launch, and in `watch`.

use serde_json::json;

use super::{DELEGATE, asking};
use crate::support::{Sandbox, wait_until};

#[test]
fn a_foreground_launch_asks_on_its_terminal() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("one")], &[json!("two")], &[json!("three")], &[json!("four")]]);
    let terminal = sandbox.terminal(100, 60, &DELEGATE);

    terminal.sees("execute: one");
    // The second line is typed before its request is shown.
    terminal.press("\ry\ry\r");
    terminal.sees("execute: two");
    terminal.press("n\r");
    terminal.sees("execute: three");
    let id = sandbox.ok(["inbox"])["executions"][0]["id"].clone();
    sandbox.ok(["answer", id.as_str().unwrap(), "--allow"]);
    terminal.sees("It no longer waits for this answer");
    terminal.sees("execute: four");
    terminal.press("\x03");

    terminal.sees("error: cancelled exec-");
    assert_eq!(sandbox.responses(), ["1 allow", "2 reject", "3 allow", "4 cancelled"]);
}

#[test]
fn watch_allows_a_request_only_once_all_of_it_was_shown() {
    let long = format!("{}; rm -rf x", "a".repeat(2_000));
    let (sandbox, id) = asking(&[&[json!(long)], &[json!("two")]], &[]);
    let terminal = sandbox.terminal(80, 24, &["watch"]);

    terminal.sees("enter answer");
    terminal.press("\r");
    terminal.sees("Request r1, for permission");
    terminal.press("y");
    terminal.sees("Scroll through all of it first");
    terminal.press(" ");
    terminal.sees("rm -rf x");
    terminal.press("y");
    wait_until("it is allowed", || sandbox.responses() == ["1 allow"]);

    terminal.sees("execute: two");
    terminal.press("\r");
    terminal.sees("y allow");
    terminal.press("w");
    terminal.sees("enter send");
    terminal.press("--see @notes\r");
    sandbox.wait_for_end(&id);
    assert_eq!(sandbox.responses(), ["1 allow", "2 reject"]);
    assert!(sandbox.read("prompts").contains(r"was denied: --see \\@notes"));
}

#[test]
fn a_question_is_answered_by_number_or_in_words() {
    let sandbox = Sandbox::new();
    let question =
        |text| json!({"question": text, "options": [{"label": "pg"}, {"label": "lite"}]});
    let input = json!({"questions": [question("First?"), question("Second?"), question("Third?")]});
    let request =
        json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": input});
    let request = json!({"type": "control_request", "request_id": "a", "request": request});
    let asks = format!(
        r#"[ "$1" = --version ] && echo 2.1.358 && exit
           read -r prompt; echo '{request}'; head -n 1 > ~/response"#
    );
    sandbox.script("asks", &asks);
    sandbox.script("claude", "real=asks\nexec \"$real\" \"$@\"");

    let launch = sandbox.terminal(80, 40, &["delegate", "--harness", "claude", "--ask", "Go."]);
    launch.sees("First?");
    launch.press("2\r");
    launch.sees("Second?");
    let watch = sandbox.terminal(80, 40, &["watch"]);
    watch.sees("Request r2, a question");
    watch.sees("enter answer");
    watch.press("\r");
    watch.sees("1-9 choose");
    watch.press("1");
    launch.sees("Third?");
    launch.press("in my own words\r");

    let answers = r#"{"First?":"lite","Second?":"pg","Third?":"in my own words"}"#;
    wait_until("all three are sent together", || sandbox.read("response").contains(answers));
}

#[test]
fn the_notify_command_hears_of_each_request_but_not_its_words() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("make one")], &[json!("make two")]]);
    sandbox.script("ring", "cat >> ~/rung");
    let profiles = json!({"default": {"adapters": {"acp": {"executable": "asker"}}}});
    sandbox.config(json!({"profiles": profiles, "notify": {"command": ["ring"]}}));
    let rings = || sandbox.read("rung").lines().filter(|it| it.contains(r#""attention""#)).count();

    let id = sandbox.run([&DELEGATE[..], &["--detach"]].concat()).id();
    wait_until("it rings", || rings() == 1);
    sandbox.ok(["answer", &id, "--allow"]);
    wait_until("it rings again", || rings() == 2);

    assert!(!sandbox.read("rung").contains("make "));
}
