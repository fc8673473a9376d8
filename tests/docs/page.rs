//! What the checks need from a Markdown page.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub examples: Vec<Example>,
    pub links: Vec<String>,
    pub anchors: HashSet<String>,
    pub code_spans: Vec<String>,
}

pub struct Example {
    pub line: usize,
    pub sql: String,
    pub expect: Expect,
}

#[derive(Default)]
pub enum Expect {
    #[default]
    Success,
    Output(String),
    Sqlstate(String),
    TestedBy(String),
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let source = std::fs::read_to_string(path).expect("read the page");
        let mut page = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        // The text since the present heading or code block began.
        let mut text = String::new();
        let mut language = String::new();
        let mut expect = Expect::Success;
        let mut end_of_example = None;
        for (event, span) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Html(comment) => expect = directive(&comment).unwrap_or_default(),
                Event::Text(part) => text += &part,
                Event::Code(code) => {
                    text += &code;
                    page.code_spans.push(code.into_string());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.extend([anchor(&text)]),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    language = info.into_string();
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    let follows_example = end_of_example
                        .take()
                        .is_some_and(|end| source[end..span.start].trim().is_empty());
                    let expect = std::mem::take(&mut expect);
                    match std::mem::take(&mut language).as_str() {
                        "sql" => {
                            end_of_example = matches!(expect, Expect::Success).then_some(span.end);
                            let line = source[..span.start].matches('\n').count() + 1;
                            page.examples.push(Example {
                                line,
                                sql: text.clone(),
                                expect,
                            });
                        }
                        "text" if follows_example => {
                            page.examples.last_mut().unwrap().expect = Expect::Output(text.clone());
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        page
    }

    pub fn name(&self) -> String {
        let relative = self.path.strip_prefix(support::repository()).unwrap();
        relative.display().to_string()
    }
}

fn directive(comment: &str) -> Option<Expect> {
    let inside = comment.trim().strip_prefix("<!--")?.strip_suffix("-->")?;
    let (key, value) = inside.split_once(':')?;
    match key.trim() {
        "fails with" => Some(Expect::Sqlstate(value.trim().into())),
        "tested by" => Some(Expect::TestedBy(value.trim().into())),
        _ => None,
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    heading
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(kept)
        .collect()
}
