//! Sends the start-up message, and authenticates the user.

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use crate::settings::Host;
use crate::wire::{Socket, Wire};
use crate::{Connection, Error, Result, Settings};

/// Authenticates on a connected socket. `fingerprint` is the hash of the server's certificate. With it, the proof of
/// the password holds only for this TLS session.
pub(crate) async fn sign_in(
    socket: Socket,
    fingerprint: Option<Vec<u8>>,
    settings: &Settings,
    host: &Host,
) -> Result<Connection> {
    let mut wire = Wire::new(socket);
    wire.send(&startup_message(settings)?).await?;
    if !matches!(wire.peek().await?, b'R' | b'E') {
        return Err(Error::not_postgres());
    }
    let request = receive(&mut wire).await?;
    let binding = settings.get("channel_binding").unwrap_or("prefer");
    let fingerprint = fingerprint.filter(|_| binding != "disable");
    let is_bound = fingerprint.is_some() && offers(&request, SCRAM_SHA_256_PLUS);
    if binding == "require" && !is_bound {
        return Err(Error::Refused("channel_binding=require needs TLS and a password that SCRAM checks".into()));
    }
    let password = || {
        let missing = || Error::Refused("the server asks for a password, and none is given".into());
        settings.password(host).ok_or_else(missing)
    };
    match &request {
        Message::AuthenticationOk => return Connection::start(wire).await,
        Message::AuthenticationCleartextPassword => send_password(&mut wire, &password()?).await?,
        Message::AuthenticationMd5Password(body) => {
            let hash = md5_hash(settings.user().as_bytes(), password()?.as_bytes(), body.salt());
            send_password(&mut wire, &hash).await?;
        }
        _ if is_bound || offers(&request, SCRAM_SHA_256) => {
            let (mechanism, channel) = match fingerprint {
                Some(fingerprint) if is_bound => {
                    (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(fingerprint))
                }
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let scram = ScramSha256::new(password()?.as_bytes(), channel);
            run_scram(&mut wire, mechanism, scram).await?;
        }
        _ => return Err(Error::Refused("the server asks for a sign-in that Pitot lacks, such as Kerberos".into())),
    }
    let verdict = receive(&mut wire).await?;
    if matches!(verdict, Message::AuthenticationOk) { Connection::start(wire).await } else { Err(unfinished()) }
}

fn startup_message(settings: &Settings) -> Result<BytesMut> {
    let parameters = settings.start_up_parameters();
    let mut message = BytesMut::new();
    frontend::startup_message(parameters.iter().map(|(name, value)| (*name, value.as_str())), &mut message)?;
    Ok(message)
}

fn offers(request: &Message, mechanism: &str) -> bool {
    let Message::AuthenticationSasl(body) = request else { return false };
    body.mechanisms().any(|offered| Ok(offered == mechanism)).unwrap_or(false)
}

async fn send_password(wire: &mut Wire, password: &str) -> Result<()> {
    let mut message = BytesMut::new();
    frontend::password_message(password.as_bytes(), &mut message)?;
    wire.send(&message).await
}

/// Runs the SCRAM exchange, in which the server also proves that it knows the password.
async fn run_scram(wire: &mut Wire, mechanism: &str, mut scram: ScramSha256) -> Result<()> {
    let failed = |error: std::io::Error| Error::Refused(format!("the exchange of the password failed: {error}"));
    let mut message = BytesMut::new();
    frontend::sasl_initial_response(mechanism, scram.message(), &mut message)?;
    wire.send(&message).await?;

    let Message::AuthenticationSaslContinue(challenge) = receive(wire).await? else { return Err(unfinished()) };
    scram.update(challenge.data()).map_err(failed)?;
    message.clear();
    frontend::sasl_response(scram.message(), &mut message)?;
    wire.send(&message).await?;

    let Message::AuthenticationSaslFinal(proof) = receive(wire).await? else { return Err(unfinished()) };
    scram.finish(proof.data()).map_err(failed)
}

async fn receive(wire: &mut Wire) -> Result<Message> {
    loop {
        match wire.receive().await? {
            Message::ErrorResponse(body) => return Err(Error::reported(&body)),
            Message::NoticeResponse(_) => {}
            message => return Ok(message),
        }
    }
}

fn unfinished() -> Error {
    Error::Refused("the server did not finish the exchange of the password".into())
}
