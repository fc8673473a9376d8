//! The SQL types of our functions' arguments and results.

use std::ffi::c_int;
use std::marker::PhantomData;

use distid_logic::time::Micros;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, varlena};
use uuid::Uuid;

use super::{clock, text};

pub trait Argument: Copy {
    const TYPE: Oid;
    /// Whether it may be NULL, or missing from an overload.
    const OPTIONAL: bool = false;

    /// # Safety
    /// A datum must be of [`Self::TYPE`], and outlive the result. Only an optional one may be `None`.
    unsafe fn read(datum: Option<Datum>) -> Self;
}

pub trait Output {
    const TYPE: Oid;
    /// `None` for NULL. It can raise an error only for want of memory, unless it makes text.
    fn write(self) -> Option<Datum>;
}

impl<T: Argument> Argument for Option<T> {
    const TYPE: Oid = T::TYPE;
    const OPTIONAL: bool = true;

    #[inline(always)]
    unsafe fn read(datum: Option<Datum>) -> Self {
        // SAFETY: the caller's promise.
        datum.map(|datum| unsafe { T::read(Some(datum)) })
    }
}

impl<T: Output> Output for Option<T> {
    const TYPE: Oid = T::TYPE;

    #[inline(always)]
    fn write(self) -> Option<Datum> {
        self?.write()
    }
}

macro_rules! arguments {
    ($($rust:ty: $sql:ident = |$datum:ident| $read:expr;)+) => {$(
        impl Argument for $rust {
            const TYPE: Oid = pg_sys::$sql;

            #[inline(always)]
            unsafe fn read(datum: Option<Datum>) -> Self {
                let $datum = datum.unwrap_or(Datum::null());
                $read
            }
        }
    )+};
}

macro_rules! outputs {
    ($($rust:ty: $sql:ident = |$value:pat_param| $write:expr;)+) => {$(
        impl Output for $rust {
            const TYPE: Oid = pg_sys::$sql;

            #[inline(always)]
            fn write(self) -> Option<Datum> {
                let $value = self;
                Some($write)
            }
        }
    )+};
}

/// Infinity is `Micros::MAX`.
#[derive(Clone, Copy)]
pub struct Timestamp(pub Micros);
/// A `timestamp` without time zone, as PostgreSQL stores it.
#[derive(Clone, Copy)]
pub struct LocalTime(pub pg_sys::Timestamp);
#[derive(Clone, Copy)]
pub struct Date(pub pg_sys::DateADT);
/// What PostgreSQL passes to a support function, and takes from it.
#[derive(Clone, Copy)]
pub struct Internal(pub *mut pg_sys::Node);
pub struct Interval(pub Micros);
pub struct MacAddress(pub [u8; 6]);
#[derive(Clone, Copy)]
pub struct RegClass(pub Oid);
/// The result of a function that returns one row.
pub struct Row(pub(super) Datum);

/// A text argument, in the database's encoding.
#[derive(Clone, Copy)]
pub struct Text<'a>(*mut pg_sys::varlena, PhantomData<&'a [u8]>);

impl<'a> Text<'a> {
    /// The bytes, if they are there to be read without PostgreSQL's help.
    #[inline]
    pub fn plain(self) -> Option<&'a [u8]> {
        // SAFETY: this is a varlena that lives as long as the call.
        unsafe {
            let plain = !varlena::varatt_is_1b_e(self.0) && !varlena::varatt_is_4b_c(self.0);
            plain.then(|| varlena::varlena_to_byte_slice(self.0))
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: as above; a detoasted copy lives in the call's memory context.
        self.plain().unwrap_or_else(|| unsafe {
            varlena::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(self.0))
        })
    }

    /// See [`text::to_string`].
    pub fn short(self) -> String {
        text::to_string(self.bytes())
    }
}

arguments! {
    i32: INT4OID = |datum| datum.value() as i32;
    i64: INT8OID = |datum| datum.value() as i64;
    bool: BOOLOID = |datum| datum.value() != 0;
    Oid: OIDOID = |datum| (datum.value() as u32).into();
    RegClass: REGCLASSOID = |datum| RegClass((datum.value() as u32).into());
    Timestamp: TIMESTAMPTZOID = |datum| Timestamp(clock::from_timestamp(datum.value() as i64));
    LocalTime: TIMESTAMPOID = |datum| LocalTime(datum.value() as i64);
    Date: DATEOID = |datum| Date(datum.value() as i32);
    Internal: INTERNALOID = |datum| Internal(datum.cast_mut_ptr());
    Text<'_>: TEXTOID = |datum| Text(datum.cast_mut_ptr(), PhantomData);
    // SAFETY: a uuid is passed as a pointer to its bytes.
    Uuid: UUIDOID = |datum| Uuid::from_bytes(unsafe { *datum.cast_mut_ptr() });
}

outputs! {
    (): VOIDOID = |()| Datum::from(0);
    bool: BOOLOID = |value| value.into();
    i32: INT4OID = |value| value.into();
    // Worker IDs, counters and bit counts, which are all below 2^31.
    u32: INT4OID = |value| (value as i32).into();
    i64: INT8OID = |value| value.into();
    Timestamp: TIMESTAMPTZOID = |Timestamp(moment)| clock::to_timestamp(moment).into();
    Interval: INTERVALOID = |Interval(span)| pgrx::datum::Interval::new(0, 0, span).ok().into_datum()?;
    String: TEXTOID = |text| text::from_utf8(&text).into_bytes().into_datum()?;
    Uuid: UUIDOID = |uuid| by_reference(uuid.into_bytes());
    MacAddress: MACADDROID = |MacAddress(bytes)| by_reference(bytes);
    RegClass: REGCLASSOID = |RegClass(oid)| oid.into();
    Internal: INTERNALOID = |Internal(node)| node.into();
    Row: RECORDOID = |Row(datum)| datum;
}

// Declared here to spare the common call pgrx's error guard.
unsafe extern "C-unwind" {
    fn palloc(size: usize) -> *mut c_int;
}

#[inline(always)]
fn by_reference<const N: usize>(bytes: [u8; N]) -> Datum {
    // SAFETY: writes the `N` bytes that were just allocated. Should that fail, the jump out skips
    // no destructor: only `sql_function!` and `row!` call this, with plain values in hand.
    unsafe {
        let copy = palloc(N).cast::<[u8; N]>();
        copy.write(bytes);
        Datum::from(copy)
    }
}
