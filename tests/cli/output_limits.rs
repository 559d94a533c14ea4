//! Output that is too long, too wide, not text, or cannot be kept.

use serde_json::json;

use crate::support::{Sandbox, wait_until};

const MIB: usize = 1 << 20;

#[test]
fn a_long_answer_is_cut_between_characters_and_the_whole_stays_in_the_log() {
    let sandbox = Sandbox::new();
    let text = "€".repeat(2 * MIB / 3);
    sandbox.write("project/text", &text);
    let ran = sandbox.run(["run", "--", "cat", "text"]);
    let content = &ran.result()["outcome"]["content"];
    assert_eq!((&content["bytes"], &content["truncated"]), (&json!(MIB - 1), &json!(true)));
    assert!(content["text"] == text[..MIB - 1]);
    assert_eq!(ran.warnings(), ["answer_truncated"]);
    assert!(sandbox.run_argv(&ran.json["next_actions"][0]["argv"]).success().text() == text);

    let page = sandbox.run(["logs", &ran.id(), "--offset", "3", "--limit", "7"]);
    let (fields, warnings) = (page.result(), page.warnings());
    assert_eq!([&fields["text"], &fields["next_offset"]], [&json!("€€"), &json!(9)]);
    assert_eq!(
        (&fields["has_more"], &fields["truncated"], warnings.len()),
        (&json!(true), &json!(false), 0)
    );
}

#[test]
fn an_answer_of_exactly_the_limit_is_whole_and_binary_is_exact() {
    let sandbox = Sandbox::new();
    let bytes: Vec<u8> = (0..MIB).map(|place| place as u8).collect();
    sandbox.write("project/bytes", &bytes);
    let ran = sandbox.run(["run", "--", "cat", "bytes"]);
    assert_eq!(ran.result()["outcome"]["content"]["truncated"], false);
    assert!(sandbox.run(["result", &ran.id(), "--content"]).stdout == bytes);
}

#[test]
fn a_flood_is_drained_and_its_start_and_end_are_kept() {
    let sandbox = Sandbox::new();
    for mebibytes in [17, 40] {
        let flood = format!("echo start; head -c {} /dev/zero; echo end", mebibytes * MIB);
        let ran = sandbox.run(["run", "--", "sh", "-c", &format!("({flood}) >&2; echo drained")]);
        assert_eq!(ran.result()["outcome"]["content"]["text"], "drained\n");
        assert_eq!(ran.warnings(), ["stderr_log_cut"]);

        let log = sandbox.run(["logs", &ran.id(), "--stderr", "--content"]).stdout;
        assert!(log.len() <= 16 * MIB && log.starts_with(b"start\n") && log.ends_with(b"\0end\n"));
        assert!(memchr::memmem::find(&log, b"bytes cut here").is_some());
        let page = sandbox.ok(["logs", &ran.id(), "--stderr", "--limit", "5"]);
        assert_eq!((&page["truncated"], &page["write_failed"]), (&json!(true), &json!(false)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_flood_gets_a_larger_pipe() {
    let size_after = |mebibytes: usize| -> usize {
        let sandbox = Sandbox::new();
        let work = format!("head -c {} /dev/zero; touch printed; gate end", mebibytes * MIB);
        let id = sandbox.run(["run", "--detach", "--", "sh", "-c", &work]).id();
        wait_until("the work has printed", || sandbox.path("project/printed").exists());
        let pipe = std::fs::File::open(format!("/proc/{}/fd/1", sandbox.work_pid(&id))).unwrap();
        let size = nix::fcntl::fcntl(pipe, nix::fcntl::FcntlArg::F_GETPIPE_SZ).unwrap();
        sandbox.open("end");
        sandbox.ok(["await", &id]);
        size as usize
    };
    assert_eq!([size_after(15), size_after(18)], [size_after(0), MIB]);
}

#[test]
fn a_log_that_cannot_be_written_says_so_and_the_answer_survives() {
    let sandbox = Sandbox::new();
    sandbox.write(".local/state/agentctl/journal.redb.d/logs", "not a directory");
    let ran = sandbox.run(["run", "--", "echo", "answer"]);
    assert_eq!(ran.result()["outcome"]["content"]["text"], "answer\n");
    assert_eq!(ran.warnings(), ["stdout_log_unwritten"]);
    let page = sandbox.ok(["logs", &ran.id()]);
    assert_eq!((&page["truncated"], &page["write_failed"]), (&json!(false), &json!(true)));
}

#[test]
fn a_failure_keeps_the_last_eight_kibibytes_of_stderr() {
    let sandbox = Sandbox::new();
    sandbox.write("project/noise", "€".repeat(5000));
    let error =
        sandbox.run(["run", "--", "sh", "-c", "cat noise >&2; exit 1"]).error(11, "nonzero_exit");
    assert_eq!(error["details"]["outcome"]["failure"]["stderr_tail"], "€".repeat(8192 / 3));
}

#[test]
fn an_agents_huge_and_broken_lines_do_not_hide_its_result() {
    let sandbox = Sandbox::new();
    for (mebibytes, warnings) in [(20, &[][..]), (33, &["output_line_skipped"])] {
        let agent = format!(
            r#"printf '{{"type":"user","text":"'; head -c {} /dev/zero | tr '\0' x; printf '"}}\n\377\376\n'
               echo '{{"type":"result","subtype":"success","is_error":false,"result":"fine"}}'"#,
            mebibytes * MIB
        );
        sandbox.script("claude", &agent);
        let ran = sandbox.run(["delegate", "--harness", "claude", "task"]);
        assert_eq!(ran.result()["outcome"]["content"]["text"], "fine");
        assert_eq!(ran.warnings(), warnings);
        assert_eq!(sandbox.ok(["logs", &ran.id()])["text"], "fine");
    }
}

#[test]
fn following_a_log_streams_it_until_the_work_ends() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("echo one; gate end; echo two");
    let sink = std::fs::File::create(sandbox.path("followed")).unwrap();
    let raw = sandbox.agentctl(["logs", &id, "--follow", "--content"]).stdout(sink).spawn();
    let json = sandbox.agentctl(["logs", &id, "--follow"]).spawn();
    wait_until("the first line shows", || sandbox.read("followed") == "one\n");
    sandbox.open("end");
    raw.finish().success();
    assert_eq!(sandbox.read("followed"), "one\ntwo\n");
    assert_eq!(json.finish().result()["text"], "one\ntwo\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 1);
}

#[test]
fn the_tail_of_a_stderr_that_is_not_text_keeps_its_last_words() {
    let script = r"head -c 9000 /dev/zero | tr '\0' '\377' >&2; echo the cause >&2; exit 1";
    let error = Sandbox::new().run(["run", "--", "sh", "-c", script]).error(11, "nonzero_exit");
    let tail = error["details"]["outcome"]["failure"]["stderr_tail"].as_str().unwrap();
    assert!(tail.len() <= 8192 && tail.ends_with("\u{fffd}the cause\n"), "{tail}");
}
