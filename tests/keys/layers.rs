//! The folders of `sql` are layers, in the order of `order.txt`: none calls a later one.

use std::collections::HashMap;
use std::fs;

use support::repository;

/// The names that follow `prefix` in a text.
fn names_after<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let rests = text.split(prefix).skip(1);
    rests.filter_map(move |rest| rest.split(is_end).next().filter(|it| !it.is_empty()))
}

#[test]
fn no_folder_calls_one_above_it() {
    let sql = repository().join("sql");
    let order = fs::read_to_string(sql.join("order.txt")).unwrap();
    let mut files = Vec::new();
    for (layer, folder) in order.lines().filter(|it| !it.starts_with('#')).enumerate() {
        for file in fs::read_dir(sql.join(folder)).unwrap() {
            let path = file.unwrap().path();
            let text = fs::read_to_string(&path).unwrap();
            // A remedy is for the user to call.
            let text = text.replace("Run: SELECT distid_state.", "");
            files.push((layer, path, text.replace("@extschema@.", "distid_state.")));
        }
    }
    let mut layer_of = HashMap::new();
    for (layer, _, text) in &files {
        for kind in [
            "REPLACE FUNCTION distid_state.",
            "REPLACE PROCEDURE distid_state.",
        ] {
            for name in names_after(text, kind) {
                layer_of.entry(name).or_insert(*layer);
            }
        }
    }
    assert!(layer_of.len() > 200);
    // `state` holds no logic. It names a function only to tell which release it is updating.
    let mut upward = Vec::new();
    for (layer, path, text) in files.iter().filter(|(layer, ..)| *layer > 0) {
        let is_above = |name: &&str| layer_of.get(name).is_some_and(|it| it > layer);
        let calls = names_after(text, "distid_state.").filter(is_above);
        upward.extend(calls.map(|name| format!("{} calls {name}", path.display())));
    }
    assert_eq!(upward, [""; 0]);
}
