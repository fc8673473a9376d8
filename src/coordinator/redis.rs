//! Redis as the counter of global tags. The key `distid:<tag>` holds the highest number given out.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;

use distid_logic::coordinator::{
    Call, Coordinator, Failure, Reply, Request, TagRequest, lost_tag, went_backwards,
};
use distid_logic::error::{Code, quoted};
use distid_logic::series::Series;
use redis::{Client, IntoConnectionInfo, RedisError};

use super::io_thread::{CALL_TIMEOUT, CONNECT_TIMEOUT, Connection, Outcome};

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

const DURABLE: [(&str, &str); 3] = [
    ("appendonly", "yes"),
    ("appendfsync", "always"),
    ("no-appendfsync-on-rewrite", "no"),
];

struct Redis(redis::Connection);

pub fn connect(address: &str) -> Outcome<Box<dyn Connection>> {
    // The parser's own message could quote the password.
    let mut info = address.into_connection_info().map_err(|_| {
        Failure::Unreachable(
            "distid.coordinator is not a valid redis:// or redis+unix:// URL; percent-encode the \
             password, and note that TLS is not supported"
                .to_owned(),
        )
    })?;
    let url = redis::parse_redis_url(address);
    if let Some((_, path)) = url
        .iter()
        .flat_map(|url| url.query_pairs())
        .find(|(key, _)| key == "passfile")
    {
        let password = read_passfile(&path).map_err(|cause| {
            Failure::Unreachable(format!(
                "could not use the passfile {}: {cause}",
                quoted(&path)
            ))
        })?;
        info.redis.password = Some(password);
    }
    let connection = Client::open(info)
        .map_err(unreachable)?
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

fn read_passfile(path: &str) -> std::io::Result<String> {
    if std::fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
        return Err(std::io::Error::other(
            "others can read it; give it mode 0600",
        ));
    }
    Ok(std::fs::read_to_string(path)?
        .trim_end_matches(['\r', '\n'])
        .to_owned())
}

/// Whether Redis works, and has only refused this command. Inside a script, older versions report
/// every refusal as ERR, with its own code in the text.
fn is_refusal(error: &RedisError) -> bool {
    let is_outage = |detail: &str| {
        ["READONLY", "OOM", "MISCONF", "NOREPLICAS", "max number"]
            .iter()
            .any(|code| detail.contains(code))
    };
    matches!(error.code(), Some("NOPERM" | "WRONGTYPE" | "ERR"))
        && !error.detail().is_some_and(is_outage)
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
        let (mut command, key) = (redis::cmd("EVAL"), format!("distid:{tag}"));
        command
            .arg(format!("{PRELUDE}{script}"))
            .arg(1)
            .arg(&key)
            .arg(numbers);
        command.query(&mut self.0).map_err(|error| match is_refusal(&error) {
            false => unreachable(error),
            true => Failure::Refused(Code::NotReady.error(
                format!("Redis refuses the key {}", quoted(&key)),
                format!("It answers: {error}"),
                "The key must hold a whole number, and the Redis user needs EVAL, GET, SET and INCRBY on it.",
            )),
        })
    }

    /// Refuses a Redis that would forget counts in a crash. Hosted ones may not show their settings.
    fn require_durable(&mut self) -> Outcome<()> {
        let mut question = redis::cmd("CONFIG");
        let settings: HashMap<String, String> =
            match question.arg("GET").arg("*append*").query(&mut self.0) {
                Err(error) if is_refusal(&error) => return Ok(()),
                outcome => outcome.map_err(unreachable)?,
            };
        let differs = |(name, wanted): &&(&str, &str)| {
            settings.get(*name).is_some_and(|value| value != wanted)
        };
        let Some((name, _)) = DURABLE.iter().find(differs) else {
            return Ok(());
        };
        let wanted = DURABLE.map(|(name, value)| format!("{name} {value}"));
        Err(Failure::Refused(Code::NotReady.error(
            "Redis does not write each change to disk",
            format!(
                "It has {name} {}, so after a crash it would give the same numbers again.",
                settings[*name]
            ),
            format!("Give Redis these settings: {}.", wanted.join(", ")),
        )))
    }

    fn take(&mut self, request: &TagRequest, count: u64) -> Outcome {
        let TagRequest {
            tag, series, above, ..
        } = request;
        self.require_durable()?;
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
            Call::Tag(Request::Take(request, count)) => self.take(&request, count),
            Call::Tag(Request::Raise(request)) => self
                .run(RAISE, &request.tag, &[request.above])
                .map(|_| Reply::Done),
            // Redis serves global tags only, so the rest is just a sign of life.
            _ => redis::cmd("PING")
                .exec(&mut self.0)
                .or_else(|error| {
                    if is_refusal(&error) {
                        Ok(())
                    } else {
                        Err(unreachable(error))
                    }
                })
                .map(|()| Reply::Done),
        }
    }
}
