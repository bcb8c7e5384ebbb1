//! Carries the SDK's requests for a connection that has certificates or proxies of its own, which the SDK's HTTP
//! client cannot take.

use aws_sdk_s3::config::SharedHttpClient;
use aws_sdk_s3::config::http::{HttpRequest, HttpResponse};
use aws_sdk_s3::error::{BoxError, ConnectorError};
use aws_sdk_s3::primitives::SdkBody;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::http::{Headers, StatusCode};
use reqwest::{Body, Client, Request, Response};

use crate::http::Route;
use crate::{Connection, Fault};

/// Returns an HTTP client for the route, or `None` where the SDK's own client will do.
pub(super) fn http_client(route: &Route, connection: &Connection) -> Result<Option<SharedHttpClient>, Fault> {
    if route.is_default() {
        return Ok(None);
    }
    let connector = SharedHttpConnector::new(Connector(route.client(connection)?));
    Ok(Some(http_client_fn(move |_, _| connector.clone())))
}

#[derive(Debug)]
struct Connector(Client);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        HttpConnectorFuture::new(async move {
            let request = convert_request(request).map_err(ConnectorError::user)?;
            let response = client.execute(request).await;
            let response = response.map_err(|error| ConnectorError::io(error.without_url().into()))?;
            convert_response(response).map_err(ConnectorError::io)
        })
    }
}

fn convert_response(response: Response) -> Result<HttpResponse, BoxError> {
    let status = StatusCode::from(response.status());
    let headers = Headers::try_from(response.headers().clone())?;
    let mut converted = HttpResponse::new(status, SdkBody::from_body_1_x(Body::from(response)));
    *converted.headers_mut() = headers;
    Ok(converted)
}

fn convert_request(request: HttpRequest) -> Result<Request, BoxError> {
    let request = request.try_into_http1x()?;
    let signed_path = request.uri().path().to_owned();
    // Pitot uploads nothing, so every body is in memory.
    let request = Request::try_from(request.map(|body| body.bytes().unwrap_or_default().to_vec()))?;
    // reqwest resolves `.` and `..` segments, and the result would name another object.
    if request.url().path() != signed_path {
        return Err("a key with . or .. between slashes cannot be reached with verify, client_cert or proxies".into());
    }
    Ok(request)
}
