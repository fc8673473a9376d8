//! What a simulated client does. Like a backend, it keeps a cached range for one transaction,
//! and for the next if the mark has not moved since before it was given.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::history::{self, History, Space, Stream};
use super::world::{self, Machine, Server, below, one_in};
use crate::error::{Code, Result};
use crate::host::Clock;
use crate::mark::{Mark, MarkValue};
use crate::segment;
use crate::snowflake::{self, Rules};
use crate::time::SECOND;
use crate::workers::Worker;

#[derive(Clone, Copy, Debug)]
pub enum Work {
    Fixed,
    Leased,
    LocalTag,
    GlobalTag,
}

pub struct Session {
    pub number: usize,
    pub machine: Arc<Machine>,
    pub history: Arc<Mutex<History>>,
    pub rules: Rules,
    /// Whether most calls come seconds apart.
    pub is_quiet: bool,
}

/// What a new transaction keeps of the last one's cached range.
fn carry<T>(kept: Option<(MarkValue, T)>, mark: &impl Mark) -> Result<Option<(MarkValue, T)>> {
    let now = mark.read()?;
    Ok(kept.filter(|(seen, _)| *seen == now))
}

impl Session {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn transaction(&self, work: Work) {
        let server = &self.machine.connect();
        let outcome = match work {
            Work::Fixed => self.snowflakes(server, Worker::Fixed(self.number as u32)),
            Work::Leased => self.snowflakes(server, Worker::Leased),
            Work::LocalTag => self.numbers(server, 1 + below(3) as u32, false),
            Work::GlobalTag => self.numbers(server, 4 + below(2) as u32, true),
        };
        if let Err(error) = outcome {
            let excusable = [Code::Clock, Code::Unavailable].contains(&error.code);
            assert!(excusable || !server.is_up(), "{error:?}");
        }
    }

    fn snowflakes(&self, host: &Server, worker: Worker) -> Result<()> {
        let (machine, layout, failovers) = (self.number, &self.rules.layout, host.failovers());
        let database = below(2) as u32;
        let mark = &world::snowflake_mark(host, database);
        let generator = snowflake::Generator {
            host,
            database: mark,
            rules: self.rules,
        };
        let whole = Stream::Database {
            machine,
            database,
            worker: None,
        };
        let ahead = layout.lowest_id_at(host.now() + below(SECOND));
        match below(12) {
            0 => {
                generator.advance(ahead)?;
                host.step()?;
                history::raise(&mut self.history().calls, whole, ahead);
            }
            1 => self.restore(mark, ahead, whole)?,
            _ => {}
        }

        let mut restored = self.history().transactions.clone();
        let mut cached: Option<(MarkValue, snowflake::CachedRange)> = None;
        for _ in 0..1 + below(8) {
            if one_in(3) {
                restored = self.history().transactions.clone();
                cached = carry(cached, mark)?;
            }
            let (before, now) = (self.history().calls.clone(), host.now());
            let quick =
                cached.and_then(|(_, cached)| cached.draw(layout, self.rules.moment(now, now)));
            let id = match quick {
                Some(id) => id,
                None => {
                    let seen = mark.read()?;
                    let (id, new) = generator.next(worker, now)?;
                    cached = Some((seen, new));
                    id
                }
            };
            host.step()?;

            let fields = layout.decode(id)?;
            assert!(fields.tick >= layout.tick_at(now), "{id} predates its call");
            assert!(
                fields.tick < host.floor_after_power_cut(layout),
                "a power cut could bring {id} back"
            );
            assert!(
                mark.after_failover().is_none_or(|mark| id <= mark),
                "a failover could bring {id} back"
            );
            history::assert_above(&before, whole, id);
            history::assert_above(&restored, whole, id);
            let spaces = match worker {
                Worker::Leased => vec![Space::Leased],
                Worker::Fixed(_) => vec![
                    Space::Database { machine, database },
                    Space::Machine { machine, failovers },
                ],
            };
            let streams = [
                Stream::Database {
                    machine,
                    database,
                    worker: Some(fields.worker),
                },
                Stream::Worker {
                    machine,
                    failovers,
                    worker: fields.worker,
                },
            ];
            self.history().receive(id, &spaces, &streams, &before);
            match below(8) {
                0 | 1 => host.pass_time(below(SECOND / 2)),
                2.. if self.is_quiet => host.pass_time(SECOND + below(2 * SECOND)),
                _ => {}
            }
        }
        Ok(())
    }

    fn numbers(&self, host: &Server, number: u32, global: bool) -> Result<()> {
        let tag = &world::tag(host, number, global);
        let generator = segment::Generator {
            host,
            tag,
            max_wait: self.rules.max_wait,
        };
        let stream = Stream::Tag {
            machine: self.number,
            tag: number,
        };
        let space = Space::Tag {
            machine: (!global).then_some(self.number),
            tag: number,
        };
        let before = self.history().calls.clone();
        let near = before.get(&stream).unwrap_or(&0) + below(30);
        match below(16) {
            0 => {
                generator.advance(near)?;
                host.step()?;
                history::raise(&mut self.history().calls, stream, near);
            }
            1 => {
                let range = generator.reserve(3)?;
                host.step()?;
                for id in (range.first..=range.last).step_by(range.stride as usize) {
                    self.history().receive(id, &[space], &[stream], &before);
                }
            }
            2 if !global => self.restore(tag, near, stream)?,
            // A dump of another server, whose range may be later than one on its way here.
            2 => {
                let other = Stream::Tag {
                    machine: 1 - self.number,
                    tag: number,
                };
                self.restore(tag, before.get(&other).copied().unwrap_or(0), stream)?
            }
            // An ALTER that rolls back.
            3 => tag.locked(|| {
                segment::expect_ddl(host, tag.key);
                Ok(())
            })?,
            // One that commits. It writes the mark anew, which the very next call must see.
            4..=6 => tag.locked(|| {
                segment::expect_ddl(host, tag.key);
                let value = tag.read()?.value;
                tag.secure(&tag.write(value)?)?;
                history::raise(&mut self.history().calls, stream, value);
                Ok(())
            })?,
            _ => {}
        }

        let mut restored = self.history().transactions.clone();
        let mut cached: Option<(MarkValue, segment::CachedRange)> = None;
        for _ in 0..1 + below(8) {
            if one_in(3) {
                restored = self.history().transactions.clone();
                cached = carry(cached, tag)?;
            }
            let before = self.history().calls.clone();
            let id = match cached.and_then(|(_, cached)| cached.draw()) {
                Some(id) => id,
                None => {
                    let seen = tag.read()?;
                    let (id, new) = generator.next()?;
                    cached = Some((seen, new));
                    id
                }
            };
            host.step()?;
            let series = tag.options.series;
            assert_eq!(
                (id - series.start) % series.stride,
                0,
                "{id} is not of {series:?}"
            );
            history::assert_above(&restored, stream, id);
            self.history().receive(id, &[space], &[stream], &before);
        }
        Ok(())
    }

    /// Sets a mark behind the extension's back, often to the value that it has.
    fn restore(&self, mark: &impl Mark, at_least: i64, stream: Stream) -> Result<()> {
        mark.locked(|| {
            let value = mark.read()?.value.max(at_least);
            mark.secure(&mark.write(value)?)?;
            history::raise(&mut self.history().transactions, stream, value);
            Ok(())
        })
    }
}
