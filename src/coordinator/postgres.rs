//! A PostgreSQL coordinator, through version 1 of the functions in `distid_coordinator`.

use std::ffi::CStr;
use std::str::FromStr;

use distid_logic::coordinator::{Call, Coordinator, Failure, Reply, Request, TagRequest, lost_tag};
use distid_logic::error::{Code, quoted};
use distid_logic::series::Range;
use uuid::Uuid;

use super::io_thread::{CALL_TIMEOUT, Connection, Outcome};
use super::libpq;

struct Postgres {
    connection: libpq::Connection,
    is_this_server: bool,
    lock_timeout: &'static str,
}

pub fn connect(address: &str, token: u128) -> Outcome<Box<dyn Connection>> {
    // The timeout keeps a call that we have given up on from lingering there.
    const HELLO: &CStr = c"SELECT distid_coordinator.hello_v1($1), \
        pg_catalog.set_config('statement_timeout', $2, false), \
        pg_catalog.set_config('client_min_messages', 'warning', false), \
        pg_catalog.set_config('default_transaction_isolation', 'read committed', false)";
    let mut connection = libpq::Connection::open(address).map_err(failure)?;
    let rows = connection
        .query(HELLO, &[text(token), CALL_TIMEOUT.as_millis().to_string()])
        .map_err(failure)?;
    let is_this_server = column::<char>(rows.first(), 0)? == 't';
    Ok(Box::new(Postgres {
        connection,
        is_this_server,
        lock_timeout: "",
    }))
}

impl Connection for Postgres {
    /// An open connection to our own server would hold up its smart shutdown, and `DROP DATABASE`.
    fn is_brief(&self) -> bool {
        self.is_this_server
    }
}

impl Postgres {
    /// Gives up soon on a tag that DDL has locked there, so that it holds up no other tag.
    fn about_tag(&mut self, request: Request) -> Outcome {
        let (tag, mut values) = (request.tag(), vec![request.tag().tag.to_string()]);
        let statement = match request {
            Request::Take(_, count) => {
                values.extend([
                    count.to_string(),
                    tag.above.to_string(),
                    tag.series.start.to_string(),
                ]);
                c"SELECT * FROM distid_coordinator.take_v1($1, $2, $3, $4)"
            }
            Request::Raise(_) => {
                values.push(tag.above.to_string());
                c"SELECT distid_coordinator.raise_v1($1, $2)"
            }
        };
        let rows = match self.connection.query(statement, &values) {
            Err(error) if error.sqlstate == "55P03" => return Ok(Reply::Busy),
            // A name that the coordinator's encoding lacks is the trouble of one tag, and no outage.
            Err(error) if ["22P05", "22021"].contains(&&*error.sqlstate) => {
                return Err(Failure::Refused(Code::BadArgument.error(
                    format!(
                        "the coordinator cannot read the name of tag {}",
                        quoted(&tag.tag)
                    ),
                    format!("{}.", error.message),
                    "Give the tag a name that the coordinator's database can store.",
                )));
            }
            outcome => outcome.map_err(|error| explain_unknown(failure(error), tag))?,
        };
        let row = rows.first();
        Ok(match request {
            Request::Take(..) => Reply::Range(Range {
                first: column(row, 0)?,
                last: column(row, 1)?,
                stride: column(row, 2)?,
            }),
            Request::Raise(_) => Reply::Done,
        })
    }
}

