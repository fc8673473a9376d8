//! A coordinator that runs the production rules, behind a network that loses calls and answers.

use std::sync::Arc;

use parking_lot::Mutex;

use super::world::{self, Machine, one_in};
use crate::coordinator::lease::{self, Lease};
use crate::coordinator::{Call, Coordinator, Failure, Reply, Request};
use crate::error::Result;
use crate::host::Clock;
use crate::segment::Generator;

#[derive(Clone)]
pub struct Remote {
    pub machine: Arc<Machine>,
    /// A table, whose commits no crash undoes.
    pub leases: Arc<Mutex<Vec<Lease>>>,
}

impl Remote {
    fn serve(&self, call: Call) -> Result<Reply> {
        let host = &self.machine.connect();
        host.step()?;
        match call {
            Call::Tag(kind) => {
                let request = kind.tag();
                let tag = &world::tag(host, request.tag.parse().unwrap(), false);
                let generator = Generator {
                    host,
                    tag,
                    max_wait: 0,
                };
                match kind {
                    Request::Take(_, count) => generator
                        .serve(count, request.above, request.series.start)
                        .map(Reply::Range),
                    Request::Raise(_) => generator.advance(request.above).map(|()| Reply::Done),
                }
            }
            Call::Lease(request) => {
                let mut leases = self.leases.lock();
                let granted @ Lease {
                    worker, start, end, ..
                } = &lease::grant(&leases, &[], &request, host.now())?
                    .expect("a coordinator that loses nothing knows every lease");
                leases.retain(|lease| lease.worker != *worker);
                leases.push(granted.clone());
                Ok(Reply::Lease {
                    worker: *worker,
                    start: *start,
                    end: *end,
                })
            }
            Call::Release { token, worker, at } => {
                for lease in self
                    .leases
                    .lock()
                    .iter_mut()
                    .filter(|lease| (lease.token, lease.worker) == (token, worker))
                {
                    lease.end = at.clamp(lease.start, lease.end);
                }
                Ok(Reply::Done)
            }
            Call::Announce { .. } => Ok(Reply::Conflicts(Vec::new())),
        }
    }
}

impl Coordinator for Remote {
    fn call(&mut self, call: Call) -> Result<Reply, Failure> {
        let lost = || Err(Failure::Unreachable("lost".to_owned()));
        if one_in(20) {
            return lost();
        }
        let reply = self.serve(call);
        shuttle::thread::yield_now();
        if one_in(20) {
            lost()
        } else {
            reply.map_err(Failure::Refused)
        }
    }
}
