//! The one shape of every error: SQLSTATE, message, detail with the values, hint with the remedy.

use arrayvec::ArrayString;

pub type Result<T, E = Box<Error>> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NotReady,
    Clock,
    Exhausted,
    BadArgument,
    Undefined,
    ReadOnly,
    Parallel,
    /// Another server has the worker ID.
    Conflict,
    Forbidden,
    /// Not class 08, on which connection pools drop their client.
    Unavailable,
    File,
}

impl Code {
    pub fn sqlstate(self) -> &'static str {
        match self {
            Code::NotReady => "55000",
            Code::Clock => "58000",
            Code::Exhausted => "2200H",
            Code::BadArgument => "22023",
            Code::Undefined => "42704",
            Code::ReadOnly => "25006",
            Code::Parallel => "25000",
            Code::Conflict => "55006",
            Code::Forbidden => "42501",
            Code::Unavailable => "53000",
            Code::File => "58030",
        }
    }

    pub fn error(
        self,
        message: impl Into<String>,
        detail: impl Into<String>,
        hint: impl Into<String>,
    ) -> Box<Error> {
        Box::new(Error {
            code: self,
            message: message.into(),
            detail: detail.into(),
            hint: hint.into(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub detail: String,
    pub hint: String,
}

impl Error {
    /// The message and the detail, for a report that has one column for both.
    pub fn sentences(&self) -> String {
        let (first, rest) = self.message.split_at(self.message.ceil_char_boundary(1));
        format!("{}{rest}. {}", first.to_uppercase(), self.detail)
    }
}

/// An error that fits in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct StoredError {
    pub code: Code,
    message: ArrayString<120>,
    detail: ArrayString<320>,
    hint: ArrayString<200>,
}

impl StoredError {
    pub fn new(error: &Error) -> Self {
        Self {
            code: error.code,
            message: clipped(&error.message),
            detail: clipped(&error.detail),
            hint: clipped(&error.hint),
        }
    }

    pub fn error(&self) -> Box<Error> {
        self.code.error(&*self.message, &*self.detail, &*self.hint)
    }
}

/// As much of `text` as fits in `N` bytes.
pub fn clipped<const N: usize>(text: &str) -> ArrayString<N> {
    ArrayString::from(&text[..text.floor_char_boundary(N)]).unwrap_or_default()
}

/// A user's text in quotes, short enough for a message.
pub fn quoted(text: &str) -> String {
    // The longest tag still shows whole.
    match text.char_indices().nth(96) {
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