impl Coordinator for Postgres {
    fn call(&mut self, call: Call) -> Outcome {
        let mut query = |statement, values: &[String]| {
            self.connection.query(statement, values).map_err(failure)
        };
        let lock_timeout = if matches!(call, Call::Tag(_)) {
            "100ms"
        } else {
            "0"
        };
        if std::mem::replace(&mut self.lock_timeout, lock_timeout) != lock_timeout {
            query(
                c"SELECT pg_catalog.set_config('lock_timeout', $1, false)",
                &[lock_timeout.to_owned()],
            )?;
        }
        match call {
            Call::Tag(request) => self.about_tag(request),
            Call::Lease(request) => {
                let (held, held_end) = request
                    .held
                    .map_or((-1, 0), |(worker, end)| (i64::from(worker), end));
                let values = [
                    text(request.token),
                    request.holder,
                    request.layout.to_string(),
                    request.pool.to_string(),
                    request.start.to_string(),
                    request.present.to_string(),
                    request.length.to_string(),
                    held.to_string(),
                    held_end.to_string(),
                ];
                let rows = query(
                    c"SELECT * FROM distid_coordinator.lease_v1($1, $2, $3, $4, $5, $6, $7, $8, $9) \
                      WHERE worker_id IS NOT NULL",
                    &values,
                )?;
                if rows.is_empty() {
                    return Ok(Reply::UnknownLease);
                }
                let row = rows.first();
                Ok(Reply::Lease {
                    worker: column(row, 0)?,
                    start: column(row, 1)?,
                    end: column(row, 2)?,
                })
            }
            Call::Release { token, worker, at } => {
                query(
                    c"SELECT distid_coordinator.release_v1($1, $2, $3)",
                    &[text(token), worker.to_string(), at.to_string()],
                )?;
                Ok(Reply::Done)
            }
            Call::Announce {
                token,
                holder,
                workers,
            } => {
                let workers: Vec<_> = workers.iter().map(u32::to_string).collect();
                let values = [text(token), holder, format!("{{{}}}", workers.join(","))];
                let rows = query(
                    c"SELECT * FROM distid_coordinator.announce_v1($1, $2, $3)",
                    &values,
                )?;
                let conflicts = rows
                    .iter()
                    .map(|row| Ok((column(Some(row), 0)?, column(Some(row), 1)?)));
                conflicts.collect::<Outcome<_>>().map(Reply::Conflicts)
            }
        }
    }
}

fn text(token: u128) -> String {
    Uuid::from_u128(token).to_string()
}

fn column<T: FromStr>(row: Option<&Vec<String>>, index: usize) -> Outcome<T> {
    row.and_then(|row| row.get(index)?.parse().ok())
        .ok_or_else(|| {
            Failure::Unreachable("the coordinator's answer has the wrong columns".to_owned())
        })
}

/// The coordinator's own refusals are passed on; anything else may pass with a new connection.
fn failure(error: libpq::Error) -> Failure {
    const REFUSALS: [Code; 6] = [
        Code::NotReady,
        Code::Clock,
        Code::Exhausted,
        Code::BadArgument,
        Code::Undefined,
        Code::Unavailable,
    ];
    let libpq::Error {
        sqlstate,
        message,
        detail,
        hint,
    } = error;
    if let Some(code) = REFUSALS
        .into_iter()
        .find(|code| code.sqlstate() == sqlstate)
    {
        let place = if message.contains("coordinator") {
            ""
        } else {
            "on the coordinator, "
        };
        return Failure::Refused(code.error(format!("{place}{message}"), detail, hint));
    }
    Failure::Unreachable(match &*sqlstate {
        "3F000" | "42883" => {
            format!("{message}; its database needs distid, with version 1 of the calls")
        }
        "42501" => format!(
            "{message}; grant the role EXECUTE on all functions in schema distid_coordinator"
        ),
        "25006" => format!("{message}; add target_session_attrs=read-write to distid.coordinator"),
        _ => message,
    })
}

fn explain_unknown(failure: Failure, request: &TagRequest) -> Failure {
    match failure {
        Failure::Refused(error) if error.code == Code::Undefined => {
            Failure::Refused(if request.drawn {
                lost_tag(&request.tag)
            } else {
                Code::Undefined.error(
                    format!(
                        "tag {} does not exist on the coordinator",
                        quoted(&request.tag)
                    ),
                    "A global tag draws its ranges from the coordinator's tag of the same name.",
                    "Call segment_create() in the coordinator's database, with global => false.",
                )
            })
        }
        other => other,
    }
}
