//! Redis as the counter of global tags. The key `distid:<tag>` holds the highest number given out.

use distid_logic::cluster::mailbox::Errand;
use distid_logic::cluster::{
    Call, Coordinator, Failure, Reply, TagRequest, lost_tag, went_backwards,
};
use distid_logic::segment::Series;
use redis::{Client, RedisError};

use super::line::{Connection, Outcome};
use super::{CALL_TIMEOUT, CONNECT_TIMEOUT};

/// Counters are compared as text, since Lua's numbers lose the low bits of a bigint.
const PRELUDE: &str = "
    local function below(a, b) return #a < #b or (#a == #b and a < b) end
    local counter = redis.call('GET', KEYS[1])
    if counter and not counter:match('^%d+$') then counter = false end";

/// Makes the counter at least `ARGV[1]`.
const RAISE: &str = "
    if not counter or below(counter, ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end";

/// Leaves a counter that is missing or below `ARGV[1]` as it is. Otherwise makes it at least
/// `ARGV[2]`, and adds `ARGV[3]`, stopping at the largest bigint. Returns what it added to.
const TAKE: &str = "
    if not counter or below(counter, ARGV[1]) then return counter end
    if below(counter, ARGV[2]) then counter = ARGV[2]; redis.call('SET', KEYS[1], counter) end
    local sum = redis.pcall('INCRBY', KEYS[1], ARGV[3])
    if type(sum) == 'table' then
        if not sum.err:find('overflow') then return sum end
        redis.call('SET', KEYS[1], '9223372036854775807')
    end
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
    fn run(&mut self, script: &str, tag: &str, numbers: &[i64]) -> Outcome<Option<i64>> {
        let numbers: Vec<_> = numbers.iter().map(|&number| number.max(0)).collect();
        let mut command = redis::cmd("EVAL");
        command
            .arg(format!("{PRELUDE}{script}"))
            .arg(1)
            .arg(format!("distid:{tag}"))
            .arg(numbers);
        command.query(&mut self.0).map_err(unreachable)
    }

    fn take(&mut self, request: &TagRequest, count: u64) -> Outcome {
        let TagRequest {
            tag, series, above, ..
        } = request;
        // From the start on, any run of this many integers holds `count` numbers of the series.
        let increment = (count as i64).saturating_mul(series.stride);
        let range = match self.run(TAKE, tag, &[*above, series.start - 1, increment])? {
            None => Err(lost_tag(tag)),
            Some(counter) if counter < *above => Err(went_backwards(tag, counter + 1, *above)),
            Some(counter) => {
                let ours = Series {
                    max: counter.saturating_add(increment).min(series.max),
                    ..*series
                };
                ours.take(counter, count).ok_or_else(|| series.ran_out(tag))
            }
        };
        range.map(Reply::Range).map_err(Failure::Refused)
    }
}

impl Connection for Redis {}

impl Coordinator for Redis {
    fn call(&mut self, call: Call) -> Outcome {
        match call {
            Call::Errand(Errand::Take(request, count)) => self.take(&request, count),
            Call::Errand(Errand::Raise(request)) => self
                .run(RAISE, &request.tag, &[request.above])
                .map(|_| Reply::Done),
            // Redis serves global tags only, so the rest is just a sign of life.
            _ => redis::cmd("PING")
                .exec(&mut self.0)
                .map(|()| Reply::Done)
                .map_err(unreachable),
        }
    }
}
