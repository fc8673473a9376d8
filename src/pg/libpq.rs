//! libpq, loaded at its first use. It can bring some twenty other libraries with it, and linking it
//! would make every session load them all.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;

/// The packages name it too, since their tools cannot see the dependency.
const FILE: &str = "libpq.so.5";

pub const CONNECTION_OK: c_uint = 0;
pub const PGRES_TUPLES_OK: c_uint = 2;

#[repr(C)]
pub struct PGconn([u8; 0]);
#[repr(C)]
pub struct PGresult([u8; 0]);

#[repr(C)]
struct PQconninfoOption {
    keyword: *const c_char,
    envvar: *const c_char,
    compiled: *const c_char,
    val: *const c_char,
    label: *const c_char,
    dispchar: *const c_char,
    dispsize: c_int,
}

type Texts = *const *const c_char;
type NoticeReceiver = Option<unsafe extern "C" fn(*mut c_void, *const PGresult)>;

macro_rules! functions {
    ($($visibility:vis $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "the names are libpq's")]
        pub struct Libpq {
            $($visibility $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        fn open() -> Result<Libpq, libloading::Error> {
            // SAFETY: the types are those of libpq-fe.h, and the library is kept with its functions.
            unsafe {
                let library = Library::new(FILE)?;
                Ok(Libpq {
                    $($name: *library.get(stringify!($name).as_bytes())?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    PQconninfoParse(*const c_char, *mut *mut c_char) -> *mut PQconninfoOption;
    PQconninfoFree(*mut PQconninfoOption);
    pub PQconnectdbParams(Texts, Texts, c_int) -> *mut PGconn;
    pub PQstatus(*const PGconn) -> c_uint;
    pub PQerrorMessage(*const PGconn) -> *const c_char;
    pub PQsetnonblocking(*mut PGconn, c_int) -> c_int;
    pub PQsetNoticeReceiver(*mut PGconn, NoticeReceiver, *mut c_void) -> NoticeReceiver;
    pub PQsocket(*const PGconn) -> c_int;
    pub PQfinish(*mut PGconn);
    pub PQsendQueryParams(
        *mut PGconn, *const c_char, c_int, *const c_uint, Texts, *const c_int, *const c_int, c_int
    ) -> c_int;
    pub PQflush(*mut PGconn) -> c_int;
    pub PQconsumeInput(*mut PGconn) -> c_int;
    pub PQisBusy(*mut PGconn) -> c_int;
    pub PQgetResult(*mut PGconn) -> *mut PGresult;
    pub PQresultStatus(*const PGresult) -> c_uint;
    pub PQresultErrorMessage(*const PGresult) -> *const c_char;
    pub PQresultErrorField(*const PGresult, c_int) -> *const c_char;
    pub PQntuples(*const PGresult) -> c_int;
    pub PQnfields(*const PGresult) -> c_int;
    pub PQgetvalue(*const PGresult, c_int, c_int) -> *const c_char;
    pub PQclear(*mut PGresult);
}

/// A failure is not kept, so installing libpq is enough.
pub fn load() -> Result<&'static Libpq, String> {
    static LOADED: OnceLock<Libpq> = OnceLock::new();
    if let Some(loaded) = LOADED.get() {
        return Ok(loaded);
    }
    let opened = open().map_err(|cause| {
        format!("could not load libpq; install PostgreSQL's client library on this server: {cause}")
    })?;
    Ok(LOADED.get_or_init(|| opened))
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

pub struct Parameter {
    pub key: String,
    pub value: String,
    pub is_secret: bool,
}

impl Libpq {
    /// What a connection string or URI gives a value; `None` if it is malformed.
    pub fn parameters(&self, address: &CStr) -> Option<Vec<Parameter>> {
        // SAFETY: walks the array up to its null keyword, then frees it.
        unsafe {
            let options = (self.PQconninfoParse)(address.as_ptr(), std::ptr::null_mut());
            if options.is_null() {
                return None;
            }
            let given = (0..)
                .map(|index| &*options.add(index))
                .take_while(|option| !option.keyword.is_null())
                .map(|option| Parameter {
                    key: string(option.keyword),
                    value: string(option.val),
                    is_secret: string(option.dispchar) == "*",
                })
                .filter(|parameter| !parameter.value.is_empty())
                .collect();
            (self.PQconninfoFree)(options);
            Some(given)
        }
    }
}
