//! Classifies the SDK's errors as transient, permanent or denied.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ConnectorError, ErrorMetadata, ProvideErrorMetadata, SdkError};

use crate::Fault;
use crate::fault::{causes, root_cause};
use crate::http::parse_retry_after;

/// Codes that contain one of these are transient, even when they come with status 400 or 403.
const TRANSIENT_CODES: [&str; 6] =
    ["Throttl", "SlowDown", "RequestTimeout", "LimitExceeded", "Unavailable", "Internal"];
/// Expired credentials are a transient fault too, since whatever issued them renews them.
const EXPIRED_CODES: [&str; 3] = ["ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"];
const DENIED_CODES: [&str; 5] = ["AccessDenied", "Token", "Signature", "InvalidAccessKeyId", "Unauthorized"];

pub(super) fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// Whether the service, or STS before it, called the credentials expired.
pub(super) fn has_expired<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> bool {
    let code = error.code().or_else(|| reply_among_causes(error)?.code());
    code.is_some_and(|code| EXPIRED_CODES.contains(&code))
}

/// Whether the request was not sent because no credentials could be read. A refusal by STS does not count.
pub(super) fn lacks_credentials<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> bool {
    status(error).is_none() && reply_among_causes(error).is_none() && classify(error).is_denied()
}

fn reply_among_causes<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a ErrorMetadata> {
    causes(error).find_map(|cause| cause.downcast_ref::<ErrorMetadata>())
}

pub(super) fn classify<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> Fault {
    match error {
        SdkError::ServiceError(failure) if !failure.raw().status().is_success() => {
            let status = failure.raw().status().as_u16();
            let retry_after = failure.raw().headers().get("retry-after").and_then(parse_retry_after);
            let message = format!("{status} {}", describe(error.meta()));
            match Fault::of_status(status, retry_after, message.clone()) {
                fault if fault.is_transient() => fault,
                fault => by_code(error.meta(), &message).unwrap_or(fault),
            }
        }
        SdkError::ServiceError(_) => {
            Fault::permanent(format!("the reply is not this service's: {}", root_cause(error)))
        }
        SdkError::ConstructionFailure(_) => Fault::permanent(root_cause(error)),
        SdkError::DispatchFailure(failure) if failure.is_user() => Fault::permanent(root_cause(error)),
        SdkError::DispatchFailure(failure) if failure.is_other() => before_sending(error),
        _ => Fault::of_transport(error),
    }
}

/// Classifies a request that was never sent. The SDK reports a failure to get credentials, which may come from STS, in
/// this way.
fn before_sending(error: &(dyn Error + 'static)) -> Fault {
    if let Some(reply) = reply_among_causes(error) {
        let message = format!("cannot get AWS credentials: {}", describe(reply));
        let unclassified = if reply.code().is_some() { Fault::permanent(&message) } else { Fault::transient(&message) };
        return by_code(reply, &message).unwrap_or(unclassified);
    }
    let mut connectors = causes(error).filter_map(|cause| cause.downcast_ref::<ConnectorError>());
    let mentions = |word: &str| causes(error).any(|cause| cause.to_string().contains(word));
    let is_transport = connectors.any(|connector| connector.is_io() || connector.is_timeout()) || mentions("timed out");
    match root_cause(error) {
        _ if is_transport => Fault::of_transport(error),
        _ if mentions("no credentials found") || mentions("provider was not enabled") => Fault::denied(
            "no AWS credentials were found; give the connection keys or a profile that exists, or set \
             AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ),
        cause if mentions("credential") => Fault::denied(format!("cannot get AWS credentials: {cause}")),
        cause if mentions("endpoint") || mentions("auth scheme") => Fault::permanent(cause),
        _ => Fault::of_transport(error),
    }
}

fn by_code(reply: &ErrorMetadata, message: &str) -> Option<Fault> {
    let code = reply.code()?;
    let is_among = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
    match code {
        "NoSuchBucket" => Some(Fault::missing_bucket(format!("no such bucket ({message})"))),
        _ if is_among(&TRANSIENT_CODES) || is_among(&EXPIRED_CODES) => Some(Fault::transient(message)),
        _ if is_among(&DENIED_CODES) => Some(Fault::denied(message)),
        _ => None,
    }
}

fn describe(reply: &ErrorMetadata) -> String {
    match (reply.code(), reply.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (code, message) => code.or(message).unwrap_or("with no reason given").to_owned(),
    }
}
