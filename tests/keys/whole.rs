//! The two plans for a whole database.

use support::*;

use crate::shop::*;

in_both_editions!(
    a_forum_is_widened_as_alter_table_would_and_each_table_is_copied_once,
    a_migrated_forum_takes_a_comment_and_its_check_sees_what_comes_later
);

const WIDEN_ALL: &str = "key_widening_plan_all()";

const MIGRATE_ALL: &str = "snowflake_migration_plan_all()";

const FORUM: &str = r#"
    CREATE TABLE people (id serial PRIMARY KEY, avatar_id int, karma int);
    CREATE TABLE languages (id smallserial PRIMARY KEY);
    CREATE TABLE countries (id int PRIMARY KEY);
    CREATE TABLE uploads (id bigserial PRIMARY KEY, uploader int REFERENCES people);
    ALTER TABLE people ADD FOREIGN KEY (avatar_id) REFERENCES uploads;
    CREATE TABLE posts (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, creator_id int, language_id smallint, state_id smallint,
        country_id int REFERENCES countries, member_ids int[] DEFAULT '{}', "userId" int, comments int, paid int);
    CREATE INDEX ON posts USING gin (member_ids);
    CREATE TABLE comments (
        id serial PRIMARY KEY, post int REFERENCES posts, author int REFERENCES people, parent int REFERENCES comments,
        subject_id int, subject_type text);
    CREATE TABLE profiles (user_id int PRIMARY KEY);
    CREATE TABLE badges (profile int REFERENCES profiles, level int);
    CREATE TABLE comments_history (LIKE comments);
    CREATE TABLE views (n serial, day int) PARTITION BY RANGE (day);
    CREATE TABLE views_1 PARTITION OF views FOR VALUES FROM (0) TO (10);
    CREATE VIEW threads AS SELECT posts.id, count(comments.id) FROM posts JOIN comments ON post = posts.id GROUP BY 1;
    INSERT INTO people DEFAULT VALUES;
    INSERT INTO posts (creator_id, member_ids) SELECT n, ARRAY[n, NULL] FROM generate_series(1, 20) n;
    INSERT INTO comments (post, author, subject_id) SELECT id, 1, id FROM posts;
    INSERT INTO views (day) VALUES (1);"#;

const BY_NAME: [&str; 7] = [
    "comments.subject_id",
    "comments_history.id",
    "comments_history.subject_id",
    "posts.\"userId\"",
    "posts.creator_id",
    "posts.language_id",
    "profiles.user_id",
];

fn notes_of(session: &mut Client, plan: &str, kind: &str) -> String {
    session.text(&format!(
        "SELECT note FROM {plan} WHERE starts_with(note, '{kind}') ORDER BY step"
    ))
}

fn a_forum_is_widened_as_alter_table_would_and_each_table_is_copied_once(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(FORUM);
    let by_name = notes_of(&mut owner, WIDEN_ALL, "By name");
    assert_contains(&by_name, &BY_NAME);
    assert!(!by_name.contains("avatar_id"), "{by_name}");
    let steps = statements(&mut owner, WIDEN_ALL);
    let swaps = steps.iter().filter(|step| step.contains("widening_swap"));
    assert_eq!(swaps.count(), 9, "{steps:#?}");

    widen(&mut owner, WIDEN_ALL);
    let left = [
        "badges.level",
        "countries.id",
        "people.karma",
        "posts.comments",
        "posts.country_id",
        "posts.paid",
        "posts.state_id",
        "views.day",
        "views_1.day",
    ];
    assert_eq!(narrow_columns(&mut owner), left);
    let online = full_dump(&server);

    let (server, mut owner) = edition.start();
    owner.run(FORUM);
    let view = owner.text("SELECT pg_get_viewdef('threads')");
    owner.run("DROP VIEW threads; ALTER TABLE posts ALTER member_ids TYPE bigint[]");
    let referenced = "people.id people.avatar_id languages.id uploads.uploader posts.id comments.id comments.post \
        comments.author comments.parent badges.profile views.n comments_history.post comments_history.author \
        comments_history.parent";
    for column in referenced.split(' ').chain(BY_NAME) {
        let (table, column) = column.split_once('.').unwrap();
        owner.run(&format!("ALTER TABLE {table} ALTER {column} TYPE bigint"));
    }
    for sequence in ["people_id", "languages_id", "comments_id", "views_n"] {
        owner.run(&format!("ALTER SEQUENCE {sequence}_seq AS bigint"));
    }
    owner.run(&format!("CREATE VIEW threads AS {view}"));
    assert_same_dump(&online, &full_dump(&server), "the forum");
}

