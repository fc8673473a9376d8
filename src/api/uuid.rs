//! UUIDs. Random bits come from `rand`'s ChaCha generator, which each backend seeds from the
//! system at its first call. The postmaster must never touch it.

use distid_logic::error::Result;
use distid_logic::time::Micros;
use distid_logic::uuids::{self, Origin};
use pgrx::IntoDatum;
use pgrx::pg_sys::Datum;
use uuid::Uuid;

use crate::pg::call::{self, Call, sql_function};
use crate::pg::server::Server;
use crate::pg::{clock, text};

#[inline]
fn datum(uuid: Uuid) -> Datum {
    call::by_reference(uuid.into_bytes())
}

#[inline]
fn now() -> Micros {
    clock::coarse().max(clock::statement_start())
}

#[inline]
fn gregorian(build: fn(u64, &Origin) -> Uuid) -> Result<Datum> {
    let server = Server::get()?;
    Ok(datum(build(
        server.gregorian_clock().gregorian(now()),
        &server.origin()?,
    )))
}

fn named(call: Call, hash: fn(&Uuid, &[u8]) -> Uuid) -> Result<Datum> {
    Ok(datum(hash(
        &Uuid::from_bytes(call.uuid(0)),
        &text::to_utf8(call.text(1)),
    )))
}

sql_function!(uuid_v1, full: |_| gregorian(uuids::v1));
sql_function!(uuid_v6, full: |_| gregorian(uuids::v6));
sql_function!(uuid_v7, full: |_| Ok(datum(uuids::v7(Server::get()?.unix_clock().unix(now()), rand::random()))));
sql_function!(uuid_v4, full: |_| Ok(datum(uuids::v4(rand::random()))));
sql_function!(uuid_v3, full: |call| named(call, Uuid::new_v3));
sql_function!(uuid_v5, full: |call| named(call, Uuid::new_v5));
sql_function!(uuid_namespace, full: |call| uuids::namespace(&text::to_string(call.text(0))).map(datum));
sql_function!(uuid_v7_at, full: |call| Ok(datum(uuids::v7_at(clock::from_timestamp(call.bigint(0))))));

sql_function!(uuid_decode, full: |call| {
    let fields = uuids::decode(Uuid::from_bytes(call.uuid(0)));
    Ok(call.row([
        fields.version.into_datum(),
        call::timestamp(fields.created_at),
        fields.clock_sequence.into_datum(),
        fields.node.map(call::by_reference),
    ]))
});
