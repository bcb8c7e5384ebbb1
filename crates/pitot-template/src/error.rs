//! Why a template could not be read or rendered.

use std::fmt;

use minijinja::ErrorKind;

use crate::limits;

/// Why a template could not be read or rendered. It prints as one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateError {
    message: String,
    line: Option<usize>,
    /// The name or path that was undefined during rendering, if that is the cause.
    undefined: Option<String>,
}

pub type Result<T, E = TemplateError> = std::result::Result<T, E>;

impl TemplateError {
    pub(crate) fn new(message: impl AsRef<str>, line: Option<usize>) -> Self {
        let message = pitot_model::text::note(message.as_ref()).replace(char::is_control, " ");
        Self { message, line, undefined: None }
    }

    /// Returns the line of the template that is at fault, counted from 1, if it is known.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(crate) fn undefined(&self) -> Option<&str> {
        self.undefined.as_deref()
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
        // minijinja reports which value was undefined only in its message.
        let undefined = message.strip_prefix('`').and_then(|rest| rest.strip_suffix("` is undefined"));
        let undefined = undefined.map(str::to_owned);
        Self { undefined, ..Self::new(message, error.line()) }
    }
}
