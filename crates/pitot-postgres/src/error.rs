//! Why a session could not be opened, or a statement failed.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;
use tokio_rustls::rustls;

/// The result of any call of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, classified by whether trying again can help.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A permanent failure: someone has to change something, such as a parameter or a certificate.
    #[error("{0}")]
    Refused(String),
    /// The server cannot be reached, or has gone away.
    #[error("{0}")]
    Unavailable(String),
    /// The server reported an error, whose code tells whether it is transient.
    #[error("{}", .0.message)]
    Server(ServerError),
}

/// What the server reported.
#[derive(Debug, Default)]
pub struct ServerError {
    /// The SQLSTATE, such as `42P01`.
    pub code: String,
    /// The primary message, in the server's language.
    pub message: String,
    /// The detail, the hint and the place, as far as they are given.
    pub notes: Vec<String>,
}

impl Error {
    /// Returns the SQLSTATE, if the server reported this error.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(&error.code),
            _ => None,
        }
    }

    pub(crate) fn closed() -> Self {
        Self::Unavailable("the database closed the connection".into())
    }

    pub(crate) fn not_postgres() -> Self {
        Self::Refused("what answers there is not PostgreSQL".into())
    }

    pub(crate) fn reported(body: &ErrorResponseBody) -> Self {
        let mut error = ServerError::default();
        let mut fields = body.fields();
        while let Ok(Some(field)) = fields.next() {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.code = text,
                b'M' => error.message = text,
                b'D' | b'H' | b'W' => error.notes.push(text),
                _ => {}
            }
        }
        Self::Server(error)
    }

    /// Joins the failures of two tries at one server, of which one had TLS. Either can hold the real cause.
    pub(crate) fn after(self, first: Self) -> Self {
        match self {
            Self::Server(mut second) if second.message != first.to_string() => {
                second.message = format!("{first}; {}", second.message);
                Self::Server(second)
            }
            _ => first,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
            Some(rustls::Error::General(cause)) => Self::Refused(cause.clone()),
            Some(rustls::Error::DecryptError) => Self::Unavailable(format!("TLS failed: {error}")),
            Some(cause) => Self::Refused(format!("TLS failed: {cause}")),
            None if error.kind() == io::ErrorKind::UnexpectedEof => Self::closed(),
            // A message could not be written or read, as when a statement holds a NUL.
            None if error.kind() == io::ErrorKind::InvalidInput => Self::Refused(error.to_string()),
            None => Self::Unavailable(error.to_string()),
        }
    }
}
