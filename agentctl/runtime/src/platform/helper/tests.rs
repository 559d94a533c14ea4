use super::*;

/// Far longer than any of these tests takes, unless it waits for something that it should not.
const PATIENCE: Duration = Duration::from_secs(120);

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    command
}

#[test]
fn the_exit_ends_the_wait_without_a_tick_although_a_leftover_holds_the_pipes() {
    let setup = Setup { tick: PATIENCE * 2, ..Setup::within(PATIENCE) };
    let mut helper = setup.start(shell("sleep 600 & echo answer; exit 3")).unwrap();
    let waited = helper.wait(&mut || true);
    let has_time_left = helper.progressed_at.elapsed() < PATIENCE;
    helper.kill();
    waited.unwrap();
    assert!(has_time_left);
    let finished = helper.finish(&mut || true).unwrap();
    assert_eq!(finished.status.code(), Some(3));
    assert_eq!(finished.stdout, b"answer\n");
}

#[test]
fn a_helper_that_closes_its_output_and_hangs_still_has_its_deadline() {
    let hung = Setup::within(Duration::from_millis(200)).run(shell("exec sleep 600 >&- 2>&-"));
    assert_eq!(hung.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn input_and_both_outputs_may_be_larger_than_a_pipe() {
    let input = "line\n".repeat(MAX_PIPE_BYTES);
    let setup = Setup { stdin: Stdin::Bytes(input.clone().into()), ..Setup::within(PATIENCE) };
    let script = "head -c 200000 /dev/zero >&2; cat; echo last >&2";
    let mut helper = setup.start(shell(script)).unwrap();
    assert_eq!(helper.line(&mut || true).unwrap().unwrap(), b"line\n");
    let finished = helper.finish(&mut || true).unwrap();
    assert!(finished.stdout == input.as_bytes()[5..]);
    assert!(finished.stderr_tail.ends_with("last") && finished.stderr_tail.len() <= STDERR_BYTES);
}

#[test]
fn output_is_taken_up_to_its_limit_and_no_further() {
    let run = |script: &str| {
        Setup { max_output_bytes: 1 << 20, ..Setup::within(PATIENCE) }.run(shell(script))
    };
    assert_eq!(run("head -c 1048576 /dev/zero").unwrap().stdout.len(), 1 << 20);
    for script in ["head -c 1048577 /dev/zero", "yes"] {
        assert_eq!(run(script).unwrap_err().to_string(), "its output is over 1 MiB");
    }
}
