//! Keeps the docs true: examples run, links resolve, cited tests exist, and the reference is complete.
//!
//! A page's `sql` blocks run in order in one psql session, on a server of the page's own. A `text`
//! block right after one is the output that it must give. A comment before a block changes that:
//! `<!-- fails with: 22023 -->` expects an error, and `<!-- tested by: name -->` leaves the block
//! to the test of that name. `DISTID_DOCS_PAGE=clock.md` checks only that page.

mod examples;
mod page;
mod reference;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use page::{Expect, Page};
use support::{Server, repository};

fn pages() -> Vec<Page> {
    let only = std::env::var("DISTID_DOCS_PAGE").unwrap_or_default();
    let pages: Vec<_> = ["", "benches", "docs", "docs/development"]
        .iter()
        .flat_map(|dir| fs::read_dir(repository().join(dir)).expect("list the pages"))
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .filter(|path| only.is_empty() || path.ends_with(&only))
        .map(|path| Page::read(&path))
        .collect();
    assert!(!pages.is_empty(), "found no page");
    pages
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn examples_run_and_give_the_results_shown() {
    let run = |page| examples::run(page, Server::builder());
    assert_none(pages().iter().flat_map(run));
}

#[test]
fn relative_links_resolve() {
    let mut faults = Vec::new();
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.path.clone(),
                _ => page.path.with_file_name(file),
            };
            let has_anchor = || Page::read(&target).anchors.contains(anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                faults.push(format!("{}: {link} leads nowhere", page.name()));
            }
        }
    }
    assert_none(faults);
}

#[test]
fn readme_leads_to_every_page() {
    let readme = Page::read(&repository().join("README.md"));
    let is_listed = |name: &String| name == "README.md" || readme.links.contains(name);
    let unlisted = pages()
        .into_iter()
        .map(|page| page.name())
        .filter(|name| !is_listed(name));
    assert_none(unlisted.map(|name| format!("README.md has no link to {name}")));
}

#[test]
fn cited_tests_exist() {
    let mut functions = HashSet::new();
    for dir in ["src", "tests"] {
        collect_functions(&repository().join(dir), &mut functions);
    }
    let mut faults = Vec::new();
    for page in pages() {
        for name in cited_tests(&page) {
            if !functions.contains(last_segment(name)) {
                faults.push(format!("{}: there is no test {name}", page.name()));
            }
        }
    }
    assert_none(faults);
}

/// The tests that stand in for examples, and on the page about testing all that looks like one.
fn cited_tests(page: &Page) -> impl Iterator<Item = &String> {
    let stand_ins = page
        .examples
        .iter()
        .filter_map(|example| match &example.expect {
            Expect::TestedBy(name) => Some(name),
            _ => None,
        });
    let proofs = page.code_spans.iter().filter(|span| {
        let name = last_segment(span);
        page.path.ends_with("testing.md")
            && name.split('_').count() >= 4
            && name.chars().all(is_name_char)
            && !name.starts_with("pg_")
    });
    stand_ins.chain(proofs)
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn collect_functions(path: &Path, names: &mut HashSet<String>) {
    if path.is_dir() && !path.is_symlink() {
        for entry in fs::read_dir(path).unwrap() {
            collect_functions(&entry.unwrap().path(), names);
        }
    } else if path.extension().is_some_and(|end| end == "rs") {
        let source = fs::read_to_string(path).unwrap();
        let after_keyword = source.split("fn ").skip(1);
        names.extend(
            after_keyword.map(|rest| rest.chars().take_while(|&c| is_name_char(c)).collect()),
        );
    }
}