#[test]
fn also_and_skip_take_names_as_people_type_them() {
    let (_server, mut owner) = shop(&format!(
        r#"{ORDERS} CREATE SCHEMA shop; CREATE TABLE shop."Audit" (id serial, about int, "userId" int, memo text);
           CREATE TABLE tags (id serial PRIMARY KEY); CREATE TABLE taggings (tag_id int REFERENCES tags);
           CREATE SCHEMA orders; CREATE TABLE orders.id (n int)"#
    ));
    for (arguments, sqlstate, part) in [
        ("also => '{orders}'", "42703", "no such column"),
        ("also => '{orders.memo}'", "42804", "text"),
        ("skip => '{ordres}'", "42P01", "no such table"),
        ("skip => '{orders.id}'", "42702", "could mean"),
        ("skip => '{a..b}'", "22023", "no name"),
        ("skip => '{NULL}'", "22023", "no name"),
        ("skip => NULL", "22023", "must not be null"),
        ("batch => 0", "22023", "batch"),
    ] {
        let plan = format!("SELECT * FROM key_widening_plan_all({arguments})");
        assert_contains(owner.error(&plan, sqlstate), &[part]);
    }
    let plan = r#"key_widening_plan_all(
        ARRAY[' SHOP.audit.About '], ARRAY['Tags', 'shop."Audit"."userId"', 'items . order_id'])"#;
    assert_contains(
        notes_of(&mut owner, plan, "Warning"),
        &["public.items.order_id is skipped"],
    );
    widen(&mut owner, plan);
    let left = [
        "Audit.userId",
        "id.n",
        "items.order_id",
        "taggings.tag_id",
        "tags.id",
    ];
    assert_eq!(narrow_columns(&mut owner), left);
}

#[test]
fn one_key_cancels_a_copy_that_serves_several() {
    let (server, mut owner) = shop("CREATE TABLE orders (id serial PRIMARY KEY, creator_id int)");
    let before = full_dump(&server);
    let copy = &statements(&mut owner, WIDEN_ALL)[0];
    owner.run(copy);
    owner.run(CANCEL);
    assert_same_dump(&full_dump(&server), &before, "after the cancel");
}

#[test]
fn each_function_that_will_fail_gets_one_row_with_the_place_and_no_other_gets_any() {
    let (_server, mut owner) = shop(&format!(
        "{FORUM} CREATE TABLE totals (about int, n int);
         CREATE INDEX payers ON comments (((subject_type::jsonb ->> 'user_id')::int));
         CREATE TABLE accounts (uid serial); CREATE TABLE nodes (uid int, delayed_by int, locked_by int);
         CREATE TABLE past (id int); CREATE FUNCTION age() RETURNS void LANGUAGE sql AS 'UPDATE past SET id = p.id FROM people p';
         CREATE FUNCTION adds(uid int) RETURNS void LANGUAGE sql AS 'INSERT INTO comments (author) VALUES (uid)';
         CREATE FUNCTION fresh() RETURNS int LANGUAGE plpgsql AS 'BEGIN INSERT INTO people DEFAULT VALUES; RETURN lastval(); END';
         CREATE FUNCTION by_name(p_user_id int) RETURNS void LANGUAGE sql AS '';
         CREATE FUNCTION parents(path text) RETURNS SETOF bigint LANGUAGE sql
             AS 'SELECT comment_id::int FROM string_to_table(path, ''.'') comment_id';
         CREATE FUNCTION kept() RETURNS void LANGUAGE plpgsql AS $$
             DECLARE wide bigint; n integer; BEGIN SELECT max(id), count(*) INTO wide, n FROM posts;
             INSERT INTO totals (n, about) VALUES (n, wide); END $$;
         CREATE VIEW claims AS SELECT CAST(current_setting('app.user_id') AS int);
         CREATE FUNCTION counted(days int) RETURNS int LANGUAGE plpgsql AS $$
             DECLARE n int; BEGIN
             UPDATE posts SET comments = (SELECT count(*) FROM comments WHERE post = posts.id), paid = id % 8;
             SELECT count(DISTINCT id)::int INTO n FROM posts WHERE paid > days;
             INSERT INTO totals (n) SELECT CASE WHEN id = creator_id THEN 1 ELSE 0 END FROM posts;
             RETURN n; END $$;
         CREATE FUNCTION twin(post_id int) RETURNS void LANGUAGE sql AS '';
         CREATE FUNCTION twin(post_id bigint) RETURNS void LANGUAGE sql AS ''"
    ));
    let warnings = notes_of(&mut owner, WIDEN_ALL, "Warning");
    let rows: Vec<_> = warnings
        .lines()
        .filter(|row| row.contains("puts a key"))
        .collect();
    let by_name = notes_of(&mut owner, WIDEN_ALL, "By name");
    assert!(
        by_name.contains("totals.about") && !by_name.contains("totals.n"),
        "{by_name}"
    );
    assert!(
        by_name.contains("nodes.uid") && !by_name.contains("delayed_by"),
        "{by_name}"
    );
    assert_contains(&by_name, &["nodes.locked_by", "public.past.id"]);
    let expected = [
        ["public.fresh()", "lastval"],
        ["public.parents(text)", "comment_id::int"],
        ["Index public.payers", "user_id"],
        ["public.claims", "app.user_id"],
        ["public.adds(integer)", "argument uid"],
        ["public.by_name(integer)", "p_user_id"],
    ];
    assert_eq!(rows.len(), expected.len(), "{warnings}");
    for (row, parts) in rows.iter().zip(expected) {
        assert_contains(row, &parts);
    }
}

