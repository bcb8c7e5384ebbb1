//! Makes requests and statements of a definition's templates, for operators, sensors and watchers alike.

use pitot_model::definition::{HttpBody, HttpRequest, SqlQuery};
use pitot_template::{Scope, TemplateError};

use crate::{Dialect, Fault, Request, Statement};

impl From<TemplateError> for Fault {
    fn from(error: TemplateError) -> Self {
        Self::permanent(error.to_string())
    }
}

impl Request {
    /// Renders a definition's request. A JSON body gets a `Content-Type` unless the definition sets one.
    pub fn of(request: &HttpRequest, scope: &Scope) -> Result<Self, Fault> {
        let headers = request.headers.iter().map(|(name, value)| Ok((name.clone(), scope.text(value)?)));
        let mut headers = headers.collect::<Result<Vec<_>, Fault>>()?;
        let body = match &request.body {
            None => None,
            Some(HttpBody::Text(text)) => Some(scope.text(text)?),
            Some(HttpBody::Json(json)) => {
                if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
                    headers.push(("Content-Type".to_owned(), "application/json".to_owned()));
                }
                Some(scope.json(json)?.to_string())
            }
        };
        Ok(Self { method: request.method.clone(), url: scope.url(&request.url)?, headers, body })
    }
}

impl Statement {
    /// Renders a definition's query and parameters for a database of `dialect`.
    pub fn of(sql: &SqlQuery, scope: &Scope, dialect: Dialect) -> Result<Self, Fault> {
        let parameters = sql.parameters.as_ref().map(|parameters| scope.json(parameters)).transpose()?;
        let pieces = scope.pieces(&sql.query)?;
        match scope.is_from_airflow() {
            true => Self::spliced(pieces, parameters.as_ref(), dialect),
            false => Self::new(&pieces, parameters.as_ref(), dialect),
        }
    }
}
