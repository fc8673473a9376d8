//! The SQL functions of UUIDs. Random bits come from `rand`'s ChaCha generator, which each backend
//! seeds from the system at its first call. The postmaster must never touch it.

use distid_logic::time::Micros;
use distid_logic::uuid::{self as uuids, Origin};
use uuid::Uuid;

use super::shared::{self, SHARED, Shared};
use crate::pg::call::{Call, row, sql_function};
use crate::pg::types::{MacAddress, Row, Text, Timestamp};
use crate::pg::{clock, text};

#[inline]
fn now() -> Micros {
    clock::coarse().max(clock::statement_start())
}

#[inline]
fn gregorian(shared: &Shared, origin: Origin, build: fn(u64, &Origin) -> Uuid) -> Uuid {
    build(shared.gregorian_clock.gregorian(now()), &origin)
}

#[inline]
fn v7(shared: &Shared) -> Uuid {
    uuids::v7(shared.unix_clock.unix(now()), rand::random())
}

sql_function!(uuid_v1(call: Call) -> Uuid,
    quick: SHARED.attached().and_then(|shared| Some(gregorian(shared, shared.origin.get()?, uuids::v1))),
    full: Ok(gregorian(SHARED.get(), shared::origin()?, uuids::v1)));

sql_function!(uuid_v6(call: Call) -> Uuid,
    quick: SHARED.attached().and_then(|shared| Some(gregorian(shared, shared.origin.get()?, uuids::v6))),
    full: Ok(gregorian(SHARED.get(), shared::origin()?, uuids::v6)));

sql_function!(uuid_v7(call: Call) -> Uuid, quick: SHARED.attached().map(v7), full: Ok(v7(SHARED.get())));

// A backend's first call is a full one, so the generator is seeded under the guard.
sql_function!(uuid_v4(call: Call) -> Uuid,
    quick: Some(uuids::v4(rand::random())),
    full: Ok(uuids::v4(rand::random())));

sql_function!(uuid_v3(call: Call, namespace: Uuid, name: Text) -> Uuid,
    full: Ok(Uuid::new_v3(&namespace, text::to_utf8(name.bytes()))));

sql_function!(uuid_v5(call: Call, namespace: Uuid, name: Text) -> Uuid,
    full: Ok(Uuid::new_v5(&namespace, text::to_utf8(name.bytes()))));

sql_function!(uuid_namespace(call: Call, name: Text) -> Uuid, full: uuids::namespace(&name.short()));
sql_function!(uuid_v7_at(call: Call, moment: Timestamp) -> Uuid, full: Ok(uuids::v7_at(moment.0)));

sql_function!(uuid_v7_of(call: Call, moment: Timestamp) -> Uuid, full: uuids::v7_of(moment.0, rand::random()));

sql_function!(uuid_time(call: Call, uuid: Uuid) -> Option<Timestamp>,
    full: Ok(uuids::decode(uuid).created_at.map(Timestamp)));

sql_function!(uuid_decode(call: Call, uuid: Uuid) -> Row, full: {
    let fields = uuids::decode(uuid);
    row!(call, fields.version, fields.created_at.map(Timestamp), fields.clock_sequence, fields.node.map(MacAddress))
});
