//! An online widening that runs beside the other faults, and resumes after each that ends it.
//! Every write also goes to a control copy, in the same transaction.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use support::postgres::{Error, NoTls};
use support::{Client, Sql, eventually};

use crate::findings::findings;
use crate::report::WIDENINGS;
use crate::task::{Address, is_outage, sqlstate};

const SCHEMAS: [&str; 2] = ["widened", "control"];
/// `@` is a schema. The log of `items` has to do without a key.
const TABLES: &str = "
    CREATE SCHEMA @;
    CREATE TABLE @.orders (id serial PRIMARY KEY, amount int);
    CREATE TABLE @.items (order_id int REFERENCES @.orders ON DELETE CASCADE, amount int);
    INSERT INTO @.orders SELECT n, n FROM generate_series(1, 1000) n;
    INSERT INTO @.items SELECT * FROM @.orders;";
const WRITES: [&str; 4] = [
    "INSERT INTO @.orders VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET amount = orders.amount + 1;",
    "DELETE FROM @.orders WHERE id = :id;",
    "INSERT INTO @.items SELECT * FROM @.orders WHERE id = :id;",
    "UPDATE @.items SET amount = amount + 1 WHERE order_id = :id;",
];
const STEPS: &str = "steps";

pub struct Widening {
    address: Address,
    writer: Loop,
    steps: Loop,
}

impl Widening {
    pub fn begin(address: Address, mut random: Rng) -> Self {
        let mut session = connect(&address, "setup").expect("connect");
        session.run(&in_both(TABLES));
        let writer = Loop::spawn(address.clone(), "writes", move |session| {
            let write = WRITES[random.usize(..WRITES.len())];
            let write = write.replace(":id", &random.u32(1..1200).to_string());
            session.batch_execute(&in_both(&write))?;
            findings().report.add(WIDENINGS, "writes", 1);
            thread::sleep(Duration::from_millis(10));
            Ok(true)
        });
        // The pause stretches it over several faults.
        let steps = Loop::spawn(address.clone(), STEPS, |session| {
            run_plan(session, "batch => 50, pause => '50ms'").map(|()| false)
        });
        Self {
            address,
            writer,
            steps,
        }
    }

    /// Does what is left at full speed, and compares the rows. No fault may strike meanwhile.
    pub fn finish(self) {
        let mut session = connect(&self.address, "finish").expect("connect");
        self.steps.stop.store(true, Relaxed);
        // A pause that began before the clock was set back lasts that much longer.
        eventually("the widening's session ends", || {
            session.run(&format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{STEPS}'"
            ));
            self.steps.thread.is_finished()
        });
        self.steps.join();
        if let Err(error) = run_plan(&mut session, "pause => '0'") {
            findings().fail("a widening cannot be finished", format!("{error:?}"));
        }
        self.writer.join();
        for (table, key) in [("orders", "id"), ("items", "order_id")] {
            let [widened, control] = SCHEMAS.map(|schema| format!("TABLE {schema}.{table}"));
            let differing = session.text(&format!(
                "({widened} EXCEPT ALL {control}) UNION ALL ({control} EXCEPT ALL {widened})"
            ));
            if !differing.is_empty() {
                findings().fail(format!("a widening changed rows of {table}"), differing);
            }
            let types = format!("SELECT DISTINCT pg_typeof({key}) FROM widened.{table}");
            assert_eq!(session.text(&types), "bigint", "{table}.{key}");
        }
        session.run(&in_both("DROP SCHEMA @ CASCADE;"));
        findings().report.add(WIDENINGS, "compared", 1);
    }
}

fn in_both(sql: &str) -> String {
    SCHEMAS.map(|schema| sql.replace('@', schema)).concat()
}

fn connect(address: &Address, application: &str) -> Result<Client, Error> {
    let mut config = address.lock().clone();
    config.application_name(application).connect(NoTls)
}

fn run_plan(session: &mut Client, arguments: &str) -> Result<(), Error> {
    let plan = format!(
        "SELECT statement FROM key_widening_plan('widened.orders', 'id', {arguments})
         WHERE statement IS NOT NULL ORDER BY step"
    );
    let steps = session.query(&plan, &[])?;
    steps
        .iter()
        .try_for_each(|step| session.batch_execute(step.get(0)))
}

/// A thread that repeats some work while that returns true, and reconnects after an outage.
struct Loop {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Loop {
    fn spawn(
        address: Address,
        name: &'static str,
        mut work: impl FnMut(&mut Client) -> Result<bool, Error> + Send + 'static,
    ) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(Relaxed) {
                let mut connected = false;
                let outcome = connect(&address, name).and_then(|mut session| {
                    connected = true;
                    while !stopped.load(Relaxed) && work(&mut session)? {}
                    Ok(())
                });
                let Err(error) = outcome else { return };
                if !is_outage(sqlstate(&error)) {
                    let what = format!("no fault explains an error in a widening's {name}");
                    return findings().fail(what, format!("{error:?}"));
                }
                if connected && !stopped.load(Relaxed) {
                    let what = format!("{name} cut off");
                    findings().report.add(WIDENINGS, what, 1);
                }
                thread::sleep(Duration::from_millis(50));
            }
        });
        Self { stop, thread }
    }

    fn join(self) {
        self.stop.store(true, Relaxed);
        self.thread.join().expect("a widening's thread");
    }
}
