//! The Python and Node examples, and the libraries of TypeID and ULID, agree with both editions.

use std::path::PathBuf;
use std::process::Command;

use support::{Edition, Run, Sql, in_both_editions, repository};

use crate::{KEY, ONE, start};

in_both_editions!(
    the_examples_encode_and_decode_the_same_ids,
    conversions_agree_with_the_formats_own_libraries,
);

fn example(path: &str) -> PathBuf {
    repository().join("examples/clients").join(path)
}

/// Where the pinned packages of `language` are. The first call downloads them.
fn packages(language: &str) -> PathBuf {
    let mut install = Command::new(example("packages.sh"));
    install.args([env!("CARGO_TARGET_TMPDIR"), language]);
    install.succeeds().trim_end().into()
}

fn the_examples_encode_and_decode_the_same_ids(edition: Edition) {
    let mut random = fastrand::Rng::with_seed(1);
    let ids = (0..64).flat_map(|shift| [random.i64(..) >> shift, 1 << shift]);
    let ids: Vec<i64> = ids.chain([0, -1, i64::MAX]).collect();
    let numbers: Vec<_> = ids.iter().map(i64::to_string).collect();
    let bad = [
        ONE.replace("ord", "cus"),
        ONE.replace('k', "m"),
        ONE.replace("_0", "_8"),
        format!("{ONE}0"),
    ];
    let programs = [
        (
            packages("python").join("bin/python"),
            "public_ids/public_ids.py",
        ),
        ("node".into(), "node/public-ids.js"),
    ];
    let (_server, mut owner) = start(edition);
    let encode = format!("SELECT public_id('ord', id) FROM unnest(ARRAY{ids:?}::bigint[]) id");
    let texts: Vec<String> = owner.column(&encode);
    let decode = format!("SELECT public_id_decode('ord', public_id) FROM ({encode}) e");
    assert_eq!(owner.column::<i64>(&decode), ids);

    let typed: Vec<_> = texts
        .iter()
        .map(|text| format!(" {} ", text.to_uppercase()))
        .collect();
    let expected = [
        &texts[..],
        &numbers,
        &numbers,
        &vec!["invalid".into(); bad.len()],
    ]
    .concat();
    for (interpreter, program) in &programs {
        let mut command = Command::new(interpreter);
        command
            .arg(example(program))
            .arg("ord")
            .env("PUBLIC_ID_KEY", KEY);
        let output = command
            .args([&numbers[..], &texts, &typed, &bad].concat())
            .succeeds();
        assert_eq!(output.lines().collect::<Vec<_>>(), expected, "{program}");
    }
}

fn conversions_agree_with_the_formats_own_libraries(edition: Edition) {
    const PROGRAM: &str = r#"
        import { TypeID } from "typeid-js";
        import { uuidToULID } from "ulid";
        for (const uuid of process.env.UUIDS.split(" ")) {
          console.log(`${TypeID.fromUUID("line_item", uuid)}|${uuidToULID(uuid)}`);
        }"#;
    let directory = packages("node");
    let (_server, mut owner) = start(edition);
    let from = "FROM generate_series(1, 500) n, CAST(md5(n::text) AS uuid) id";
    let uuids = owner.text(&format!("SELECT string_agg(id::text, ' ') {from}"));
    let mut node = Command::new("node");
    // A program on standard input finds node_modules in the working directory.
    node.arg("--input-type=module").current_dir(&directory);
    let theirs = node.env("UUIDS", uuids).input(PROGRAM).succeeds();
    let ours = format!(
        "SELECT uuid_to_typeid('line_item', id) AS typeid, uuid_to_ulid(id) AS ulid {from}"
    );
    assert_eq!(owner.text(&ours), theirs.trim_end());

    let back = ours.replace("SELECT", "SELECT id,");
    let back = format!(
        "SELECT count(*) FROM ({back}) c WHERE uuid_from_typeid(typeid) = id AND uuid_from_ulid(ulid) = id"
    );
    assert_eq!(owner.text(&back), "500");
}
