//! Redis as the counter of global tags. The key `distid:<tag>` holds the highest number given out.

use distid_logic::cluster::mailbox::Errand;
use distid_logic::cluster::{
    Call, Coordinator, Failure, Reply, TagRequest, lost_tag, went_backwards,
};
use distid_logic::error::{Code, quoted};
use redis::{Client, RedisError};

use super::line::{Connection, Outcome};
use super::{CALL_TIMEOUT, CONNECT_TIMEOUT};

/// Reads the counter and compares it with `ARGV[1]`, as text, since Lua's numbers lose the low bits
/// of a bigint. With `ARGV[2]`, adds that to a sound counter; without, raises an unsound one.
/// Returns the counter as it was.
const SCRIPT: &str = "
    local counter, least = redis.call('GET', KEYS[1]), ARGV[1]
    if counter and not counter:match('^%d+$') then counter = false end
    local sound = counter and (#counter > #least or (#counter == #least and counter >= least))
    if ARGV[2] and sound then redis.call('INCRBY', KEYS[1], ARGV[2]) end
    if not ARGV[2] and not sound then redis.call('SET', KEYS[1], least) end
    return counter";

struct Redis(redis::Connection);

pub fn connect(address: &str) -> Outcome<Box<dyn Connection>> {
    // The parser's own message could quote the password.
    let client = Client::open(address).map_err(|_| {
        Failure::Unreachable(
            "distid.coordinator is not a valid redis:// or redis+unix:// URL; percent-encode the \
             password, and note that TLS is not supported"
                .to_owned(),
        )
    })?;
    let connection = client
        .get_connection_with_timeout(CONNECT_TIMEOUT)
        .map_err(unreachable)?;
    connection
        .set_read_timeout(Some(CALL_TIMEOUT))
        .map_err(unreachable)?;
    connection
        .set_write_timeout(Some(CALL_TIMEOUT))
        .map_err(unreachable)?;
    Ok(Box::new(Redis(connection)))
}

fn unreachable(error: RedisError) -> Failure {
    Failure::Unreachable(if error.is_timeout() {
        "Redis did not answer in time".to_owned()
    } else {
        format!("Redis: {error}")
    })
}

impl Redis {
    fn run(
        &mut self,
        request: &TagRequest,
        increment: Option<i64>,
    ) -> Result<Option<i64>, RedisError> {
        let key = format!("distid:{}", request.tag);
        redis::cmd("EVAL")
            .arg(SCRIPT)
            .arg(1)
            .arg(key)
            .arg(request.above.max(0))
            .arg(increment)
            .query(&mut self.0)
    }

    fn take(&mut self, request: &TagRequest, count: u64) -> Outcome {
        let ran_out =
            || {
                Failure::Refused(Code::Exhausted.error(
                format!("tag {} has run out of numbers", quoted(&request.tag)),
                format!("Its counter in Redis has no range left up to {}.", request.series.max),
                "Raise max_id with segment_alter(), if the columns that take the numbers allow it.",
            ))
            };
        // Any run of this many integers holds exactly `count` numbers of the series.
        let increment = (count as i64)
            .checked_mul(request.series.stride)
            .ok_or_else(ran_out)?;
        let counter = self.run(request, Some(increment)).map_err(|error| {
            if error.to_string().contains("overflow") {
                ran_out()
            } else {
                unreachable(error)
            }
        })?;
        match counter {
            None => Err(Failure::Refused(lost_tag(&request.tag))),
            Some(counter) if counter < request.above => Err(Failure::Refused(went_backwards(
                &request.tag,
                counter + 1,
                request.above,
            ))),
            Some(counter) => request
                .series
                .take(counter, count)
                .map(Reply::Range)
                .ok_or_else(ran_out),
        }
    }
}

impl Connection for Redis {}

impl Coordinator for Redis {
    fn call(&mut self, call: Call) -> Outcome {
        match call {
            Call::Errand(Errand::Take(request, count)) => self.take(&request, count),
            Call::Errand(Errand::Raise(request)) => self
                .run(&request, None)
                .map(|_| Reply::Done)
                .map_err(unreachable),
            // Redis serves global tags only, so the rest is just a sign of life.
            _ => redis::cmd("PING")
                .exec(&mut self.0)
                .map(|()| Reply::Done)
                .map_err(unreachable),
        }
    }
}
