//! Why a template could not be read or rendered.

use std::fmt;

use minijinja::ErrorKind;

use crate::limits;

/// One line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateError {
    message: String,
    line: Option<usize>,
}

pub type Result<T, E = TemplateError> = std::result::Result<T, E>;

impl TemplateError {
    pub(crate) fn new(message: impl AsRef<str>, line: Option<usize>) -> Self {
        Self { message: pitot_model::text::note(message.as_ref()).replace(char::is_control, " "), line }
    }

    /// The line of the template, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The name or path that was undefined, if that is the cause.
    pub(crate) fn undefined(&self) -> Option<&str> {
        self.message.strip_prefix('`')?.strip_suffix("` is undefined")
    }

    pub(crate) fn followed_by(self, advice: &str) -> Self {
        Self::new(self.message + advice, self.line)
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line @ 2..) => write!(f, "{} (line {line} of the template)", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for TemplateError {}

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        let message = match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => format!("rendering takes more than the limit of {} steps", limits::FUEL),
            (ErrorKind::SyntaxError, Some("unexpected end of comment")) => {
                "syntax error: `{#` starts a comment that never ends; put text such as `${#list[@]}` in `{% raw %}…{% endraw %}`".to_owned()
            }
            (ErrorKind::SyntaxError, Some(detail)) => format!("syntax error: {detail}"),
            (ErrorKind::UndefinedError, None) => "a value is undefined, such as the first item of an empty list".to_owned(),
            (ErrorKind::UnknownFunction, Some(detail)) if detail.ends_with(" is unknown") => {
                format!("`{}` is undefined", detail.trim_end_matches(" is unknown"))
            }
            (_, Some(detail)) => detail.to_owned(),
            (kind, None) => kind.to_string(),
        };
        Self::new(message, error.line())
    }
}
