//! Schemas made from a seed. One seed gives the same schema with a narrow key or with a bigint.

use fastrand::Rng;

/// Quoted already. Some are keywords, some read like a type or function, and one fills 63 bytes.
const COLUMNS: [&str; 8] = [
    "id",
    "\"from\"",
    "\"It's \"\"%s\"\" \\ $$\"",
    "lower",
    "text",
    "year",
    "\"订单\"",
    "a_name_that_is_as_long_as_any_name_in_postgresql_can_ever_be_xx",
];
const TABLES: [&str; 4] = ["orders", "select", "a.b %I'", "Bestellung ü"];

pub struct Schema {
    pub script: String,
    /// The arguments that name the key.
    pub key: String,
    /// Queries whose results must not change.
    pub contents: Vec<String>,
}

struct Script {
    random: Rng,
    text: String,
}

impl Script {
    fn add(&mut self, statements: String) {
        self.text += &format!("{statements};\n");
    }

    fn maybe(&mut self, statements: String) {
        if self.random.bool() {
            self.add(statements);
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Every table has `region`, `memo` and `made` too. Returns a table that stores its rows.
    fn table(&mut self, name: &str, col: &str, columns: &str, is_partitioned: bool) -> String {
        let generated = [
            String::new(),
            ", loud text GENERATED ALWAYS AS (upper(memo)) STORED".into(),
            format!(", label text COLLATE \"C\" GENERATED ALWAYS AS ({col}::text || memo) STORED"),
        ];
        let generated = &generated[self.random.usize(..generated.len())];
        let columns = format!(
            "{columns}, region text NOT NULL, memo text, made date DEFAULT '2020-02-03'{generated}"
        );
        if !is_partitioned {
            self.add(format!("CREATE TABLE s.\"{name}\" ({columns})"));
            self.maybe(format!(
                "ALTER TABLE s.\"{name}\" ADD gone int, ADD late numeric(5, 1) DEFAULT 2.5;
                 ALTER TABLE s.\"{name}\" DROP gone, SET (fillfactor = 80, toast.vacuum_truncate = off)"
            ));
            return format!("s.\"{name}\"");
        }
        // Only a table whose unique keys all have the column can be partitioned by it.
        let inner = self.pick(&["region", col]);
        self.add(format!(
            r#"CREATE TABLE s."{name}" ({columns}) PARTITION BY LIST (region);
               CREATE TABLE s."{name} 0" PARTITION OF s."{name}" FOR VALUES IN ('0');
               CREATE TABLE s."{name} rest" PARTITION OF s."{name}" DEFAULT PARTITION BY HASH ({inner});
               CREATE TABLE s."{name} 1" PARTITION OF s."{name} rest"
                   FOR VALUES WITH (MODULUS 1, REMAINDER 0)"#
        ));
        format!("s.\"{name} 1\"")
    }

    /// What can hang on a column. `n` makes the names unique.
    fn decorate(&mut self, n: usize, table: &str, leaf: &str, col: &str) {
        let firing = self.pick(&["DISABLE", "ENABLE ALWAYS", "ENABLE REPLICA", "ENABLE"]);
        let constant = format!("'{}'::regclass", leaf.replace('\'', "''"));
        let validity = self.pick(&["", "NOT VALID"]);
        for statements in [
            format!("CREATE INDEX ON {table} ({col} DESC NULLS LAST) WHERE {col} > 5 AND memo <> 'id'"),
            format!(
                "CREATE INDEX e{n} ON {leaf} (({col} % 8::bigint), lower({col}::text) text_pattern_ops,
                     extract(year FROM made)) WITH (fillfactor = 70);
                 ALTER INDEX s.e{n} ALTER 1 SET STATISTICS 50; COMMENT ON INDEX s.e{n} IS 'it''s'"
            ),
            format!("CREATE INDEX c{n} ON {leaf} (memo) INCLUDE ({col}); ALTER TABLE {leaf} CLUSTER ON c{n}"),
            format!("CREATE INDEX ON {table} USING brin ({col})"),
            format!(
                "ALTER TABLE {table} ADD CONSTRAINT k{n} CHECK ({col} <> 0) {validity};
                 COMMENT ON CONSTRAINT k{n} ON {table} IS 'never 0'"
            ),
            format!(
                "CREATE STATISTICS s.s{n} ON {col}, memo FROM {table};
                 ALTER STATISTICS s.s{n} SET STATISTICS 20; COMMENT ON STATISTICS s.s{n} IS 'both'"
            ),
            format!("ALTER TABLE {leaf} ALTER {col} SET STATISTICS 30, ALTER {col} SET (n_distinct = -1)"),
            format!("GRANT SELECT ({col}), UPDATE ({col}) ON {table} TO app WITH GRANT OPTION"),
            format!("COMMENT ON COLUMN {table}.{col} IS E'a \\\\ \"key\"\\n'"),
            format!(
                "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
                 CREATE POLICY p{n} ON {table} AS RESTRICTIVE FOR UPDATE TO app
                     USING ({col} > 1) WITH CHECK ({col} > 2);
                 COMMENT ON POLICY p{n} ON {table} IS 'few'"
            ),
            format!(
                "CREATE TRIGGER t{n} BEFORE UPDATE OF {col} ON {table} FOR EACH ROW WHEN (new.{col} > 3)
                     EXECUTE FUNCTION suppress_redundant_updates_trigger();
                 ALTER TABLE {leaf} {firing} TRIGGER t{n}"
            ),
            format!(
                "CREATE RULE r{n} AS ON DELETE TO {table} WHERE old.{col} = 1 DO INSTEAD NOTHING;
                 ALTER TABLE {table} {firing} RULE r{n}"
            ),
            format!(
                "CREATE VIEW s.v{n} WITH (security_barrier) AS
                     SELECT {col} AS k, memo FROM {table} WHERE {col} > 0 WITH CHECK OPTION;
                 ALTER VIEW s.v{n} ALTER memo SET DEFAULT 'none'; GRANT SELECT (k) ON s.v{n} TO app;
                 CREATE VIEW s.w{n} AS SELECT a.k FROM s.v{n} a JOIN s.v{n} b USING (memo);
                 GRANT SELECT ON s.w{n} TO PUBLIC; REVOKE DELETE ON s.w{n} FROM owner;
                 COMMENT ON VIEW s.w{n} IS 'outer'; COMMENT ON COLUMN s.w{n}.k IS 'key';
                 CREATE FUNCTION s.all{n}() RETURNS SETOF s.w{n} LANGUAGE sql AS 'TABLE s.w{n}';
                 REVOKE ALL ON FUNCTION s.all{n} FROM PUBLIC;
                 CREATE MATERIALIZED VIEW s.m{n} WITH (fillfactor = 50) AS TABLE s.w{n};
                 CREATE INDEX ON s.m{n} (k); CREATE MATERIALIZED VIEW s.mm{n} AS TABLE s.m{n};
                 CREATE MATERIALIZED VIEW s.empty{n} AS TABLE s.m{n} WITH NO DATA"
            ),
            format!("CREATE FUNCTION s.top{n}() RETURNS bigint RETURN (SELECT max({col})::numeric FROM {table})"),
            format!("ALTER TABLE {leaf} ADD CONSTRAINT x{n} EXCLUDE ({col} WITH =, memo WITH =) WHERE (made IS NULL)"),
            format!(
                "CREATE FUNCTION s.rows{n}() RETURNS SETOF {table} LANGUAGE sql AS $body$TABLE {table}$body$;
                 CREATE VIEW s.named{n} AS SELECT {col}, memo, region FROM s.rows{n}();
                 CREATE FUNCTION s.memo{n}(r {table}) RETURNS text RETURN r.memo;
                 CREATE VIEW s.whole{n} AS SELECT t AS whole, s.memo{n}(t) FROM {table} t;
                 CREATE TYPE s.pair{n} AS (n text, whole {table}, last text);
                 CREATE DOMAIN s.one{n} AS {table}"
            ),
            format!(
                "CREATE VIEW s.own{n} AS SELECT memo FROM {leaf} WHERE tableoid = {constant};
                 CREATE TABLE s.about{n} (what text DEFAULT {constant} CHECK (what <> {constant}::text || 'x'));
                 ALTER TABLE {leaf} ADD CONSTRAINT here{n} CHECK ({constant} IS NOT NULL)"
            ),
            format!(
                "CREATE TABLE s.regions{n} (name text PRIMARY KEY); INSERT INTO s.regions{n} VALUES ('0'), ('1');
                 ALTER TABLE {table} ADD FOREIGN KEY (region) REFERENCES s.regions{n} ON UPDATE CASCADE"
            ),
            format!(
                "COMMENT ON TABLE {table} IS 'all'; GRANT SELECT, INSERT ON {table} TO app;
                 ALTER TABLE {leaf} ALTER memo SET STORAGE EXTERNAL, ALTER memo SET COMPRESSION pglz"
            ),
            format!("CREATE PUBLICATION p{n} FOR TABLE {leaf} ({col}, memo) WHERE ({col} > 0) WITH (publish = 'insert')"),
        ] {
            self.maybe(statements);
        }
    }

    /// Returns a query of the table's rows.
    fn reference(&mut self, n: usize, int: &str, target: &str, is_composite: bool) -> String {
        let (name, col) = (format!("child {n}"), self.pick(&COLUMNS));
        let table = format!("s.\"{name}\"");
        let (is_partitioned, null) = (self.random.bool(), self.pick(&["", "NOT NULL DEFAULT 1"]));
        let leaf = self.table(&name, col, &format!("{col} {int} {null}"), is_partitioned);
        if !is_partitioned {
            let own = self.pick(&[true, false]).then(|| format!("{col} {int}"));
            let own = own.filter(|_| null.is_empty()).unwrap_or_default();
            self.maybe(format!(
                "CREATE TABLE s.heir{n} ({own}) INHERITS ({table}); ALTER TABLE s.heir{n} ADD mine text;
                 ALTER TABLE {table} ADD later text;
                 INSERT INTO s.heir{n} ({col}, region, mine, later) VALUES (1, '1', 'mine', 'later')"
            ));
        }
        let rest = if is_composite { ", region" } else { "" };
        // It has no key, and so may hold the same row twice.
        let copies = self.random.usize(1..=2);
        let action = self.pick(&[
            "",
            "ON DELETE CASCADE ON UPDATE CASCADE",
            "MATCH FULL DEFERRABLE INITIALLY DEFERRED",
            if is_partitioned { "" } else { "NOT VALID" },
        ]);
        self.add(format!(
            "INSERT INTO {table} SELECT n, n % 2, n FROM generate_series(1, 20) n, generate_series(1, {copies});
             ALTER TABLE {table} ADD CONSTRAINT f{n} FOREIGN KEY ({col}{rest}) REFERENCES {target} {action}"
        ));
        self.maybe(format!("COMMENT ON CONSTRAINT f{n} ON {table} IS 'up'"));
        self.maybe(format!("ALTER TABLE {leaf} REPLICA IDENTITY FULL"));
        self.decorate(n, &table, &leaf, col);
        if copies == 1 {
            self.maybe(format!(
                "ALTER TABLE {table} ADD UNIQUE (region, {col}, memo) DEFERRABLE INITIALLY DEFERRED"
            ));
        }
        format!("SELECT {col}, region, memo FROM {table} ORDER BY 1, 2, 3")
    }
}

pub fn schema(seed: u64, is_wide: bool) -> Schema {
    let mut script = Script {
        random: Rng::with_seed(seed),
        text: "CREATE SCHEMA s;\n".into(),
    };
    let narrow = script.pick(&[("int", "serial"), ("smallint", "smallserial")]);
    let (int, serial) = if is_wide {
        ("bigint", "bigserial")
    } else {
        narrow
    };
    let (name, col) = (script.pick(&TABLES), script.pick(&COLUMNS));
    let table = format!("s.\"{name}\"");
    let generators = [
        serial.to_owned(),
        format!("{int} GENERATED ALWAYS AS IDENTITY"),
        format!(
            "{int} GENERATED BY DEFAULT AS IDENTITY (MINVALUE -5 START 1 MAXVALUE 30000 CYCLE)"
        ),
    ];
    let generator = &generators[script.random.usize(..generators.len())];
    let is_partitioned = script.random.bool();
    let is_composite = script.random.bool() || is_partitioned;
    let rest = if is_composite { ", region" } else { "" };
    let leaf = script.table(
        name,
        col,
        &format!("{col} {generator}, above {int}"),
        is_partitioned,
    );
    let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let unquoted = col.strip_prefix('"').map(|col| &col[..col.len() - 1]);
    let key = [table.clone(), unquoted.unwrap_or(col).replace("\"\"", "\"")];
    let key = key.map(|name| literal(&name)).join(", ");
    script.add(format!(
        "ALTER TABLE {table} ADD CONSTRAINT \"the key\" PRIMARY KEY ({col}{rest});
         INSERT INTO {table} (region, memo, above) SELECT n % 2, n, nullif(n, 3) FROM generate_series(1, 20) n;
         ALTER TABLE {leaf} ADD FOREIGN KEY (above{rest}) REFERENCES {table}"
    ));
    script.maybe(format!(
        "DO $do$ BEGIN EXECUTE format('GRANT USAGE ON %s TO app', pg_get_serial_sequence({key})); END $do$"
    ));
    script.maybe(format!(
        "CREATE UNIQUE INDEX identity ON {leaf} (region, {col});
         ALTER TABLE {leaf} REPLICA IDENTITY USING INDEX identity"
    ));
    script.maybe(format!(
        "CREATE VIEW s.grouped AS SELECT {col}, memo FROM {table} GROUP BY {col}{rest}"
    ));
    script.maybe(format!(
        "ALTER TABLE {table} ADD UNIQUE (region, {col}, memo) DEFERRABLE INITIALLY DEFERRED"
    ));
    script.decorate(0, &table, &leaf, col);
    let mut contents = vec![
        format!("SELECT {col}, above, region, memo FROM {table} ORDER BY 1"),
        "SELECT matviewname, ispopulated FROM pg_matviews ORDER BY 1".into(),
    ];
    for n in 1..=script.random.usize(1..=2) {
        contents.push(script.reference(n, int, &table, is_composite));
    }
    // What is made again must not pick these up.
    script.maybe("ALTER DEFAULT PRIVILEGES IN SCHEMA s GRANT ALL ON TABLES TO app".into());
    Schema {
        script: script.text,
        key,
        contents,
    }
}