#[test]
fn a_plan_for_many_tables_fits_a_small_lock_table_and_finds_the_one_obstacle() {
    let builder = Server::builder()
        .set("max_connections", "10")
        .set("max_locks_per_transaction", "20");
    let (_server, mut owner) = shop_on(builder, "");
    for n in 1..=400 {
        owner.run(&format!(
            "CREATE TABLE t{n} (id serial, creator_id int); CREATE VIEW v{n} AS TABLE t{n}"
        ));
    }
    assert_eq!(statements(&mut owner, WIDEN_ALL).len(), 801);
    assert_contains(notes_of(&mut owner, MIGRATE_ALL, "Blocked"), &["780 more"]);
    owner.run("CREATE DOMAIN reference AS int; ALTER TABLE t333 ADD post_id reference");
    let blocked = notes_of(&mut owner, WIDEN_ALL, "Blocked");
    assert_eq!(blocked.lines().count(), 1, "{blocked}");
    assert_contains(blocked, &["public.t333.post_id"]);
}

fn a_migrated_forum_takes_a_comment_and_its_check_sees_what_comes_later(edition: Edition) {
    let (server, mut owner) = edition.start();
    owner.run(FORUM);
    let plan = "snowflake_migration_plan_all('{views, posts.creator_id}')";
    assert_contains(
        notes_of(&mut owner, plan, "Blocked"),
        &["public.comments.subject_id"],
    );
    assert_eq!(
        owner.text(&format!(
            "SELECT statement FROM {plan} WHERE statement IS NOT NULL"
        )),
        ""
    );
    widen(
        &mut owner,
        "key_widening_plan_all(skip => '{views, posts.creator_id}')",
    );

    let files =
        "SELECT array_agg(relfilenode ORDER BY oid)::text FROM pg_class WHERE relkind = 'r'";
    let before = owner.text(files);
    let steps = statements(&mut owner, plan);
    assert_eq!(steps.len(), 5, "{steps:#?}");
    let findings = "SELECT subject FROM distid_check() ORDER BY 1";
    owner.run(&steps[0]);
    assert_eq!(owner.text(findings), "", "halfway");
    widen(&mut owner, plan);
    assert_eq!(owner.text(files), before);
    owner.run(
        r#"INSERT INTO people DEFAULT VALUES; INSERT INTO languages DEFAULT VALUES;
           INSERT INTO posts ("userId", member_ids, language_id)
           SELECT id, ARRAY[id], currval('languages_id_seq') FROM people"#,
    );
    let comment = "INSERT INTO comments (post, author, parent, subject_id)
        SELECT max(id), max(\"userId\"), (SELECT max(id) FROM comments), max(id) FROM posts RETURNING id";
    assert_takes_snowflake(&mut owner, comment);
    assert_takes_snowflake(&mut owner, comment);
    assert_eq!(owner.text(findings), "");

    owner.run("CREATE TABLE polls (id bigserial, post_id int); ALTER TABLE views ADD post_id int");
    let late = "public.polls.id\npublic.polls.post_id";
    assert_eq!(owner.text(findings), late);
    let file = server.dir().join("forum.sql");
    server
        .tool("pg_dump")
        .arg("--file")
        .arg(&file)
        .arg(DATABASE)
        .succeeds();
    server
        .connect()
        .run(&format!("CREATE DATABASE restored OWNER {OWNER}"));
    server
        .tool("psql")
        .args(["-v", "ON_ERROR_STOP=1", "-d", "restored", "-f"])
        .arg(&file)
        .succeeds();
    let restored = "SELECT subject FROM distid_check() WHERE subject ~ '^public' ORDER BY 1";
    assert_eq!(server.connect_to("restored").text(restored), late);

    widen(&mut owner, "snowflake_migration_plan_all('{views, polls}')");
    assert_eq!(owner.text(findings), "");
}

#[test]
fn the_whole_migration_is_blocked_by_what_blocks_one_key_and_by_a_skip_that_cannot_hold() {
    let (server, mut owner) = shop(
        "CREATE TABLE orders (id bigserial PRIMARY KEY); CREATE TABLE visits (id bigserial PRIMARY KEY)",
    );
    for (schema, skip, culprit) in [
        ("INSERT INTO visits VALUES (9e18)", "", "public.visits.id holds"),
        ("ALTER TABLE visits ADD CHECK (id < 1e6)", "", "visits_id_check"),
        ("CREATE VIEW next AS SELECT nextval('visits_id_seq')", "", "view public.next"),
        (
            "CREATE TABLE notes (code text DEFAULT nextval('visits_id_seq'::text))",
            "",
            "column code of table public.notes",
        ),
        (
            "CREATE FUNCTION t() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := 1; RETURN NEW; END';
             CREATE TRIGGER t BEFORE INSERT ON visits FOR EACH ROW EXECUTE FUNCTION t()",
            "",
            "trigger t on table public.visits",
        ),
        (
            "CREATE SEQUENCE s; CREATE TABLE notes (id bigint DEFAULT nextval('s'::text))",
            "",
            "SET DEFAULT nextval('public.s')",
        ),
        ("CREATE TABLE items (what int REFERENCES orders)", "items", "public.items.what is skipped"),
        (
            "CREATE TABLE refunds (id bigint DEFAULT nextval('orders_id_seq'))",
            "refunds",
            "shares sequence public.orders_id_seq",
        ),
    ] {
        owner.run(&format!("BEGIN; {schema}"));
        let plan = format!("snowflake_migration_plan_all('{{{skip}}}')");
        assert_contains(notes_of(&mut owner, &plan, "Blocked"), &[culprit]);
        owner.run("ROLLBACK");
    }
    owner.run("ALTER SEQUENCE visits_id_seq INCREMENT 50");
    assert_contains(
        notes_of(&mut owner, MIGRATE_ALL, "Warning"),
        &["visits_id_seq has the increment 50"],
    );

    server
        .connect_to(DATABASE)
        .run("CREATE TABLE theirs (id bigserial)");
    assert_contains(
        notes_of(&mut owner, MIGRATE_ALL, "Blocked"),
        &["public.theirs"],
    );
    widen(&mut owner, "snowflake_migration_plan_all('{theirs}')");
    assert_takes_snowflake(&mut owner, INSERT);
}

#[test]
fn a_number_beside_the_key_stays_small() {
    let (_server, mut owner) =
        shop("CREATE TABLE orders (id bigserial PRIMARY KEY, invoice_no serial UNIQUE)");
    assert_contains(
        notes_of(&mut owner, MIGRATE_ALL, "Left out"),
        &["orders.invoice_no"],
    );
    widen(&mut owner, MIGRATE_ALL);
    assert_takes_snowflake(&mut owner, INSERT);
    assert_eq!(owner.one::<i32>("SELECT invoice_no FROM orders"), 1);
    assert_eq!(owner.text("SELECT subject FROM distid_check()"), "");
}

#[test]
fn a_number_that_its_own_table_references_is_a_key() {
    let (_server, mut owner) = shop(
        "CREATE TABLE orders (id bigserial PRIMARY KEY, no bigserial UNIQUE,
             follows bigint REFERENCES orders (no))",
    );
    assert_eq!(notes_of(&mut owner, MIGRATE_ALL, "Left out"), "");
    assert_eq!(statements(&mut owner, MIGRATE_ALL).len(), 2);
}
