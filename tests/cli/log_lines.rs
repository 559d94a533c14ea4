//! `logs --tail` and `--grep`.

use std::fs::File;

use crate::support::{Sandbox, quoted, wait_until};

#[test]
fn a_byte_order_mark_and_bytes_that_are_no_text_hide_no_match() {
    let sandbox = Sandbox::new();
    let id = sandbox.finish_named("n", r"printf '\357\273\277first\r\nleft \377 right\n'");
    for pattern in ["^first$", "left.*right"] {
        let reply = sandbox.run(["logs", &id, "--grep", pattern, "--output=brief"]).text();
        assert!(reply.contains(", 1 matching line\n"), "{reply}");
        assert_ne!(sandbox.ok(["logs", &id, "--grep", pattern])["text"], "");
    }
}

#[test]
fn they_search_the_whole_log_in_every_form() {
    let sandbox = Sandbox::new();
    let id = sandbox.finish_named("n", r"seq 170000; printf '\033[31mlast\033[0m\r\n'");
    let logs = |flags: &[&str]| sandbox.run([&["logs", &id], flags].concat());
    for (choice, lines) in [
        (&["--grep", "^16999[89]$|^7$"][..], "7\n169998\n169999\n"),
        (&["--grep", "0000$", "--tail", "2"], "160000\n170000\n"),
        (&["--grep", "nowhere"], ""),
        (&["--tail", "0"], ""),
    ] {
        assert_eq!(logs(&[choice, &["--content"]].concat()).success().text(), lines);
        assert_eq!(quoted(&logs(&[choice, &["--output=brief"]].concat()).success().text()), lines);
    }
    let page = logs(&["--grep", "(?i)^LAST$"]).result();
    assert_eq!(page["text"], "\x1b[31mlast\x1b[0m\r\n");
    assert_eq!(page["has_more"], false);

    let reply = logs(&["--grep", "^123456$", "--output=brief"]).text();
    let (_, command) = reply.lines().nth(1).unwrap().split_once(": ").unwrap();
    assert!(quoted(&sandbox.shell(command)).starts_with("123456\n123457\n"));
    assert!(logs(&["--grep", "1", "--output=brief"]).success().stdout.len() < 10_000);
    let refused = logs(&["--grep", "("]).error(2, "invalid_arguments");
    let message = refused["message"].as_str().unwrap();
    assert!(message.contains("<REGEX>': unclosed group. To match"), "{message}");
    logs(&["--tail", "1", "--offset", "1"]).error(2, "invalid_arguments");
}

#[test]
fn a_model_is_shown_the_match_in_a_line_of_any_length() {
    let sandbox = Sandbox::new();
    let padding = r"yes é | head -n 200000 | tr -d '\n'";
    let id = sandbox.finish_named("n", &format!("{padding}; printf ' n33dle '; {padding}; echo"));
    let reply = sandbox.run(["logs", &id, "--grep", "n33dle", "--output=brief"]).success().text();
    let line = quoted(&reply).replace('\n', "");
    assert!(
        line.starts_with("… éé") && line.contains("é n33dle é") && line.ends_with("é …"),
        "{line}"
    );
}

#[test]
fn a_follower_gets_the_tail_and_then_what_matches() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("seq 30; printf 1; gate more; echo 00; echo 31; printf 40");
    wait_until("it has printed", || {
        sandbox.run(["logs", &id, "--content"]).text().ends_with("\n1")
    });
    let follow = ["logs", &id, "--follow", "--content", "--tail", "2", "--grep", "0$"];
    let follower = sandbox.agentctl(follow).stdout(File::create(sandbox.path("out")).unwrap());
    let follower = follower.spawn();
    wait_until("the tail shows", || sandbox.read("out") == "20\n30\n");
    sandbox.open("more");
    follower.finish().success();
    assert_eq!(sandbox.read("out"), "20\n30\n100\n40");
}

#[test]
fn it_says_when_the_other_stream_has_text() {
    let sandbox = Sandbox::new();
    let id = sandbox.finish_named("n", "echo 'error: here' >&2");
    assert_eq!(sandbox.run(["logs", &id]).warnings(), ["other_stream_has_text"]);
    assert_eq!(sandbox.run(["logs", &id, "--stderr"]).warnings(), [""; 0]);
    let reply = sandbox.run(["logs", &id, "--grep", "here", "--output=brief"]).text();
    assert!(reply.contains("stderr has 12 bytes, with 1 matching line: add --stderr"), "{reply}");
}
