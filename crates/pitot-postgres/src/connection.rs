//! An open session: requests, and the replies to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, BindError, CopyData};

use crate::wire::Wire;
use crate::{Column, Error, Oid, Result, Row, Settings, route};

/// The name of the statement or portal that lasts only until the next one.
const UNNAMED: &str = "";

/// The value of one of a statement's `$1`, `$2` and so on.
pub struct Parameter<'a> {
    /// Without a type, the server chooses one from where the parameter stands.
    pub type_id: Option<Oid>,
    /// The value as text, or `None` for null.
    pub text: Option<Cow<'a, str>>,
}

/// How the server sends the values of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// As psql shows them, which depends on settings such as `DateStyle`.
    Text = 0,
    /// In the type's own binary encoding.
    Binary = 1,
}

/// One item of the server's answer to a request.
pub enum Reply {
    /// A row of the running statement's result.
    Row(Row),
    /// A statement has ended, and returned or affected this many rows.
    Done(u64),
}

/// A statement's SQL, and the types of its parameters.
type Signature = (String, Vec<Oid>);

/// A session with a server, which takes one request at a time. Unread replies are dropped at the next request.
pub struct Connection {
    wire: Wire,
    /// The settings that the server keeps its client informed of.
    reported: HashMap<String, String>,
    /// The id of the server's process, as announced at the start. A pooler makes one up.
    process_id: i32,
    awaits_replies: bool,
    /// Whether the request in progress ended with a `Sync`, as all but scripts do.
    is_synced: bool,
    columns: Arc<[Column]>,
    statement_capacity: usize,
    statement_names: HashMap<Signature, String>,
    statements_made: u64,
    /// The statement that is being prepared. It is added to `statement_names` once the server has accepted it.
    being_prepared: Option<(Signature, String)>,
}

impl Connection {
    /// Connects to the first of the hosts that suits the settings, and signs in.
    pub async fn open(settings: &Settings) -> Result<Self> {
        // Boxed, since a TLS handshake would make the future of every caller large.
        Box::pin(route::connect(settings)).await
    }

    /// Finishes the start-up on a socket whose server has accepted the user.
    pub(crate) async fn start(wire: Wire) -> Result<Self> {
        let mut connection = Self {
            wire,
            reported: HashMap::new(),
            process_id: 0,
            awaits_replies: true,
            is_synced: false,
            columns: Arc::default(),
            statement_capacity: 0,
            statement_names: HashMap::new(),
            statements_made: 0,
            being_prepared: None,
        };
        connection.rows().await?;
        Ok(connection)
    }

    /// Returns the present value of a setting that the server reports, such as `DateStyle` or `server_version`.
    pub fn reported(&self, setting: &str) -> Option<&str> {
        self.reported.get(setting).map(String::as_str)
    }

    /// Whether the connection goes through a pooler such as PgBouncer. Each transaction may then get another session.
    pub async fn is_pooled(&mut self) -> Result<bool> {
        let process_id = self.value("SELECT pg_backend_pid()").await?;
        Ok(process_id != self.process_id.to_string())
    }

    /// Has the server keep up to `capacity` statements prepared. That needs a session that is not pooled.
    pub fn keep_statements(&mut self, capacity: usize) {
        self.statement_capacity = capacity;
    }

    /// Runs statements without parameters, and returns the rows of all of them.
    pub async fn script(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.send_script(sql).await?;
        self.rows().await
    }

