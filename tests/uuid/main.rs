//! UUIDs on real servers. Their plain SQL behaviour is in `pg_regress`.

mod names;
mod node;
mod order;
mod random;

use support::{Client, Sql};

/// Draws UUIDs from all the sessions at once, as numbers.
fn draw(sessions: impl IntoIterator<Item = Client>, version: u8, count: usize) -> Vec<Vec<u128>> {
    let drawn = support::draw(sessions, &format!("uuid_send(uuid_v{version}())"), count);
    let numbers = |uuids: Vec<Vec<u8>>| uuids.into_iter().map(number).collect();
    drawn.into_iter().map(numbers).collect()
}

fn next(session: &mut Client, version: u8) -> u128 {
    number(session.one(&format!("SELECT uuid_send(uuid_v{version}())")))
}

fn number(bytes: Vec<u8>) -> u128 {
    u128::from_be_bytes(bytes.try_into().expect("16 bytes"))
}
