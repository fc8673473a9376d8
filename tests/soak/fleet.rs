//! The sites and their coordinator, and the choice of faults.

use std::iter::Cycle;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{Server, Sql, Stop};

use crate::findings::findings;
use crate::report::{FAULTS, STEPS};
use crate::site::Site;
use crate::task::Task;
use crate::widening::Widening;

const SITES: usize = 3;
/// Between the sites' worker IDs and the pool. Each copy takes the next.
const COPY_IDS: Range<usize> = 10..512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillServer,
    KillBackend,
    KillAfterDraw,
    RestartServer,
    FailOver,
    ClockBack,
    ClockForward,
    ClockFarBack,
    StopCoordinator,
    KillCoordinator,
    FreezeCoordinator,
    Copy,
    Widen,
}

impl Fault {
    pub const ALL: [Self; 13] = [
        Self::KillServer,
        Self::KillBackend,
        Self::KillAfterDraw,
        Self::RestartServer,
        Self::FailOver,
        Self::ClockBack,
        Self::ClockForward,
        Self::ClockFarBack,
        Self::StopCoordinator,
        Self::KillCoordinator,
        Self::FreezeCoordinator,
        Self::Copy,
        Self::Widen,
    ];
}

pub struct Fleet {
    sites: Vec<Site>,
    coordinator: Server,
    /// When the coordinator comes back. Other faults go on until then.
    outage_ends: Option<Instant>,
    copy_ids: Cycle<Range<usize>>,
    widening: Option<Widening>,
}

impl Fleet {
    pub fn new(settings: &[(String, String)]) -> Self {
        let coordinator = Server::new();
        coordinator.connect().run("SELECT segment_create('global')");
        // With a small pool and short leases, worker IDs pass from one server to another.
        let mut member = Server::builder()
            .set("distid.coordinator", coordinator.conninfo("postgres"))
            .set("distid.auto_pool", "512-516")
            .set("distid.lease_time", "2s")
            .set("distid.max_wait", "500ms");
        for (name, value) in settings {
            member = member.set(name, value);
        }
        let site = |number| Site::new(number, member.clone());
        Self {
            sites: (0..SITES).map(site).collect(),
            coordinator,
            outage_ends: None,
            copy_ids: COPY_IDS.cycle(),
            widening: None,
        }
    }

    pub fn tasks(&self) -> Vec<Task> {
        self.sites.iter().flat_map(Site::tasks).collect()
    }

    pub fn inflict(&mut self, fault: Fault, random: &mut Rng) {
        if self.outage_ends.is_some_and(|end| end <= Instant::now()) {
            self.end_outage();
        }
        let number = match fault {
            // With a standby every reservation is flushed, so there it would have nothing to lose.
            Fault::KillAfterDraw => 0,
            Fault::FailOver => random.usize(1..SITES),
            _ => random.usize(..SITES),
        };
        let site = &mut self.sites[number];
        let clock_before = site.clock.offset();
        match fault {
            Fault::KillServer => {
                site.primary.crash();
                site.start_again(random);
            }
            Fault::RestartServer => {
                site.primary.stop(Stop::Fast);
                site.start_again(random);
            }
            Fault::KillBackend => site.kill_backend(random),
            Fault::KillAfterDraw => site.kill_after_draw(random),
            Fault::FailOver => site.fail_over(random),
            Fault::ClockBack => site.step_clock_back(random),
            Fault::ClockForward => site.step_clock_forward(random),
            Fault::ClockFarBack => site.throw_clock_back(random),
            Fault::StopCoordinator => self.begin_outage(|it| it.stop(Stop::Fast), random),
            Fault::KillCoordinator => self.begin_outage(Server::crash, random),
            Fault::FreezeCoordinator => self.begin_outage(Server::freeze, random),
            Fault::Copy => {
                let worker_id = self.copy_ids.next().expect("a cycle has no end");
                site.run_copy(worker_id, &self.coordinator, random);
            }
            Fault::Widen => {
                let address = site.address.clone();
                self.finish_widening();
                self.widening = Some(Widening::begin(address, random.fork()));
            }
        }
        findings().report.add(FAULTS, fault, 1);
        if self.sites[number].clock.offset() < clock_before {
            findings().report.add(STEPS, fault, 1);
        }
    }

    pub fn finish_widening(&mut self) {
        if let Some(widening) = self.widening.take() {
            widening.finish();
        }
    }

    fn begin_outage(&mut self, cause: fn(&Server), random: &mut Rng) {
        self.end_outage();
        cause(&self.coordinator);
        self.outage_ends = Some(Instant::now() + Duration::from_millis(random.u64(0..3000)));
    }

    pub fn end_outage(&mut self) {
        match self.outage_ends.take() {
            Some(_) if self.coordinator.is_running() => self.coordinator.thaw(),
            Some(_) => self.coordinator.start(),
            None => {}
        }
    }
}