    /// Runs a query without parameters, and returns its first cell, or empty text if there is none.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        let rows = self.script(sql).await?;
        let Some(row) = rows.first() else { return Ok(String::new()) };
        match row.cells()?.first() {
            Some((column, Some(cell))) => Ok(column.text(cell)?.to_owned()),
            _ => Ok(String::new()),
        }
    }

    /// Starts statements without parameters. Their replies come from [`Self::reply`].
    pub async fn send_script(&mut self, sql: &str) -> Result<()> {
        self.drop_replies().await?;
        let mut request = BytesMut::new();
        frontend::query(sql, &mut request)?;
        self.is_synced = false;
        self.awaits_replies = true;
        self.wire.send(&request).await
    }

    /// Starts one statement. `formats` has an entry for each column, or is empty if all are wanted as text.
    pub async fn send_statement(&mut self, sql: &str, parameters: &[Parameter<'_>], formats: &[Format]) -> Result<()> {
        self.drop_replies().await?;
        let mut request = BytesMut::new();
        let name = self.prepare((sql.to_owned(), type_ids(parameters)), &mut request)?;
        bind(&name, parameters, formats, &mut request)?;
        frontend::describe(b'P', UNNAMED, &mut request)?;
        frontend::execute(UNNAMED, 0, &mut request)?;
        self.send_synced(request).await
    }

    /// Has the server check a statement without running it, and returns the columns that it would have.
    pub async fn describe(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Arc<[Column]>> {
        self.drop_replies().await?;
        let mut request = BytesMut::new();
        frontend::parse(UNNAMED, sql, type_ids(parameters), &mut request)?;
        frontend::describe(b'S', UNNAMED, &mut request)?;
        self.send_synced(request).await?;
        self.rows().await?;
        Ok(self.columns.clone())
    }

    /// Runs a `COPY … FROM STDIN` with `input`.
    pub async fn copy_in(&mut self, sql: &str, input: &[u8]) -> Result<()> {
        self.send_script(sql).await?;
        while self.advance(Some(input)).await?.is_some() {}
        Ok(())
    }

    /// Returns the next reply to the request in progress, or `None` at its end.
    pub async fn reply(&mut self) -> Result<Option<Reply>> {
        self.advance(None).await
    }

    /// Returns all the remaining rows of the request in progress.
    pub async fn rows(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        while let Some(reply) = self.reply().await? {
            if let Reply::Row(row) = reply {
                rows.push(row);
            }
        }
        Ok(rows)
    }

    /// Waits, between requests, until a channel that the session listens to is notified.
    pub async fn notification(&mut self) -> Result<()> {
        loop {
            match self.wire.receive().await? {
                Message::NotificationResponse(_) => return Ok(()),
                Message::ErrorResponse(body) => return Err(Error::reported(&body)),
                _ => {}
            }
        }
    }

    /// Closes the session, which rolls back an open transaction.
    pub async fn close(mut self) -> Result<()> {
        let mut request = BytesMut::new();
        frontend::terminate(&mut request);
        self.wire.send(&request).await
    }

    /// Returns a statement's name on the server, and adds to `request` the messages that prepare it, if any are needed.
    fn prepare(&mut self, signature: Signature, request: &mut BytesMut) -> Result<String> {
        if let Some(name) = self.statement_names.get(&signature) {
            return Ok(name.clone());
        }
        if self.statement_capacity == 0 {
            frontend::parse(UNNAMED, &signature.0, signature.1, request)?;
            return Ok(UNNAMED.to_owned());
        }
        if self.statement_names.len() >= self.statement_capacity {
            for (_, name) in self.statement_names.drain() {
                frontend::close(b'S', &name, request)?;
            }
        }
        self.statements_made += 1;
        let name = format!("pitot_{}", self.statements_made);
        frontend::parse(&name, &signature.0, signature.1.iter().copied(), request)?;
        self.being_prepared = Some((signature, name.clone()));
        Ok(name)
    }

    async fn send_synced(&mut self, mut request: BytesMut) -> Result<()> {
        frontend::sync(&mut request);
        self.is_synced = true;
        self.awaits_replies = true;
        self.wire.send(&request).await
    }

    async fn drop_replies(&mut self) -> Result<()> {
        while self.awaits_replies {
            if let Err(error) = self.reply().await
                && self.awaits_replies
            {
                return Err(error);
            }
        }
        self.being_prepared = None;
        Ok(())
    }

    /// Reads messages until the next reply. An error is returned only once the server is ready again, or has
    /// disconnected.
    async fn advance(&mut self, copy_input: Option<&[u8]>) -> Result<Option<Reply>> {
        let mut failure: Option<Error> = None;
        while self.awaits_replies {
            let message = match self.wire.receive().await {
                Ok(message) => message,
                Err(error) => return Err(failure.unwrap_or(error)),
            };
            match message {
                Message::DataRow(body) => return Ok(Some(Reply::Row(Row::new(self.columns.clone(), body)))),
                Message::CommandComplete(body) => return Ok(Some(Reply::Done(affected_rows(body.tag()?)))),
                Message::RowDescription(body) => self.columns = Column::all(&body)?,
                Message::NoData => self.columns = Arc::default(),
                Message::ParseComplete => self.statement_names.extend(self.being_prepared.take()),
                Message::CopyInResponse(_) => self.answer_copy(copy_input).await?,
                Message::ErrorResponse(body) => failure = Some(Error::reported(&body)),
                Message::ReadyForQuery(_) => self.awaits_replies = false,
                Message::BackendKeyData(body) => self.process_id = body.process_id(),
                Message::ParameterStatus(body) => {
                    self.reported.insert(body.name()?.to_owned(), body.value()?.to_owned());
                }
                _ => {}
            }
        }
        failure.map_or(Ok(None), Err)
    }

    async fn answer_copy(&mut self, input: Option<&[u8]>) -> Result<()> {
        let mut answer = BytesMut::new();
        match input {
            Some(input) => {
                CopyData::new(input)?.write(&mut answer);
                frontend::copy_done(&mut answer);
            }
            None => frontend::copy_fail("this statement has no input", &mut answer)?,
        }
        // The server ignores a `Sync` that it reads during a copy.
        if self.is_synced {
            frontend::sync(&mut answer);
        }
        self.wire.send(&answer).await
    }
}

fn type_ids(parameters: &[Parameter<'_>]) -> Vec<Oid> {
    parameters.iter().map(|parameter| parameter.type_id.unwrap_or(0)).collect()
}

fn bind(statement: &str, parameters: &[Parameter<'_>], formats: &[Format], request: &mut BytesMut) -> Result<()> {
    let outcome = frontend::bind(
        UNNAMED,
        statement,
        [Format::Text as i16],
        parameters,
        |parameter: &Parameter<'_>, buffer: &mut BytesMut| match &parameter.text {
            Some(text) => {
                buffer.extend_from_slice(text.as_bytes());
                Ok(IsNull::No)
            }
            None => Ok(IsNull::Yes),
        },
        formats.iter().map(|format| *format as i16),
        request,
    );
    outcome.map_err(|error| match error {
        BindError::Conversion(error) => Error::Refused(error.to_string()),
        BindError::Serialization(error) => Error::from(error),
    })
}

/// Reads the number of rows from a command tag such as `INSERT 0 5`. A tag such as `BEGIN` counts as 0.
fn affected_rows(tag: &str) -> u64 {
    tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0)
}
