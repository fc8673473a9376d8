//! A libpq connection whose every step has a time limit, and whose errors hold no password.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::time::Instant;

use super::io_thread::{CALL_TIMEOUT, CONNECT_TIMEOUT};
use crate::pg::libpq::{self, Libpq, PGconn, PGresult, Parameter, string};

#[derive(Debug, Default)]
pub struct Error {
    /// Empty unless the server sent the error.
    pub sqlstate: String,
    pub message: String,
    pub detail: String,
    pub hint: String,
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self {
            message,
            ..Self::default()
        }
    }
}

pub struct Connection {
    pq: &'static Libpq,
    raw: *mut PGconn,
    /// Set by [`on_notice`].
    warned: Box<Cell<bool>>,
}

/// # Safety
/// `result` must be a live result.
unsafe fn field(pq: &Libpq, result: *const PGresult, code: u8) -> String {
    // SAFETY: the caller's promise.
    unsafe { string((pq.PQresultErrorField)(result, code.into())) }
}

unsafe extern "C" fn on_notice(warned: *mut c_void, notice: *const PGresult) {
    // SAFETY: `warned` is the connection's own flag, and libpq passes a live notice.
    unsafe {
        if libpq::load().is_ok_and(|pq| field(pq, notice, b'V') == "WARNING") {
            (*warned.cast::<Cell<bool>>()).set(true);
        }
    }
}

/// libpq quotes what it cannot parse, and a misplaced `@`, `/` or `=` turns part of a password into
/// another value, which it quotes too. So such a string never gets that far.
fn is_well_formed(pq: &Libpq, address: &CStr) -> bool {
    let is_uri = address.to_bytes().starts_with(b"postgres");
    let is_sound = |Parameter { key, value, .. }: &Parameter| match &**key {
        "password" | "sslpassword" => true,
        _ if ["password=", "pwd="]
            .iter()
            .any(|key| value.to_lowercase().contains(key)) =>
        {
            false
        }
        "host" | "user" | "dbname" if value.contains('=') && !value.starts_with('/') => false,
        "host" => value
            .split(',')
            .all(|host| host.starts_with(['/', '@']) || !host.contains('@')),
        "port" => value
            .chars()
            .all(|c| c.is_ascii_digit() || ", ".contains(c)),
        "dbname" => !(is_uri && value.contains('@')),
        _ => true,
    };
    (pq.parameters(address)).is_some_and(|all| all.iter().all(is_sound))
}

impl Connection {
    pub fn open(address: &str) -> Result<Self, Error> {
        let pq = libpq::load()?;
        let address = CString::new(address).ok().filter(|address| is_well_formed(pq, address)).ok_or_else(|| {
            "distid.coordinator is not a valid connection string or URI; in a URI, percent-encode \
             the password"
                .to_owned()
        })?;
        let timeout = CString::new(CONNECT_TIMEOUT.as_secs().to_string()).unwrap_or_default();
        // What comes before the address, it may override.
        let (keys, values): (Vec<_>, Vec<_>) = [
            (c"connect_timeout", &*timeout),
            (c"fallback_application_name", c"distid"),
            (c"dbname", &address),
            (c"client_encoding", c"UTF8"),
        ]
        .iter()
        .map(|(key, value)| (key.as_ptr(), value.as_ptr()))
        .chain([(ptr::null(), ptr::null())])
        .unzip();

        // SAFETY: both arrays end in null. libpq takes a null connection as a bad one.
        unsafe {
            let raw = (pq.PQconnectdbParams)(keys.as_ptr(), values.as_ptr(), 1);
            let connection = Self {
                pq,
                raw,
                warned: Box::default(),
            };
            connection.require((pq.PQstatus)(raw) == libpq::CONNECTION_OK)?;
            connection.require((pq.PQsetnonblocking)(raw, 1) == 0)?;
            (pq.PQsetNoticeReceiver)(raw, Some(on_notice), connection.warned.as_ptr().cast());
            Ok(connection)
        }
    }

    fn require(&self, succeeded: bool) -> Result<(), Error> {
        if succeeded {
            return Ok(());
        }
        // SAFETY: the message is copied at once.
        let message = unsafe { string((self.pq.PQerrorMessage)(self.raw)) };
        Err(message
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .into())
    }

    /// Runs one statement in a transaction of its own, and gives its rows as text.
    pub fn query(
        &mut self,
        statement: &CStr,
        values: &[String],
    ) -> Result<Vec<Vec<String>>, Error> {
        let (pq, deadline) = (self.pq, Instant::now() + CALL_TIMEOUT);
        let values: Vec<_> = values
            .iter()
            .map(|value| CString::new(&**value).unwrap_or_default())
            .collect();
        let pointers: Vec<_> = values.iter().map(|value| value.as_ptr()).collect();
        self.warned.set(false);
        let mut outcome = Ok(Vec::new());
        // SAFETY: the connection is open, the values outlive the call, and each result is cleared.
        unsafe {
            let (count, none) = (pointers.len() as c_int, ptr::null());
            let sent = (pq.PQsendQueryParams)(
                self.raw,
                statement.as_ptr(),
                count,
                ptr::null(),
                pointers.as_ptr(),
                none,
                none,
                0,
            );
            self.require(sent == 1)?;
            loop {
                self.await_result(deadline)?;
                let result = (pq.PQgetResult)(self.raw);
                if result.is_null() {
                    break;
                }
                outcome = outcome.and(read(pq, result));
                (pq.PQclear)(result);
            }
        }
        // A commit whose wait for a standby was cancelled succeeds, with only a warning to show.
        if self.warned.get() {
            return Err("the coordinator warned of its own answer; see its log"
                .to_owned()
                .into());
        }
        outcome
    }

    fn await_result(&self, deadline: Instant) -> Result<(), Error> {
        let pq = self.pq;
        // SAFETY: the connection is open, and `poll` gets one descriptor.
        unsafe {
            loop {
                let unsent = (pq.PQflush)(self.raw);
                self.require(unsent >= 0)?;
                if unsent == 0 && (pq.PQisBusy)(self.raw) == 0 {
                    return Ok(());
                }
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Err(format!("no answer within {} s", CALL_TIMEOUT.as_secs()).into());
                }
                let events = if unsent == 0 {
                    libc::POLLIN
                } else {
                    libc::POLLIN | libc::POLLOUT
                };
                let mut socket = libc::pollfd {
                    fd: (pq.PQsocket)(self.raw),
                    events,
                    revents: 0,
                };
                libc::poll(&mut socket, 1, left.as_millis() as c_int + 1);
                self.require((pq.PQconsumeInput)(self.raw) == 1)?;
            }
        }
    }
}

/// # Safety
/// `result` must be a live result.
unsafe fn read(pq: &Libpq, result: *const PGresult) -> Result<Vec<Vec<String>>, Error> {
    // SAFETY: the caller's promise; rows and columns stay within the result's counts.
    unsafe {
        if (pq.PQresultStatus)(result) != libpq::PGRES_TUPLES_OK {
            let [sqlstate, message, detail, hint] = b"CMDH".map(|code| field(pq, result, code));
            let message = if message.is_empty() {
                string((pq.PQresultErrorMessage)(result))
            } else {
                message
            };
            return Err(Error {
                sqlstate,
                message,
                detail,
                hint,
            });
        }
        let row = |row| {
            (0..(pq.PQnfields)(result))
                .map(|column| string((pq.PQgetvalue)(result, row, column)))
                .collect()
        };
        Ok((0..(pq.PQntuples)(result)).map(row).collect())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: the connection is not used again.
        unsafe { (self.pq.PQfinish)(self.raw) };
    }
}
