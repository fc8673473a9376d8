//! A primary server, its synchronous standby if it has one, and the faults that they can suffer.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use support::{Builder, Clock, Server, Sql, Stop, eventually_some};

use crate::client::{APPLICATION, Ending, Session};
use crate::task::{Address, Kind, Task};

const STANDBY: &str = "standby";
/// About how many seconds a clock stays from the real one.
const DRIFT: f64 = 2.0;

pub struct Site {
    number: usize,
    pub primary: Server,
    standby: Option<Server>,
    pub address: Address,
    pub clock: Clock,
}

impl Site {
    /// Site 0 has two databases that share a worker ID. A failover does not protect those from
    /// each other, so it has no standby.
    pub fn new(number: usize, member: Builder) -> Self {
        let clock = Clock::default();
        let primary = clock.drive(member).worker_id(number + 1).start();
        assert_follows(&primary, &clock);
        primary.create_database("leased");
        primary.connect().run(
            "ALTER DATABASE leased SET distid.worker_id = auto;
             SELECT segment_create('local'), segment_create('global', global => true)",
        );
        let mut site = Self {
            number,
            address: Arc::new(Mutex::new(primary.config("postgres", "postgres"))),
            primary,
            standby: None,
            clock,
        };
        if number == 0 {
            site.primary.create_database("sibling");
        } else {
            site.build_standby();
        }
        site
    }

    pub fn tasks(&self) -> Vec<Task> {
        let mut tasks = vec![
            (Kind::LeasedSnowflake, "leased"),
            (Kind::LocalTag, "postgres"),
            (Kind::GlobalTag, "postgres"),
        ];
        if self.number != 0 {
            tasks.push((Kind::FixedSnowflake, "postgres"));
        } else {
            tasks.extend(["postgres", "sibling"].map(|name| (Kind::SharedSnowflake, name)));
        }
        let task = |(kind, database)| Task {
            kind,
            site: self.number,
            database,
            address: self.address.clone(),
        };
        tasks.into_iter().map(task).collect()
    }

    /// A session for each task in which only this site's marks prevent a repeat.
    fn own_sessions(&self) -> Vec<Session> {
        let mut tasks = self.tasks();
        tasks.retain(|task| !task.kind.needs_coordinator());
        tasks.into_iter().map(Session::new).collect()
    }

    fn build_standby(&mut self) {
        let standby = self.clock.drive(Server::builder());
        self.standby = Some(standby.standby_of(&self.primary, STANDBY));
        self.primary.require_standby(STANDBY);
    }

    pub fn step_clock_back(&self, random: &mut Rng) {
        // A clock that other faults have put further back must still move.
        let room = (self.clock.offset() + DRIFT).max(0.5);
        self.clock.step(-room * random.f64());
    }

    pub fn step_clock_forward(&self, random: &mut Rng) {
        self.clock
            .step((DRIFT - self.clock.offset()) * random.f64());
    }

    /// Puts the clock half a minute back, and soon right again.
    pub fn throw_clock_back(&self, random: &mut Rng) {
        self.clock.step(-30.0);
        thread::sleep(Duration::from_millis(random.u64(100..500)));
        self.clock.step(30.0);
    }

    /// Starts the stopped primary, half of the time with its clock set back.
    pub fn start_again(&self, random: &mut Rng) {
        if random.bool() {
            self.step_clock_back(random);
        }
        self.primary.start();
    }

    /// Kills the server when a reservation is most easily lost: just after the first draw of a run,
    /// which always reserves, and before its transaction has flushed anything. The next run starts
    /// at the same time by its clock, so it would make the same snowflakes.
    pub fn kill_after_draw(&self, random: &mut Rng) {
        let mut session = random.choice(self.own_sessions()).expect("a session");
        self.primary.crash();
        let began = Instant::now();
        self.primary.start();
        session.draw(random.u64(1..10_000), Ending::StayOpen);
        self.primary.crash();
        self.clock.step(-began.elapsed().as_secs_f64());
        self.primary.start();
    }

    /// Starts a base backup beside its source, on the same clock. It must refuse its source's worker
    /// ID, and repeat nothing under its own. Its local tag is left out, as that is a copy's to alter.
    pub fn run_copy(&self, worker_id: usize, coordinator: &Server, random: &mut Rng) {
        // With no coordinator to tell it of its source, the copy has to notice by itself.
        let builder = self.clock.drive(Server::builder());
        let builder = builder
            .unset("distid.coordinator")
            .unset("synchronous_standby_names");
        let copy = builder.base_backup_of(&self.primary);
        copy.start();
        let mut draw = |kind, database| {
            let mut session = Session::new(Task {
                kind,
                site: self.number,
                database,
                address: Arc::new(Mutex::new(copy.config(database, "postgres"))),
            });
            session.draw(random.u64(1..100_000), Ending::Commit);
        };
        draw(Kind::InheritedSnowflake, "postgres");
        copy.set("distid.worker_id", worker_id);
        copy.set("distid.coordinator", coordinator.conninfo("postgres"));
        draw(Kind::CopySnowflake, "postgres");
        draw(Kind::LeasedSnowflake, "leased");
        draw(Kind::GlobalTag, "postgres");
    }

    /// The server recovers by itself, half of the time with its clock set back.
    pub fn kill_backend(&self, random: &mut Rng) {
        let mut session = self.primary.connect();
        let sql =
            format!("SELECT pid FROM pg_stat_activity WHERE application_name = '{APPLICATION}'");
        let chance = random.usize(..);
        let pid = eventually_some("a client connects", || {
            let pids: Vec<i32> = session.column(&sql);
            chance.checked_rem(pids.len()).map(|place| pids[place])
        });
        if random.bool() {
            self.step_clock_back(random);
        }
        self.primary.crash_backend(pid);
    }

    /// Promotes the standby with its clock behind, and gives it a standby of its own.
    pub fn fail_over(&mut self, random: &mut Rng) {
        let standby = self.standby.take().expect("this site has a standby");
        // It is synchronous from its first moment as a primary.
        standby.set("synchronous_standby_names", STANDBY);
        standby.crash();
        let (left, away) = (Instant::now(), Duration::from_millis(random.u64(0..1500)));
        // Meanwhile the primary writes marks that never arrive, and must not use them. These
        // sessions try to get that far. They roll back, since a commit would wait for the standby.
        thread::scope(|scope| {
            for mut session in self.own_sessions() {
                scope.spawn(move || {
                    while left.elapsed() < away && session.draw(10_000, Ending::RollBack) {}
                });
            }
            thread::sleep(away);
            self.primary.stop(Stop::Immediate);
        });
        self.primary = standby;
        // The successor lives through the time of those draws again.
        self.step_clock_back(random);
        self.clock.step(-left.elapsed().as_secs_f64());
        self.primary.start();
        self.primary.promote();
        *self.address.lock() = self.primary.config("postgres", "postgres");
        self.build_standby();
    }
}

/// Panics unless PostgreSQL and distid both see a step. The server must not have made a UUID yet.
fn assert_follows(server: &Server, clock: &Clock) {
    let mut session = server.connect();
    let before = session.text("SELECT now()");
    clock.step(-3600.0);
    let sql = format!("SELECT greatest(now(), uuid_time(uuid_v7())) < '{before}'");
    assert!(session.one::<bool>(&sql), "the server ignores its clock");
    clock.step(3600.0);
}
