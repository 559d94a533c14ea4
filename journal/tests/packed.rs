//! The rows that are stored as bytes rather than as JSON.

use std::fmt::Debug;

use agentctl_journal::Error;
use agentctl_journal::internal::*;

const ID: &str = "0123456789abcdef";
/// 2026-01-31T12:00:00Z.
const NOON: &str = "000649add4493000";
const FAILED: &str = "6661696c6564";

fn read<R: Record>(key: &[u8], body: &[u8]) -> Result<R, Error> {
    decode(key, &seal(R::TABLE, key, body))
}

fn refuses<R: Record>(key: &[&str], body: &[&str]) -> bool {
    let [key, body] = [key, body].map(|fields| hex::decode(fields.concat()).unwrap());
    matches!(read::<R>(&key, &body), Err(Error::Damaged(damage)) if damage.table() == Some(R::TABLE))
}

/// `row` is stored as exactly these fields, and as nothing that is a byte longer or shorter.
fn assert_stored_as<R: Record + PartialEq + Debug>(row: R, key: &[&str], body: &[&str]) {
    let (stored_key, stored_body) = (row.key(), encode(&row).unwrap());
    assert_eq!(
        (hex::encode(&stored_key), hex::encode(&stored_body)),
        (key.concat(), body.concat())
    );
    assert_eq!(read::<R>(&stored_key, &stored_body).unwrap(), row);

    let (key, body) = (key.concat(), body.concat());
    assert!(refuses::<R>(&[&key, "00"], &[&body]) && refuses::<R>(&[&key], &[&body, "00"]));
    assert!((0..key.len()).step_by(2).all(|end| refuses::<R>(&[&key[..end]], &[&body])));
    assert!((0..body.len()).step_by(2).all(|end| refuses::<R>(&[&key], &[&body[..end]])));
    let elsewhere = seal(R::TABLE, b"another key", &stored_body);
    assert!(decode::<R>(&stored_key, &elsewhere).is_err());
}

#[test]
fn each_packed_row_is_stored_as_the_format_defines_it() {
    let execution_id = "exec-banana-pencil-owner-cube-social-judge".parse().unwrap();
    let created_at = "2026-01-31T12:00:00Z".parse().unwrap();
    let hash = "5a".repeat(32);
    let session = format!("sha256:{hash}").parse().unwrap();

    let source = AcknowledgementSource::Await;
    let acknowledgement = Acknowledgement { execution_id, source, acknowledged_at: created_at };
    assert_stored_as(acknowledgement, &[ID], &[NOON, &hex::encode("await")]);
    let (kind, state) = (EventKind::Terminal, State::Failed);
    let event = Event { execution_id, sequence: 3, kind, state, at: created_at };
    assert_stored_as(event, &[ID, "00000003"], &[NOON, &hex::encode("terminal failed")]);
    assert_stored_as(Member { scope: session, execution_id }, &["02", &hash, ID], &[]);
    let count = ScopeCount { scope: Scope::Execution(execution_id), members: 258 };
    assert_stored_as(count, &["01", ID], &["0000000000000102"]);
    let scope = Scope::Unattributed;
    let open = OpenWork { scope, execution_id, state, created_at, parent: None };
    assert_stored_as(open.clone(), &["00", ID], &[NOON, "00", FAILED]);
    let by_time = ByTime { created_at, execution_id };
    assert_stored_as(by_time, &[NOON, ID], &[]);
    let child = OpenWork { scope: Scope::Execution(execution_id), parent: Some(by_time), ..open };
    assert_stored_as(child, &["01", ID, ID], &[NOON, "01", NOON, ID, FAILED]);
}

#[test]
fn a_field_that_no_writer_could_have_stored_is_damage() {
    let (zero, too_large) = ("0000000000000000", "1000000000000000");
    assert!(refuses::<ByTime>(&[zero, ID], &[]));
    assert!(refuses::<ByTime>(&[too_large, ID], &[]));
    assert!(refuses::<ByTime>(&[NOON, too_large], &[]));
    assert!(refuses::<Event>(&[ID, "00000003"], &[NOON, &hex::encode("started failed")]));
    assert!(refuses::<Member>(&["00", ID], &[]));
    assert!(refuses::<ScopeCount>(&["01", ID], &[zero]));
    assert!(refuses::<OpenWork>(&["03", ID], &[NOON, "00", FAILED]));
    assert!(refuses::<OpenWork>(&["00", ID], &[NOON, "02", NOON, ID, FAILED]));
    assert!(refuses::<OpenWork>(&["00", ID], &[NOON, "00", &hex::encode("Failed")]));
}
