//! A coordinator that runs the production rules, behind a network that loses calls and answers.

use std::sync::{Arc, Mutex};

use super::world::{Machine, one_in};
use crate::cluster::lease::{self, Lease};
use crate::cluster::mailbox::Errand;
use crate::cluster::{Call, Coordinator, Failure, Reply};
use crate::error::Result;
use crate::host::Host;
use crate::segment::Dispenser;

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
            Call::Errand(errand) => {
                let (Errand::Take(request, _) | Errand::Raise(request)) = errand;
                let tag = &super::tag(host, request.tag.parse().unwrap(), false);
                let dispenser = Dispenser {
                    host,
                    tag,
                    max_wait: 0,
                };
                match errand {
                    Errand::Take(_, count) => dispenser
                        .serve(count, request.above, request.series.start)
                        .map(Reply::Range),
                    Errand::Raise(_) => dispenser.advance(request.above).map(|()| Reply::Done),
                }
            }
            Call::Lease(request) => {
                let mut leases = self.leases.lock().unwrap();
                let granted @ Lease {
                    worker, start, end, ..
                } = &lease::grant(&leases, &[], &request, host.now())?
                    .expect("a coordinator that loses nothing disowns no lease");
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
                    .unwrap()
                    .iter_mut()
                    .filter(|lease| (lease.token, lease.worker) == (token, worker))
                {
                    lease.end = at.clamp(lease.start, lease.end);
                }
                Ok(Reply::Done)
            }
            Call::Announce { .. } => Ok(Reply::Twins(Vec::new())),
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
