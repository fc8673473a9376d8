//! The SQL functions of public IDs, TypeIDs and ULIDs.

use distid_logic::public_id::{Encoded, typeid};
use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Datum, Oid};
use uuid::Uuid;

use super::keys::codec;
use crate::pg::call::{Call, sql_function};
use crate::pg::types::{Output, Text};

impl Output for Encoded {
    const TYPE: Oid = pg_sys::TEXTOID;

    /// ASCII is the same in every encoding that a database can have.
    #[inline]
    fn write(self) -> Option<Datum> {
        self.as_slice().into_datum()
    }
}

sql_function!(public_id(call: Call, prefix: Text, id: i64) -> Encoded, full: Ok(codec(prefix)?.encode(id)));

sql_function!(public_id_decode(call: Call, prefix: Text, text: Text, missing_ok: bool) -> Option<i64>, full: {
    match codec(prefix)?.decode(text.bytes()) {
        Err(flaw) if !missing_ok => Err(flaw.in_public_id(&text.short(), &prefix.short())),
        decoded => Ok(decoded.ok()),
    }
});

sql_function!(uuid_to_typeid(call: Call, prefix: Text, id: Uuid) -> Encoded,
    full: typeid::to_typeid(prefix.bytes(), id).ok_or_else(|| typeid::malformed_prefix(&prefix.short())));

sql_function!(uuid_from_typeid(call: Call, text: Text, prefix: Option<Text>) -> Uuid, full: {
    typeid::from_typeid(text.bytes(), prefix.map(Text::bytes))
        .map_err(|flaw| flaw.in_typeid(&text.short(), &prefix.map(Text::short).unwrap_or_default()))
});

sql_function!(uuid_to_ulid(call: Call, id: Uuid) -> Encoded, full: Ok(typeid::to_ulid(id)));

sql_function!(uuid_from_ulid(call: Call, text: Text) -> Uuid,
    full: typeid::from_ulid(text.bytes()).map_err(|flaw| flaw.in_ulid(&text.short())));
