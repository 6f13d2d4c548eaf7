//! One HTTP request.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::pin::pin;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::http::request::Builder;
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::ClientError;
use super::socket::patient;
use crate::{ByteStream, MAX_REQUEST_BYTES, Paging, Problem};

#[derive(Debug, Clone)]
pub(super) enum Endpoint {
    Socket(PathBuf),
    #[cfg(feature = "tls")]
    Remote(super::Remote),
}

pub(super) struct Call<'a> {
    endpoint: &'a Endpoint,
    request: Builder,
    uri: String,
    body: Bytes,
    /// In place of the body, and with no limit.
    stream: Option<ByteStream>,
}

impl<'a> Call<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, method: Method, segments: &[&str]) -> Self {
        let escaped =
            segments.iter().map(|it| format!("/{}", utf8_percent_encode(it, NON_ALPHANUMERIC)));
        let request = Request::builder().method(method).header(header::HOST, "localhost");
        Self {
            endpoint,
            request,
            uri: format!("/v1{}", String::from_iter(escaped)),
            body: Bytes::new(),
            stream: None,
        }
    }

    pub(super) fn query(mut self, key: &str, value: Option<impl Display>) -> Self {
        if let Some(value) = value {
            let separator = if self.uri.contains('?') { '&' } else { '?' };
            let value = value.to_string();
            self.uri.push_str(&format!(
                "{separator}{key}={}",
                utf8_percent_encode(&value, NON_ALPHANUMERIC)
            ));
        }
        self
    }

    pub(super) fn json(self, body: &impl Serialize) -> Result<Self, ClientError> {
        let body = serde_json::to_vec(body).map_err(ClientError::transport)?.into();
        Ok(Self {
            request: self.request.header(header::CONTENT_TYPE, "application/json"),
            body,
            ..self
        })
    }

    pub(super) fn text(self, body: &str) -> Self {
        Self { body: body.to_owned().into(), ..self }
    }

    pub(super) fn stream(self, stream: ByteStream) -> Self {
        Self { stream: Some(stream), ..self }
    }

    pub(super) fn paged(self, paging: &Paging) -> Self {
        self.query("limit", paging.limit).query("cursor", paging.cursor.as_ref())
    }

    pub(super) fn if_match(self, revision: Option<u64>) -> Self {
        let request = revision
            .into_iter()
            .fold(self.request, |it, tag| it.header(header::IF_MATCH, format!("\"{tag}\"")));
        Self { request, ..self }
    }

    pub(super) fn upgrade(self, protocol: &str) -> Self {
        let request = self.request.header(header::CONNECTION, "upgrade");
        Self { request: request.header(header::UPGRADE, protocol), ..self }
    }

    pub(super) async fn receive<T: DeserializeOwned>(self) -> Result<T, ClientError> {
        parse(self.send().await?).await
    }

    pub(super) async fn bytes(self) -> Result<ByteStream, ClientError> {
        Ok(self.send().await?.into_data_stream().map_err(io::Error::other).boxed())
    }

    /// For a reply that is one JSON value a line, or server-sent events that each are.
    pub(super) async fn lines<T: DeserializeOwned + Send + 'static>(
        self,
    ) -> Result<BoxStream<'static, Result<T, ClientError>>, ClientError> {
        let lines = FramedRead::new(StreamReader::new(self.bytes().await?), LinesCodec::new());
        let parse = |line: String| std::future::ready(value_in(&line));
        Ok(lines.map_err(ClientError::transport).try_filter_map(parse).boxed())
    }

    /// Sends the request, and turns a reply that is an error into one.
    pub(super) async fn send(self) -> Result<Response<Incoming>, ClientError> {
        if self.body.len() > MAX_REQUEST_BYTES {
            return Err(ClientError::Refused(Problem::too_large()));
        }
        let body = match self.stream {
            Some(stream) => Either::Left(StreamBody::new(stream.map_ok(Frame::data))),
            None => Either::Right(Full::new(self.body)),
        };
        let request = self.request.uri(self.uri).body(body);
        let request = request.map_err(ClientError::transport)?;
        let response = match self.endpoint {
            Endpoint::Socket(path) => {
                let stream =
                    UnixStream::connect(path).await.map_err(|error| match error.kind() {
                        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                            ClientError::NoDaemon
                        }
                        _ => ClientError::Transport(error),
                    })?;
                exchange(patient(stream.into_split()), request)
                    .await
                    .map_err(ClientError::transport)?
            }
            #[cfg(feature = "tls")]
            Endpoint::Remote(remote) => remote.send(request, std::future::pending()).await?,
        };
        if response.status().is_client_error() || response.status().is_server_error() {
            return Err(ClientError::Refused(parse(response).await?));
        }
        Ok(response)
    }
}

pub(super) async fn exchange<B>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<B>,
) -> hyper::Result<Response<Incoming>>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let (mut connection, mut reply) =
        (Box::pin(connection.with_upgrades()), pin!(sender.send_request(request)));
    tokio::select! {
        biased;
        response = &mut reply => {
            tokio::spawn(connection);
            response
        }
        // Should it fail before the request is out, only the connection knows why.
        ended = &mut connection => {
            drop(connection);
            reply.await.map_err(|error| ended.err().unwrap_or(error))
        }
    }
}

async fn parse<T: DeserializeOwned>(response: Response<Incoming>) -> Result<T, ClientError> {
    let body = response.into_body().collect().await.map_err(ClientError::transport)?;
    serde_json::from_slice(&body.to_bytes()).map_err(ClientError::transport)
}

/// A stream's other lines are events' names, and comments that keep it open.
pub(crate) fn value_in<T: DeserializeOwned>(line: &str) -> Result<Option<T>, ClientError> {
    let value = line.strip_prefix("data:").or(line.starts_with('{').then_some(line));
    value.map(serde_json::from_str).transpose().map_err(ClientError::transport)
}
